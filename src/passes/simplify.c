/* Finds what exporters spell out, and puts the one op in its place. */
#include "passes/match.h"
#include "passes/spelled_activations.h"

static void name_activation(besra_builder *b, besra_node *node) {
    besra_activation *f = BESRA_BUILD_NEW(b, besra_activation, 1);
    besra_value *x = besra_find_activation(node->output, f);
    if (!x || x->type != BESRA_F32) return;
    node->op = &besra_op_activation;
    node->attrs = f;
    node->inputs[0] = x;
    node->input_count = 1;
}

/* A constant for each filter, added to or multiplied with a bare convolution, joins its bias or
 * scale. */
static void fold_affine(besra_builder *b, besra_node *node) {
    int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
    bool commutes = kind == BESRA_BINARY_ADD || kind == BESRA_BINARY_MULTIPLY;
    int map_side = commutes && node->inputs[0]->constant ? 1 : 0;
    besra_value *map = node->inputs[map_side];
    besra_value *terms = node->inputs[1 - map_side];
    if (kind > BESRA_BINARY_DIVIDE || !terms->constant || !is_private_output(map, &besra_op_conv) ||
        !is_bare_conv(map->producer) ||
        besra_shape_count(&terms->shape) != terms->shape.dims[BESRA_AXIS_C] ||
        !besra_shape_equal(&map->shape, &node->output->shape))
        return;
    besra_node *conv = map->producer;
    besra_shape each = {.rank = 1, .dims = {map->shape.dims[BESRA_AXIS_C]}};
    for (int input = BESRA_CONV_BIAS; input <= BESRA_CONV_SCALE; input++) {
        if (input == BESRA_CONV_SCALE &&
            (kind == BESRA_BINARY_ADD || kind == BESRA_BINARY_SUBTRACT))
            break;
        const besra_value *old = conv->inputs[input];
        float *values;
        conv->inputs[input] = besra_build_blank(b, BESRA_F32, each, &values);
        float if_absent = input == BESRA_CONV_SCALE ? 1 : 0;
        for (int64_t c = 0; c < each.dims[0]; c++) {
            float before = old ? ((const float *)old->constant)[c] : if_absent;
            float term =
                besra_get_real(terms->constant, terms->type, c % terms->shape.dims[BESRA_AXIS_C]);
            values[c] = besra_combine_reals(kind, before, term);
        }
    }
    absorb(b->graph, conv, node);
}

/* A number added to or multiplied with a convolution's ReLU can go before it, as HGNet's learned
 * affine blocks can: the ReLU becomes a clamp with other bounds. Returns the op in its new place.
 */
static besra_node *move_before_clamp(besra_builder *b, besra_node *node) {
    int side = node->inputs[0]->constant ? 1 : 0;
    besra_value *number = node->inputs[1 - side];
    if (!(is_binary(node, BESRA_BINARY_ADD) || is_binary(node, BESRA_BINARY_MULTIPLY)) ||
        !is_single(number) || !is_private_output(node->inputs[side], &besra_op_activation))
        return node;
    besra_node *clamping = node->inputs[side]->producer;
    besra_activation f = *(const besra_activation *)clamping->attrs;
    if (f.kind == BESRA_ACT_LEAKY && f.a == 0)
        f = (besra_activation){.kind = BESRA_ACT_CLAMP, .a = 0, .b = INFINITY};
    int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
    float low = besra_combine_reals(kind, f.a, *(const float *)number->constant);
    float high = besra_combine_reals(kind, f.b, *(const float *)number->constant);
    if (f.kind != BESRA_ACT_CLAMP || isnan(low) || isnan(high) ||
        !is_private_output(clamping->inputs[0], &besra_op_conv))
        return node;
    besra_activation *moved = BESRA_BUILD_NEW(b, besra_activation, 1);
    *moved =
        (besra_activation){.kind = BESRA_ACT_CLAMP, .a = fminf(low, high), .b = fmaxf(low, high)};
    besra_value **pair = node->inputs, **single = clamping->inputs;
    pair[0] = single[0];
    pair[1] = number;
    single[0] = clamping->output;
    clamping->op = node->op;
    clamping->attrs = node->attrs;
    clamping->inputs = pair;
    clamping->input_count = 2;
    node->op = &besra_op_activation;
    node->attrs = moved;
    node->inputs = single;
    node->input_count = 1;
    return clamping;
}

static const besra_node *padding_if(const besra_value *value) {
    const besra_node *pad = producer_if(value, &besra_op_resample);
    return pad && ((const besra_resample_attrs *)pad->attrs)->only_pads ? pad : NULL;
}

static void fold_padding(besra_node *node, besra_window *window) {
    const besra_node *pad = padding_if(node->inputs[0]);
    if (!pad) return;
    const besra_resample_attrs *attrs = pad->attrs;
    window->y.pad_before += attrs->pads[0];
    window->y.pad_after += attrs->pads[1];
    window->x.pad_before += attrs->pads[2];
    window->x.pad_after += attrs->pads[3];
    node->inputs[0] = pad->inputs[0];
}

static bool is_never_negative(const besra_value *value) {
    const besra_node *node = producer_if(value, &besra_op_activation);
    const besra_activation *f = node ? node->attrs : NULL;
    return f && ((f->kind == BESRA_ACT_LEAKY && f->a == 0) ||
                 (f->kind == BESRA_ACT_CLAMP && f->a >= 0 && f->b >= 0));
}

/* Every window must keep a cell of the map. */
static bool takes_padding(const besra_window_axis *axis, const int32_t *pads) {
    return axis->dilation == 1 && pads[0] >= 0 && pads[1] >= 0 &&
           axis->pad_before + pads[0] < axis->size && axis->pad_after + pads[1] < axis->size;
}

/* A max pool ignores its padding, and zeros after a ReLU change no maximum either. */
static void fold_pool_padding(besra_node *pool) {
    besra_pool_attrs *attrs = pool->attrs;
    const besra_node *pad = padding_if(pool->inputs[0]);
    const int32_t *pads = pad ? ((const besra_resample_attrs *)pad->attrs)->pads : NULL;
    if (pad && attrs->kind == BESRA_POOL_MAX && is_never_negative(pad->inputs[0]) &&
        takes_padding(&attrs->window.y, pads) && takes_padding(&attrs->window.x, pads + 2))
        fold_padding(pool, &attrs->window);
}

/* The map of which this takes every other row and column, and the first of each; or NULL. */
static besra_value *every_other_cell_of(besra_value *part, int64_t first[2]) {
    first[0] = first[1] = -1;
    for (int i = 0; i < 2; i++) {
        const besra_node *node = producer_if(part, &besra_op_slice);
        const besra_slice_attrs *slice = node ? node->attrs : NULL;
        if (!node || slice->step != 2 || slice->axis < BESRA_AXIS_H ||
            2 * slice->length != node->inputs[0]->shape.dims[slice->axis])
            return NULL;
        first[slice->axis - BESRA_AXIS_H] = slice->start;
        part = node->inputs[0];
    }
    return first[0] >= 0 && first[1] >= 0 ? part : NULL;
}

/* YOLO's Focus layer is a convolution of twice the size and stride. */
static void fold_focus(besra_builder *b, besra_node *conv) {
    besra_conv_attrs *attrs = conv->attrs;
    const besra_node *concat = producer_if(conv->inputs[0], &besra_op_concat);
    if (!concat || concat->input_count != 4 ||
        ((const besra_concat_attrs *)concat->attrs)->axis != BESRA_AXIS_C || attrs->groups != 1 ||
        attrs->window.y.dilation != 1 || attrs->window.x.dilation != 1)
        return;
    int64_t firsts[4][2];
    besra_value *map = every_other_cell_of(concat->inputs[0], firsts[0]);
    for (int part = 1; part < 4; part++)
        if (!map || every_other_cell_of(concat->inputs[part], firsts[part]) != map) return;
    const besra_value *given = conv->inputs[BESRA_CONV_WEIGHTS];
    const int64_t *dims = given->shape.dims;
    int64_t channels = dims[1] / 4, at[BESRA_MAX_RANK] = {0};
    float *weights;
    conv->inputs[BESRA_CONV_WEIGHTS] = besra_build_blank(
        b, BESRA_F32,
        (besra_shape){.rank = 4, .dims = {dims[0], channels, 2 * dims[2], 2 * dims[3]}}, &weights);
    const float *next = given->constant;
    do {
        const int64_t *first = firsts[at[1] / channels];
        int64_t row = (at[0] * channels + at[1] % channels) * 2 * dims[2] + 2 * at[2] + first[0];
        weights[row * 2 * dims[3] + 2 * at[3] + first[1]] += *next++;
    } while (besra_index_next(&given->shape, at));
    for (int i = 0; i < 2; i++) {
        besra_window_axis *axis = i ? &attrs->window.x : &attrs->window.y;
        *axis = (besra_window_axis){.size = 2 * axis->size,
                                    .stride = 2 * axis->stride,
                                    .dilation = 1,
                                    .pad_before = 2 * axis->pad_before,
                                    .pad_after = 2 * axis->pad_after};
    }
    conv->inputs[0] = map;
}

void besra_pass_fold_affine(besra_builder *b) {
    besra_pass_prune(b->graph);
    BESRA_EACH_NODE (node, b->graph)
        if (node->op == &besra_op_binary) fold_affine(b, move_before_clamp(b, node));
}

void besra_pass_simplify(besra_builder *b) {
    besra_pass_absorb_quantisers(b);
    besra_pass_prune(b->graph);
    BESRA_EACH_NODE (node, b->graph) {
        if (node->op == &besra_op_binary || node->op == &besra_op_activation)
            name_activation(b, node);
        if (node->op != &besra_op_conv) continue;
        fold_padding(node, &((besra_conv_attrs *)node->attrs)->window);
        fold_focus(b, node);
    }
    besra_pass_fold_affine(b);
    BESRA_EACH_NODE (node, b->graph)
        if (node->op == &besra_op_pool) fold_pool_padding(node);
    besra_pass_prune(b->graph);
}
