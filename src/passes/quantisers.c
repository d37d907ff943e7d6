/* Where a file quantises an activation, its importer leaves a clamp to the range of the levels.
 * Most of these say only what a calibration happened to see, and would stand between layers that
 * fuse. But quantisers also delete a ReLU or a Clip and leave its work to the range. So a clamp
 * stays wherever it costs nothing, and wherever the file shows such a deletion. */
#include "passes/deleted_clips.h"
#include "passes/match.h"

enum { LONGEST_MOVE = 8 };
#define PIXEL_TOLERANCE 0.02f

typedef struct {
    bool feeds_pattern;             /* A reader would fuse with its producer, but for a clamp. */
    bool feeds_gate, feeds_product; /* Both, if it is the x of a swish or a mish. */
    bool follows_layer;
    bool is_of_attention; /* One of its two products, perhaps moved. */
    /* It is made of probabilities and constants alone; and with a grid or bins among those, it is
     * part of a box's decode. */
    bool is_of_probabilities, has_table;
} value_role;

typedef struct {
    value_role *roles; /* These two are by the values' ids. */
    besra_bounds *bounds;
    besra_clip_evidence evidence;
    bool takes_picture;
} quantiser_pass;

/* Importers put moves of their own between a quantised tensor and a convolution. */
static besra_quantisation stated_for(const besra_value *value) {
    for (int i = 0; i < LONGEST_MOVE && !value->stated.scale && value->producer; i++) {
        const besra_node *node = value->producer;
        if (node->op == &besra_op_concat || !besra_only_moves_numbers(node)) break;
        value = node->inputs[0];
    }
    return value->stated;
}

static bool gives_probability(const besra_node *node) {
    if (node->op != &besra_op_activation) return node->op == &besra_op_softmax;
    return ((const besra_activation *)node->attrs)->kind == BESRA_ACT_SIGMOID;
}

static bool is_gate(const besra_node *node) {
    if (node->op != &besra_op_activation) return false;
    int32_t kind = ((const besra_activation *)node->attrs)->kind;
    return kind == BESRA_ACT_SIGMOID || kind == BESRA_ACT_HARD_SIGMOID ||
           kind == BESRA_ACT_SOFTPLUS;
}

/* The input of the convolution whose result this is, quantised or not; or NULL. */
static const besra_value *branch_input(const besra_value *value) {
    if (value->producer && besra_is_quantiser(value->producer)) value = value->producer->inputs[0];
    const besra_node *conv = producer_if(value, &besra_op_conv);
    return conv ? conv->inputs[BESRA_CONV_INPUT] : NULL;
}

/* Activations, norms, constant terms, and the sum of RepVGG's branches. */
static bool is_part_of_pattern(const besra_node *node) {
    if (node->op != &besra_op_binary)
        return node->op == &besra_op_activation || node->op == &besra_op_batch_norm ||
               node->op == &besra_op_reduce || node->op == &besra_op_normalise;
    const besra_value *a = node->inputs[0], *b = node->inputs[1];
    if (a->constant || b->constant || !is_binary(node, BESRA_BINARY_ADD)) return true;
    return branch_input(a) && branch_input(a) == branch_input(b);
}

/* False if there is nothing for a clamp to keep from fusing. */
static bool find_readers(besra_graph *graph, value_role *roles) {
    bool has_convs = false;
    bool has_quantisers = false;
    BESRA_EACH_NODE (node, graph) {
        bool is_conv = node->op == &besra_op_conv;
        if (is_conv) node->stated_input = stated_for(node->inputs[BESRA_CONV_INPUT]);
        has_convs |= is_conv;
        has_quantisers |= besra_is_quantiser(node);
        for (int i = 0; i < node->input_count; i++) {
            if (!node->inputs[i]) continue;
            value_role *input = &roles[node->inputs[i]->id];
            input->feeds_pattern |= is_part_of_pattern(node);
            input->feeds_gate |= is_gate(node);
            input->feeds_product |= is_binary(node, BESRA_BINARY_MULTIPLY);
        }
    }
    return has_convs && has_quantisers;
}

static void trace_origin(const besra_node *node, value_role *roles) {
    value_role *own = &roles[node->output->id];
    if (node->op == &besra_op_matmul)
        own->is_of_attention = !node->inputs[0]->constant && !node->inputs[1]->constant;
    else if (besra_only_moves_numbers(node))
        own->is_of_attention = roles[node->inputs[0]->id].is_of_attention;
    bool is_conv = node->op == &besra_op_conv;
    own->follows_layer = is_conv;
    /* The one convolution of a decode is the mean of a softmax's bins. */
    own->is_of_probabilities = !is_conv || node->output->shape.dims[BESRA_AXIS_C] == 1;
    for (int i = 0; i < node->input_count; i++) {
        const besra_value *input = node->inputs[i];
        if (!input) continue;
        own->follows_layer |= roles[input->id].follows_layer;
        own->is_of_probabilities &= input->constant || roles[input->id].is_of_probabilities;
        own->has_table |= input->constant ? !is_single(input) : roles[input->id].has_table;
    }
    if (!gives_probability(node)) return;
    own->is_of_probabilities = true;
    own->has_table = false;
}

/* A clamp joins the kernel of a convolution, a residual sum or a product of two maps. */
static bool fuses(const besra_value *input) {
    const besra_node *binary = producer_if(input, &besra_op_binary);
    besra_activation f;
    if (input->readers > 1) return false;
    if (!binary) return producer_if(input, &besra_op_conv);
    return !binary->inputs[0]->constant && !binary->inputs[1]->constant &&
           !besra_gated_input(binary, &f);
}

/* A convolution's result, perhaps after its norm or its constant terms. */
static bool ends_layer(const besra_value *value) {
    enum { MOST_STEPS = 4 };
    for (int step = 0; step < MOST_STEPS && value->producer; step++) {
        const besra_node *node = value->producer;
        if (node->op == &besra_op_conv) return true;
        bool is_term = node->op == &besra_op_binary && node->inputs[1]->constant;
        if (!is_term && node->op != &besra_op_batch_norm && !besra_is_quantiser(node)) return false;
        value = node->inputs[0];
    }
    return false;
}

/* From 0 or -1 to 1, or from 0 to 255: no picture goes beyond it. */
static bool is_range_of_pixels(besra_bounds range) {
    bool ends_at_1 = fabsf(range.most - 1) < PIXEL_TOLERANCE;
    if (range.least != 0) return ends_at_1 && fabsf(range.least + 1) < PIXEL_TOLERANCE;
    return ends_at_1 || fabsf(range.most / UINT8_MAX - 1) < PIXEL_TOLERANCE;
}

static besra_quantiser_place place_of(const value_role *origin, const value_role *use) {
    if (origin->is_of_probabilities && origin->has_table) return BESRA_IN_DECODE;
    bool is_in_pattern = origin->is_of_attention || (use->feeds_gate && use->feeds_product);
    return is_in_pattern ? BESRA_IN_PATTERN : BESRA_AMONG_LAYERS;
}

static bool stays(const quantiser_pass *pass, const besra_node *quantiser) {
    const besra_value *input = quantiser->inputs[0];
    const besra_value *output = quantiser->output;
    const value_role *origin = &pass->roles[input->id];
    const value_role *use = &pass->roles[output->id];
    besra_bounds known = pass->bounds[input->id];
    if (besra_quantiser_is_needless(quantiser, known)) return false;
    /* Nothing is known of what a caller gives, unless it is a picture. */
    if (!origin->follows_layer)
        return output->deletions.count || !pass->takes_picture ||
               !is_range_of_pixels(besra_range_of(output->stated));
    besra_quantiser_place place = place_of(origin, use);
    if (besra_may_be_deleted_clip(&pass->evidence, quantiser, known, place)) return true;
    /* The ranges that explain this shape's deletions may do so by chance. */
    return place == BESRA_AMONG_LAYERS && !use->feeds_pattern &&
           (fuses(input) || (output->deletions.count && ends_layer(input)));
}

/* A ReLU or a Clip that the file kept becomes one clamp with its quantiser. */
static bool join_earlier_clamp(besra_node *quantiser) {
    if (!is_private_output(quantiser->inputs[0], &besra_op_activation)) return false;
    const besra_node *earlier = quantiser->inputs[0]->producer;
    const besra_activation *first = earlier->attrs;
    bool is_relu = first->kind == BESRA_ACT_LEAKY && first->a == 0;
    if (!is_relu && first->kind != BESRA_ACT_CLAMP) return false;
    besra_activation *range = quantiser->attrs;
    *range = (besra_activation){.kind = BESRA_ACT_CLAMP,
                                .a = besra_activate(*range, first->a),
                                .b = is_relu ? range->b : besra_activate(*range, first->b)};
    quantiser->inputs[0] = earlier->inputs[0];
    return true;
}

/* An output of the graph keeps its value, which the importer's hints may point at. */
static void bypass(quantiser_pass *pass, besra_node *quantiser) {
    besra_value *input = quantiser->inputs[0];
    pass->evidence.seen[input->id] = pass->evidence.seen[quantiser->output->id];
    quantiser->output->twin = input;
    input->readers += quantiser->output->readers - 1;
    end_rewrite(quantiser, input);
}

void besra_pass_absorb_quantisers(besra_builder *b) {
    besra_graph *graph = b->graph;
    besra_pass_prune(graph);
    quantiser_pass pass = {.roles = BESRA_BUILD_NEW(b, value_role, graph->value_count)};
    if (!find_readers(graph, pass.roles)) return;
    pass.bounds = BESRA_BUILD_NEW(b, besra_bounds, graph->value_count);
    pass.evidence = besra_gather_clip_evidence(b);
    for (besra_value *value = graph->values; value; value = value->next) {
        value->twin = NULL;
        pass.bounds[value->id] = besra_no_bounds;
    }
    const besra_value *first = graph->input_count ? graph->inputs[0].value : NULL;
    pass.takes_picture =
        first && first->shape.rank == 4 && first->shape.dims[BESRA_AXIS_C] <= BESRA_IMAGE_PITCH;
    BESRA_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] && node->inputs[i]->twin) node->inputs[i] = node->inputs[i]->twin;
        besra_trace_seen(&pass.evidence, node);
        if (besra_is_quantiser(node) && !join_earlier_clamp(node) && !stays(&pass, node))
            bypass(&pass, node);
        trace_origin(node, pass.roles);
        pass.bounds[node->output->id] = besra_bounds_of(node, pass.bounds);
    }
}
