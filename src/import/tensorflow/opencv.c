/* The head of an OpenCV text graph. */
#include "import/tensorflow/source.h"

/* The convolutions that give offsets carry a mark if those have y first. */
static bool has_transposed_offsets(tf_translator *t) {
    int marked = 0, levels = 0;
    for (const tf_node *node = t->graph->first; node; node = node->next) {
        const besra_attribute *mark = tf_attribute_in(node, "loc_pred_transposed");
        marked += mark && mark->count == 1 && mark->ints[0] != 0;
        levels += tf_is(node, "PriorBox");
    }
    BESRA_SUPPORT(t->b, marked == 0 || marked == levels,
                  "%d of its %d levels have `loc_pred_transposed`; expected all or none", marked,
                  levels);
    return marked;
}

void tf_read_opencv_node(tf_translator *t, tf_detector *d) {
    const tf_node *node = tf_first(t->graph, TF_OPENCV_OP);
    tf_ref scores = tf_input_of(t->b, node, 1);
    d->offsets = tf_input_of(t->b, node, 0);
    d->prior_boxes = tf_input_of(t->b, node, 2);
    besra_value *priors =
        besra_split_prior_boxes(t->b, tf_value(t, d->prior_boxes), d->ssd.rule.variances);
    d->ssd.row_count = priors->shape.dims[0];
    tf_read_scores(t, scores, d);
    int64_t columns;
    tf_first_column(t, scores, d, &columns);
    tf_begin(t, node);
    BESRA_SUPPORT(t->b, columns == d->ssd.column_count, "takes only some of the scores");
    besra_read_detection_output(&t->attrs, &d->ssd, BESRA_SSD_OF_OPENCV);
    d->ssd.rule.y_first ^= has_transposed_offsets(t);
    tf_end(t);
    d->ssd.head.description = "ssd: OpenCV's text graph";
    /* OpenCV's own tools write widths and heights. Its face detector, from Caffe, has sizes. */
    const tf_node *prior_box = tf_first(t->graph, "PriorBox");
    if (prior_box && tf_attribute_in(prior_box, "min_size"))
        d->ssd.head.preprocessings =
            d->ssd.column_count == 2 ? "opencv-face" : "caffe|caffe-mobilenet";
}
