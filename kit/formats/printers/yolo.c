/* Label files in Ultralytics' forms. Its loader (verify_image_label) rejects a picture with a
 * keypoint outside 0..1, or with a box whose centre or size is. */
#include <stdlib.h>

#include "base/portable.h"
#include "base/text.h"
#include "formats/printers/printers.h"
#include "media/results/mask.h"

/* COCO's flags for a keypoint, which Ultralytics keeps. */
enum { NOT_LABELLED = 0, VISIBLE = 2 };

static media_point clipped(const besra_record *record, media_point point) {
    return (media_point){fminf(fmaxf(point.x, 0), (float)record->width),
                         fminf(fmaxf(point.y, 0), (float)record->height)};
}

static void print_point(const besra_record *record, media_point point, FILE *out) {
    fprintf(out, " %f %f", (double)point.x / record->width, (double)point.y / record->height);
}

/* As the model's own dataset has them. */
size_t kit_keypoint_label_values(const besra_model *model) {
    besra_model_info info = {0};
    if (model) besra_model_get_info(model, &info, sizeof info);
    return MEDIA_KEYPOINT_VALUES - (info.keypoint_count && !info.scores_keypoints);
}

static void print_keypoints(const besra_record *record, size_t index, FILE *out) {
    size_t count = 0;
    const float *point = record->keypoints ? media_record_keypoints(record, index, &count) : NULL;
    bool has_flags = point && kit_keypoint_label_values(record->model) == MEDIA_KEYPOINT_VALUES;
    for (size_t i = 0; i < count; i++, point += MEDIA_KEYPOINT_VALUES) {
        print_point(record, clipped(record, (media_point){point[0], point[1]}), out);
        if (has_flags)
            fprintf(out, " %d", media_is_labelled(record, point) ? VISIBLE : NOT_LABELLED);
    }
}

static void print_outline(const besra_record *record, int32_t class_id, const media_point *points,
                          size_t count, FILE *out) {
    fprintf(out, "%d", class_id);
    for (size_t i = 0; i < count; i++) print_point(record, points[i], out);
    fputc('\n', out);
}

static bool span_fits(float centre, float reach, uint32_t side) {
    return centre >= 0 && centre <= (float)side && 2 * reach <= (float)side;
}

/* Clipping changes a box's size and angle, so it is done only if the loader would reject the box
 * that encloses the corners. */
static void print_oriented(const besra_record *record, size_t index, FILE *out) {
    const float *box = record->oriented_boxes + index * MEDIA_ORIENTED_VALUES;
    media_point corners[4];
    media_oriented_corners(box, corners);
    bool fits = true;
    for (size_t i = 0; i < BESRA_COUNT(corners); i++)
        fits = fits && span_fits(box[0], corners[i].x - box[0], record->width) &&
               span_fits(box[1], corners[i].y - box[1], record->height);
    for (size_t i = 0; !fits && i < BESRA_COUNT(corners); i++)
        corners[i] = clipped(record, corners[i]);
    print_outline(record, record->detections[index].class_id, corners, BESRA_COUNT(corners), out);
}

static bool print_detection(const besra_record *record, size_t index, FILE *out) {
    const besra_detection *d = &record->detections[index];
    besra_mask mask;
    if (besra_record_mask(record, index, &mask)) {
        media_polygon polygon;
        if (media_mask_polygon(&mask, &polygon, NULL) != BESRA_OK) return false;
        if (polygon.count) print_outline(record, d->class_id, polygon.points, polygon.count, out);
        free(polygon.points);
    } else if (record->oriented_boxes) {
        print_oriented(record, index, out);
    } else {
        kit_relative_box box = kit_relative(record, d);
        fprintf(out, "%d %f %f %f %f", d->class_id, box.x, box.y, box.width, box.height);
        print_keypoints(record, index, out);
        fputc('\n', out);
    }
    return true;
}

static bool print_labels(const besra_record *record, FILE *out) {
    for (size_t i = 0; i < record->count; i++)
        if (!print_detection(record, i, out)) return false;
    int32_t ids[MEDIA_BEST_CLASSES];
    size_t count = besra_record_best_classes(record, ids, MEDIA_BEST_CLASSES);
    for (size_t i = 0; i < count; i++) {
        media_label_buffer buffer;
        fprintf(out, "%.2f ", record->class_scores[ids[i]]);
        if (!kit_print_on_one_line(media_record_label(record, ids[i], &buffer), out)) return false;
        fputc('\n', out);
    }
    return true;
}

bool kit_print_yolo_labels(const besra_record *record, FILE *out) {
    locale_t previous = uselocale(besra_c_locale());
    bool is_printed = print_labels(record, out);
    uselocale(previous);
    return is_printed && !ferror(out);
}
