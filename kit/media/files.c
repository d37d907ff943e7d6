/* Picture files: recognising, reading and writing them. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "media/codec.h"

typedef struct {
    const char *name, *package;
    media_decoder *decode; /* NULL if the build lacks the library. */
    media_encoder *encode;
} picture_format;

enum { JPEG, PNG, WEBP, BMP };
static const picture_format formats[] = {
    {"JPEG", "libjpeg-dev",
#ifdef MEDIA_HAS_JPEG
     media_decode_jpeg, media_encode_jpeg
#endif
    },
    {"PNG", "libpng-dev",
#ifdef MEDIA_HAS_PNG
     media_decode_png, media_encode_png
#endif
    },
    {"WebP", "libwebp-dev",
#ifdef MEDIA_HAS_WEBP
     media_decode_webp
#endif
    },
    {"BMP", NULL, media_decode_bmp},
};

static bool is_built_in(const picture_format *format, besra_error *error) {
    return format->decode ||
           media_fail(error, "this build has no %s support; install %s and build again",
                      format->name, format->package);
}

static const picture_format *recognise(media_bytes file) {
    if (media_has_at(file, 0, "\xff\xd8\xff")) return &formats[JPEG];
    if (media_has_at(file, 0, "\x89PNG")) return &formats[PNG];
    if (media_has_at(file, 0, "RIFF") && media_has_at(file, 8, "WEBP")) return &formats[WEBP];
    /* Two letters alone could begin a text; the small size of the header settles it. */
    if (media_has_at(file, 0, "BM") && media_little_endian(file, 14, 4) - 12 < 256)
        return &formats[BMP];
    return NULL;
}

bool media_is_picture(media_bytes start) { return recognise(start) != NULL; }

bool media_is_picture_sequence(media_bytes start) {
    static const char joint[] = "IEND\xae\x42\x60\x82\x89PNG";
    if (recognise(start) == &formats[PNG])
        return memmem(start.data, start.size, joint, sizeof joint - 1);
    media_jpeg_outline outline = media_outline_jpeg(start);
    return outline.end && !outline.has_attachments &&
           media_has_at(start, outline.end, "\xff\xd8\xff");
}

static bool read_picture(int file, uint8_t **data, size_t *size, besra_error *error) {
    enum { FIRST_READ = 1 << 20 };
    struct stat found;
    size_t expected =
        fstat(file, &found) == 0 && found.st_size > 0 ? (size_t)found.st_size + 1 : FIRST_READ;
    for (size_t capacity = expected < FIRST_READ ? expected : FIRST_READ;
         capacity <= MEDIA_MAX_FILE_BYTES;
         capacity = capacity < expected ? expected : 2 * capacity) {
        uint8_t *larger = realloc(*data, capacity);
        if (!larger) return media_fail(error, "out of memory after %zu bytes", *size);
        *data = larger;
        while (*size < capacity) {
            ssize_t more = read(file, larger + *size, capacity - *size);
            if (more == 0) return true;
            if (more < 0 && errno != EINTR)
                return media_fail(error, "cannot be read: %s", strerror(errno));
            if (more > 0) *size += (size_t)more;
        }
        if (!recognise((media_bytes){larger, *size})) return true;
    }
    return media_fail(error, "is over the limit of %zu bytes", MEDIA_MAX_FILE_BYTES);
}

bool media_file_read(const char *path, uint8_t **data, size_t *size, besra_error *error) {
    *data = NULL, *size = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return media_fail(error, "cannot be opened: %s", strerror(errno));
    bool done = read_picture(file, data, size, error);
    close(file);
    return done;
}

bool media_image_decode(media_bytes file, media_image *image, besra_error *error) {
    const picture_format *format = recognise(file);
    int orientation = 1;
    if (file.size == 0)
        return media_fail(error, "is empty; expected a JPEG, PNG, WebP or BMP picture");
    if (!format)
        return media_fail(error, "does not begin as a JPEG, PNG, WebP or BMP picture does; convert "
                                 "it to one of those");
    if (is_built_in(format, error) && format->decode(file, image, &orientation, error) &&
        media_turn_upright(image, orientation, error))
        return true;
    media_image_free(image);
    return false;
}

bool media_image_read(const char *path, media_image *image, besra_error *error) {
    uint8_t *data;
    size_t size;
    besra_error why;
    bool done = media_file_read(path, &data, &size, &why) &&
                media_image_decode((media_bytes){data, size}, image, &why);
    free(data);
    return done || media_fail(error, "%s: %s", path, why.message);
}

bool media_image_measure(const char *path, uint32_t *width, uint32_t *height, besra_error *error) {
    uint8_t *data;
    size_t size;
    media_jpeg_outline outline = {0};
    if (media_file_read(path, &data, &size, error))
        outline = media_outline_jpeg((media_bytes){data, size});
    free(data);
    media_image image = {.width = outline.width, .height = outline.height};
    bool done = outline.is_plain || media_image_read(path, &image, error);
    *width = image.width, *height = image.height;
    media_image_free(&image);
    return done;
}

bool media_file_write(const char *path, media_bytes content, besra_error *error) {
    const char *slash = strrchr(path, '/');
    char *partial;
    if (asprintf(&partial, "%.*s.besra-%d.part", slash ? (int)(slash + 1 - path) : 0, path,
                 (int)gettid()) < 0)
        return media_fail(error, "%s: out of memory", path);
    FILE *file = fopen(partial, "wbe");
    bool done = file && (!content.size || fwrite(content.data, content.size, 1, file) == 1);
    if (file && fclose(file) != 0) done = false;
    done = done && rename(partial, path) == 0;
    int fault = errno;
    if (!done)
        media_fail(error, "%s: cannot be written: %s", path, strerror(fault)), unlink(partial);
    free(partial);
    errno = fault;
    return done;
}

static bool encode(const picture_format *format, const media_image *image, char **data,
                   size_t *size, besra_error *error) {
    *data = NULL;
    FILE *stream = open_memstream(data, size);
    if (!stream) return media_fail(error, "out of memory");
    bool done = is_built_in(format, error) && format->encode(stream, image, error);
    return fclose(stream) == 0 ? done : media_fail(error, "out of memory");
}

bool media_image_to_jpeg(const media_image *image, char **data, size_t *size, besra_error *error) {
    return encode(&formats[JPEG], image, data, size, error);
}

bool media_image_write(const char *path, const media_image *image, besra_error *error) {
    const char *extension = strrchr(path, '.');
    char *data;
    size_t size = 0;
    besra_error why;
    bool done = encode(&formats[extension && strcasecmp(extension, ".png") == 0 ? PNG : JPEG],
                       image, &data, &size, &why)
                    ? media_file_write(path, (media_bytes){(const uint8_t *)data, size}, error)
                    : media_fail(error, "%s: cannot be written: %s", path, why.message);
    free(data);
    return done;
}

besra_status besra_picture_encode(const besra_picture *picture, besra_encoding encoding,
                                  void **data, size_t *size, besra_error *error) {
    const picture_format *format = &formats[encoding == BESRA_ENCODING_PNG ? PNG : JPEG];
    if (encode(format, picture, (char **)data, size, error)) return BESRA_OK;
    free(*data);
    *data = NULL;
    return BESRA_ERR_UNSUPPORTED;
}
