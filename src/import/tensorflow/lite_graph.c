/* The SSDs whose NMS is not spelled out: exports for TensorFlow Lite, and graphs that were cut. */
#include "import/tensorflow/source.h"

static void count_rows(tf_translator *t, tf_ref offsets, tf_detector *d) {
    const besra_value *value = tf_value(t, offsets);
    int64_t count = besra_shape_count(&value->shape);
    BESRA_SUPPORT(t->b, !value->constant && value->type == BESRA_F32 && count % 4 == 0,
                  "its offsets, `%.200s`, are %s; expected 4 for each box", offsets.node->name,
                  besra_shape_format(&value->shape).text);
    d->offsets = offsets, d->ssd.row_count = count / 4;
}

/* Returns how many classes the scores have, with the background if they still hold it. */
static int64_t read_scores(tf_translator *t, tf_ref scores, tf_detector *d) {
    int64_t count;
    tf_read_scores(t, scores, d);
    int64_t first = tf_first_column(t, scores, d, &count);
    BESRA_SUPPORT(t->b, first <= 1 && first + count == d->ssd.column_count,
                  "`%.200s` leaves out more scores than the background's", scores.node->name);
    return count;
}

static void read_lite_anchors(tf_translator *t, tf_ref ref, tf_detector *d) {
    d->priors = besra_lite_anchor_corners(t->b, tf_value(t, ref), d->ssd.row_count);
    d->ssd.rule.y_first = true;
    d->ssd.head.description = "ssd: exported for TensorFlow Lite";
}

void tf_read_lite_node(tf_translator *t, tf_detector *d) {

    const tf_node *node = tf_first(t->graph, TF_LITE_OP);

    count_rows(t, tf_input_of(t->b, node, 0), d);
    read_lite_anchors(t, tf_input_of(t->b, node, 2), d);
    read_scores(t, tf_input_of(t->b, node, 1), d);
    tf_begin(t, node);
    besra_read_lite_post_process(&t->attrs, &d->ssd);
    tf_end(t);
    d->ending = TF_LITE_OUTPUTS;
}

static bool is_activated(besra_value *value) {
    besra_place origin = besra_trace((besra_place){value});
    return origin.passed_sigmoid || besra_made_by(origin.value, &besra_op_softmax);
}

/* Of a graph with just two outputs that depend on the picture. */
static bool find_pair(tf_translator *t, const tf_model *source, tf_ref *pair) {
    int count = 0;
    for (int i = 0; i < source->output_count; i++) {
        if (tf_value(t, source->outputs[i])->constant) continue;
        if (count < 2) pair[count] = source->outputs[i];
        count++;
    }
    return count == 2;
}

static bool is_decoded(tf_translator *t, tf_ref ref) {
    return besra_follows_activation(tf_value(t, ref), BESRA_ACT_EXP);
}

bool tf_read_bare_outputs(tf_translator *t, const tf_model *source, tf_detector *d) {
    besra_ssd_head *ssd = &d->ssd;
    tf_ref pair[2];
    if (!find_pair(t, source, pair)) return false;
    tf_ref anchors = tf_find(t->graph, "anchors");

    int boxes;
    if (is_decoded(t, pair[0]) != is_decoded(t, pair[1])) {
        boxes = is_decoded(t, pair[1]);
        tf_read_decoder(t, pair[boxes], d);
        ssd->head.description = "ssd: decoded in the graph";
    } else if (anchors.node && anchors.node->is_live && !anchors.node->is_read &&
               is_activated(tf_value(t, pair[0])) != is_activated(tf_value(t, pair[1]))) {
        /* export_tflite_ssd_graph.py leaves its box coder's usual scales unsaid. */
        boxes = is_activated(tf_value(t, pair[0]));
        ssd->rule = (besra_prior_rule){.variances = {0.1f, 0.1f, 0.2f, 0.2f}};
        count_rows(t, pair[boxes], d);
        read_lite_anchors(t, anchors, d);
    } else {
        return false;
    }
    tf_ref scores = pair[!boxes];
    bool are_logits = !is_activated(tf_value(t, scores));
    read_scores(t, scores, d);
    ssd->has_background = ssd->column_count > 1;
    /* What each convention's SSDs are trained with. */
    if (are_logits) ssd->function = ssd->rule.y_first ? BESRA_SCORES_SIGMOID : BESRA_SCORES_SOFTMAX;
    ssd->head.score.value = ssd->rule.y_first ? 0.3f : 0.5f;
    ssd->head.overlap.threshold = ssd->rule.y_first ? 0.6f : 0.45f;
    return true;
}
