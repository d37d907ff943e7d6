/* The nodes that OpenCV's text graphs have, and TensorFlow does not. */
#include "import/tensorflow/importer.h"

enum { MOST_SHAPES = 64 };

typedef struct {
    float at[MOST_SHAPES];
    uint32_t count;
} number_list;

static number_list list_of(tf_translator *t, const char *name) {
    const tf_attribute *attribute = tf_attribute_of(t, name);
    number_list list = {{0}};
    TF_SUPPORT(t->b, !attribute || attribute->count <= MOST_SHAPES,
               "`%s` has more numbers than the limit of %d", name, MOST_SHAPES);
    for (; attribute && list.count < attribute->count; list.count++)
        list.at[list.count] = (float)attribute->numbers[list.count];
    return list;
}

static besra_grid grid_of(tf_translator *t, int input) {
    const int64_t *dims = tf_to_map(t, tf_input(t, input))->shape.dims;
    return (besra_grid){(uint32_t)dims[BESRA_AXIS_W], (uint32_t)dims[BESRA_AXIS_H]};
}

/* Each shape is laid out as a square of its width for x, and one of its height for y. */
static void lay_out_shapes(tf_translator *t, besra_prior_boxes boxes, const number_list *sides,
                           float *priors, size_t count) {
    float *squares = BESRA_BUILD_NEW(t->b, float, 4 * (int64_t)count);
    for (size_t axis = 0; axis < 2; axis++) {
        boxes.min_sizes = sides[axis].at;
        BESRA_BUILD_CHECK(t->b,
                          besra_priors_prior_boxes(&boxes, (besra_output){squares, 16 * count},
                                                   &(size_t){0}, t->b->error));
        for (size_t i = axis; i < 4 * count; i += 2) priors[i] = squares[i];
    }
}

/* Gives [1,2,4N]: the corners, then the variances of each. */
static void prior_box(tf_translator *t) {
    number_list sides[] = {list_of(t, "width"), list_of(t, "height")},
                least = sides->count ? sides[0] : list_of(t, "min_size"),
                most = sides->count ? (number_list){{0}} : list_of(t, "max_size"),
                ratios = sides->count ? (number_list){{0}} : list_of(t, "aspect_ratio"),
                variances = list_of(t, "variance");
    TF_REQUIRE(t->b,
               sides[0].count == sides[1].count && (!most.count || most.count == least.count) &&
                   (variances.count == 1 || variances.count == 4),
               "expected a height for each width, a max_size for each min_size, and 4 variances");
    double step = tf_real(t, "step", 0);
    besra_prior_boxes boxes = {sizeof boxes,
                               least.count,
                               least.at,
                               most.count ? most.at : NULL,
                               ratios.at,
                               ratios.count,
                               tf_whole(t, "flip", 1) != 0,
                               tf_whole(t, "clip", 1) != 0,
                               grid_of(t, 0),
                               grid_of(t, 1),
                               (float)tf_real(t, "step_w", step),
                               (float)tf_real(t, "step_h", step),
                               (float)tf_real(t, "offset", 0.5)};
    size_t count;
    if (besra_priors_prior_boxes(&boxes, (besra_output){0}, &count, t->b->error) != BESRA_OK)
        besra_build_stop(t->b, BESRA_ERR_MALFORMED);
    float *priors;
    tf_give(t, besra_build_blank(t->b, BESRA_F32, (besra_shape){3, {1, 2, 4 * (int64_t)count}},
                                 &priors));
    if (sides->count)
        lay_out_shapes(t, boxes, sides, priors, count);
    else
        BESRA_BUILD_CHECK(t->b, besra_priors_prior_boxes(&boxes, (besra_output){priors, 16 * count},
                                                         &(size_t){0}, t->b->error));
    for (size_t i = 0; i < 4 * count; i++)
        priors[4 * count + i] = variances.at[i % variances.count];
}

static void flatten(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    int64_t batch = x->shape.rank ? BESRA_MAX(x->shape.dims[0], 1) : 1;
    tf_give(t, besra_build_reshape(
                   t->b, x, (besra_shape){2, {batch, besra_shape_count(&x->shape) / batch}}));
}

static void normalise(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    tf_give(t, tf_unit_length(t, x, tf_axis(t, tf_list_input(t, 1, 1).at[0], x->shape.rank)));
}

const tf_operator tf_opencv_operators[] = {
    {"PriorBox", prior_box}, {"Flatten", flatten}, {"L2Normalize", normalise}, {0}};

const float *tf_opencv_priors(tf_translator *t, tf_ref prior_boxes, int64_t *count,
                              float *variances) {
    const besra_value *value = tf_value(t, prior_boxes);
    const int64_t *dims = value->shape.dims;
    TF_SUPPORT(t->b,
               value->constant && value->type == BESRA_F32 && value->shape.rank == 3 &&
                   dims[0] == 1 && dims[1] == 2 && dims[2] && dims[2] % 4 == 0,
               "its priors, `%.200s`, are not those of PriorBox nodes, one after another",
               prior_boxes.node->name);
    const float *corners = value->constant, *each = corners + dims[2];
    for (int64_t i = 0; i < dims[2]; i++)
        TF_SUPPORT(t->b, each[i] == each[i % 4],
                   "its PriorBox nodes have different variances; expected the same in all");
    memcpy(variances, each, 4 * sizeof *each);
    *count = dims[2] / 4;
    return corners;
}

/* The convolutions that give offsets carry a mark if those have y first. */
static bool has_transposed_offsets(tf_translator *t) {
    int marked = 0, levels = 0;
    for (const tf_node *node = t->graph->first; node; node = node->next) {
        const tf_attribute *mark = tf_attribute_in(node, "loc_pred_transposed");
        marked += mark && mark->count == 1 && mark->numbers[0] != 0;
        levels += tf_is(node, "PriorBox");
    }
    TF_SUPPORT(t->b, marked == 0 || marked == levels,
               "%d of its %d levels have `loc_pred_transposed`; expected all or none", marked,
               levels);
    return marked;
}

static void read_settings(tf_translator *t, tf_detector *d) {
    besra_head *head = &d->head;
    int32_t background = tf_whole(t, "background_label_id", 0);
    TF_SUPPORT(t->b,
               tf_whole(t, "share_location", 1) && (background == 0 || background == -1) &&
                   tf_whole(t, "normalized_bbox", 1),
               "expected share_location, normalized_bbox, and a background_label_id of 0 or -1");
    TF_SUPPORT(t->b, tf_attribute_in(t->node, "code_type"), "expected the code_type CENTER_SIZE");
    tf_choice(t, "code_type", "CENTER_SIZE");
    TF_REQUIRE(t->b, tf_whole(t, "num_classes", 0) == d->column_count,
               "has %d for num_classes, and %lld scores for each prior",
               tf_whole(t, "num_classes", 0), (long long)d->column_count);
    d->has_background = background == 0;
    d->rule.y_first = has_transposed_offsets(t) != (tf_whole(t, "loc_pred_transposed", 0) != 0);
    d->rule.clips = tf_whole(t, "clip", 0) != 0;
    for (int i = 0; i < 4 && tf_whole(t, "variance_encoded_in_target", 0); i++)
        d->rule.variances[i] = 1;
    head->score.value = besra_clamp((float)tf_real(t, "confidence_threshold", 0), 0, 1);
    head->overlap.threshold = besra_clamp((float)tf_real(t, "nms_threshold", 0.45), 0, 1);
    int32_t candidates = tf_whole(t, "top_k", -1), kept = tf_whole(t, "keep_top_k", -1);
    head->top_k_per_class = (uint32_t)BESRA_MAX(candidates, 0);
    head->max_detections = kept > 0 ? (uint32_t)kept : INT32_MAX;
}

void tf_read_opencv_node(tf_translator *t, tf_detector *d) {
    const tf_node *node = tf_first(t->graph, TF_OPENCV_OP);
    tf_ref scores = tf_input_of(t->b, node, 1);
    d->offsets = tf_input_of(t->b, node, 0);
    d->prior_boxes = tf_input_of(t->b, node, 2);
    tf_opencv_priors(t, d->prior_boxes, &d->row_count, d->rule.variances);
    tf_read_scores(t, scores, d);
    int64_t columns;
    tf_first_column(t, scores, d, &columns);
    tf_begin(t, node);
    TF_SUPPORT(t->b, columns == d->column_count, "takes only some of the scores");
    read_settings(t, d);
    tf_end(t);
    d->head.description = "ssd: OpenCV's text graph";
}
