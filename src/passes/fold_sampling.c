/* Deformable attention takes over the softmax of its weights, and the arithmetic that makes its
 * places from offsets and boxes. That arithmetic is an expression by now, so neither its spelling
 * nor the reshapes within it matter. */
#include "graph/deformable.h"
#include "graph/expression.h"
#include "passes/passes.h"

enum { FURTHEST = 64, MOST_FACTORS = 3, POINT_AXIS = 3 };

/* The node that writes the value's buffer, if its inputs are still intact where `reader` runs. */
static besra_node *movable_writer(const besra_node *reader, besra_value *value) {
    besra_node *writer = reader->previous;
    for (int seen = 0; writer && !besra_values_meet(writer->output, value); seen++)
        writer = seen < FURTHEST ? writer->previous : NULL;
    if (!writer || writer->more_output_count > 0) return NULL;
    for (const besra_node *node = writer; node != reader; node = node->next)
        for (int i = 0; i <= node->more_output_count; i++)
            if (besra_node_reads(writer, besra_node_output(node, i))) return NULL;
    return writer;
}

/* Whether the value starts at this offset, and has the strides of a dense tensor of this shape. */
static bool lies_within(const besra_value *value, const besra_shape *shape, int64_t offset) {
    int64_t strides[BESRA_MAX_RANK];
    besra_dense_strides(shape, strides);
    bool lies = value->offset == offset;
    for (int axis = 0; axis < shape->rank; axis++)
        lies &= value->shape.dims[axis] == 1 || value->strides[axis] == strides[axis];
    return lies;
}

/* Whether the node fills a whole buffer, densely, with as many elements as the shape has. */
static bool fills_buffer(const besra_node *node, const besra_shape *shape) {
    besra_value *out = node->output;
    return lies_within(out, &out->shape, 0) &&
           besra_shape_count(&out->shape) == besra_shape_count(shape) &&
           besra_shape_count(&besra_value_root(out)->shape) == besra_shape_count(shape);
}

/* An input of an element-wise node, as it would be if the node's output had this shape. */
static bool reshape_input(const besra_node *node, besra_value *input, const besra_shape *shape,
                          besra_value *view) {
    int64_t strides[BESRA_MAX_RANK] = {0};
    for (int axis = 0; axis < input->shape.rank; axis++)
        if (input->shape.dims[axis] > 1) strides[axis] = input->strides[axis];
    *view = *input;
    view->shape = *shape;
    if (!input->constant) besra_value_place(view, input, 0);
    if (!besra_type_is_real(input->type) ||
        !besra_reshaped_strides(&node->output->shape, strides, shape, view->strides))
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (view->strides[axis] == 0) view->shape.dims[axis] = 1;
    return true;
}

static besra_status add_view(besra_graph *graph, const besra_value *view, besra_value **out,
                             besra_error *error) {
    BESRA_TRY(besra_graph_add_value(graph, view->name, view->shape, view->constant, out, error));
    (*out)->type = view->type;
    memcpy((*out)->strides, view->strides, sizeof view->strides);
    if (view->base) besra_value_place(*out, view->base, view->offset);
    return BESRA_OK;
}

static void remove_writer(besra_graph *graph, besra_node *writer) {
    writer->output->producer = NULL;
    besra_graph_remove_node(graph, writer);
}

static besra_status fold_softmax(besra_graph *graph, besra_node *node, besra_error *error) {
    besra_value *weights = node->inputs[0];
    besra_node *softmax = movable_writer(node, weights);
    if (!softmax || softmax->op != &besra_op_softmax) return BESRA_OK;
    const besra_along_attrs *along = softmax->attrs;
    const besra_shape *shape = &softmax->output->shape;
    besra_value logits;
    if (along->kind != 0 || along->axis != shape->rank - 1 ||
        shape->dims[along->axis] != weights->shape.dims[POINT_AXIS] ||
        besra_value_root(weights)->readers != 1 || !fills_buffer(softmax, &weights->shape) ||
        !lies_within(weights, &weights->shape, 0) ||
        !reshape_input(softmax, softmax->inputs[0], &weights->shape, &logits) ||
        !besra_shape_equal(&logits.shape, &weights->shape))
        return BESRA_OK;
    ((besra_deformable_attrs *)node->attrs)->takes_logits = true;
    remove_writer(graph, softmax);
    return add_view(graph, &logits, &node->inputs[0], error);
}

/* gain * the factors + term_gain * the term + shift, of an expression's inputs. */
typedef struct {
    besra_value *factors[MOST_FACTORS], *term;
    int factor_count;
    float gain, term_gain, shift;
} formula;

static bool is_number(const formula *f) { return f->factor_count == 0; }
static bool is_product(const formula *f) { return !f->term && f->shift == 0; }

static formula scaled(formula f, float by) {
    f.gain *= by;
    f.term_gain *= by;
    f.shift *= by;
    return f;
}

/* These take the operand with more factors first. False if the result is no formula. */
static bool multiply(formula a, formula b, formula *out) {
    *out = scaled(a, is_number(&b) ? b.shift : b.gain);
    if (is_number(&b)) return true;
    if (!is_product(&a) || !is_product(&b) || a.factor_count + b.factor_count > MOST_FACTORS)
        return false;
    for (int i = 0; i < b.factor_count; i++) out->factors[out->factor_count++] = b.factors[i];
    return true;
}

static bool add(formula a, formula b, formula *out) {
    *out = a;
    out->shift += b.shift;
    if (is_number(&b)) return true;
    out->term = b.factors[0];
    out->term_gain = b.gain;
    return !a.term && !b.term && b.factor_count == 1;
}

static bool combine(int kind, formula a, formula b, formula *out) {
    if (kind == BESRA_BINARY_DIVIDE) {
        *out = scaled(a, 1 / b.shift);
        return is_number(&b) && b.shift != 0;
    }
    if (kind == BESRA_BINARY_SUBTRACT) b = scaled(b, -1);
    bool swaps = b.factor_count > a.factor_count;
    if (kind == BESRA_BINARY_MULTIPLY) return multiply(swaps ? b : a, swaps ? a : b, out);
    return (kind == BESRA_BINARY_ADD || kind == BESRA_BINARY_SUBTRACT) &&
           add(swaps ? b : a, swaps ? a : b, out);
}

static bool formula_of(const besra_node *node, formula *out) {
    const besra_expression *expression = node->attrs;
    formula values[BESRA_MOST_INSTRUCTIONS] = {0};
    for (int i = 0; i < expression->instruction_count; i++) {
        const besra_instruction *instruction = &expression->instructions[i];
        const uint8_t *operands = instruction->operands;
        if (instruction->activation.kind != BESRA_ACT_NONE) return false;
        if (instruction->kind == BESRA_INSTRUCTION_INPUT)
            values[i] =
                (formula){.factors = {node->inputs[operands[0]]}, .factor_count = 1, .gain = 1};
        else if (instruction->kind == BESRA_INSTRUCTION_NUMBER)
            values[i] = (formula){.shift = instruction->number};
        else if (!combine(instruction->kind, values[operands[0]], values[operands[1]], &values[i]))
            return false;
    }
    *out = values[expression->results[0]];
    return true;
}

/* Whether the levels' places are the parts of the node's output, in order, and its only readers. */
static bool makes_all_places(const besra_node *writer, const besra_node *node,
                             const besra_shape *shape) {
    besra_value *buffer = besra_value_root(writer->output);
    bool makes = fills_buffer(writer, shape) && buffer->readers == besra_sampled_level_count(node);
    int64_t first_point = 0;
    for (int i = 2; i < node->input_count; i += 2) {
        besra_value *places = node->inputs[i];
        makes &= besra_value_root(places) == buffer && lies_within(places, shape, 2 * first_point);
        first_point += places->shape.dims[POINT_AXIS];
    }
    return makes;
}

/* The offsets are a factor that has a number of its own for each place. */
static bool sort_operands(const besra_node *writer, const formula *f, const besra_shape *shape,
                          besra_value *offsets, besra_value *operands) {
    int count = 0;
    for (int i = 0; i < f->factor_count; i++) {
        besra_value view;
        if (!reshape_input(writer, f->factors[i], shape, &view)) return false;
        if (!offsets->name && !view.constant && besra_shape_equal(&view.shape, shape))
            *offsets = view;
        else
            operands[count++] = view;
    }
    return offsets->name &&
           (!f->term || reshape_input(writer, f->term, shape, &operands[BESRA_PLACE_TERM]));
}

static besra_status fold_places(besra_graph *graph, besra_node *node, besra_error *error) {
    besra_node *writer = movable_writer(node, node->inputs[2]);
    besra_shape shape = node->inputs[2]->shape;
    shape.dims[POINT_AXIS] = node->inputs[0]->shape.dims[POINT_AXIS];
    formula f;
    besra_value offsets = {0}, operands[BESRA_PLACE_OPERANDS] = {0};
    if (!writer || writer->op != &besra_op_expression || !makes_all_places(writer, node, &shape) ||
        !formula_of(writer, &f) || !sort_operands(writer, &f, &shape, &offsets, operands))
        return BESRA_OK;

    int count = node->input_count;
    besra_value **inputs = BESRA_NEW(&graph->region, besra_value *, BESRA_MAX_KERNEL_INPUTS);
    if (!inputs) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) inputs[i] = node->inputs[i];
    for (int i = 2; i < count; i += 2) {
        offsets.shape = inputs[i]->shape;
        BESRA_TRY(add_view(graph, &offsets, &inputs[i], error));
        offsets.offset += offsets.shape.dims[POINT_AXIS] * offsets.strides[POINT_AXIS];
    }
    for (int i = 0; i < BESRA_PLACE_OPERANDS; i++)
        if (operands[i].name) BESRA_TRY(add_view(graph, &operands[i], &inputs[count + i], error));
    node->inputs = inputs;
    node->input_count = count + BESRA_PLACE_OPERANDS;
    besra_deformable_attrs *attrs = node->attrs;
    attrs->has_formula = true;
    attrs->gain = f.gain;
    attrs->term_gain = f.term_gain;
    attrs->shift = f.shift;
    remove_writer(graph, writer);
    return BESRA_OK;
}

besra_status besra_pass_fold_sampling(besra_graph *graph, besra_error *error) {
    besra_count_buffer_readers(graph);
    BESRA_EACH_NODE (node, graph) {
        if (node->op != &besra_op_deformable_attention) continue;
        BESRA_TRY(fold_softmax(graph, node, error));
        BESRA_TRY(fold_places(graph, node, error));
    }
    return BESRA_OK;
}
