/* Models that end in one of TensorRT's NMS plugins, whose attributes say how boxes are picked. */
#include "heads/decoded_box.h"
#include "heads/explain.h"
#include "heads/family.h"

static int output_named(const besra_hints *hints, const char *name) {
    for (int i = 0; i < hints->output_count; i++)
        if (strcmp(hints->outputs[i].name, name) == 0) return i;
    return -1;
}

static besra_fit fit(const besra_reading *r) {
    return besra_fit_of(r->hints->nms_count == 1, true);
}

/* The plugin says what its operands are, but not whether y comes first, nor always their unit. */
static besra_decoded trace_boxes(const besra_reading *r, besra_value *boxes) {
    besra_tables tables = besra_trace_tables(r->evidence->formula, r->hints, &boxes, 1);
    besra_decoded decoded = {.table = tables.at, .problem = "it is not traced"};
    if (tables.count && besra_has_coordinates(tables.at))
        decoded.problem = besra_explain_box(r->evidence->formula, r->hints, &decoded);
    return decoded;
}

static void read_plugin_outputs(const besra_reading *r, const besra_nms_plugin *nms) {
    int at[4];
    for (int i = 0; i < (nms->gives_ssd_rows ? 1 : 4); i++)
        if ((at[i] = output_named(r->hints, nms->outputs[i])) < 0)
            BESRA_BUILD_FAIL(
                r->b, BESRA_ERR_UNSUPPORTED,
                "its %s has a box for each class, and so its outputs must be the model's",
                nms->name);
    besra_final_rows rows = {{at[0], 3, 7}, {at[0], 2, 7}, {at[0], 1, 7}};
    if (!nms->gives_ssd_rows)
        rows = (besra_final_rows){{at[1], 0, 4}, {at[2], 0, 1}, {at[3], 0, 1}, {at[0], 0, 1}};
    rows.has_background = nms->options.background_class >= 0,
    rows.background = nms->options.background_class;
    r->head->class_count = (int)nms->options.class_count - rows.has_background;
    r->head->rows = rows;
    r->head->has_background = rows.has_background;
    r->head->background = rows.background;
    r->head->from_tail = true;
    r->head->nms_description = "the model's own, on the CPU";
}

static void read_head(const besra_reading *r) {
    const besra_nms_plugin *nms = &r->hints->nms;
    const besra_nms_options *o = &nms->options;
    besra_head *head = r->head;
    besra_value *boxes = besra_build_reshape(
        r->b, nms->boxes,
        (besra_shape){3, {o->batch, (int64_t)o->box_count * nms->boxes->shape.dims[2], 4}});
    besra_decoded decoded = trace_boxes(r, boxes);
    bool in_pixels = decoded.problem ? nms->in_pixels : !decoded.in_fractions;
    if (!in_pixels) besra_in_fractions(head);

    head->description = nms->name;
    head->score = (besra_threshold){besra_clamp(o->score_threshold, 0, 1), o->score_inclusive != 0};
    if (in_pixels && o->clip)
        head->warning = "its NMS clips boxes to 0..1, though they are pixels; `besra run` does so "
                        "too, and `besra detect` does not";
    if (o->boxes_per_class) {
        read_plugin_outputs(r, nms);
        return;
    }
    head->overlap =
        (besra_overlap_rule){.threshold = besra_clamp(o->iou_threshold, 0, 1),
                             .area_extra = (float)(o->sides != BESRA_SIDES_CONTINUOUS),
                             .intersection_extra = (float)(o->sides == BESRA_SIDES_PLUS_ONE),
                             .inclusive = o->iou_inclusive != 0};
    head->top_k = o->top_k, head->top_k_per_class = o->top_k_per_class,
    head->max_detections = o->max_detections;
    head->agnostic = o->agnostic, head->sorts_corners = true;
    besra_rows rows = {.boxes = decoded.problem ? boxes : besra_join_columns(r->b, decoded.box),
                       .classes = besra_without_class(r->b, nms->scores, o->background_class),
                       .form = {.box = o->box_format == BESRA_BOXES_CENTRE ? BESRA_YOLO_DECODED
                                                                           : BESRA_CODE_CORNERS},
                       .are_logits = o->logits};
    besra_read_rows(r, rows);
}

const besra_family besra_family_nms_plugin = {
    .name = "nms-plugin",
    .description = "",
    .fit = fit,
    .read = read_head,
};
