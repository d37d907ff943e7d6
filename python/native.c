/* What the Python package takes from media/ and hub/, so that it reads pictures and finds models as
 * the program does. These are no public API. Whatever they allocate, besra_python_free frees. */
#include <stdlib.h>

#include "hub/hub.h"
#include "media/draw.h"

static besra_status status_of(bool done, besra_status failure) { return done ? BESRA_OK : failure; }

BESRA_API void besra_python_free(void *memory) { free(memory); }

BESRA_API besra_status besra_python_find_model(const char *name, const hub_listener *listener,
                                               char **path, besra_error *error) {
    *path = hub_find_model(name, listener, error);
    return status_of(*path, BESRA_ERR_IO);
}

BESRA_API besra_status besra_python_tuning_folder(char **path, besra_error *error) {
    *path = hub_tuning_folder(error);
    return status_of(*path, BESRA_ERR_IO);
}

BESRA_API int besra_python_is_picture(const uint8_t *start, size_t size) {
    return media_is_picture((media_bytes){start, size});
}

BESRA_API besra_status besra_python_decode(const uint8_t *data, size_t size, media_image *image,
                                           besra_error *error) {
    return status_of(media_image_decode((media_bytes){data, size}, image, error),
                     BESRA_ERR_MALFORMED);
}

BESRA_API besra_status besra_python_read(const char *path, media_image *image, besra_error *error) {
    uint8_t *data;
    size_t size;
    besra_status status = media_file_read(path, &data, &size, error)
                              ? besra_python_decode(data, size, image, error)
                              : BESRA_ERR_IO;
    free(data);
    return status;
}

BESRA_API besra_status besra_python_write(const char *path, const media_image *image,
                                          besra_error *error) {
    return status_of(media_image_write(path, image, error), BESRA_ERR_IO);
}

BESRA_API besra_status besra_python_to_jpeg(const media_image *image, char **data, size_t *size,
                                            besra_error *error) {
    return status_of(media_image_to_jpeg(image, data, size, error), BESRA_ERR_UNSUPPORTED);
}

/* The boxes are drawn even if it fails, which it does for want of a font. */
BESRA_API besra_status besra_python_draw(const media_image *image,
                                         const besra_detection *detections,
                                         const char *const *names, size_t count,
                                         besra_error *error) {
    for (size_t i = count; i-- > 0;) media_draw_box(image, &detections[i]);
    media_font *font = media_font_open(error);
    if (!font) return BESRA_ERR_UNSUPPORTED;
    media_labels labels = {0};
    for (size_t i = 0; i < count; i++)
        media_draw_label(image, font, &labels, &detections[i], names[i]);
    media_font_close(font);
    return BESRA_OK;
}
