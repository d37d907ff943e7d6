/* YOLOv5 and v7, decoded or not; and YOLOv6, which gives the same rows. */
#include "heads/anchors.h"

enum { FACE_CLASSES = 11, PLATE_CLASSES = 10 }; /* What landmarks and classes look like, raw. */

/* It has distances, and a constant in place of the objectness. */
static bool is_yolov6(const besra_reading *r) {
    if (!besra_decodes_as(r, BESRA_DECODE_DISTANCES)) return false;
    const besra_traced_column *one =
        besra_find_column(r->evidence->decoded->table, BESRA_ROLE_CONSTANT);
    return one && one->number == 1;
}

/* Raw maps look the same for YOLOv3 and v4, whose activations are leaky ReLU and Mish, and which
 * are mostly exported as whole maps. A sigmoid of the size shows that it is squared. */
static bool shows_squared_sizes(const besra_reading *r, const besra_parts *parts) {
    const besra_graph *graph = r->b->graph;
    int64_t classes = parts->classes.count;
    if ((classes == FACE_CLASSES || classes == PLATE_CLASSES) && r->hints->name_count != classes)
        return !besra_are_logits(parts->classes);
    return !besra_are_logits(parts->classes) ||
           (r->evidence->anchors > 1 && !besra_graph_has_activation(graph, BESRA_ACT_LEAKY) &&
            !besra_graph_has_activation(graph, BESRA_ACT_MISH));
}

static besra_fit fit(const besra_reading *r) {
    const besra_decoded *decoded = r->evidence->decoded;
    if (is_yolov6(r)) return besra_fit_of(true, besra_has_yolo_outputs(r));
    if (besra_decodes_as(r, BESRA_DECODE_SQUARED)) {
        bool is_in_pixels =
            !decoded->in_fractions && !r->evidence->picks && !r->hints->takes_scale_factor;
        return besra_fit_of(true, decoded->keypoint_width != 2 &&
                                      (is_in_pixels || besra_has_yolo_outputs(r)));
    }
    const besra_parts *parts = besra_match_darknet_levels(r);
    return besra_fit_of(parts, parts && shows_squared_sizes(r, parts));
}

/* Only YOLOv5-Lite's export joins the sigmoids of its levels and leaves out the decode. */
static bool is_lite(const besra_reading *r) {
    return r->evidence->tables.count == 1 && r->evidence->level_count > 1 &&
           !besra_are_logits(besra_match_darknet_levels(r)->classes);
}

static void read_head(const besra_reading *r) {
    if (r->evidence->decoded) {
        besra_read_decoded(r);
        return;
    }
    if (is_lite(r)) r->head->preprocessings = "yolov5-lite";
    besra_read_darknet_levels(r, (besra_level_form){.box = BESRA_YOLO_SQUARED, .scale_xy = 2});
}

const besra_family besra_family_yolov5 = {
    .name = "yolov5",
    .description = "yolov5: YOLOv5, v6 or v7",
    .condition = "for YOLOv5 or v7",
    .fit = fit,
    .read = read_head,
    .preprocessings = "ultralytics",
    .score_threshold = 0.25f,
    .iou_threshold = 0.45f,
    .best_class = true,
};
