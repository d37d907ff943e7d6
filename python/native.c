/* What the Python package needs beyond the C API: mostly media/ and hub/, so that it reads pictures
 * and finds models as the program does. Whatever they allocate, besra_python_free frees. */
#include <besra/post.h>
#include <stdlib.h>
#include <string.h>

#include <besra/kit/files.h>
#include <besra/kit/hub.h>
#include <stdlib.h>

#include "media/picture.h"

BESRA_API void besra_python_free(void *memory) { free(memory); }

/* A frame's class ids as int64, its boxes, its scores, and a byte for whether it is truncated.
 * Returns their size; negated, and with nothing written, if the room is too small. */
BESRA_API int64_t besra_python_columns(const besra_results *results, size_t frame,
                                       besra_output room) {
    size_t count;
    const besra_detection *found = besra_results_detections(results, frame, &count);
    size_t size = count * (sizeof(int64_t) + 5 * sizeof(float)) + 1;
    if (size > room.size) return -(int64_t)size;
    int64_t *class_ids = room.data;
    float *boxes = (float *)(class_ids + count), *scores = boxes + 4 * count;
    for (size_t i = 0; i < count; i++) {
        class_ids[i] = found[i].class_id, scores[i] = found[i].score;
        memcpy(boxes + 4 * i, &found[i], 4 * sizeof(float));
    }
    ((uint8_t *)room.data)[size - 1] = besra_results_truncated(results, frame) != 0;
    return (int64_t)size;
}

static besra_nms_options as_torchvision(uint32_t count) {
    besra_nms_options options;
    besra_nms_options_init(&options, sizeof options, BESRA_NMS_TORCHVISION, NULL);
    options.box_count = count, options.class_count = 1;
    return options;
}

static size_t workspace_start(uint32_t count) { return ((size_t)count + 4) / 4 * 4; }

/* The int32s that besra_python_nms needs: the kept indices, their count, and a workspace. */
BESRA_API size_t besra_python_nms_room(const besra_post *post, uint32_t count) {
    besra_nms_options options = as_torchvision(count);
    size_t size = 0;
    besra_nms_sizes(post, &options, &size, NULL, NULL);
    return workspace_start(count) + size / sizeof(int32_t);
}

/* Filling these structs in Python would take longer than a small NMS does. */
BESRA_API besra_status besra_python_nms(const besra_post *post, besra_type type, uint32_t count,
                                        const void *boxes, const void *scores,
                                        const int32_t *class_ids, float iou_threshold,
                                        int32_t *room, void *stream, besra_error *error) {
    besra_nms_options options = as_torchvision(count);
    options.type = type, options.iou_threshold = iou_threshold;
    size_t reals = (size_t)count * (type == BESRA_F16 ? 2 : 4), ids = count * sizeof *room;
    besra_nms_arrays arrays = {
        .struct_size = sizeof arrays,
        .boxes = {boxes, 4 * reals},
        .scores = {scores, reals},
        .class_ids = {class_ids, class_ids ? ids : 0},
        .kept_indices = {room, ids},
        .counts = {room + count, sizeof *room},
        .workspace = {room + workspace_start(count)},
    };
    besra_status status = besra_nms_sizes(post, &options, &arrays.workspace.size, NULL, error);
    return status == BESRA_OK ? besra_nms(post, &options, &arrays, stream, error) : status;
}

BESRA_API besra_status besra_python_find_model(const char *name, const void *listener, char **path,
                                               besra_error *error) {
    (void)listener;
    return besra_hub_resolve(name, NULL, path, error);
}

BESRA_API besra_status besra_python_tuning_folder(char **path, besra_error *error) {
    return besra_hub_tuning_folder(path, error);
}

BESRA_API int besra_python_is_picture(const uint8_t *start, size_t size) {
    return besra_picture_recognise(start, size) != BESRA_CONTENT_OTHER;
}

BESRA_API besra_status besra_python_decode(const uint8_t *data, size_t size, besra_picture *image,
                                           besra_error *error) {
    return besra_picture_decode(data, size, NULL, image, error);
}

BESRA_API besra_status besra_python_read(const char *path, besra_picture *image,
                                         besra_error *error) {
    uint8_t *data;
    size_t size;
    besra_status status = media_picture_read_bytes(path, &data, &size, error);
    if (status == BESRA_OK) status = besra_python_decode(data, size, image, error);
    free(data);
    return status;
}

BESRA_API besra_status besra_python_write(const char *path, const besra_picture *image,
                                          besra_error *error) {
    void *data;
    size_t size;
    besra_files *files = NULL;
    besra_status status =
        besra_picture_encode(image, besra_encoding_for_path(path), &data, &size, error);
    if (status == BESRA_OK) status = besra_files_create(false, &files, error);
    if (status == BESRA_OK)
        status = besra_files_write(files, path, BESRA_PATH_GIVEN, data, size, error);
    besra_files_destroy(files);
    free(data);
    return status;
}

BESRA_API besra_status besra_python_to_jpeg(const besra_picture *image, void **data, size_t *size,
                                            besra_error *error) {
    return besra_picture_encode(image, BESRA_ENCODING_JPEG, data, size, error);
}

BESRA_API besra_status besra_python_draw(const besra_picture *image,
                                         const besra_detection *detections,
                                         const char *const *names, size_t count,
                                         besra_error *error) {
    besra_drawing drawing = {
        .struct_size = sizeof drawing, .detections = detections, .count = count};
    for (size_t i = 0; i < count; i++)
        if ((size_t)detections[i].class_id >= drawing.class_count)
            drawing.class_count = (size_t)detections[i].class_id + 1;
    const char **by_id = calloc(drawing.class_count + 1, sizeof *by_id);
    if (!by_id) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++) by_id[detections[i].class_id] = names[i];
    drawing.class_names = by_id;
    besra_painter *painter;
    besra_status status = besra_painter_create(NULL, &painter, error);
    if (status == BESRA_OK) status = besra_painter_draw(painter, image, &drawing, error);
    besra_painter_destroy(painter);
    free(by_id);
    return status;
}
