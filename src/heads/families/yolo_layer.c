/* Darknet models that tensorrt_demos has converted, whose YoloLayer_TRT nodes state the head. */
#include "heads/family.h"
#include "heads/planes.h"

static besra_fit fit(const besra_reading *r) {
    for (int i = 1; i < r->hints->yolo_count; i++)
        if (r->hints->yolo[i].form.class_count != r->hints->yolo[0].form.class_count)
            return BESRA_MISFIT;
    return r->hints->yolo_count && !r->hints->nms_count ? BESRA_SHOWN : BESRA_MISFIT;
}

static void read_head(const besra_reading *r) {
    for (const besra_yolo_plugin *yolo = r->hints->yolo;
         yolo < r->hints->yolo + r->hints->yolo_count; yolo++) {
        besra_head_level *level = besra_new_level(r->b, r->head);
        *level = (besra_head_level){yolo->form, .anchors_apart = true,
                                    .cell_size = {yolo->stride, yolo->stride}};
        besra_set_packed_planes(r->b, level, yolo->map);
        r->head->class_count = yolo->form.class_count;
    }
}

const besra_family besra_family_yolo_layer = {
    .name = "yolo-layer",
    .description = "yolo-layer: YoloLayer_TRT",
    .fit = fit,
    .read = read_head,
    .preprocessings = "unit-stretch",
    .score_threshold = 0.3f,
    .iou_threshold = 0.5f,
    .best_class = true,
};
