#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "media/codec.h"

#define MAX_FILE_BYTES ((size_t)1 << 31)

typedef struct {
    const char *name, *signature, *package;
    media_decoder *decode; /* NULL if the build lacks the library. */
    media_encoder *encode;
} picture_format;

enum { JPEG, PNG, FORMAT_COUNT };
static const picture_format formats[FORMAT_COUNT] = {
    {"JPEG", "\xff\xd8\xff", "libjpeg-dev",
#ifdef MEDIA_HAS_JPEG
     media_decode_jpeg, media_encode_jpeg
#endif
    },
    {"PNG", "\x89PNG", "libpng-dev",
#ifdef MEDIA_HAS_PNG
     media_decode_png, media_encode_png
#endif
    },
};

bool media_fail(besra_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

static bool is_built_in(const picture_format *format, besra_error *error) {
    return format->decode ||
           media_fail(error, "this build has no %s support; install %s and build again",
                      format->name, format->package);
}

bool media_image_allocate(media_image *image, uint32_t width, uint32_t height, besra_error *error) {
    uint64_t count = (uint64_t)width * height;
    if (count == 0 || count > MEDIA_MAX_PIXELS)
        return media_fail(error,
                          "its header says %u x %u pixels; expected 1 to %d in all. If that is its "
                          "size, scale it down or cut it into tiles",
                          width, height, MEDIA_MAX_PIXELS);
    *image = (media_image){malloc(count * 3), width, height};
    return image->pixels || media_fail(error, "out of memory for %u x %u pixels", width, height);
}

void media_image_free(media_image *image) {
    free(image->pixels);
    *image = (media_image){0};
}

besra_frame media_image_frame(const media_image *image) {
    return (besra_frame){.struct_size = sizeof(besra_frame),
                         .width = image->width,
                         .height = image->height,
                         .data = image->pixels,
                         .size = (size_t)image->width * image->height * 3};
}

static const picture_format *recognise(media_bytes file) {
    for (const picture_format *format = formats; format < formats + FORMAT_COUNT; format++)
        if (file.size >= strlen(format->signature) &&
            memcmp(file.data, format->signature, strlen(format->signature)) == 0)
            return format;
    return NULL;
}

/* Pipes work too. A file that is no picture is not read past its first block. */
static bool read_picture(FILE *file, uint8_t **data, size_t *size, besra_error *error) {
    for (size_t capacity = 1 << 18; capacity <= MAX_FILE_BYTES; capacity *= 2) {
        uint8_t *larger = realloc(*data, capacity);
        if (!larger) return media_fail(error, "out of memory after %zu bytes", *size);
        *data = larger;
        *size += fread(larger + *size, 1, capacity - *size, file);
        if (ferror(file)) return media_fail(error, "cannot be read: %s", strerror(errno));
        if (*size < capacity || !recognise((media_bytes){larger, *size})) return true;
    }
    return media_fail(error, "is over the limit of %zu bytes", MAX_FILE_BYTES);
}

static bool decode(media_bytes file, media_image *image, besra_error *error) {
    const picture_format *format = recognise(file);
    int orientation = 1;
    if (file.size == 0) return media_fail(error, "is empty; expected a JPEG or PNG picture");
    if (!format)
        return media_fail(
            error, "does not begin as a JPEG or PNG picture does; convert it to one of those");
    return is_built_in(format, error) && format->decode(file, image, &orientation, error) &&
           media_turn_upright(image, orientation, error);
}

bool media_image_read(const char *path, media_image *image, besra_error *error) {
    *image = (media_image){0};
    FILE *file = fopen(path, "rbe");
    if (!file) return media_fail(error, "%s: cannot be opened: %s", path, strerror(errno));
    uint8_t *data = NULL;
    size_t size = 0;
    besra_error why;
    bool done =
        read_picture(file, &data, &size, &why) && decode((media_bytes){data, size}, image, &why);
    fclose(file);
    free(data);
    if (done) return true;
    media_image_free(image);
    return media_fail(error, "%s: %s", path, why.message);
}

bool media_image_write(const char *path, const media_image *image, besra_error *error) {
    const char *extension = strrchr(path, '.');
    const picture_format *format =
        &formats[extension && strcasecmp(extension, ".png") == 0 ? PNG : JPEG];
    char *partial;
    if (asprintf(&partial, "%s.%d.part", path, (int)getpid()) < 0)
        return media_fail(error, "%s: out of memory", path);
    besra_error why;
    FILE *file = fopen(partial, "wbe");
    bool done = file ? is_built_in(format, &why) && format->encode(file, image, &why)
                     : media_fail(&why, "%s", strerror(errno));
    if (file && fclose(file) != 0) done = media_fail(&why, "%s", strerror(errno));
    if (done && rename(partial, path) != 0) done = media_fail(&why, "%s", strerror(errno));
    if (file && !done) unlink(partial);
    free(partial);
    return done || media_fail(error, "%s: cannot be written: %s", path, why.message);
}
