#include <png.h>
#include <string.h>

#include "media/codec.h"

typedef struct {
    media_bytes file;
    size_t at;
    besra_error *error;
} png_source;

static void give_up(png_structp png, const char *message) {
    media_fail(((png_source *)png_get_error_ptr(png))->error, "the PNG data is damaged: %s",
               message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message) { (void)png, (void)message; }

static void read_bytes(png_structp png, png_bytep to, size_t size) {
    png_source *source = png_get_io_ptr(png);
    if (size > source->file.size - source->at) {
        media_fail(source->error, "the PNG data ends at byte %zu; is the copy complete?",
                   source->file.size);
        png_longjmp(png, 1);
    }
    memcpy(to, source->file.data + source->at, size);
    source->at += size;
}

/* Gamma is ignored and alpha is dropped, as the training frameworks' loaders do. */
static void read_rows(png_structp png, png_infop info, const media_image *image) {
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < image->height; y++)
            png_read_row(png, image->pixels + y * image->width * 3, NULL);
    png_read_end(png, info);
}

bool media_decode_png(media_bytes file, media_image *image, int *orientation, besra_error *error) {
    png_source source = {file, 0, error};
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, &source, give_up, ignore_warning);
    png_infop info = png_create_info_struct(png);
    volatile bool done = false;
    if (!info) {
        media_fail(error, "out of memory");
    } else if (!setjmp(png_jmpbuf(png))) {
        png_set_read_fn(png, &source, read_bytes);
        png_read_info(png, info);
        if (media_image_allocate(image, png_get_image_width(png, info),
                                 png_get_image_height(png, info), error)) {
            read_rows(png, info, image);
            png_uint_32 size;
            png_bytep exif;
            if (png_get_eXIf_1(png, info, &size, &exif))
                *orientation = media_exif_orientation((media_bytes){exif, size});
            done = true;
        }
    }
    png_destroy_read_struct(&png, &info, NULL);
    return done;
}

bool media_encode_png(FILE *file, const media_image *image, besra_error *error) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = image->width,
                     .height = image->height,
                     .format = PNG_FORMAT_RGB,
                     .flags = PNG_IMAGE_FLAG_FAST};
    return png_image_write_to_stdio(&png, file, 0, image->pixels, 0, NULL) ||
           media_fail(error, "%s", png.message);
}
