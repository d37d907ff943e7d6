#include "eval/measures.h"

#include <string.h>

#include "base/observer.h"
#include "formats/labels/readers.h"

enum {
    BOXES = 1 << BESRA_MEASURE_BOXES,
    CLASSES = 1 << BESRA_MEASURE_CLASSES,
    CLASS_MAPS = 1 << BESRA_MEASURE_CLASS_MAPS,
    SHAPES =
        1 << BESRA_MEASURE_ORIENTED_BOXES | 1 << BESRA_MEASURE_MASKS | 1 << BESRA_MEASURE_KEYPOINTS
};

besra_status kit_scored_task(const char *name, besra_task *task, besra_error *error) {
    *task = BESRA_TASK_NONE;
    if (!name) return BESRA_OK;
    *task = BESRA_TASK_DETECT;
    while (besra_task_name(*task) && strcmp(besra_task_name(*task), name) != 0) ++*task;
    BESRA_REQUIRE(error, besra_task_name(*task),
                  "the task is \"%s\"; expected detect, segment, pose, obb, classify or semantic",
                  name);
    if (*task != BESRA_TASK_DEPTH && *task != BESRA_TASK_MATTE) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "Besra does not score the task %s. Detect with `save_maps=DIR`, and score "
                      "those maps with the benchmark's own tool",
                      name);
}

static uint32_t measures_of(besra_task task) {
    switch (task) {
    case BESRA_TASK_SEGMENT: return BOXES | 1 << BESRA_MEASURE_MASKS;
    case BESRA_TASK_POSE: return BOXES | 1 << BESRA_MEASURE_KEYPOINTS;
    case BESRA_TASK_OBB: return BOXES | 1 << BESRA_MEASURE_ORIENTED_BOXES;
    case BESRA_TASK_CLASSIFY: return CLASSES;
    case BESRA_TASK_SEMANTIC: return CLASS_MAPS;
    default: return BOXES;
    }
}

besra_status kit_expect_model(kit_dataset *d, const besra_model *model,
                              const besra_observer *observer, besra_error *error) {
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    besra_task task;
    BESRA_TRY(kit_scored_task(besra_task_name(info.task), &task, error));
    if (task == BESRA_TASK_BOX_3D)
        kit_notice(observer, "Besra does not score 3D boxes, so these figures are of the 2D ones");
    d->measures = measures_of(task);
    d->keypoint_count = info.keypoint_count;
    return BESRA_OK;
}

static const char *describe(uint32_t measures) {
    if (measures & BOXES) return "objects";
    if (measures & CLASSES) return "a class for each picture";
    return measures ? "class maps" : "neither objects, classes nor saved maps";
}

besra_status kit_prepare_labels(kit_dataset *d, const char *subject, const besra_observer *observer,
                                besra_error *error) {
    uint32_t labelled = BOXES;
    if (d->format == KIT_CLASS_FOLDERS) labelled = CLASSES;
    if (d->format == KIT_LABEL_MAPS) labelled = CLASS_MAPS;
    if (!d->measures && labelled == BOXES) d->measures = BOXES; /* Nothing was found. */
    if (!(d->measures & labelled))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s gives %s, and %s marks %s; give labels of the same task, or choose "
                          "among a dataset's with `task`",
                          subject, describe(d->measures), d->path, describe(labelled));
    d->measures &= labelled == BOXES ? BOXES | SHAPES : labelled;
    if (d->format == KIT_YOLO_LABELS) return kit_check_yolo_labels(d, error);
    if (d->format != KIT_COCO_LABELS || !(d->measures & SHAPES)) return BESRA_OK;
    return kit_read_coco_shapes(d, observer, error);
}

static bool has_shape(const kit_dataset *d, besra_measure measure, const kit_labelled_box *box) {
    if (measure == BESRA_MEASURE_KEYPOINTS) return box->keypoint_count == d->keypoint_count;
    return measure == BESRA_MEASURE_MASKS ? box->mask != NULL : box->oriented != NULL;
}

static const kit_labelled_box *first_without(const kit_dataset *d, besra_measure measure,
                                             const kit_labelled_box *boxes, size_t count,
                                             bool may_have_no_keypoints) {
    for (const kit_labelled_box *box = boxes; count--; box++) {
        if (may_have_no_keypoints && !box->keypoints) continue;
        if (!d->images[box->image].is_left_out && !has_shape(d, measure, box)) return box;
    }
    return NULL;
}

static bool has_any_keypoints(const kit_dataset *d) {
    for (size_t i = 0; i < d->object_count; i++)
        if (d->objects[i].keypoints) return true;
    return false;
}

static bool can_measure(const kit_dataset *d, besra_measure measure,
                        const besra_observer *observer) {
    static const char *const shapes[] = {[BESRA_MEASURE_ORIENTED_BOXES] = "four corners",
                                         [BESRA_MEASURE_MASKS] = "a mask",
                                         [BESRA_MEASURE_KEYPOINTS] = "the detections' keypoints"};
    /* COCO labels keypoints on people alone, and its other objects are ignored. */
    bool is_optional = measure == BESRA_MEASURE_KEYPOINTS && has_any_keypoints(d);
    const kit_labelled_box *object =
        first_without(d, measure, d->objects, d->object_count, is_optional);
    const kit_labelled_box *lacking =
        object ? object : first_without(d, measure, d->detections, d->detection_count, false);
    if (lacking)
        kit_notice(observer, "there are no figures for %s, since %s of %s lacks %s",
                   besra_measure_name(measure), object ? "a labelled object" : "a result",
                   d->images[lacking->image].file, shapes[measure]);
    return !lacking;
}

/* An image without a size takes its first mask's. */
static besra_status check_mask_sizes(kit_dataset *d, const kit_labelled_box *boxes, size_t count,
                                     besra_error *error) {
    for (size_t i = 0; i < count; i++) {
        kit_dataset_image *image = &d->images[boxes[i].image];
        const kit_runs *mask = boxes[i].mask;
        if (image->is_left_out) continue;
        if (!image->width || !image->height) {
            image->width = mask->width;
            image->height = mask->height;
        }
        if (mask->width != image->width || mask->height != image->height)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s: is %u x %u, and has a mask of %u x %u; expected masks of the "
                              "image's size",
                              image->file, image->width, image->height, mask->width, mask->height);
    }
    return BESRA_OK;
}

besra_status kit_settle_measures(kit_dataset *d, const besra_observer *observer,
                                 besra_error *error) {
    for (besra_measure measure = 0; SHAPES >> measure; measure++)
        if ((d->measures & SHAPES) >> measure & 1 && !can_measure(d, measure, observer))
            d->measures &= ~(1u << measure);
    if (kit_has_measure(d, BESRA_MEASURE_ORIENTED_BOXES)) d->measures &= ~(uint32_t)BOXES;
    if (kit_has_measure(d, BESRA_MEASURE_KEYPOINTS) && !d->rules.sigmas &&
        d->keypoint_count != KIT_COCO_KEYPOINTS)
        kit_notice(observer,
                   "the %zu keypoints are not COCO's, so each has a sigma of 1/%zu, as in "
                   "Ultralytics; a dataset's kpt_oks_sigmas sets others",
                   d->keypoint_count, d->keypoint_count);
    if (!kit_has_measure(d, BESRA_MEASURE_MASKS)) return BESRA_OK;
    BESRA_TRY(check_mask_sizes(d, d->objects, d->object_count, error));
    return check_mask_sizes(d, d->detections, d->detection_count, error);
}
