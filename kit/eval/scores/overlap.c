#include "eval/scores/overlap.h"

#include <besra/post.h>
#include <float.h>
#include <math.h>

#include "formats/labels/shapes.h"

/* COCO scales the similarity by a person's mask. YOLO labels have none, so Ultralytics takes this
 * share of the box. */
#define MASK_SHARE_OF_BOX 0.53

/* Against a crowd, only the detection's own area counts. */
static double iou_of(double intersection, double own, double other, bool is_crowd) {
    return intersection > 0 ? intersection / (is_crowd ? own : own + other - intersection) : 0;
}

/* pycocotools' bbIou, in doubles. */
static double box_iou(const double *a, const kit_labelled_box *object) {
    const double *b = object->box;
    double width = fmin(a[0] + a[2], b[0] + b[2]) - fmax(a[0], b[0]);
    double height = fmin(a[1] + a[3], b[1] + b[3]) - fmax(a[1], b[1]);
    if (width <= 0 || height <= 0) return 0;
    return iou_of(width * height, a[2] * a[3], b[2] * b[3], object->is_crowd);
}

static double mask_iou(const kit_runs *mask, const kit_labelled_box *object) {
    return iou_of((double)kit_runs_intersection(mask, object->mask), (double)mask->area,
                  (double)object->mask->area, object->is_crowd);
}

static bool is_labelled(const kit_labelled_box *object, size_t point) {
    return object->keypoints[point * KIT_KEYPOINT_NUMBERS + 2] > 0;
}

static bool has_labelled_keypoints(const kit_labelled_box *object) {
    for (size_t i = 0; i < object->keypoint_count; i++)
        if (is_labelled(object, i)) return true;
    return false;
}

/* The dataset's own; or COCO's; or for other skeletons, Ultralytics' default. */
static double sigma_of(const kit_dataset *d, size_t point) {
    static const double coco_tenfold[KIT_COCO_KEYPOINTS] = {
        .26, .25, .25, .35, .35, .79, .79, .72, .72, .62, .62, 1.07, 1.07, .87, .87, .89, .89};
    if (d->rules.sigmas) return d->rules.sigmas[point];
    if (d->keypoint_count == KIT_COCO_KEYPOINTS) return coco_tenfold[point] / 10;
    return 1 / (double)d->keypoint_count;
}

/* How far a coordinate lies outside a box that is grown by its own size on each side. */
static double distance_outside(double at, double start, double size) {
    return fmax(0, start - size - at) + fmax(0, at - (start + 2 * size));
}

/* pycocotools' computeOks. */
static double keypoint_similarity(const kit_dataset *d, const kit_labelled_box *detection,
                                  const kit_labelled_box *object) {
    bool has_points = has_labelled_keypoints(object);
    double area = object->area * (d->format == KIT_YOLO_LABELS ? MASK_SHARE_OF_BOX : 1);
    double sum = 0, counted = 0;
    for (size_t i = 0; i < detection->keypoint_count; i++) {
        if (has_points && !is_labelled(object, i)) continue;
        double squared_distance = 0;
        for (size_t axis = 0; axis < 2; axis++) {
            size_t at = i * KIT_KEYPOINT_NUMBERS + axis;
            double found = detection->keypoints[at];
            double distance =
                has_points ? found - object->keypoints[at]
                           : distance_outside(found, object->box[axis], object->box[axis + 2]);
            squared_distance += distance * distance;
        }
        double spread = 2 * sigma_of(d, i);
        sum += exp(-squared_distance / (spread * spread) / (area + DBL_EPSILON) / 2);
        counted++;
    }
    return sum / counted;
}

double kit_overlap(const kit_dataset *d, besra_measure measure, const kit_labelled_box *detection,
                   const kit_labelled_box *object) {
    switch (measure) {
    case BESRA_MEASURE_MASKS: return mask_iou(detection->mask, object);
    case BESRA_MEASURE_KEYPOINTS: return keypoint_similarity(d, detection, object);
    case BESRA_MEASURE_ORIENTED_BOXES: return besra_probiou(detection->oriented, object->oriented);
    default: return box_iou(detection->box, object);
    }
}

bool kit_object_counts(besra_measure measure, const kit_labelled_box *object) {
    if (object->is_crowd || object->is_difficult) return false;
    return measure != BESRA_MEASURE_KEYPOINTS || has_labelled_keypoints(object);
}
