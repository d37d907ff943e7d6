/* Label files in Ultralytics' forms. Its loader rejects a file with a coordinate outside 0..1, so
 * every point is clipped. */
#include <stdlib.h>

#include "base/portable.h"
#include "base/text.h"
#include "formats/printers/printers.h"
#include "media/results/mask.h"

/* COCO's flags for a keypoint, which Ultralytics keeps. */
enum { NOT_LABELLED = 0, VISIBLE = 2 };

static void print_point(const besra_record *record, media_point point, FILE *out) {
    fprintf(out, " %f %f", fmin(fmax((double)point.x / record->width, 0), 1),
            fmin(fmax((double)point.y / record->height, 0), 1));
}

static void print_keypoints(const besra_record *record, size_t index, FILE *out) {
    size_t count = 0;
    const float *point = record->keypoints ? media_record_keypoints(record, index, &count) : NULL;
    for (size_t i = 0; i < count; i++, point += MEDIA_KEYPOINT_VALUES) {
        print_point(record, (media_point){point[0], point[1]}, out);
        fprintf(out, " %d", media_is_labelled(record, point) ? VISIBLE : NOT_LABELLED);
    }
}

static void print_outline(const besra_record *record, int32_t class_id, const media_point *points,
                          size_t count, FILE *out) {
    fprintf(out, "%d", class_id);
    for (size_t i = 0; i < count; i++) print_point(record, points[i], out);
    fputc('\n', out);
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
        media_point corners[4];
        media_oriented_corners(record->oriented_boxes + index * MEDIA_ORIENTED_VALUES, corners);
        print_outline(record, d->class_id, corners, BESRA_COUNT(corners), out);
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
