#include <setjmp.h>
#include <string.h>

#include "media/codec.h"

#include <jpeglib.h>

#include <jerror.h>

enum { QUALITY = 92 };

typedef struct {
    struct jpeg_error_mgr base;
    jmp_buf escape;
    besra_error *error;
    size_t file_size;
} error_handler;

static void give_up(j_common_ptr codec) {
    error_handler *handler = (error_handler *)codec->err;
    char text[JMSG_LENGTH_MAX];
    handler->base.format_message(codec, text);
    if (handler->base.msg_code == JWRN_JPEG_EOF)
        media_fail(handler->error, "the JPEG data ends at byte %zu; is the copy complete?",
                   handler->file_size);
    else
        media_fail(handler->error, "%s", text);
    longjmp(handler->escape, 1);
}

/* After these warnings, libjpeg would fill the rest of the picture with grey or noise. */
static void check_warning(j_common_ptr codec, int level) {
    int code = codec->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        give_up(codec);
}

static struct jpeg_error_mgr *handle_errors(error_handler *handler) {
    jpeg_std_error(&handler->base);
    handler->base.error_exit = give_up;
    handler->base.emit_message = check_warning;
    return &handler->base;
}

static int find_orientation(const struct jpeg_decompress_struct *jpeg) {
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        media_bytes body = {marker->data, marker->data_length};
        if (media_has_at(body, 0, "Exif")) return media_exif_orientation(body);
    }
    return 1;
}

/* Adobe's files hold each ink inverted. */
static void inks_to_rgb(const uint8_t *inks, uint8_t *rgb, size_t width, bool inverted) {
    int flip = inverted ? 0 : 255;
    for (size_t x = 0; x < width; x++)
        for (size_t c = 0; c < 3; c++)
            rgb[x * 3 + c] =
                (uint8_t)(((inks[x * 4 + c] ^ flip) * (inks[x * 4 + 3] ^ flip) + 127) / 255);
}

static void read_rows(struct jpeg_decompress_struct *jpeg, const media_image *image) {
    bool has_inks = jpeg->num_components == 4;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    JSAMPARRAY inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, image->width * 4, 1);
    for (size_t y = 0; y < image->height; y++) {
        JSAMPROW row = image->pixels + y * image->width * 3;
        jpeg_read_scanlines(jpeg, has_inks ? inks : &row, 1);
        if (has_inks) inks_to_rgb(inks[0], row, image->width, jpeg->saw_Adobe_marker);
    }
}

bool media_decode_jpeg(media_bytes file, media_image *image, int *orientation, besra_error *error) {
    error_handler handler = {.error = error, .file_size = file.size};
    struct jpeg_decompress_struct jpeg = {.err = handle_errors(&handler)};
    volatile bool done = false;
    if (!setjmp(handler.escape)) {
        jpeg_create_decompress(&jpeg);
        jpeg_mem_src(&jpeg, file.data, file.size);
        jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
        jpeg_read_header(&jpeg, TRUE);
        *orientation = find_orientation(&jpeg);
        if (media_image_allocate(image, jpeg.image_width, jpeg.image_height, error)) {
            read_rows(&jpeg, image);
            done = true;
        }
    }
    jpeg_destroy_decompress(&jpeg);
    return done;
}

bool media_encode_jpeg(FILE *file, const media_image *image, besra_error *error) {
    error_handler handler = {.error = error};
    struct jpeg_compress_struct jpeg = {.err = handle_errors(&handler)};
    volatile bool done = false;
    if (!setjmp(handler.escape)) {
        jpeg_create_compress(&jpeg);
        jpeg_stdio_dest(&jpeg, file);
        jpeg.image_width = image->width;
        jpeg.image_height = image->height;
        jpeg.input_components = 3;
        jpeg.in_color_space = JCS_RGB;
        jpeg_set_defaults(&jpeg);
        jpeg_set_quality(&jpeg, QUALITY, TRUE);
        /* Colour at full resolution keeps small labels sharp. */
        jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
        jpeg_start_compress(&jpeg, TRUE);
        for (size_t y = 0; y < image->height; y++)
            jpeg_write_scanlines(&jpeg, &(JSAMPROW){image->pixels + y * image->width * 3}, 1);
        jpeg_finish_compress(&jpeg);
        done = true;
    }
    jpeg_destroy_compress(&jpeg);
    return done;
}
