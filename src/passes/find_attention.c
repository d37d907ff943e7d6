/* Attention, as matrix products around a softmax; and deformable attention, as a weighted sum of
 * sampled maps. As single ops, their large tensors in between are never stored. */
#include "graph/deformable.h"
#include "passes/match.h"

static bool is_all_zeros(const besra_value *value) {
    const float *numbers = value->type == BESRA_F32 ? value->constant : NULL;
    for (int64_t i = 0, count = besra_shape_count(&value->shape); numbers && i < count; i++)
        if (numbers[i] != 0) return false;
    return numbers != NULL;
}

/* Looks past constant factors, which go into *scale, and past masks that hide nothing. */
static besra_value *unscaled(besra_value *value, float *scale) {
    enum { MOST_FACTORS = 16 };
    for (int i = 0; i < MOST_FACTORS; i++) {
        const besra_node *node = producer_if(value, &besra_op_binary);
        if (!node) break;
        bool divides = is_binary(node, BESRA_BINARY_DIVIDE);
        int side = node->inputs[0]->constant && !divides;
        besra_value *inner = node->inputs[side], *other = node->inputs[!side];
        if (inner->type != BESRA_F32 || !besra_shape_equal(&inner->shape, &value->shape)) break;
        if (divides && is_single(other))
            *scale *= 1 / *(const float *)other->constant;
        else if (is_binary(node, BESRA_BINARY_MULTIPLY) && is_single(other))
            *scale *= *(const float *)other->constant;
        else if (!is_binary(node, BESRA_BINARY_ADD) || !is_all_zeros(other))
            break;
        value = inner;
    }
    return value;
}

/* The same for queries or keys, which may be reshaped and transposed after their factor. */
static besra_value *unscaled_operand(besra_builder *b, besra_value *value, float *scale) {
    besra_view_chain chain;
    value = unscaled(value, scale);
    besra_trace_view(value, &chain);
    besra_value *inner = chain.count ? unscaled(chain.map, scale) : chain.map;
    return inner == chain.map ? value : besra_repeat_view(b, &chain, inner);
}

/* What is added to *scores before the softmax, or NULL. That then becomes the other term. */
static besra_value *take_mask(besra_builder *b, besra_value **scores) {
    /* It absorbs any score, so adding it is the same as choosing it. */
    const float hiding = -1e30f;
    const besra_node *sum = binary_if(*scores, BESRA_BINARY_ADD);
    const besra_node *node = sum ? sum : producer_if(*scores, &besra_op_select);
    for (int side = 0; node && side < 2; side++) {
        besra_value *const *terms = node->inputs + !sum;
        besra_value *other = terms[!side];
        float unused = 1;
        if (!producer_if(unscaled(terms[side], &unused), &besra_op_matmul) ||
            !besra_shape_equal(&terms[side]->shape, &(*scores)->shape) || other->type != BESRA_F32)
            continue;
        if (!sum && !(is_single(other) && *(const float *)other->constant <= hiding)) continue;
        *scores = terms[side];
        if (sum) return other;
        besra_value *zero =
            besra_build_rank(b, besra_build_scalar(b, BESRA_F32, 0), other->shape.rank);
        return BESRA_BUILD(b, select, NULL, node->inputs[0], side ? other : zero,
                           side ? zero : other);
    }
    return NULL;
}

/* PyTorch's export turns the NaNs of a row that is all masked into zeros, as the op does. Any other
 * NaN means that the input has overflowed, and that must show. */
static besra_value *past_nan_guard(besra_value *value) {
    const besra_node *choice = producer_if(value, &besra_op_select);
    const besra_node *negation = choice ? binary_if(choice->inputs[0], BESRA_BINARY_EQUAL) : NULL;
    const besra_node *test = negation ? binary_if(negation->inputs[0], BESRA_BINARY_EQUAL) : NULL;
    bool guards =
        test && test->inputs[0] == choice->inputs[2] && test->inputs[1] == choice->inputs[2] &&
        is_all_zeros(choice->inputs[1]) && negation->inputs[1]->constant &&
        besra_shape_count(&negation->inputs[1]->shape) == 1 &&
        besra_get_integer(negation->inputs[1]->constant, negation->inputs[1]->type, 0) == 0;
    return guards && besra_shape_equal(&value->shape, &choice->inputs[2]->shape) ? choice->inputs[2]
                                                                                 : value;
}

static besra_value *past_reshape(besra_value *value) {
    const besra_node *reshape = producer_if(value, &besra_op_reshape);
    return reshape ? reshape->inputs[0] : value;
}

static besra_value *swapped(besra_builder *b, besra_value *x) {
    return besra_build_move_axis(b, x, x->shape.rank - 1, x->shape.rank - 2);
}

static besra_value *under_swap(const besra_value *value) {
    const besra_node *node = producer_if(value, &besra_op_transpose);
    if (!node || value->shape.rank < 2) return NULL;
    const int32_t *from_axis = ((const besra_transpose_attrs *)node->attrs)->from_axis;
    for (int axis = 0, rank = value->shape.rank; axis < rank; axis++)
        if (from_axis[axis] != (axis < rank - 2 ? axis : 2 * rank - 3 - axis)) return NULL;
    return node->inputs[0];
}

/* PyTorch's export merges images and heads to transpose the keys, which would take a copy. */
static besra_value *unswapped_keys(besra_builder *b, besra_value *keys) {
    besra_value *merged = under_swap(past_reshape(keys));
    int rank = keys->shape.rank;
    if (!merged || merged->shape.dims[merged->shape.rank - 1] != keys->shape.dims[rank - 2] ||
        merged->shape.dims[merged->shape.rank - 2] != keys->shape.dims[rank - 1])
        return swapped(b, keys);
    besra_shape shape = keys->shape;
    shape.dims[rank - 1] = keys->shape.dims[rank - 2];
    shape.dims[rank - 2] = keys->shape.dims[rank - 1];
    return besra_build_reshape(b, merged, shape);
}

/* The images and heads among an axis of both. Taking the input's batch apart keeps views views. */
static besra_shape images_and_heads(const besra_graph *graph, int64_t both) {
    const besra_shape *input = &graph->inputs[0].value->shape;
    int64_t images =
        input->rank && input->dims[0] && both % input->dims[0] == 0 ? input->dims[0] : 1;
    return (besra_shape){.rank = 2, .dims = {images, both / images}};
}

/* From [..., tokens, depth] to [images, tokens, heads, depth]. */
static besra_value *by_token(besra_builder *b, besra_value *x) {
    const int64_t *dims = x->shape.dims;
    int rank = x->shape.rank;
    besra_shape shape = rank == 4
                            ? x->shape
                            : images_and_heads(b->graph, besra_shape_count(&x->shape) /
                                                             (dims[rank - 2] * dims[rank - 1]));
    shape.rank = 4;
    shape.dims[2] = dims[rank - 2];
    shape.dims[3] = dims[rank - 1];
    return besra_build_move_axis(b, besra_build_reshape(b, x, shape), 2, 1);
}

static bool leads_alike(const besra_value *a, const besra_value *b) {
    return memcmp(a->shape.dims, b->shape.dims, (size_t)(a->shape.rank - 2) * sizeof(int64_t)) == 0;
}

/* Where images and heads share an axis, it must be the same for them all or have them all. */
static bool suits_as_mask(const besra_value *mask, const besra_value *scores) {
    const int64_t *dims = mask->shape.dims;
    int rank = mask->shape.rank;
    return rank == 4 || leads_alike(mask, scores) ||
           besra_shape_count(&mask->shape) == dims[rank - 2] * dims[rank - 1];
}

/* YOLO multiplies its values with the transposed weights, and everyone else the other way round. */
static void find_attention(besra_builder *b, besra_node *node, bool takes_mask) {
    besra_value *transposed = under_swap(node->inputs[1]);
    if (!along_if(transposed, &besra_op_softmax, 0, NULL)) transposed = NULL;
    const besra_node *softmax = along_if(transposed ? transposed : past_nan_guard(node->inputs[0]),
                                         &besra_op_softmax, 0, NULL);
    if (!softmax) return;
    begin_rewrite(b, node);
    besra_value *logits = softmax->inputs[0];
    besra_value *mask = takes_mask ? take_mask(b, &logits) : NULL;
    float scale = 1;
    const besra_node *scores = producer_if(unscaled(logits, &scale), &besra_op_matmul);
    if (!scores || (mask && !suits_as_mask(mask, scores->output))) return;
    besra_value *queries = unscaled_operand(b, scores->inputs[0], &scale);
    besra_value *keys = unscaled_operand(b, scores->inputs[1], &scale);
    besra_value *values = node->inputs[!transposed];
    int last = values->shape.rank - 1;
    int64_t depth = queries->shape.dims[last];
    int64_t value_depth = values->shape.dims[last - (transposed != NULL)];
    if (!leads_alike(keys, values) ||
        !(leads_alike(keys, queries) || (queries->constant && leads_alike(keys, scores->output))) ||
        BESRA_MAX(depth, value_depth) > BESRA_ATTENTION_DEEPEST || depth == 0 ||
        besra_shape_count(&keys->shape) == 0)
        return;
    besra_shape shape = scores->output->shape;
    shape.dims[last] = depth;
    queries = by_token(b, besra_build_broadcast(b, queries, shape));
    keys = by_token(b, unswapped_keys(b, keys));
    values = by_token(b, transposed ? swapped(b, values) : values);
    besra_value *result =
        BESRA_BUILD(b, attention, &scale, queries, keys, values, mask ? by_token(b, mask) : NULL);
    shape.dims[last] = value_depth;
    result = besra_build_reshape(b, besra_build_move_axis(b, result, 1, 2), shape);
    end_rewrite(node, transposed ? swapped(b, result) : result);
}

/* The sampling of each level, if `joined` is their points side by side. Returns how many. */
static int find_levels(besra_value *joined, const besra_node **levels) {
    besra_value *points = past_reshape(joined);
    const besra_node *concat = producer_if(points, &besra_op_concat);
    int count = concat ? concat->input_count : 1;
    if (count > BESRA_MOST_SAMPLED_LEVELS ||
        (concat && ((const besra_concat_attrs *)concat->attrs)->axis != 3))
        return 0;
    for (int i = 0; i < count; i++) {
        besra_value *part = concat ? concat->inputs[i] : points;
        levels[i] = producer_if(past_reshape(part), &besra_op_sample);
        if (!levels[i] || *(const int32_t *)levels[i]->attrs != 0 || part->shape.rank < 4 ||
            levels[i]->inputs[0]->type != BESRA_F32 ||
            memcmp(part->shape.dims, joined->shape.dims, 3 * sizeof(int64_t)) != 0 ||
            memcmp(levels[i]->output->shape.dims, joined->shape.dims, 3 * sizeof(int64_t)) != 0)
            return 0;
    }
    return count;
}

/* From [images * heads, ...] to [images, ..., heads, ...], with `heads` at this axis. */
static besra_value *with_heads_at(besra_builder *b, besra_value *x, int axis) {
    besra_shape shape = images_and_heads(b->graph, x->shape.dims[0]);
    for (int i = 1; i < x->shape.rank; i++) shape.dims[shape.rank++] = x->shape.dims[i];
    return besra_build_move_axis(b, besra_build_reshape(b, x, shape), 1, axis);
}

static void find_deformable_attention(besra_builder *b, besra_node *node) {
    const besra_node *product = binary_if(node->inputs[0], BESRA_BINARY_MULTIPLY);
    const besra_node *levels[BESRA_MOST_SAMPLED_LEVELS];
    const besra_shape *shape =
        &node->inputs[0]->shape; /* [images * heads, depth, queries, points] */
    const int64_t *dims = shape->dims;
    for (int side = 0;
         product && shape->rank == 4 && dims[1] <= BESRA_ATTENTION_DEEPEST && side < 2; side++) {
        besra_value *weights = product->inputs[!side], *inputs[BESRA_MAX_KERNEL_INPUTS];
        int count = besra_shape_equal(&product->inputs[side]->shape, shape)
                        ? find_levels(product->inputs[side], levels)
                        : 0;
        if (!count || weights->type != BESRA_F32 ||
            !besra_shape_equal(&weights->shape,
                               &(besra_shape){.rank = 4, .dims = {dims[0], 1, dims[2], dims[3]}}))
            continue;
        begin_rewrite(b, node);
        inputs[0] = with_heads_at(
            b,
            besra_build_reshape(b, weights,
                                (besra_shape){.rank = 3, .dims = {dims[0], dims[2], dims[3]}}),
            2);
        for (int i = 0; i < count; i++) {
            inputs[1 + 2 * i] =
                besra_build_move_axis(b, with_heads_at(b, levels[i]->inputs[0], 4), 1, 4);
            inputs[2 + 2 * i] = with_heads_at(b, levels[i]->inputs[1], 2);
        }
        besra_value *result = besra_build_node(b, &besra_op_deformable_attention,
                                               &(besra_deformable_attrs){0}, inputs, 1 + 2 * count);
        end_rewrite(node, besra_build_move_axis(b, result, 1, 3));
        return;
    }
}

void besra_pass_find_attention(besra_builder *b) {
    besra_graph_count_readers(b->graph);
    BESRA_EACH_NODE (node, b->graph) {
        if (node->op == &besra_op_matmul) find_attention(b, node, false);
        if (along_if(node->output, &besra_op_reduce, BESRA_BINARY_ADD, NULL))
            find_deformable_attention(b, node);
    }
    besra_pass_merge_repeats(b->graph);
}

void besra_pass_find_masked_attention(besra_builder *b) {
    besra_graph_count_readers(b->graph);
    BESRA_EACH_NODE (node, b->graph)
        if (node->op == &besra_op_matmul) find_attention(b, node, true);
    besra_pass_merge_repeats(b->graph);
}
