/* What a graph does between its last convolutions and its NMS. Exporters spell this in many ways,
 * so it is not matched but measured: made-up offsets go in, and the boxes tell the rest. */
#include "graph/formula.h"
#include "import/tensorflow/source.h"

/* The first input that depends on the picture, or none. */
static tf_ref computed_input(tf_translator *t, const tf_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!tf_value(t, tf_input_of(t->b, node, i))->constant) return node->inputs[i];
    return (tf_ref){0};
}

static bool is_convolution(const tf_node *node) {
    return tf_is(node, "Conv2D|DepthwiseConv2dNative");
}

static tf_ref find_exponential(tf_translator *t, tf_ref ref, int depth) {
    enum { DEEPEST = 48 };
    if (depth > DEEPEST || is_convolution(ref.node) || tf_value(t, ref)->constant)
        return (tf_ref){0};
    tf_ref found = tf_is(ref.node, "Exp") ? ref : (tf_ref){0};
    for (int i = 0; i < ref.node->input_count && !found.node; i++)
        found = find_exponential(t, tf_input_of(t->b, ref.node, i), depth + 1);
    return found;
}

/* The last tensor of [1,N,4] or [1,N,1,4] that the exponential comes from. */
static tf_ref find_offsets(tf_translator *t, tf_ref boxes) {
    tf_ref ref = find_exponential(t, boxes, 0);
    int64_t count = besra_shape_count(&tf_value(t, boxes)->shape);
    for (; ref.node && !is_convolution(ref.node); ref = computed_input(t, ref.node)) {
        const besra_shape *shape = &tf_value(t, ref)->shape;
        if (shape->rank >= 3 && shape->dims[shape->rank - 1] == 4 &&
            besra_shape_count(shape) == count)
            return tf_origin(t->b, ref);
    }
    BESRA_BUILD_FAIL(t->b, BESRA_ERR_UNSUPPORTED,
                     "its boxes, `%.200s`, do not come from offsets to anchors, as an SSD's do. "
                     "Besra reads the faster_rcnn_box_coder",
                     boxes.node->name);
}

static float made_up(int64_t element) {
    return element < 4 ? 1 : besra_arbitrary_number(element % 4, element / 4);
}

static const float *boxes_for(tf_translator *t, tf_ref boxes, const tf_detector *d, bool moves) {
    float *offsets;
    besra_value *given =
        besra_build_blank(t->b, BESRA_F32, tf_value(t, d->offsets)->shape, &offsets);
    for (int64_t i = 0; moves && i < 4 * d->ssd.row_count; i++) offsets[i] = made_up(i);
    tf_substitute(t, d->offsets, given);
    const besra_value *decoded = tf_value(t, boxes);
    BESRA_SUPPORT(t->b,
                  decoded->constant && decoded->type == BESRA_F32 &&
                      besra_shape_count(&decoded->shape) == 4 * d->ssd.row_count,
                  "its boxes depend on more than `%.200s` and anchors", d->offsets.node->name);
    return decoded->constant;
}

/* The graph's own anchors, if it has them as corners: decoding zeros rounds them a little. */
static const float *unrounded(const tf_translator *t, const float *anchors, int64_t count) {
    for (int i = 0; i < t->order_count; i++) {
        const tf_slot *slot = &t->slots[t->order[i]->number];
        const besra_value *value = slot->count ? slot->values[0] : NULL;
        if (!value || !value->constant || value->type != BESRA_F32 ||
            besra_shape_count(&value->shape) != 4 * count)
            continue;
        const float *own = value->constant;
        int64_t same = 0;
        while (same < 4 * count && fabsf(own[same] - anchors[same]) < 2e-6f) same++;
        if (same == 4 * count) return own;
    }
    return anchors;
}

static float centre_of(const float *box, int axis) { return (box[axis] + box[2 + axis]) * 0.5f; }
static float size_of(const float *box, int axis) { return box[2 + axis] - box[axis]; }

/* Anchors go along a row of their grid first. */
static bool has_y_first(const float *anchors, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        for (int axis = 1; axis >= 0; axis--)
            if (fabsf(centre_of(anchors + 4 * i, axis) - centre_of(anchors, axis)) > 1e-4f)
                return axis == 1;
    return true;
}

/* Scale factors are short decimals, and the measurement is good to five digits. */
static float variance_near(double measured) { return (float)(1000 / round(1000 / measured)); }

static bool decodes_alike(const float *anchors, const float *moved, int64_t count,
                          const float *variances) {
    for (int64_t i = 0; i < 4 * count; i++) {
        const float *anchor = anchors + i / 4 * 4;
        int axis = (int)(i % 2);
        float size = size_of(anchor, axis),
              centre = centre_of(anchor, axis) + made_up(i & ~2) * variances[axis] * size;
        size *= expf(made_up(i | 2) * variances[2 + axis]);
        if (!(fabsf(centre + size * (i & 2 ? 0.5f : -0.5f) - moved[i]) <= 1e-3f * size + 1e-5f))
            return false;
    }
    return true;
}

void tf_read_decoder(tf_translator *t, tf_ref boxes, tf_detector *d) {
    d->offsets = find_offsets(t, boxes);
    besra_value *offsets = tf_value(t, d->offsets);
    int64_t count = d->ssd.row_count = besra_shape_count(&offsets->shape) / 4;
    const float *anchors = unrounded(t, boxes_for(t, boxes, d, false), count),
                *moved = boxes_for(t, boxes, d, true);
    tf_substitute(t, d->offsets, offsets);
    float variances[4], *priors = BESRA_BUILD_NEW(t->b, float, 4 * count);
    for (int axis = 0; axis < 2; axis++) {
        double size = size_of(anchors, axis);
        variances[axis] = variance_near((centre_of(moved, axis) - centre_of(anchors, axis)) / size);
        variances[2 + axis] = variance_near(log(size_of(moved, axis) / size));
    }
    BESRA_SUPPORT(
        t->b, decodes_alike(anchors, moved, count, variances),
        "decodes `%.200s` in a way that Besra does not; it reads the faster_rcnn_box_coder",
        d->offsets.node->name);
    BESRA_SUPPORT(t->b, fabsf(centre_of(anchors + 4 * (count - 1), 0)) < 4,
                  "its anchors are in pixels; export it with normalize_coordinates");
    int y_first = d->ssd.rule.y_first = has_y_first(anchors, count);
    for (int i = 0; i < 4; i++) d->ssd.rule.variances[i] = variances[i ^ y_first];
    for (int64_t i = 0; i < 4 * count; i++) priors[i] = anchors[i ^ y_first];
    d->priors = priors;
}

void tf_read_scores(tf_translator *t, tf_ref scores, tf_detector *d) {
    tf_value(t, scores);
    while (tf_is(scores.node, "Identity|Enter|Reshape|Flatten|Squeeze|ExpandDims|Slice|"
                              "StridedSlice|Unpack|Split|Select|" TF_OP_ONLY_IMAGE))
        scores = tf_input_of(t->b, scores.node, tf_is(scores.node, "Split|Select"));
    const besra_value *value = tf_value(t, scores);
    int64_t count = besra_shape_count(&value->shape);
    d->ssd.column_count = count / d->ssd.row_count;
    BESRA_SUPPORT(
        t->b, !value->constant && value->type == BESRA_F32 && count % d->ssd.row_count == 0,
        "its scores, `%.200s`, are %s; expected a row for each of %lld boxes", scores.node->name,
        besra_shape_format(&value->shape).text, (long long)d->ssd.row_count);
    d->ssd.function = besra_text_choice(scores.node->op, "Sigmoid|Softmax") + 1;
    BESRA_SUPPORT(t->b,
                  d->ssd.function != BESRA_SCORES_SOFTMAX ||
                      value->shape.dims[value->shape.rank - 1] == d->ssd.column_count,
                  "its softmax, `%.200s`, is not over the classes of one box", scores.node->name);
    d->scores = d->ssd.function ? tf_origin(t->b, tf_input_of(t->b, scores.node, 0)) : scores;
    /* A division by 1 is how the Object Detection API says that it has no logit_scale. */
    while (tf_is(d->scores.node, "RealDiv|Mul") &&
           tf_value(t, tf_input_of(t->b, d->scores.node, 0)) == tf_value(t, d->scores))
        d->scores = tf_origin(t->b, d->scores.node->inputs[0]);
    tf_substitute(t, scores, besra_build_value(t->b, BESRA_F32, value->shape, NULL));
}

/* Where an element of some scores lies among all of them, or -1. */
static int64_t place_among_scores(besra_builder *b, besra_value *scores, int64_t element) {
    besra_place place = besra_trace((besra_place){
        besra_build_reshape(b, scores, (besra_shape){1, {besra_shape_count(&scores->shape)}}),
        {element}});
    if (place.value->producer || place.value->constant || place.passed_sigmoid) return -1;
    int64_t index = 0;
    for (int axis = 0; axis < place.value->shape.rank; axis++)
        index = index * place.value->shape.dims[axis] + place.at[axis];
    return index;
}

int64_t tf_first_column(tf_translator *t, tf_ref scores, const tf_detector *d, int64_t *count) {
    besra_value *value = tf_value(t, scores);
    int64_t all = besra_shape_count(&value->shape), each = *count = all / d->ssd.row_count;
    int64_t first = each ? place_among_scores(t->b, value, 0) : -1;
    bool is_run = first >= 0 && all % d->ssd.row_count == 0 && first + each <= d->ssd.column_count;
    for (int64_t part = 1; part <= 4 && is_run; part++) {
        int64_t element = (all - 1) * part / 4;
        is_run = place_among_scores(t->b, value, element) ==
                 element / each * d->ssd.column_count + first + element % each;
    }
    BESRA_SUPPORT(t->b, is_run, "`%.200s` is no run of columns of its scores, `%.200s`",
                  scores.node->name, d->scores.node->name);
    return first;
}
