#include "import/ssd_layers.h"

#include "model/priors.h"
#include "post/priors.h"

typedef struct {
    const float *at;
    uint32_t count;
} number_list;

static number_list list_of(besra_attributes *attrs, const char *name) {
    const besra_attribute *attribute = besra_attr(attrs, name);
    if (!attribute || !attribute->count) return (number_list){0};
    return (number_list){attribute->reals, (uint32_t)BESRA_MIN(attribute->count, INT32_MAX)};
}

static void make_priors(besra_builder *b, const besra_prior_boxes *boxes, float *priors,
                        size_t *count) {
    besra_output output = {priors, *count * 4 * sizeof *priors};
    if (besra_make_prior_boxes(boxes, output, count, b->error) != BESRA_OK)
        besra_build_stop(b, BESRA_ERR_MALFORMED);
}

static number_list truncated(besra_builder *b, number_list list) {
    if (!list.count) return list;
    float *integers = BESRA_BUILD_NEW(b, float, list.count);
    for (uint32_t i = 0; i < list.count; i++) integers[i] = truncf(list.at[i]);
    return (number_list){integers, list.count};
}

besra_value *besra_build_prior_box(besra_attributes *attrs, besra_grid map, besra_grid image,
                                   besra_ssd_dialect dialect) {
    static const float usual_variance = 0.1f;
    besra_builder *b = attrs->b;
    number_list widths = list_of(attrs, "width");
    number_list heights = list_of(attrs, "height");
    number_list variances = list_of(attrs, "variance");
    number_list least = widths;
    number_list most = {0};
    number_list ratios = {0};
    if (!widths.count) {
        least = list_of(attrs, "min_size");
        most = list_of(attrs, "max_size");
        ratios = list_of(attrs, "aspect_ratio");
    }
    if (dialect == BESRA_SSD_OF_CAFFE) {
        least = truncated(b, least);
        most = truncated(b, most);
        if (!variances.count) variances = (number_list){&usual_variance, 1};
    }
    BESRA_EXPECT(b,
                 widths.count == heights.count && (!most.count || most.count == least.count) &&
                     (variances.count == 1 || variances.count == 4),
                 "expected a height for each width, a max_size for each min_size, and 4 variances");
    float step = besra_attr_real(attrs, "step", 0);
    besra_prior_boxes boxes = {
        .struct_size = sizeof boxes,
        .size_count = least.count,
        .min_sizes = least.at,
        .max_sizes = most.at,
        .aspect_ratios = ratios.at,
        .aspect_ratio_count = ratios.count,
        .flip = besra_attr_int32(attrs, "flip", 1) != 0,
        .clip = besra_attr_int32(attrs, "clip", dialect == BESRA_SSD_OF_OPENCV) != 0,
        .grid = map,
        .image = image,
        .step_x = besra_attr_real(attrs, "step_w", step),
        .step_y = besra_attr_real(attrs, "step_h", step),
        .offset = besra_attr_real(attrs, "offset", 0.5f)};
    size_t count = 0;
    make_priors(b, &boxes, NULL, &count);
    float *priors;
    besra_value *result =
        besra_build_blank(b, BESRA_F32, (besra_shape){3, {1, 2, 4 * (int64_t)count}}, &priors);
    make_priors(b, &boxes, priors, &count);
    if (heights.count) {
        /* Those were squares of the widths. Squares of the heights give y. */
        float *squares = BESRA_BUILD_NEW(b, float, 4 * (int64_t)count);
        boxes.min_sizes = heights.at;
        make_priors(b, &boxes, squares, &count);
        for (size_t i = 1; i < 4 * count; i += 2) priors[i] = squares[i];
    }
    for (size_t i = 0; i < 4 * count; i++)
        priors[4 * count + i] = variances.at[i % variances.count];
    return result;
}

besra_value *besra_split_prior_boxes(besra_builder *b, const besra_value *joined,
                                     float *variances) {
    const int64_t *dims = joined->shape.dims;
    BESRA_SUPPORT(b,
                  joined->constant && joined->type == BESRA_F32 && joined->shape.rank == 3 &&
                      dims[0] == 1 && dims[1] == 2 && dims[2] && dims[2] % 4 == 0,
                  "its priors, `%.200s`, are not those of PriorBox nodes, one after another",
                  joined->name);
    const float *corners = joined->constant;
    const float *each = corners + dims[2];
    for (int64_t i = 0; i < dims[2]; i++)
        BESRA_SUPPORT(b, each[i] == each[i % 4],
                      "its PriorBox nodes have different variances; expected the same in all");
    memcpy(variances, each, 4 * sizeof *each);
    return besra_build_value(b, BESRA_F32, (besra_shape){2, {dims[2] / 4, 4}}, corners);
}

const float *besra_lite_anchor_corners(besra_builder *b, const besra_value *anchors,
                                       int64_t row_count) {
    BESRA_SUPPORT(b,
                  anchors->constant && anchors->type == BESRA_F32 &&
                      besra_shape_count(&anchors->shape) == 4 * row_count,
                  "its anchors, `%.200s`, are %s; expected a constant of %lldx4", anchors->name,
                  besra_shape_format(&anchors->shape).text, (long long)row_count);
    float *corners = BESRA_BUILD_NEW(b, float, 4 * row_count);
    besra_priors_to_corners(anchors->constant, row_count, true, corners);
    return corners;
}

static float fraction(besra_attributes *attrs, const char *name, float fallback) {
    return besra_clamp(besra_attr_real(attrs, name, fallback), 0, 1);
}

void besra_read_detection_output(besra_attributes *attrs, besra_ssd_head *ssd,
                                 besra_ssd_dialect dialect) {
    besra_builder *b = attrs->b;
    int32_t background = besra_attr_int32(attrs, "background_label_id", 0);
    BESRA_SUPPORT(b,
                  besra_attr_int32(attrs, "share_location", 1) &&
                      besra_attr_int32(attrs, "normalized_bbox", 1) &&
                      (background == 0 || background == -1),
                  "expected share_location, normalized_bbox, and a background_label_id of 0 or -1");
    if (dialect == BESRA_SSD_OF_OPENCV) {
        BESRA_SUPPORT(b, besra_attr(attrs, "code_type"), "expected the code_type CENTER_SIZE");
        besra_attr_choice(attrs, "code_type", "CENTER_SIZE");
    }
    int32_t class_count = besra_attr_int32(attrs, "num_classes", 0);
    BESRA_EXPECT(b, class_count == ssd->column_count,
                 "has %d for num_classes, and %lld scores for each prior", class_count,
                 (long long)ssd->column_count);
    ssd->has_background = background == 0;
    ssd->rule.y_first = besra_attr_int32(attrs, "loc_pred_transposed", 0) != 0;
    ssd->rule.clips = besra_attr_int32(attrs, "clip", 0) != 0;
    if (besra_attr_int32(attrs, "variance_encoded_in_target", 0))
        for (int i = 0; i < 4; i++) ssd->rule.variances[i] = 1;

    besra_head *head = &ssd->head;
    int32_t candidates = besra_attr_int32(attrs, "top_k", -1);
    int32_t kept = besra_attr_int32(attrs, "keep_top_k", -1);
    head->score.value = fraction(attrs, "confidence_threshold", 0);
    head->overlap.threshold =
        fraction(attrs, "nms_threshold", dialect == BESRA_SSD_OF_CAFFE ? 0.3f : 0.45f);
    head->top_k_per_class = (uint32_t)BESRA_MAX(candidates, 0);
    head->max_detections = kept > 0 ? (uint32_t)kept : INT32_MAX;
}

static uint32_t limit_named(besra_attributes *attrs, const char *name, int32_t fallback) {
    int32_t limit = besra_attr_int32(attrs, name, fallback);
    BESRA_EXPECT(attrs->b, limit >= 1, "`%s` is %d; expected 1 or more", name, limit);
    return (uint32_t)limit;
}

void besra_read_lite_post_process(besra_attributes *attrs, besra_ssd_head *ssd) {
    static const char *const scales[] = {"x_scale", "y_scale", "w_scale", "h_scale"};
    besra_builder *b = attrs->b;
    for (int i = 0; i < 4; i++) {
        double scale = besra_attr_real(attrs, scales[i], 0);
        BESRA_EXPECT(b, scale > 1e-9, "`%s` is %g; expected a number above 0", scales[i], scale);
        ssd->rule.variances[i] = (float)(1 / scale);
    }
    ssd->rule.y_first = true;
    int64_t spare = ssd->column_count - limit_named(attrs, "num_classes", 0);
    BESRA_EXPECT(b, spare == 0 || spare == 1, "`num_classes` does not fit %lld scores for each box",
                 (long long)ssd->column_count);
    ssd->has_background = spare;

    besra_head *head = &ssd->head;
    head->agnostic = !besra_attr_int32(attrs, "use_regular_nms", 0);
    head->best_class = head->agnostic;
    uint32_t per_class = limit_named(attrs, "detections_per_class", 100);
    BESRA_SUPPORT(b, limit_named(attrs, "max_classes_per_detection", 1) == 1 || !head->agnostic,
                  "gives several classes for a box; export it with --max_classes_per_detection 1");
    head->max_per_class = head->agnostic ? 0 : per_class;
    head->max_detections = limit_named(attrs, "max_detections", 0);
    head->score.value = fraction(attrs, "nms_score_threshold", 0);
    head->score.inclusive = true;
    head->overlap.threshold = fraction(attrs, "nms_iou_threshold", 0.6f);
    if (head->agnostic) head->nms_description = "IoU, across classes";
}

void besra_refuse_given_priors(besra_builder *b, const besra_settings *settings) {
    if (settings->priors.count || settings->variances.count)
        BESRA_BUILD_FAIL(b, BESRA_ERR_ARGUMENT,
                         "has its own priors; leave out `priors_path` and `variances`");
}
