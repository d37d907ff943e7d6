#include "import/onnx/translate.h"

besra_value *onnx_value(onnx_translator *t, int32_t tensor) {
    onnx_slot *slot = &t->slots[tensor];
    const onnx_tensor *stored = &t->file->tensors[tensor];
    if (slot->value || slot->is_deferred) return slot->value;
    BESRA_EXPECT(t->b, stored->constant, "needs the tensor `%s`, which no earlier node gives",
                 stored->name);
    return slot->value = besra_build_value(t->b, stored->constant->type, stored->constant->shape,
                                           stored->constant->data);
}

static void mark_boundary(onnx_translator *t, const onnx_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        onnx_slot *slot = &t->slots[node->inputs[i]];
        slot->is_boundary |= slot->value && !slot->value->constant;
    }
    for (int i = 0; i < node->attribute_count; i++) {
        const onnx_graph *branch = node->attributes[i].graph;
        for (int inner = 0; branch && inner < branch->node_count; inner++)
            mark_boundary(t, &branch->nodes[inner]);
    }
}

static bool defers(onnx_translator *t) {
    const onnx_node *node = t->node;
    bool must_wait = false, is_variable = false, has_all_inputs = true;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]) continue;
        const besra_value *value = onnx_value(t, node->inputs[i]);
        unsigned bit = i < 32 && !(value && value->constant) ? 1u << i : 0;
        has_all_inputs &= value != NULL;
        must_wait |= !value || (bit & (t->op->shape_inputs | t->op->constant_inputs));
        is_variable |= t->slots[node->inputs[i]].is_variable || (bit & t->op->shape_inputs);
    }
    if (!must_wait ||
        (has_all_inputs && !is_variable && t->op->runs_on_device && t->op->runs_on_device(t)))
        return false;
    if (has_all_inputs && t->op->before_deferring) t->op->before_deferring(t);
    mark_boundary(t, node);
    t->tail[t->tail_count++] = node;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            t->slots[node->outputs[i]] =
                (onnx_slot){.is_deferred = true, .is_variable = is_variable};
    return true;
}

static bool moves_quantised_numbers(const onnx_translator *t) {
    const onnx_node *node = t->node;
    return node->input_count && t->slots[node->inputs[0]].real &&
           besra_text_choice(node->op, "Reshape|Transpose|Flatten|Squeeze|Unsqueeze|Split|Slice|"
                                       "MaxPool|Resize") >= 0;
}

/* The same is done to the reals behind the numbers, which are then never rounded. Whichever of the
 * two results nothing reads is pruned. */
static void translate_with_reals(onnx_translator *t) {
    const onnx_node *node = t->node;
    onnx_slot source = t->slots[node->inputs[0]];
    besra_value **reals = BESRA_BUILD_NEW(t->b, besra_value *, node->output_count);
    t->operands = BESRA_BUILD_NEW(t->b, besra_value *, node->input_count);
    t->operands[0] = source.real;
    t->op->translate(t);
    t->operands = NULL;
    for (int i = 0; i < node->output_count; i++) reals[i] = t->slots[node->outputs[i]].value;
    t->op->translate(t);
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i] || !reals[i]) continue;
        onnx_slot *slot = &t->slots[node->outputs[i]];
        slot->real = reals[i];
        slot->real->stated = source.real->stated;
        slot->scale = source.scale;
        slot->zero = source.zero;
    }
}

void onnx_translate(onnx_translator *t, const onnx_node *node) {
    t->node = node;
    t->op = node->translation;
    t->attrs =
        (besra_attributes){.b = t->b, .list = node->attributes, .count = node->attribute_count};
    t->b->name = node->output_count ? t->file->tensors[node->outputs[0]].name : node->name;
    for (int i = 0; i < node->output_count && t->hints; i++) {
        const onnx_slot *slot = &t->slots[node->outputs[i]];
        BESRA_EXPECT(t->b, !slot->value && !slot->is_deferred, "gives `%s`, which is there already",
                     t->file->tensors[node->outputs[i]].name);
    }
    if (t->hints && defers(t)) return;
    if (t->sketch_choice && t->sketch_choice(t)) return;
    if (moves_quantised_numbers(t))
        translate_with_reals(t);
    else
        t->op->translate(t);
    besra_attrs_finish(&t->attrs, NULL);
    for (int i = 0; i < node->output_count; i++) {
        const onnx_slot *slot = &t->slots[node->outputs[i]];
        BESRA_SUPPORT(t->b, !node->outputs[i] || slot->value || slot->is_deferred,
                      "has the output `%s`, which Besra does not compute",
                      t->file->tensors[node->outputs[i]].name);
    }
}

void onnx_blame(const onnx_translator *t, besra_error *error) {
    if (t->node) besra_error_prefix(error, "node `%.200s` (%s)", t->node->name, t->node->op);
}

besra_value *onnx_optional(onnx_translator *t, int input) {
    if (input < 0 || input >= t->node->input_count) return NULL;
    if (t->operands && t->operands[input]) return t->operands[input];
    if (!t->node->inputs[input]) return NULL;
    besra_value *value = onnx_value(t, t->node->inputs[input]);
    BESRA_EXPECT(t->b, value, "its input %d is computed only later", input);
    return value;
}

besra_value *onnx_input(onnx_translator *t, int input) {
    besra_value *value = onnx_optional(t, input);
    BESRA_EXPECT(t->b, value, "lacks its input %d, counted from 0", input);
    return value;
}

besra_value *onnx_real_input(onnx_translator *t, int input, int least_rank) {
    besra_value *value = onnx_input(t, input);
    BESRA_SUPPORT(t->b, value->type == BESRA_F32, "its input %d holds %s; expected real numbers",
                  input, besra_type_name(value->type));
    BESRA_EXPECT(t->b, value->shape.rank >= least_rank,
                 "its input %d is %s; expected at least %d axes", input,
                 besra_shape_format(&value->shape).text, least_rank);
    return value;
}

bool onnx_wants(const onnx_translator *t, int output) {
    return output < t->node->output_count && t->node->outputs[output];
}

void onnx_give(onnx_translator *t, int output, besra_value *value) {
    if (onnx_wants(t, output)) t->slots[t->node->outputs[output]] = (onnx_slot){value};
}

static besra_value *optional_constant(onnx_translator *t, int input) {
    besra_value *value = onnx_optional(t, input);
    BESRA_SUPPORT(t->b, !value || value->constant, "its input %d is computed; expected a constant",
                  input);
    return value;
}

besra_ints onnx_ints(onnx_translator *t, int input, const char *attribute) {
    besra_value *value = optional_constant(t, input);
    if (value)
        return (besra_ints){besra_build_cast(t->b, value, BESRA_I64)->constant,
                            besra_shape_count(&value->shape)};
    const besra_attribute *found = besra_attr(&t->attrs, attribute);
    return found ? (besra_ints){found->ints, found->count} : (besra_ints){0};
}

double onnx_number(onnx_translator *t, int input, double fallback) {
    const besra_value *value = optional_constant(t, input);
    if (!value) return fallback;
    BESRA_EXPECT(t->b, besra_shape_count(&value->shape) == 1,
                 "its input %d is %s; expected one number", input,
                 besra_shape_format(&value->shape).text);
    return value->type == BESRA_F32 ? *(const float *)value->constant
                                    : (double)besra_get_integer(value->constant, value->type, 0);
}

besra_value *onnx_along(onnx_translator *t, besra_value *terms, const besra_value *x, int axis) {
    int64_t count = besra_shape_count(&terms->shape);
    if (count == 1) return besra_build_reshape(t->b, terms, (besra_shape){0});
    besra_shape shape = {x->shape.rank - besra_checked_axis(t->b, axis, x->shape.rank), {count}};
    for (int i = 1; i < shape.rank; i++) shape.dims[i] = 1;
    return besra_build_reshape(t->b, terms, shape);
}
