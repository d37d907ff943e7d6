/* Where a file quantises an activation, its importer leaves a clamp to the range of the levels.
 * Most of these say only what a calibration happened to see, and would stand between layers that
 * fuse. But exporters also delete a ReLU or a Clip and leave its work to the range, so a clamp
 * stays if it may be one of those, or if it costs nothing. */
#include "passes/match.h"

enum { LONGEST_MOVE = 8 };
#define CLIP_UNIT 0.5f       /* The bounds of a Clip are such round numbers. */
#define CLIP_TOLERANCE 5e-7f /* Relative: what rounding the scale to a float can do. */

typedef struct {
    float least, most;      /* Bounds that the value is known to keep. */
    bool has_other_readers; /* Than the input of a convolution. */
} value_facts;

static besra_activation range_of(besra_quantisation stated) {
    return (besra_activation){.kind = BESRA_ACT_CLAMP,
                              .a = besra_dequantise(INT8_MIN, stated),
                              .b = besra_dequantise(INT8_MAX, stated)};
}

static bool only_moves(const besra_node *node) {
    if (node->op == &besra_op_resample)
        return ((const besra_resample_attrs *)node->attrs)->only_pads;
    return besra_op_is_movement(node->op) && node->op != &besra_op_concat;
}

/* Importers put moves of their own between a quantised tensor and a convolution. */
static besra_quantisation stated_for(const besra_value *value) {
    for (int i = 0; i < LONGEST_MOVE && !value->stated.scale; i++)
        if (value->producer && only_moves(value->producer)) value = value->producer->inputs[0];
    return value->stated;
}

static bool is_quantiser(const besra_node *node) {
    if (node->op != &besra_op_activation || !node->output->stated.scale) return false;
    const besra_activation *f = node->attrs;
    besra_activation range = range_of(node->output->stated);
    return f->kind == BESRA_ACT_CLAMP && f->a == range.a && f->b == range.b;
}

static void bound_activation(besra_activation f, value_facts *own) {
    if (f.kind == BESRA_ACT_LEAKY && f.a == 0) {
        own->least = 0;
    } else if (f.kind == BESRA_ACT_CLAMP) {
        own->least = f.a;
        own->most = f.b;
    } else if (f.kind == BESRA_ACT_SIGMOID || f.kind == BESRA_ACT_HARD_SIGMOID) {
        own->least = 0;
        own->most = 1;
    }
}

static bool keeps_bounds(const besra_node *node) {
    return besra_op_is_movement(node->op) || node->op == &besra_op_pool ||
           node->op == &besra_op_upsample || node->op == &besra_op_copy || only_moves(node);
}

static void find_bounds(const besra_node *node, value_facts *facts) {
    value_facts *own = &facts[node->output->id];
    if (node->op == &besra_op_activation) {
        bound_activation(*(const besra_activation *)node->attrs, own);
    } else if (along_if(node->output, &besra_op_softmax, 0, &(int){0})) {
        own->least = 0;
        own->most = 1;
    } else if (keeps_bounds(node)) {
        own->least = own->most = 0;
        for (int i = 0; i < (node->op == &besra_op_concat ? node->input_count : 1); i++) {
            own->least = fminf(own->least, facts[node->inputs[i]->id].least);
            own->most = fmaxf(own->most, facts[node->inputs[i]->id].most);
        }
    } else if (is_binary(node, BESRA_BINARY_ADD) || is_binary(node, BESRA_BINARY_MULTIPLY)) {
        if (facts[node->inputs[0]->id].least >= 0 && facts[node->inputs[1]->id].least >= 0)
            own->least = 0;
    }
}

static bool may_be_activation(besra_activation range, const value_facts *input, float step) {
    if (input->least >= range.a - step && input->most <= range.b + step) return false;
    float span = range.b - range.a;
    bool is_clip = fabsf(remainderf(span, CLIP_UNIT)) <= CLIP_TOLERANCE * span;
    return is_clip || (range.a == 0 && input->least < 0) || (range.b == 0 && input->most > 0);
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

static bool must_stay(besra_node *quantiser, const value_facts *facts) {
    const besra_value *input = quantiser->inputs[0], *output = quantiser->output;
    bool only_feeds_convs = !facts[output->id].has_other_readers;
    if (is_private_output(input, &besra_op_conv) && only_feeds_convs) return true;
    return join_earlier_clamp(quantiser) ||
           may_be_activation(range_of(output->stated), &facts[input->id], output->stated.scale);
}

static bool is_picture(const besra_value *value) {
    if (value->shape.rank != 4) return false;
    const int64_t *dims = value->shape.dims;
    return !value->producer && !value->constant && dims[BESRA_AXIS_C] <= BESRA_IMAGE_PITCH;
}

/* False if there is nothing for a clamp to keep from fusing. */
static bool note_readers(besra_graph *graph, value_facts *facts) {
    bool has_convs = false;
    bool has_quantisers = false;
    BESRA_EACH_NODE (node, graph) {
        bool is_conv = node->op == &besra_op_conv;
        if (is_conv) node->stated_input = stated_for(node->inputs[BESRA_CONV_INPUT]);
        has_convs |= is_conv;
        has_quantisers |= is_quantiser(node);
        for (int i = is_conv; i < node->input_count; i++)
            if (node->inputs[i]) facts[node->inputs[i]->id].has_other_readers = true;
    }
    return has_convs && has_quantisers;
}

static besra_value *resolved(besra_value *value) {
    return value && value->twin ? value->twin : value;
}

void besra_pass_absorb_quantisers(besra_builder *b) {
    besra_graph *graph = b->graph;
    besra_pass_prune(graph);
    value_facts *facts = BESRA_BUILD_NEW(b, value_facts, graph->value_count);
    if (!note_readers(graph, facts)) return;
    for (besra_value *value = graph->values; value; value = value->next) {
        value->twin = NULL;
        facts[value->id].least = -INFINITY;
        facts[value->id].most = INFINITY;
    }
    BESRA_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count; i++) node->inputs[i] = resolved(node->inputs[i]);
        if (is_quantiser(node)) {
            besra_value *input = node->inputs[0];
            /* The file's range for a picture is that of its pixels. */
            if (is_picture(input))
                bound_activation(range_of(node->output->stated), &facts[input->id]);
            if (!must_stay(node, facts)) {
                node->output->twin = input;
                input->readers += node->output->readers - 1;
            }
        }
        find_bounds(node, facts);
    }
}
