/* The SSDs whose NMS is not spelled out: exports for TensorFlow Lite, and graphs that were cut. */
#include "import/tensorflow/importer.h"

static void count_rows(tf_translator *t, tf_ref offsets, tf_detector *d) {
    const besra_value *value = tf_value(t, offsets);
    int64_t count = besra_shape_count(&value->shape);
    TF_SUPPORT(t->b, !value->constant && value->type == BESRA_F32 && count % 4 == 0,
               "its offsets, `%.200s`, are %s; expected 4 for each box", offsets.node->name,
               besra_shape_format(&value->shape).text);
    d->offsets = offsets, d->row_count = count / 4;
}

/* Returns how many classes the scores have, with the background if they still hold it. */
static int64_t read_scores(tf_translator *t, tf_ref scores, tf_detector *d) {
    int64_t count;
    tf_read_scores(t, scores, d);
    int64_t first = tf_first_column(t, scores, d, &count);
    TF_SUPPORT(t->b, first <= 1 && first + count == d->column_count,
               "`%.200s` leaves out more scores than the background's", scores.node->name);
    return count;
}

static void read_lite_anchors(tf_translator *t, tf_ref ref, tf_detector *d) {
    const besra_value *anchors = tf_value(t, ref);
    TF_SUPPORT(t->b,
               anchors->constant && anchors->type == BESRA_F32 &&
                   besra_shape_count(&anchors->shape) == 4 * d->row_count,
               "its anchors, `%.200s`, are %s; expected a constant of %lldx4", ref.node->name,
               besra_shape_format(&anchors->shape).text, (long long)d->row_count);
    float *corners = BESRA_BUILD_NEW(t->b, float, 4 * d->row_count);
    besra_priors_to_corners(anchors->constant, d->row_count, true, corners);
    d->priors = corners;
    d->rule.y_first = true;
    d->head.description = "ssd: exported for TensorFlow Lite";
}

static uint32_t limit_named(tf_translator *t, const char *name, int32_t fallback) {
    int32_t limit = tf_whole(t, name, fallback);
    TF_REQUIRE(t->b, limit >= 1, "`%s` is %d; expected 1 or more", name, limit);
    return (uint32_t)limit;
}

void tf_read_lite_node(tf_translator *t, tf_detector *d) {
    static const char *const scales[] = {"x_scale", "y_scale", "w_scale", "h_scale"};
    const tf_node *node = tf_first(t->graph, TF_LITE_OP);
    besra_head *head = &d->head;
    count_rows(t, tf_input_of(t->b, node, 0), d);
    read_lite_anchors(t, tf_input_of(t->b, node, 2), d);
    read_scores(t, tf_input_of(t->b, node, 1), d);
    tf_begin(t, node);
    for (int i = 0; i < 4; i++) {
        double scale = tf_real(t, scales[i], 0);
        TF_REQUIRE(t->b, scale > 1e-9, "`%s` is %g; expected a number above 0", scales[i], scale);
        d->rule.variances[i] = (float)(1 / scale);
    }
    int64_t spare = d->column_count - limit_named(t, "num_classes", 0);
    TF_REQUIRE(t->b, spare == 0 || spare == 1,
               "`num_classes` does not fit %lld scores for each box", (long long)d->column_count);
    d->has_background = spare;
    head->agnostic = head->best_class = !tf_whole(t, "use_regular_nms", 0);
    uint32_t per_class = limit_named(t, "detections_per_class", 100);
    TF_SUPPORT(t->b, limit_named(t, "max_classes_per_detection", 1) == 1 || !head->agnostic,
               "gives several classes for a box; export it with --max_classes_per_detection 1");
    head->max_per_class = head->agnostic ? 0 : per_class;
    head->max_detections = limit_named(t, "max_detections", 0);
    head->score.value = besra_clamp((float)tf_real(t, "nms_score_threshold", 0), 0, 1);
    head->score.inclusive = true;
    head->overlap.threshold = besra_clamp((float)tf_real(t, "nms_iou_threshold", 0.6), 0, 1);
    if (head->agnostic) head->nms_description = "IoU, across classes";
    tf_end(t);
    d->ending = TF_LITE_OUTPUTS;
}

static bool names_scores(const char *name) {
    return strcasestr(name, "score") || strcasestr(name, "conf") || strcasestr(name, "class") ||
           strcasestr(name, "logit");
}

static bool is_activated(besra_value *value) {
    besra_place origin = besra_trace((besra_place){value});
    return origin.passed_sigmoid || besra_made_by(origin.value, &besra_op_softmax);
}

/* How much an output looks like boxes rather than scores. */
static int likeness_to_boxes(tf_translator *t, tf_ref ref, int64_t rows) {
    besra_value *value = tf_value(t, ref);
    const besra_shape *shape = &value->shape;
    const char *made_by = besra_trace((besra_place){value}).value->name;
    bool ends_in_four = shape->rank && shape->dims[shape->rank - 1] == 4;
    return 8 * (rows && besra_shape_count(shape) == 4 * rows) + 4 * !is_activated(value) +
           2 * ends_in_four + !(names_scores(ref.node->name) || names_scores(made_by));
}

static bool find_pair(tf_translator *t, const tf_model *source, int64_t rows, tf_ref *pair) {
    int count = 0;
    for (int i = 0; i < source->output_count; i++) {
        const besra_value *value = tf_value(t, source->outputs[i]);
        if (!value->constant && count++ < 2) pair[count - 1] = source->outputs[i];
    }
    if (count != 2) return false;
    int lead = likeness_to_boxes(t, pair[0], rows) - likeness_to_boxes(t, pair[1], rows);
    if (lead >= 0) return lead > 0;
    tf_ref boxes = pair[1];
    pair[1] = pair[0], pair[0] = boxes;
    return true;
}

/* Raw offsets do not show their order, but the Object Detection API's layers have its names. */
static bool is_from_detection_api(tf_translator *t, tf_ref offsets) {
    return strstr(besra_trace((besra_place){tf_value(t, offsets)}).value->name, "BoxPredictor");
}

static void read_offsets(tf_translator *t, tf_ref offsets, const besra_settings *settings,
                         tf_detector *d) {
    tf_ref anchors = tf_find(t->graph, "anchors");
    count_rows(t, offsets, d);
    d->rule = (besra_prior_rule){{0.1f, 0.1f, 0.2f, 0.2f}, is_from_detection_api(t, offsets)};
    if (anchors.node && anchors.node->is_live && !anchors.node->is_read)
        read_lite_anchors(t, anchors, d);
    if (settings->head && strcmp(settings->head, "ssd") != 0)
        d->rule.y_first = strcmp(settings->head, "ssd-yx") == 0;
    TF_SUPPORT(
        t->b, d->priors || settings->priors.count,
        "its outputs may be an SSD's, with offsets from %lld priors that the file does not "
        "hold; give them with --head ssd --priors FILE.npy, or put OpenCV's .pbtxt beside it",
        (long long)d->row_count);
    if (!d->priors) d->head.description = d->rule.y_first ? "ssd: y first" : "ssd: x first";
}

void tf_read_bare_outputs(tf_translator *t, const tf_model *source, const besra_settings *settings,
                          tf_detector *d) {
    tf_ref pair[2];
    TF_SUPPORT(t->b, find_pair(t, source, settings->priors.count / 4, pair),
               "its outputs are no SSD's; expected one of boxes or offsets, and one of scores");
    bool are_logits = !is_activated(tf_value(t, pair[1]));
    if (besra_follows_activation(tf_value(t, pair[0]), BESRA_ACT_EXP)) {
        tf_read_decoder(t, pair[0], d);
        d->head.description = "ssd: decoded in the graph";
    } else {
        read_offsets(t, pair[0], settings, d);
    }
    read_scores(t, pair[1], d);
    d->has_background = d->column_count > 1;
    /* What each convention's SSDs are trained with. */
    if (are_logits) d->function = d->rule.y_first ? BESRA_SCORES_SIGMOID : BESRA_SCORES_SOFTMAX;
    d->head.score.value = d->rule.y_first ? 0.3f : 0.5f;
    d->head.overlap.threshold = d->rule.y_first ? 0.6f : 0.45f;
}
