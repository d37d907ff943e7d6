#include <stdlib.h>
#include <strings.h>

#include "base/observer.h"
#include "base/sized.h"
#include "media/codec.h"
#include "media/draw.h"

static besra_status unless(bool done, besra_status failure) { return done ? BESRA_OK : failure; }

besra_status media_picture_check_size(uint32_t width, uint32_t height, besra_error *error) {
    return unless(media_check_size(width, height, error), BESRA_ERR_UNSUPPORTED);
}

besra_status media_picture_allocate(besra_picture *picture, uint32_t width, uint32_t height,
                                    besra_error *error) {
    besra_picture_free(picture);
    BESRA_TRY(media_picture_check_size(width, height, error));
    return unless(media_image_allocate(picture, width, height, error), BESRA_ERR_MEMORY);
}

besra_status media_picture_read_bytes(const char *path, uint8_t **data, size_t *size,
                                      besra_error *error) {
    return unless(media_file_read(path, data, size, error), BESRA_ERR_IO);
}

void besra_picture_free(besra_picture *picture) {
    if (picture) media_image_free(picture);
}

void besra_picture_get_frame(const besra_picture *picture, besra_frame *frame, size_t size) {
    besra_frame ours = media_image_frame(picture);
    besra_sized_init(frame, size, &ours, sizeof ours);
}

besra_content besra_picture_recognise(const void *data, size_t size) {
    besra_bytes bytes = {data, size};
    if (!media_is_picture(bytes)) return BESRA_CONTENT_OTHER;
    return media_is_picture_sequence(bytes) ? BESRA_CONTENT_ANIMATION : BESRA_CONTENT_PICTURE;
}

besra_content besra_picture_recognise_file(const char *path) {
    uint8_t start[BESRA_PICTURE_SIGNATURE_BYTES];
    FILE *file = fopen(path, "rbe");
    if (!file) return BESRA_CONTENT_OTHER;
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return besra_picture_recognise(start, size);
}

void besra_picture_options_init(besra_picture_options *options, size_t size) {
    besra_sized_init(options, size, &(besra_picture_options){0}, sizeof *options);
}

besra_status besra_picture_options_check(const besra_picture_options *options, besra_error *error) {
    besra_picture_options ours = {0};
    return options ? besra_sized_read(&ours, sizeof ours, options, "options", error) : BESRA_OK;
}

besra_status besra_picture_decode(const void *data, size_t size,
                                  const besra_picture_options *options, besra_picture *picture,
                                  besra_error *error) {
    besra_picture_free(picture);
    BESRA_TRY(besra_picture_options_check(options, error));
    return unless(media_image_decode((besra_bytes){data, size}, picture, error),
                  BESRA_ERR_MALFORMED);
}

besra_status besra_picture_read(const char *path, const besra_picture_options *options,
                                besra_picture *picture, besra_error *error) {
    uint8_t *data;
    size_t size;
    besra_status status = media_picture_read_bytes(path, &data, &size, error);
    if (status == BESRA_OK) status = besra_picture_decode(data, size, options, picture, error);
    free(data);
    if (status != BESRA_OK) besra_error_prefix(error, "%s: ", path);
    return status;
}

besra_status besra_picture_measure(const char *path, uint32_t *width, uint32_t *height,
                                   besra_error *error) {
    return unless(media_image_measure(path, width, height, error), BESRA_ERR_MALFORMED);
}

besra_status besra_picture_crop(const besra_picture *picture, const besra_detection *box,
                                besra_picture *crop, besra_error *error) {
    besra_picture_free(crop);
    return unless(media_image_crop(picture, box, crop, error), BESRA_ERR_MEMORY);
}

besra_status besra_picture_scale(const besra_picture *picture, uint32_t width, uint32_t height,
                                 besra_picture *scaled, besra_error *error) {
    besra_picture_free(scaled);
    return unless(media_image_scale(picture, width, height, scaled, error), BESRA_ERR_MEMORY);
}

besra_encoding besra_encoding_for_path(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, ".png") == 0 ? BESRA_ENCODING_PNG
                                                           : BESRA_ENCODING_JPEG;
}

struct besra_painter {
    besra_observer observer;
    media_font *font;
    bool has_sought_font, has_warned_of_glyphs;
};

besra_status besra_painter_create(const besra_observer *observer, besra_painter **out,
                                  besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = calloc(1, sizeof **out);
    if (!*out) return BESRA_OUT_OF_MEMORY(error);
    if (observer) (*out)->observer = *observer;
    return BESRA_OK;
}

void besra_painter_destroy(besra_painter *painter) {
    if (painter) media_font_close(painter->font);
    free(painter);
}

besra_status besra_painter_draw(besra_painter *painter, const besra_picture *picture,
                                const besra_drawing *drawing, besra_error *error) {
    besra_drawing ours = {0};
    BESRA_TRY(besra_sized_read(&ours, sizeof ours, drawing, "drawing", error));
    besra_error why;
    if (!painter->has_sought_font && !(painter->font = media_font_open(&why)))
        kit_notice(&painter->observer, "warning: boxes are drawn without labels, because %s",
                   why.message);
    painter->has_sought_font = true;
    for (size_t i = ours.count; i-- > 0;) media_draw_box(picture, &ours.detections[i]);
    media_labels labels = {0};
    for (size_t i = 0; painter->font && i < ours.count; i++) {
        size_t id = (size_t)ours.detections[i].class_id;
        char number[24];
        snprintf(number, sizeof number, "%zu", id);
        const char *name =
            id < ours.class_count && ours.class_names[id] ? ours.class_names[id] : number;
        if (media_draw_label(picture, painter->font, &labels, &ours.detections[i], name)) continue;
        if (!painter->has_warned_of_glyphs)
            kit_notice(&painter->observer,
                       "warning: no font has the characters of `%s`, so its id is drawn; install "
                       "one, such as fonts-noto-core or fonts-noto-cjk",
                       name);
        painter->has_warned_of_glyphs = true;
    }
    return BESRA_OK;
}
