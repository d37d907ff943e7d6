/* PNG, through libpng. */
#include <png.h>
#include <stdlib.h>

#include "base/portable.h"
#include "media/pictures/containers.h"
#include "media/pictures/label_map.h"

typedef struct {
    besra_bytes file;
    size_t at;
    png_structp png;
    png_infop info;
    uint8_t *memory; /* For samples that are not yet 8-bit RGB. */
    besra_error *error;
} decoder;

static void stop_decoding(png_structp png, const char *message) {
    const decoder *d = png_get_error_ptr(png);
    besra_error_write(d->error, "the PNG data is damaged (%s); get a new copy", message);
    png_longjmp(png, 1);
}

/* They concern ancillary chunks. The pixels have checksums, whose failure is an error. */
static void ignore_warning(png_structp png, const char *message) {
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep to, size_t size) {
    decoder *d = png_get_io_ptr(png);
    if (size > d->file.size - d->at) {
        media_cut_short("PNG", d->file, d->error);
        png_longjmp(png, 1);
    }
    memcpy(to, d->file.data + d->at, size);
    d->at += size;
}

/* The chunks in the order of precedence that the PNG specification's third edition gives. */
static media_transfer transfer_of(const decoder *d) {
    besra_bytes code_points = media_png_chunk(d->file, "cICP");
    if (code_points.size) return media_transfer_of_code(media_big_endian_at(code_points, 1, 1));
    png_bytep profile;
    png_uint_32 size;
    if (png_get_iCCP(d->png, d->info, &(png_charp){NULL}, &(int){0}, &profile, &size))
        return media_transfer_of_icc((besra_bytes){profile, size});
    double encoding_gamma;
    if (media_png_chunk(d->file, "sRGB").size || !png_get_gAMA(d->png, d->info, &encoding_gamma))
        return (media_transfer){0};
    return media_transfer_of_gamma(1 / encoding_gamma);
}

static uint32_t significant_bits(const decoder *d) {
    png_color_8p bits;
    if (!png_get_sBIT(d->png, d->info, &bits)) return 0;
    if (!(png_get_color_type(d->png, d->info) & PNG_COLOR_MASK_COLOR)) return bits->gray;
    return BESRA_MAX(bits->green, BESRA_MAX(bits->red, bits->blue));
}

static void read_rows(const decoder *d, int passes, uint8_t *rows) {
    size_t stride = png_get_rowbytes(d->png, d->info);
    size_t height = png_get_image_height(d->png, d->info);
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++) png_read_row(d->png, rows + y * stride, NULL);
    png_read_end(d->png, d->info);
}

static besra_status read_pixels(decoder *d, const media_range *range, besra_picture *picture) {
    png_set_read_fn(d->png, d, read_bytes);
    png_set_user_limits(d->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(d->png, d->info);
    media_samples samples = {.layout.width = png_get_image_width(d->png, d->info),
                             .layout.height = png_get_image_height(d->png, d->info),
                             .transfer = transfer_of(d),
                             .significant_bits = significant_bits(d)};
    besra_samples *layout = &samples.layout;
    BESRA_TRY(media_check_max_pixels(range, layout->width, layout->height, d->error));
    bool is_wide = png_get_bit_depth(d->png, d->info) == 16;
    png_set_expand(d->png); /* Palettes become RGB, and tRNS becomes alpha. */
    if (!is_wide) png_set_gray_to_rgb(d->png);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(d->png);
    int passes = png_set_interlace_handling(d->png);
    png_read_update_info(d->png, d->info);
    layout->type = is_wide ? BESRA_SAMPLE_U16 : BESRA_SAMPLE_U8;
    layout->channels = png_get_channels(d->png, d->info);
    if (!is_wide && layout->channels == MEDIA_RGB_BYTES) {
        BESRA_TRY(media_picture_allocate(picture, layout->width, layout->height, d->error));
        read_rows(d, passes, picture->pixels);
        return media_apply_transfer(picture, samples.transfer, d->error);
    }
    BESRA_TRY(media_allocate_samples(layout, &d->memory, d->error));
    read_rows(d, passes, d->memory);
    return media_convert_samples(&samples, range, picture, d->error);
}

static besra_status turn_upright(const decoder *d, besra_picture *picture) {
    png_uint_32 size = 0;
    png_bytep exif = NULL;
    png_get_eXIf_1(d->png, d->info, &size, &exif);
    int orientation;
    BESRA_TRY(media_exif_orientation((besra_bytes){exif, size}, &orientation, d->error));
    return media_turn_upright(picture, orientation, d->error);
}

static besra_status decode(decoder *d, const media_range *range, besra_picture *picture) {
    if (setjmp(png_jmpbuf(d->png))) return BESRA_ERR_MALFORMED;
    BESRA_TRY(read_pixels(d, range, picture));
    return turn_upright(d, picture);
}

besra_status media_decode_png(besra_bytes file, const media_range *range, besra_picture *picture,
                              besra_error *error) {
    decoder d = {.file = file, .error = error};
    d.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &d, stop_decoding, ignore_warning);
    d.info = png_create_info_struct(d.png);
    besra_status status = d.info ? decode(&d, range, picture) : BESRA_OUT_OF_MEMORY(error);
    png_destroy_read_struct(&d.png, &d.info, NULL);
    free(d.memory);
    return status;
}

static besra_status decode_label_map(decoder *d, media_label_map *map) {
    if (setjmp(png_jmpbuf(d->png))) return BESRA_ERR_MALFORMED;
    png_set_read_fn(d->png, d, read_bytes);
    png_read_info(d->png, d->info);
    map->width = png_get_image_width(d->png, d->info);
    map->height = png_get_image_height(d->png, d->info);
    BESRA_TRY(media_picture_check_size(map->width, map->height, d->error));
    if (png_get_channels(d->png, d->info) != 1 || png_get_bit_depth(d->png, d->info) > 8)
        return BESRA_FAIL(d->error, BESRA_ERR_UNSUPPORTED,
                          "has %d channels of %d bits; expected class ids, in 8-bit grey or with a "
                          "palette",
                          png_get_channels(d->png, d->info), png_get_bit_depth(d->png, d->info));
    png_set_packing(d->png);
    int passes = png_set_interlace_handling(d->png);
    png_read_update_info(d->png, d->info);
    map->values = malloc((size_t)map->width * map->height);
    if (!map->values) return BESRA_OUT_OF_MEMORY(d->error);
    read_rows(d, passes, map->values);
    return BESRA_OK;
}

besra_status media_read_label_map(const char *path, media_label_map *map, besra_error *error) {
    *map = (media_label_map){0};
    decoder d = {.error = error};
    BESRA_TRY(besra_file_load(path, &d.file, error));
    d.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &d, stop_decoding, ignore_warning);
    d.info = png_create_info_struct(d.png);
    besra_status status = d.info ? decode_label_map(&d, map) : BESRA_OUT_OF_MEMORY(error);
    png_destroy_read_struct(&d.png, &d.info, NULL);
    besra_file_unload(&d.file);
    if (status == BESRA_OK) return BESRA_OK;
    free(map->values);
    besra_error_prefix(error, "%s", path);
    return status;
}

besra_status media_encode_png(FILE *file, const besra_samples *samples, besra_error *error) {
    static const png_uint_32 by_channels[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB,
                                              PNG_FORMAT_RGBA};
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = samples->width,
                     .height = samples->height,
                     .format = by_channels[samples->channels - 1],
                     .flags = PNG_IMAGE_FLAG_FAST};
    if (png_image_write_to_stdio(&png, file, 0, samples->data, 0, NULL)) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MEMORY, "the PNG could not be made: %s", png.message);
}
