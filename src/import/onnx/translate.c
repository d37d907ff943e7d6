#include "import/onnx/translate.h"

const onnx_operator *onnx_operator_at(size_t index) {
    static const onnx_operator *const lists[] = {onnx_window_operators, onnx_einsum_operators,
                                                 onnx_norm_operators,   onnx_math_operators,
                                                 onnx_shape_operators,  onnx_index_operators,
                                                 onnx_resize_operators, onnx_quantised_operators,
                                                 onnx_host_operators,   onnx_plugin_operators};
    for (size_t i = 0; i < BESRA_COUNT(lists); i++)
        for (const onnx_operator *op = lists[i]; op->name; op++)
            if (index-- == 0) return op;
    return NULL;
}

besra_value *onnx_value(onnx_translator *t, int32_t tensor) {
    onnx_slot *slot = &t->slots[tensor];
    const onnx_tensor *stored = &t->file->tensors[tensor];
    if (slot->value || slot->is_put_off) return slot->value;
    ONNX_REQUIRE(t, stored->constant, "needs the tensor `%s`, which no earlier node gives",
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

static bool puts_off(onnx_translator *t) {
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
    if (has_all_inputs && t->op->before_put_off) t->op->before_put_off(t);
    mark_boundary(t, node);
    t->tail[t->tail_count++] = node;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            t->slots[node->outputs[i]] =
                (onnx_slot){.is_put_off = true, .is_variable = is_variable};
    return true;
}

void onnx_translate(onnx_translator *t, const onnx_node *node) {
    t->node = node;
    t->op = node->translation;
    t->attributes_read = 0;
    t->b->name = node->output_count ? t->file->tensors[node->outputs[0]].name : node->name;
    for (int i = 0; i < node->output_count && t->evidence; i++) {
        const onnx_slot *slot = &t->slots[node->outputs[i]];
        ONNX_REQUIRE(t, !slot->value && !slot->is_put_off, "gives `%s`, which is there already",
                     t->file->tensors[node->outputs[i]].name);
    }
    if (t->evidence && puts_off(t)) return;
    t->op->translate(t);
    for (int i = 0; i < node->attribute_count; i++)
        ONNX_SUPPORT(t, t->attributes_read >> i & 1,
                     "has the attribute `%s`, which Besra does not compute",
                     node->attributes[i].name);
    for (int i = 0; i < node->output_count; i++) {
        const onnx_slot *slot = &t->slots[node->outputs[i]];
        ONNX_SUPPORT(t, !node->outputs[i] || slot->value || slot->is_put_off,
                     "has the output `%s`, which Besra does not compute",
                     t->file->tensors[node->outputs[i]].name);
    }
}

void onnx_blame(const onnx_translator *t, besra_error *error) {
    if (t->node) besra_error_prefix(error, "node `%.200s` (%s)", t->node->name, t->node->op);
}

besra_value *onnx_optional(onnx_translator *t, int input) {
    if (input < 0 || input >= t->node->input_count || !t->node->inputs[input]) return NULL;
    besra_value *value = onnx_value(t, t->node->inputs[input]);
    ONNX_REQUIRE(t, value, "its input %d is computed only later", input);
    return value;
}

besra_value *onnx_input(onnx_translator *t, int input) {
    besra_value *value = onnx_optional(t, input);
    ONNX_REQUIRE(t, value, "lacks its input %d, counted from 0", input);
    return value;
}

besra_value *onnx_real_input(onnx_translator *t, int input, int least_rank) {
    besra_value *value = onnx_input(t, input);
    ONNX_SUPPORT(t, value->type == BESRA_F32, "its input %d holds %s; expected real numbers", input,
                 besra_type_name(value->type));
    ONNX_REQUIRE(t, value->shape.rank >= least_rank,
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

const onnx_attribute *onnx_attribute_of(onnx_translator *t, const char *name) {
    for (int i = 0; name && i < t->node->attribute_count; i++) {
        if (strcmp(t->node->attributes[i].name, name) != 0) continue;
        t->attributes_read |= (uint64_t)1 << i;
        return &t->node->attributes[i];
    }
    return NULL;
}

static const onnx_attribute *single(onnx_translator *t, const char *name) {
    const onnx_attribute *attribute = onnx_attribute_of(t, name);
    ONNX_REQUIRE(t, !attribute || attribute->count == 1, "`%s` has %lld numbers; expected one",
                 name, (long long)attribute->count);
    return attribute;
}

int64_t onnx_whole(onnx_translator *t, const char *name, int64_t fallback) {
    const onnx_attribute *attribute = single(t, name);
    return attribute ? attribute->wholes[0] : fallback;
}

float onnx_real(onnx_translator *t, const char *name, float fallback) {
    const onnx_attribute *attribute = single(t, name);
    return attribute ? attribute->reals[0] : fallback;
}

int onnx_choice(onnx_translator *t, const char *name, const char *choices) {
    const onnx_attribute *attribute = onnx_attribute_of(t, name);
    int index = attribute ? besra_text_choice(attribute->text, choices) : 0;
    ONNX_SUPPORT(t, index >= 0, "`%s` is `%.60s`; expected %s", name, attribute->text, choices);
    return index;
}

onnx_list onnx_list_of(onnx_translator *t, int input, const char *attribute) {
    besra_value *value = onnx_optional(t, input);
    if (value)
        return (onnx_list){besra_build_cast(t->b, value, BESRA_I64)->constant,
                           besra_shape_count(&value->shape)};
    const onnx_attribute *found = onnx_attribute_of(t, attribute);
    return found ? (onnx_list){found->wholes, found->count} : (onnx_list){0};
}

double onnx_number(onnx_translator *t, int input, double fallback) {
    const besra_value *value = onnx_optional(t, input);
    if (!value) return fallback;
    ONNX_REQUIRE(t, besra_shape_count(&value->shape) == 1,
                 "its input %d is %s; expected one number", input,
                 besra_shape_format(&value->shape).text);
    return value->type == BESRA_F32 ? *(const float *)value->constant
                                    : (double)besra_get_whole(value->constant, value->type, 0);
}

int onnx_axis(onnx_translator *t, int64_t axis, int rank) {
    ONNX_REQUIRE(t, axis >= -rank && axis < rank, "has the axis %lld; expected one of %d",
                 (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned onnx_axes(onnx_translator *t, onnx_list axes, int rank) {
    unsigned bits = 0;
    for (int64_t i = 0; i < axes.count; i++) bits |= 1u << onnx_axis(t, axes.at[i], rank);
    return bits;
}

besra_shape onnx_shape(onnx_translator *t, onnx_list dims) {
    ONNX_SUPPORT(t, dims.count <= BESRA_MAX_RANK,
                 "makes a tensor of %lld axes, over the limit of %d", (long long)dims.count,
                 BESRA_MAX_RANK);
    besra_shape shape = {(int)dims.count};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = dims.at[axis];
    return shape;
}

int64_t onnx_span(const besra_value *x, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++) count *= x->shape.dims[axis];
    return count;
}

besra_value *onnx_along(onnx_translator *t, besra_value *terms, const besra_value *x, int axis) {
    int64_t count = besra_shape_count(&terms->shape);
    if (count == 1) return besra_build_reshape(t->b, terms, (besra_shape){0});
    besra_shape shape = {x->shape.rank - onnx_axis(t, axis, x->shape.rank), {count}};
    for (int i = 1; i < shape.rank; i++) shape.dims[i] = 1;
    return besra_build_reshape(t->b, terms, shape);
}
