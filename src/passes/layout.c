/* Gives every value its strides. Feature maps become NHWC with a pitch; concat, slice, reshape and
 * transpose become views, with a copy wherever a view will not do.
 *
 * A value that lies in such a copy has a twin: a view of the original with more axes, and the same
 * elements in the same order. Later moves try the twin first, and a copy that nothing reads in the
 * end is removed. */
#include "graph/conv_shape.h"
#include "passes/factors.h"
#include "passes/passes.h"

typedef struct {
    besra_graph *graph;
    besra_type real_type;
    bool mixes_types; /* The precision pass has given convolutions types that they take. */
    besra_error *error;
} layout_pass;

/* In elements. */
static int64_t alignment_of(const besra_value *value) {
    return BESRA_VIEW_ALIGNMENT / (int64_t)besra_type_size(value->type);
}

static void set_pitch(besra_value *value, int64_t pitch) {
    value->strides[BESRA_AXIS_C] = 1;
    value->strides[BESRA_AXIS_W] = pitch;
    value->strides[BESRA_AXIS_H] = pitch * value->shape.dims[BESRA_AXIS_W];
    value->strides[BESRA_AXIS_N] = value->strides[BESRA_AXIS_H] * value->shape.dims[BESRA_AXIS_H];
}

static bool holds_reals(const besra_value *value) {
    return besra_type_is_real(value->type) || value->scale;
}

/* A value that lies inside another has its strides already. */
static void arrange(besra_value *value, bool as_map) {
    if (value->base) return;
    if (as_map && value->shape.rank == 4 && holds_reals(value))
        set_pitch(value, besra_round_up(value->shape.dims[BESRA_AXIS_C], alignment_of(value)));
    else
        besra_dense_strides(&value->shape, value->strides);
}

static void arrange_as_image(besra_value *value) {
    if (!value->base && besra_value_is_map(value) &&
        value->shape.dims[BESRA_AXIS_C] <= BESRA_IMAGE_PITCH)
        set_pitch(value, BESRA_IMAGE_PITCH);
}

/* The stride of an axis of length 1 means nothing, so it may be what a map needs. */
static void recognise_map(besra_value *view) {
    if (view->shape.rank != 4) return;
    besra_value map = *view;
    int64_t pitch = besra_round_up(view->shape.dims[BESRA_AXIS_C], alignment_of(view));
    for (int axis = BESRA_AXIS_N; axis <= BESRA_AXIS_W; axis++)
        if (axis != BESRA_AXIS_C && view->shape.dims[axis] > 1) pitch = view->strides[axis];
    set_pitch(&map, pitch);
    for (int axis = 0; axis < 4; axis++)
        if (view->shape.dims[axis] > 1 && view->strides[axis] != map.strides[axis]) return;
    if (besra_value_is_map(&map)) *view = map;
}

static void place_inside(besra_value *value, besra_value *base, int axis, int64_t start) {
    besra_value_place(value, base, start * base->strides[axis]);
    memcpy(value->strides, base->strides, sizeof value->strides);
}

static besra_status insert_copy(const layout_pass *pass, besra_node *before, besra_value *from,
                                const besra_value *like, besra_value **copy) {
    besra_node_spec spec = {.op = &besra_op_copy,
                            .name = like->name,
                            .attrs = NULL,
                            .inputs = &from,
                            .input_count = 1,
                            .before = before};
    BESRA_TRY(besra_graph_add_node(pass->graph, spec, copy, pass->error));
    (*copy)->type = like->type;
    (*copy)->scale = like->scale;
    (*copy)->zero_point = like->zero_point;
    return BESRA_OK;
}

/* The kernels that mix types take a 16-bit map from any channel on. */
static bool may_start_at(const layout_pass *pass, const besra_value *value, int64_t offset) {
    return offset % alignment_of(value) == 0 ||
           (pass->mixes_types && besra_type_size(value->type) == sizeof(uint16_t));
}

static bool is_fit_map(const layout_pass *pass, besra_value *value, besra_type type) {
    if (value->type != type || !besra_value_is_map(value)) return false;
    int64_t pitch = value->strides[BESRA_AXIS_W];
    if (pitch == BESRA_IMAGE_PITCH && !value->base) return true;
    /* Kernels read whole pitches, which a view of a tensor of another kind may not have. */
    return may_start_at(pass, value, value->offset) && pitch % alignment_of(value) == 0;
}

/* A 1x1 convolution of tokens. However few its channels, it is no stem. */
static bool is_linear_layer(const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return besra_conv_is_pointwise(&conv) && (conv.in.h == 1 || conv.in.w == 1);
}

/* Copies an input unless it is an aligned map, in INT8 or else of the node's type. */
static besra_status require_map(const layout_pass *pass, besra_node *node, int input) {
    besra_value *value = node->inputs[input];
    if (!value) return BESRA_OK;
    besra_value like = {.name = node->output->name,
                        .type = node->output->type,
                        .scale = value->scale,
                        .zero_point = value->zero_point};
    if (value->scale)
        like.type = BESRA_I8;
    else if (node->output->scale)
        like.type = pass->real_type;
    else if (pass->mixes_types && node->op == &besra_op_conv && !value->constant)
        like.type = value->type;
    if (is_fit_map(pass, value, like.type)) return BESRA_OK;
    BESRA_TRY(insert_copy(pass, node, value, &like, &node->inputs[input]));
    arrange(node->inputs[input], true);
    if (node->op == &besra_op_conv && input == BESRA_CONV_INPUT && !is_linear_layer(node))
        arrange_as_image(node->inputs[input]);
    return BESRA_OK;
}

static besra_status require_rows(const layout_pass *pass, besra_node *node, int input) {
    besra_value *value = node->inputs[input];
    if (value->type == node->output->type && value->strides[value->shape.rank - 1] == 1 &&
        !besra_value_is_reversed(value))
        return BESRA_OK;
    return insert_copy(pass, node, value, node->output, &node->inputs[input]);
}

static bool can_write_anywhere(const besra_value *value) {
    const besra_op *op = value->producer ? value->producer->op : NULL;
    return op && (op == &besra_op_concat || !besra_op_is_movement(op)) && !op->takes_tensors;
}

/* Outer concats go first, so that one inside another knows its pitch before it passes it on. */
static void place_concat_inputs(const layout_pass *pass) {
    for (besra_node *node = pass->graph->last; node; node = node->previous) {
        if (node->op != &besra_op_concat) continue;
        besra_value *joined = node->output;
        int axis = ((const besra_concat_attrs *)node->attrs)->axis;
        bool joins_channels = axis == BESRA_AXIS_C;
        bool stacks = axis == BESRA_AXIS_W && joined->shape.dims[axis] == node->input_count;
        arrange(joined, (joined->feeds_conv && !stacks) || joins_channels);
        if (!besra_value_is_map(joined) || !joins_channels || !holds_reals(joined)) continue;
        int64_t start = 0;
        for (int i = 0; i < node->input_count; i++) {
            besra_value *part = node->inputs[i];
            if (!part->base && can_write_anywhere(part) && part->type == joined->type &&
                may_start_at(pass, joined, start))
                place_inside(part, joined, BESRA_AXIS_C, start);
            start += part->shape.dims[BESRA_AXIS_C];
        }
    }
}

/* Spares a copy of a whole copy. */
static void copy_from_twin(besra_value *copy) {
    besra_value *from = copy->producer->inputs[0], *twin = from->twin;
    int64_t strides[BESRA_MAX_RANK] = {0};
    if (!twin ||
        besra_shape_count(&from->shape) != besra_shape_count(&besra_value_root(from)->shape) ||
        !besra_reshaped_strides(&copy->shape, copy->strides, &twin->shape, strides))
        return;
    copy->producer->inputs[0] = twin;
    copy->shape = twin->shape;
    memcpy(copy->strides, strides, sizeof strides);
}

static besra_status lower_concat(const layout_pass *pass, besra_node *node) {
    int axis = ((const besra_concat_attrs *)node->attrs)->axis;
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        besra_value *part = node->inputs[i];
        bool is_in_place = axis == BESRA_AXIS_C && part->base == besra_value_root(node->output) &&
                           part->offset == node->output->offset + start;
        if (!is_in_place) {
            besra_value *copy;
            BESRA_TRY(insert_copy(pass, node, part, node->output, &copy));
            place_inside(copy, node->output, axis, start);
            copy_from_twin(copy);
        }
        start += part->shape.dims[axis];
    }
    return BESRA_OK;
}

/* Makes `out` a view of the same elements in the same order, if strides can give that. */
static bool view_reshaped(besra_value *out, besra_value *in) {
    if (!besra_reshaped_strides(&in->shape, in->strides, &out->shape, out->strides)) return false;
    besra_value_place(out, in, 0);
    return true;
}

/* The copy goes straight into a map if a convolution will want one. */
static besra_status copy_reshaped(const layout_pass *pass, besra_node *before, besra_value *out,
                                  besra_value *in) {
    besra_value *copy;
    BESRA_TRY(insert_copy(pass, before, in, out, &copy));
    besra_value_place(copy, out, 0);
    out->twin = out->scale ? NULL : in;
    arrange(out, out->feeds_conv);
    if (besra_reshaped_strides(&out->shape, out->strides, &copy->shape, copy->strides))
        return BESRA_OK;
    arrange(out, false);
    besra_dense_strides(&copy->shape, copy->strides);
    return BESRA_OK;
}

/* A view with an axis for each factor. */
static besra_status add_factored_view(const layout_pass *pass, besra_value *of,
                                      const besra_factors *factors, besra_value **out) {
    besra_shape shape = {.rank = factors->count};
    for (int i = 0; i < factors->count; i++) shape.dims[i] = factors->at[i].length;
    BESRA_TRY(besra_graph_add_value(pass->graph, of->name, shape, NULL, out, pass->error));
    (*out)->type = of->type;
    for (int i = 0; i < factors->count; i++) (*out)->strides[i] = factors->at[i].stride;
    besra_value_place(*out, of, factors->offset);
    return BESRA_OK;
}

/* The twin of a movement's output, or NULL. */
static besra_status move_twin(const layout_pass *pass, const besra_node *node, besra_value **out) {
    const besra_value *in = node->inputs[0];
    besra_factors factors;
    *out = node->op == &besra_op_reshape ? in->twin : NULL;
    if (*out || !in->twin || !besra_factors_of(in->twin, &in->shape, &factors) ||
        !besra_move_factors(node, &factors))
        return BESRA_OK;
    return add_factored_view(pass, in->twin, &factors, out);
}

static besra_status lower_to_view(const layout_pass *pass, besra_node *node) {
    besra_value *in = node->inputs[0], *out = node->output, *twin;
    if (node->op == &besra_op_concat) return lower_concat(pass, node);
    BESRA_TRY(move_twin(pass, node, &twin));
    if (!twin || !view_reshaped(out, twin)) {
        out->twin = twin;
        if (node->op != &besra_op_reshape) {
            place_inside(out, in, 0, 0);
            out->offset += besra_movement_view(node, out->strides);
        } else if (!view_reshaped(out, in)) {
            BESRA_TRY(copy_reshaped(pass, node, out, twin ? twin : in));
        }
    }
    if (out->base) recognise_map(out);
    return BESRA_OK;
}

static besra_value *original_of(besra_value *value) { return value->twin ? value->twin : value; }

/* The factors of a value that would be a fit map if its pixels were in another order. */
static bool is_shuffled_map(besra_value *value, besra_type type, besra_factors *factors) {
    const besra_value *original = original_of(value);
    if (value->constant || value->type != type || !besra_type_is_real(type) ||
        !besra_factors_of(original, &value->shape, factors))
        return false;
    int64_t pitch = besra_factors_pitch(factors);
    return pitch && pitch % alignment_of(value) == 0 && original->offset % alignment_of(value) == 0;
}

/* A map with as many channels and pixels as `like`, in one line. */
static besra_status add_line(const layout_pass *pass, const besra_value *like, besra_value **out) {
    int64_t channels = like->shape.dims[BESRA_AXIS_C];
    besra_shape line = {.rank = 4,
                        .dims = {1, channels, 1, besra_shape_count(&like->shape) / channels}};
    BESRA_TRY(besra_graph_add_value(pass->graph, like->name, line, NULL, out, pass->error));
    (*out)->type = like->type;
    return BESRA_OK;
}

static besra_status read_as_line(const layout_pass *pass, besra_value **input, int64_t pitch) {
    besra_value *given = *input;
    BESRA_TRY(add_line(pass, given, input));
    besra_value_place(*input, original_of(given), 0);
    set_pitch(*input, pitch);
    return BESRA_OK;
}

/* A linear layer may take its tokens in any order, so it takes them as they lie. PyTorch's
 * MultiheadAttention puts the tokens' axis before the images', and back again afterwards. */
static besra_status take_tokens_as_they_lie(const layout_pass *pass, besra_node *conv) {
    besra_value **in = &conv->inputs[BESRA_CONV_INPUT], *out = conv->output, *twin;
    besra_value **residual = &conv->inputs[BESRA_CONV_RESIDUAL];
    besra_factors tokens, others;
    if (!is_linear_layer(conv) || out->base || out->shape.dims[BESRA_AXIS_C] == 1 ||
        (*in)->shape.dims[BESRA_AXIS_C] == 1 || (!(*in)->twin && besra_value_is_map(*in)) ||
        !is_shuffled_map(*in, out->type, &tokens))
        return BESRA_OK;
    if (*residual) {
        if (!is_shuffled_map(*residual, out->type, &others) ||
            !besra_factors_match(&tokens, &others))
            return BESRA_OK;
        BESRA_TRY(read_as_line(pass, residual, besra_factors_pitch(&others)));
    }
    int64_t pitch = besra_factors_pitch(&tokens);
    BESRA_TRY(read_as_line(pass, in, pitch));
    BESRA_TRY(add_line(pass, out, &conv->output));
    conv->output->producer = conv;
    out->producer = NULL;
    arrange(conv->output, true);
    for (besra_factor *factor = tokens.at; factor < tokens.at + tokens.count; factor++) {
        if (factor->axis == BESRA_AXIS_C)
            factor->length = out->shape.dims[BESRA_AXIS_C];
        else
            factor->stride = factor->stride / pitch * conv->output->strides[BESRA_AXIS_W];
    }
    BESRA_TRY(add_factored_view(pass, conv->output, &tokens, &twin));
    if (view_reshaped(out, twin)) return BESRA_OK;
    /* The copy takes the convolution's place, which then goes before it. */
    BESRA_TRY(copy_reshaped(pass, conv, out, twin));
    besra_graph_move_node(pass->graph, conv, conv->previous);
    return BESRA_OK;
}

static besra_status lay_out_node(const layout_pass *pass, besra_node *node) {
    const besra_op *op = node->op;
    if (op == &besra_op_conv) BESRA_TRY(take_tokens_as_they_lie(pass, node));
    besra_value *out = node->output;
    if (besra_op_is_movement(op)) {
        BESRA_TRY(lower_to_view(pass, node));
        out->producer = NULL;
        besra_graph_remove_node(pass->graph, node);
        return BESRA_OK;
    }
    if (op->takes_tensors) {
        for (int i = 0; i < node->input_count; i++)
            if (op->row_inputs >> i & 1) BESRA_TRY(require_rows(pass, node, i));
        arrange(out, false);
        return BESRA_OK;
    }
    if (op == &besra_op_conv) BESRA_TRY(require_map(pass, node, BESRA_CONV_RESIDUAL));
    if (op->reference) BESRA_TRY(require_map(pass, node, 0));
    bool follows_map = false;
    for (int i = 0; i < node->input_count; i++)
        follows_map |= node->inputs[i] && besra_value_is_map(node->inputs[i]);
    arrange(out, follows_map || (out->feeds_conv && out->readers == 0));
    if (!op->reference && out->readers == 0) arrange_as_image(out);
    return BESRA_OK;
}

void besra_count_buffer_readers(besra_graph *graph) {
    besra_graph_count_readers(graph);
    for (besra_value *value = graph->values; value; value = value->next)
        if (value->base) value->base->readers += value->readers;
}

static void remove_unread_copies(besra_graph *graph) {
    besra_count_buffer_readers(graph);
    for (besra_node *node = graph->last; node; node = node->previous) {
        if (node->op != &besra_op_copy || besra_value_root(node->output)->readers > 0) continue;
        besra_value_root(node->inputs[0])->readers--;
        besra_graph_remove_node(graph, node);
    }
}

besra_status besra_pass_layout(besra_graph *graph, const besra_target *target, besra_error *error) {
    layout_pass pass = {.graph = graph,
                        .real_type = target->type,
                        .mixes_types = target->half_use != NULL,
                        .error = error};
    for (int i = 0; i < graph->input_count; i++) {
        arrange(graph->inputs[i].value, true);
        arrange_as_image(graph->inputs[i].value);
    }
    for (besra_value *value = graph->values; value; value = value->next) value->twin = NULL;
    place_concat_inputs(&pass);
    for (besra_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        BESRA_TRY(lay_out_node(&pass, node));
    }
    remove_unread_copies(graph);
    return BESRA_OK;
}
