/* Pictures by their paths. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/portable.h"
#include "media/pictures/containers.h"
#include "media/pictures/jpeg.h"

/* Most photos fit in the first, and the second holds all that most files put before their pixels.
 */
enum { FIRST_READ = 1 << 20, HEADER_READ = 1 << 14 };
enum { FIRST_FRAME_READ = 1 << 26 }; /* It holds a frame of any Motion JPEG. */

typedef struct {
    int file;
    uint8_t *data;
    size_t size;
    bool has_ended;
} reading;

static besra_status read_up_to(reading *r, size_t size, besra_error *error) {
    uint8_t *larger = realloc(r->data, size);
    if (!larger) return BESRA_OUT_OF_MEMORY(error);
    r->data = larger;
    while (r->size < size && !r->has_ended) {
        ssize_t count = read(r->file, r->data + r->size, size - r->size);
        if (count < 0 && errno != EINTR)
            return BESRA_FAIL(error, BESRA_ERR_IO, "cannot be read: %s", strerror(errno));
        if (count > 0) r->size += (size_t)count;
        r->has_ended = count == 0;
    }
    return BESRA_OK;
}

static besra_bytes bytes_of(const reading *r) { return (besra_bytes){r->data, r->size}; }

/* Stops after the first `header_size` bytes if `is_enough` says so of them. */
static besra_status read_file(reading *r, size_t header_size, bool (*is_enough)(besra_bytes),
                              besra_error *error) {
    /* One byte more shows the end. A pipe has no size, and a file may grow. */
    struct stat found;
    bool has_size = fstat(r->file, &found) == 0 && found.st_size > 0;
    size_t expected = has_size ? (size_t)found.st_size + 1 : FIRST_READ;
    BESRA_TRY(read_up_to(r, BESRA_MIN(expected, header_size), error));
    if (r->has_ended || is_enough(bytes_of(r))) return BESRA_OK;
    while (!r->has_ended) {
        size_t size = r->size < expected ? expected : 2 * r->size;
        if (size > MEDIA_MAX_FILE_BYTES)
            return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "is over the limit of %zu bytes",
                              MEDIA_MAX_FILE_BYTES);
        BESRA_TRY(read_up_to(r, size, error));
    }
    return BESRA_OK;
}

/* Free r->data either way. */
static besra_status read_path(const char *path, size_t header_size, bool (*is_enough)(besra_bytes),
                              reading *r, besra_error *error) {
    *r = (reading){.file = open(path, O_RDONLY | O_CLOEXEC)};
    if (r->file < 0)
        return BESRA_FAIL(error, BESRA_ERR_IO, "cannot be opened: %s", strerror(errno));
    besra_status status = read_file(r, header_size, is_enough, error);
    close(r->file);
    return status;
}

static bool is_no_picture(besra_bytes start) { return !media_is_picture_format(start); }

besra_status media_picture_read_bytes(const char *path, uint8_t **data, size_t *size,
                                      besra_error *error) {
    reading r;
    besra_status status = read_path(path, FIRST_READ, is_no_picture, &r, error);
    *data = r.data;
    *size = r.size;
    return status;
}

static bool is_jpeg(besra_bytes start) { return media_text_at(start, 0, "\xff\xd8\xff"); }

/* Whether the rest of the file need not be read to tell a picture from an animation. PNGs back to
 * back are then taken for one, which besra_picture_decode refuses. */
static bool settles_content(besra_bytes start) {
    return is_no_picture(start) || is_jpeg(start) || media_text_at(start, 0, "RIFF") ||
           media_text_at(start, 0, "BM") ||
           (media_text_at(start, 0, "\x89PNG") && media_png_reaches_pixels(start));
}

besra_content besra_picture_recognise_file(const char *path) {
    if (!path) return BESRA_CONTENT_OTHER;
    reading r;
    read_path(path, HEADER_READ, settles_content, &r, NULL);
    if (is_jpeg(bytes_of(&r)) && !r.has_ended) {
        free(r.data);
        read_path(path, FIRST_FRAME_READ, is_jpeg, &r, NULL);
    }
    besra_content content = besra_picture_recognise(r.data, r.size);
    free(r.data);
    return content;
}

besra_status besra_picture_read(const char *path, const besra_picture_options *options,
                                besra_picture *picture, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, picture);
    besra_picture_free(picture);
    BESRA_REQUIRE_POINTER(error, path);
    reading r;
    besra_status status = read_path(path, FIRST_READ, is_no_picture, &r, error);
    if (status == BESRA_OK) status = besra_picture_decode(r.data, r.size, options, picture, error);
    free(r.data);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", path);
    return status;
}

static besra_status measure(besra_bytes file, uint32_t *width, uint32_t *height,
                            besra_error *error) {
#ifdef MEDIA_HAS_JPEG
    if (is_jpeg(file)) return media_jpeg_measure(file, width, height, error);
#endif
    /* Any range will do for the size. */
    besra_picture_options options = {.struct_size = sizeof options, .sample_range = "0,1"};
    besra_picture picture = {0};
    BESRA_TRY(besra_picture_decode(file.data, file.size, &options, &picture, error));
    *width = picture.width;
    *height = picture.height;
    besra_picture_free(&picture);
    return BESRA_OK;
}

besra_status besra_picture_measure(const char *path, uint32_t *width, uint32_t *height,
                                   besra_error *error) {
    BESRA_REQUIRE_POINTER(error, path);
    BESRA_REQUIRE_POINTER(error, width);
    BESRA_REQUIRE_POINTER(error, height);
    reading r;
    besra_status status = read_path(path, FIRST_READ, is_no_picture, &r, error);
    if (status == BESRA_OK) status = measure(bytes_of(&r), width, height, error);
    free(r.data);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", path);
    return status;
}
