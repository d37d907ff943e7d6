/* The Object Detection API's NMS: a node for each class, between filters and limits. */
#include "import/tensorflow/source.h"

enum { NMS_BOXES, NMS_SCORES, NMS_LIMIT, NMS_IOU, NMS_THRESHOLD, NMS_SIGMA };

/* What one NMS node does, with the nodes that lead to it. */
typedef struct {
    tf_ref boxes, scores;
    float threshold, iou;
    uint32_t limit;
    bool clips;
} nms_step;

static tf_ref source_of(tf_translator *t, const tf_node *node, int input) {
    return tf_origin(t->b, tf_input_of(t->b, node, input));
}

static float number_at(tf_translator *t, const tf_node *node, int input) {
    return besra_constant_number(t->b, tf_value(t, tf_input_of(t->b, node, input)));
}

/* The constant in min(constant, the number of boxes), or 0 if there is none. */
static uint32_t limit_in(tf_translator *t, tf_ref ref) {
    float least =
        tf_is(ref.node, "Const") ? besra_constant_number(t->b, tf_value(t, ref)) : INFINITY;
    for (int side = 0; side < 2 && tf_is(ref.node, "Minimum"); side++)
        if (tf_is(source_of(t, ref.node, side).node, "Const"))
            least = fminf(least, number_at(t, ref.node, side));
    return least >= 1 && least < 0x1p31f ? (uint32_t)least : 0;
}

/* If the node keeps the rows in which something is over a number, that comparison; or NULL. */
static const tf_node *filter_of(tf_translator *t, const tf_node *node) {
    if (!tf_is(node, "Gather|GatherV2")) return NULL;
    node = source_of(t, node, 1).node;
    while (tf_is(node, "Cast|Reshape|Squeeze")) node = source_of(t, node, 0).node;
    node = tf_is(node, "Where") ? source_of(t, node, 0).node : NULL;
    return node && tf_is(node, "Greater") ? node : NULL;
}

static bool is_area(tf_translator *t, const tf_node *node) {
    while (tf_is(node, "Squeeze|Reshape")) node = source_of(t, node, 0).node;
    return tf_is(node, "Mul") && tf_is(source_of(t, node, 0).node, "Sub");
}

static void unfilter_scores(tf_translator *t, nms_step *step) {
    for (const tf_node *filter; (filter = filter_of(t, step->scores.node));) {
        step->scores = source_of(t, step->scores.node, 0);
        tf_ref tested = source_of(t, filter, 0);
        float least = number_at(t, filter, 1);
        bool tests_scores = tf_same(tested, step->scores);
        BESRA_SUPPORT(t->b, tests_scores || (least == 0 && is_area(t, tested.node)),
                      "filters boxes with `%.200s`, which Besra does not", filter->name);
        if (tests_scores) step->threshold = fmaxf(step->threshold, least);
    }
}

/* What the node clips to 0..1, corner by corner; or none. */
static tf_ref unclipped(tf_translator *t, const tf_node *node) {
    tf_node *split = NULL;
    for (int corner = 0; corner < 4 && tf_is(node, "ConcatV2") && node->input_count == 5;
         corner++) {
        const tf_node *outer = source_of(t, node, corner).node,
                      *inner = tf_is(outer, "Maximum") ? source_of(t, outer, 0).node : outer;
        if (inner == outer || !tf_is(inner, "Minimum")) return (tf_ref){0};
        tf_ref part = source_of(t, inner, 0);
        if (!split) split = part.node;
        if (!tf_is(split, "Split") || !tf_same(part, (tf_ref){split, corner})) return (tf_ref){0};
        BESRA_SUPPORT(t->b, number_at(t, outer, 1) == 0 && number_at(t, inner, 1) == 1,
                      "clips boxes to a window that is not the picture, in `%.200s`", node->name);
    }
    return split ? source_of(t, split, 1) : (tf_ref){0};
}

static void unfilter_boxes(tf_translator *t, nms_step *step) {
    for (;;) {
        tf_ref inner = unclipped(t, step->boxes.node);
        step->clips |= inner.node != NULL;
        if (filter_of(t, step->boxes.node)) inner = source_of(t, step->boxes.node, 0);
        if (!inner.node) return;
        step->boxes = inner;
    }
}

static nms_step read_step(tf_translator *t, const tf_node *node) {
    /* The combined node has the limit for all classes after that for each. */
    int later = tf_is(node, "CombinedNonMaxSuppression");
    nms_step step = {source_of(t, node, NMS_BOXES), source_of(t, node, NMS_SCORES),
                     .limit = limit_in(t, source_of(t, node, NMS_LIMIT))};
    tf_begin(t, node);
    step.iou = node->input_count > NMS_IOU ? number_at(t, node, NMS_IOU + later)
                                           : besra_attr_real(&t->attrs, "iou_threshold", 0.5f);
    if (node->input_count > NMS_THRESHOLD)
        step.threshold = fmaxf(number_at(t, node, NMS_THRESHOLD + later), 0);
    BESRA_SUPPORT(t->b, !tf_is(node, "NonMaxSuppressionV5") || number_at(t, node, NMS_SIGMA) == 0,
                  "is a soft NMS, which detecting does not have. Export the graph without "
                  "soft_nms_sigma, or pass its raw tensors to post.h");
    BESRA_EXPECT(t->b, step.limit && step.iou >= 0 && step.iou <= 1,
                 "expected a constant limit, and an IoU threshold from 0 to 1");
    /* These concern padding, and clipping after NMS, which detecting always does. */
    besra_attr(&t->attrs, "pad_to_max_output_size");
    besra_attr(&t->attrs, "pad_per_class");
    besra_attr(&t->attrs, "clip_boxes");
    tf_end(t);
    unfilter_scores(t, &step);
    unfilter_boxes(t, &step);
    return step;
}

static bool is_sorted(tf_translator *t, const tf_node *node) {
    for (; tf_is(node, "Gather|GatherV2|ConcatV2|Maximum|Minimum|Split|RealDiv|Mul|Sub");
         node = source_of(t, node, tf_is(node, "Split")).node)
        if (tf_is(node, "Gather|GatherV2") && tf_is(source_of(t, node, 1).node, "TopKV2"))
            return true;
    return false;
}

/* The survivors are sorted, and a range of them is gathered. */
static uint32_t total_limit(tf_translator *t) {
    uint32_t least = 0;
    for (const tf_node *node = t->graph->first; node; node = node->next) {
        uint32_t limit = 0;
        if (tf_is(node, "CombinedNonMaxSuppression"))
            limit = limit_in(t, source_of(t, node, NMS_LIMIT + 1));
        if (tf_is(node, "Gather|GatherV2") && is_sorted(t, source_of(t, node, 0).node)) {
            const tf_node *positions = source_of(t, node, 1).node;
            if (tf_is(positions, "Range")) limit = limit_in(t, source_of(t, positions, 1));
        }
        if (limit && (!least || limit < least)) least = limit;
    }
    return least;
}

/* With use_class_agnostic_nms, one node takes the best score of each box. */
static bool takes_best_class(tf_translator *t, nms_step *step) {
    if (!tf_is(step->scores.node, "Max")) return false;
    float axis = number_at(t, step->scores.node, 1);
    step->scores = source_of(t, step->scores.node, 0);
    BESRA_SUPPORT(t->b, axis == -1 || axis == (float)tf_value(t, step->scores)->shape.rank - 1,
                  "its NMS takes the best of `%.200s`, but not over classes",
                  step->scores.node->name);
    return true;
}

static bool are_alike(const nms_step *a, const nms_step *b) {
    return tf_same(a->boxes, b->boxes) && a->threshold == b->threshold && a->iou == b->iou &&
           a->limit == b->limit && a->clips == b->clips;
}

/* Every column but the background's must go through exactly one node. */
static void check_classes(tf_translator *t, const nms_step *first, tf_detector *d) {
    int *readers = BESRA_BUILD_NEW(t->b, int, d->ssd.column_count);
    for (const tf_node *node = t->graph->first; node; node = node->next) {
        if (!tf_is(node, TF_NMS_OPS)) continue;
        nms_step step = read_step(t, node);
        BESRA_SUPPORT(
            t->b, are_alike(&step, first) && takes_best_class(t, &step) == d->ssd.head.agnostic,
            "`%.200s` has boxes or settings of its own; expected the same for all classes",
            node->name);
        int64_t count, column = tf_first_column(t, step.scores, d, &count);
        while (count--) readers[column++]++;
    }
    d->ssd.has_background = readers[0] == 0;
    for (int64_t column = d->ssd.has_background; column < d->ssd.column_count; column++)
        BESRA_SUPPORT(t->b, readers[column] == 1,
                      "column %lld of its scores goes through NMS %d times; expected once",
                      (long long)column, readers[column]);
}

void tf_read_nms_nodes(tf_translator *t, tf_detector *d) {
    const tf_node *node = tf_first(t->graph, TF_NMS_OPS);
    nms_step first = read_step(t, node);
    besra_head *head = &d->ssd.head;
    head->agnostic = head->best_class = takes_best_class(t, &first);
    tf_read_decoder(t, first.boxes, d);
    tf_read_scores(t, first.scores, d);
    check_classes(t, &first, d);
    head->description = "ssd: TensorFlow's Object Detection API";
    head->nms_description = first.clips ? "IoU, of clipped boxes" : "IoU";
    head->score.value = fminf(first.threshold, 1);
    head->overlap.threshold = first.iou;
    head->max_per_class = head->agnostic ? 0 : first.limit;
    head->max_detections = total_limit(t);
    if (head->agnostic && (!head->max_detections || first.limit < head->max_detections))
        head->max_detections = first.limit;
    if (!head->max_detections)
        head->max_detections = (uint32_t)BESRA_MIN((d->ssd.column_count - d->ssd.has_background) *
                                                       BESRA_MIN(first.limit, d->ssd.row_count),
                                                   INT32_MAX);
    d->ssd.rule.clips = first.clips;
    d->ssd.rule.skips_outside = !tf_is(node, "CombinedNonMaxSuppression");
    d->ending = TF_DETECTION_API_OUTPUTS;
}
