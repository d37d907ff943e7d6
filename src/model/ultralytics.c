#include "model/ultralytics.h"

enum { LARGEST_STRIDE = 1024 };
static const char METADATA[] = "its metadata";

void besra_ultralytics_give_hints(const besra_ultralytics_metadata *metadata, besra_hints *hints) {
    hints->task = metadata->task;
    hints->name_count = metadata->name_count;
    hints->keypoint_width = metadata->keypoint_width;
}

/* A classifier's input that is not square is stretched, with antialiasing as for RT-DETR. */
static const char *preprocessing_of(const besra_model *model, bool names_task) {
    const besra_head *head = &model->head;
    if (head->map_task == BESRA_TASK_CLASSIFY && !names_task) return "yolov5-classify";
    if (head->map_task == BESRA_TASK_CLASSIFY)
        return model->width == model->height ? "ultralytics-classify" : "rt-detr";
    if (head->map_task == BESRA_TASK_DEPTH) return "unit-stretch";
    return head->has_queries ? "ultralytics-rt-detr" : "ultralytics";
}

/* A mask of one class has the background as class 0. */
static void take_names(const besra_ultralytics_metadata *metadata, besra_model *model) {
    besra_head *head = &model->head;
    if (!metadata->name_count || head->map_task == BESRA_TASK_DEPTH) return;
    if (head->class_count == 0) head->class_count = metadata->name_count;
    const char **names = metadata->names;
    if (head->map_task == BESRA_TASK_SEMANTIC && metadata->name_count == 1 &&
        head->class_count == 2) {
        names = besra_region_copy(&model->region, (const char *[]){"background", names[0]},
                                  2 * sizeof *names);
    } else if (metadata->name_count != head->class_count) {
        besra_model_warn(model, "%s: its metadata names %d classes, and its head has %d",
                         model->name, metadata->name_count, head->class_count);
        return;
    }
    model->class_names = names;
    model->names_source = METADATA;
}

void besra_ultralytics_describe(const besra_ultralytics_metadata *metadata, besra_model *model) {
    long stride = metadata->name_count ? metadata->stride : 0;
    if (stride || metadata->task) {
        model->head.preprocessings = preprocessing_of(model, metadata->task);
        model->head.map_aligns_corners = model->head.map_task == BESRA_TASK_DEPTH;
        if (!model->stated.source) model->stated.source = METADATA;
    }
    if (stride >= 1 && stride <= LARGEST_STRIDE) model->stated.rule.rectangle_stride = (int)stride;
    take_names(metadata, model);
}
