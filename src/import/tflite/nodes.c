#include "import/tflite/nodes.h"

enum { OPERATOR_OPTIONS = 4, OPERATOR_CUSTOM_OPTIONS };
enum { NO_ACTIVATION, RELU, RELU_N1_TO_1, RELU6, TANH };

typedef struct {
    besra_builder *b;
    lite_file *file;
} maker;

/* It has room for one more input than it has, and is named as the builder's next value. */
static tf_node *add_node(maker m, const char *op, const tf_ref *inputs, int input_count) {
    tf_node *node = BESRA_BUILD_NEW(m.b, tf_node, 1);
    *node = (tf_node){.name = m.b->name,
                      .op = op,
                      .inputs = BESRA_BUILD_NEW(m.b, tf_ref, input_count + 1),
                      .input_count = input_count,
                      .number = m.file->graph.node_count++,
                      .is_live = true};
    for (int i = 0; i < input_count; i++) node->inputs[i] = inputs[i];
    *(m.file->last ? &m.file->last->next : &m.file->graph.first) = node;
    m.file->last = node;
    return node;
}

static besra_attribute *add_attribute(maker m, tf_node *node, const char *name, int64_t count) {
    besra_attribute *list = BESRA_BUILD_NEW(m.b, besra_attribute, node->attribute_count + 1);
    for (int i = 0; i < node->attribute_count; i++) list[i] = node->attributes[i];
    node->attributes = list;
    besra_attribute *added = &list[node->attribute_count++];
    *added = (besra_attribute){.name = name, .text = ""};
    besra_attribute_resize(m.b, added, count);
    return added;
}

static tf_ref add_constant(maker m, tf_tensor *tensor) {
    tf_node *node = add_node(m, "Const", NULL, 0);
    add_attribute(m, node, "value", 0)->tensor = tensor;
    return (tf_ref){node};
}

static tf_ref add_number(maker m, float number) {
    tf_tensor *tensor = BESRA_BUILD_NEW(m.b, tf_tensor, 1);
    tensor->data = memcpy(BESRA_BUILD_NEW(m.b, float, 1), &number, sizeof number);
    return add_constant(m, tensor);
}

static tf_ref apply(maker m, const char *op, tf_ref x) { return (tf_ref){add_node(m, op, &x, 1)}; }

static tf_ref combine(maker m, const char *op, tf_ref x, tf_ref y) {
    return (tf_ref){add_node(m, op, (tf_ref[]){x, y}, 2)};
}

tf_ref lite_ref_of(besra_builder *b, lite_file *file, lite_tensor *tensor, lite_order order) {
    BESRA_EXPECT(b, tensor, "lacks an input");
    lite_tensor *stored = tensor->stored;
    BESRA_SUPPORT(b, stored || order == LITE_AS_STORED,
                  "its weights, `%.200s`, are computed; expected a constant", tensor->name);
    BESRA_EXPECT(b, stored || tensor->ref.node,
                 "needs `%.200s`, which has no data, and which no operator before it gives",
                 tensor->name);
    if (!stored) return tensor->ref;
    if (!stored->constants[order]) {
        tf_tensor *constant = lite_read_constant(b, stored, order);
        stored->constants[order] = add_constant((maker){b, file}, constant).node;
        stored->constants[order]->name = stored->name;
        stored->constants[order]->stated.scale = constant->scale;
        file->graph.parameter_count += (uint64_t)besra_shape_count(&constant->shape);
    }
    if (order == LITE_AS_STORED) tensor->ref = (tf_ref){stored->constants[order]};
    return (tf_ref){stored->constants[order]};
}

static void state_quantisation(const lite_tensor *tensor) {
    if (!tensor->scale || besra_type_size(tensor->type) != 1) return;
    float zero_point = tensor->zero_point + (float)(tensor->type == BESRA_U8 ? INT8_MIN : 0);
    if (zero_point < INT8_MIN || zero_point > INT8_MAX) return;
    tensor->ref.node->stated =
        (besra_quantisation){.scale = tensor->scale, .zero_point = (int32_t)zero_point};
}

void lite_add_input(besra_builder *b, lite_file *file, lite_tensor *input) {
    maker m = {b, file};
    b->name = input->name;
    BESRA_EXPECT(b, !input->stored && !input->ref.node && input->type >= 0,
                 "is an input; expected one of its own, of numbers, and without data");
    input->placeholder = add_node(m, "Placeholder", NULL, 0);
    input->ref = (tf_ref){input->placeholder};
    if (!input->scale) return;
    input->ref = combine(m, "Sub", input->ref, add_number(m, input->zero_point));
    input->ref = combine(m, "Mul", input->ref, add_number(m, input->scale));
    state_quantisation(input);
}

/* ---- Options */

static void add_option(maker m, tf_node *node, flat_table options, lite_option option) {
    int slot = option.slot;
    flat_list list =
        option.kind == LITE_INTS ? flat_list_in(options, slot, FLAT_INT) : (flat_list){0};
    int64_t count = option.kind == LITE_INTS ? list.count : option.kind == LITE_SIDES ? 4 : 1;
    besra_attribute *added = add_attribute(m, node, option.attribute, count);
    switch (option.kind) {
    case LITE_REAL: besra_attribute_set_real(added, 0, flat_real(options, slot)); break;
    case LITE_INTS:
        for (int64_t i = 0; i < count; i++) besra_attribute_set_int(added, i, flat_int_at(list, i));
        break;
    case LITE_SIDES: {
        int64_t fallback = strcmp(option.attribute, "dilations") == 0;
        const int64_t nhwc[] = {1, flat_int(options, slot + 1, FLAT_INT, fallback),
                                flat_int(options, slot, FLAT_INT, fallback), 1};
        for (int64_t i = 0; i < count; i++) besra_attribute_set_int(added, i, nhwc[i]);
        break;
    }
    case LITE_PADDING: {
        int64_t padding = flat_int(options, slot, FLAT_BYTE, 0);
        added->text = padding == 0 ? "SAME" : padding == 1 ? "VALID" : "unknown";
        break;
    }
    default: {
        size_t size = option.kind == LITE_BYTE ? FLAT_BYTE : FLAT_INT;
        besra_attribute_set_int(added, 0, flat_int(options, slot, size, 0));
    }
    }
    if (option.attribute) return;
    tf_tensor *tensor = BESRA_BUILD_NEW(m.b, tf_tensor, 1);
    *tensor = (tf_tensor){.type = BESRA_I64, .shape = {1, {count}}, .data = added->ints};
    node->attribute_count--;
    node->inputs[node->input_count++] = add_constant(m, tensor);
}

/* Converters leave notes of their own among them, which start with an underscore. */
static void add_flex_options(maker m, tf_node *node, besra_bytes bytes) {
    node->attributes = BESRA_BUILD_NEW(m.b, besra_attribute, BESRA_MAX_ATTRIBUTES);
    int count = flex_read_map(m.b, bytes, node->attributes);
    for (int i = 0; i < count; i++)
        if (node->attributes[i].name[0] != '_')
            node->attributes[node->attribute_count++] = node->attributes[i];
}

static void add_struct_options(maker m, tf_node *node, besra_bytes bytes) {
    besra_attribute *added = add_attribute(m, node, "options", (int64_t)(bytes.size / FLAT_INT));
    for (int64_t i = 0; i < added->count; i++)
        besra_attribute_set_int(added, i,
                                (int32_t)flat_unsigned(m.b, bytes, (size_t)i * FLAT_INT, FLAT_INT));
}

static void add_target_type(maker m, tf_node *node, besra_type type) {
    static const int data_types[] = {
        [BESRA_F32] = TF_FLOAT, [BESRA_F16] = TF_HALF, [BESRA_I32] = TF_INT32,
        [BESRA_I64] = TF_INT64, [BESRA_U8] = TF_UINT8, [BESRA_I8] = TF_INT8,
        [BESRA_BOOL] = TF_BOOL};
    besra_attribute_set_int(add_attribute(m, node, "DstT", 1), 0, type < 0 ? 0 : data_types[type]);
}

/* Returns the fused activation, or -1 if the operator cannot have one. */
static int64_t add_options(maker m, tf_node *node, const lite_call *call) {
    const lite_operator *type = call->type;
    besra_bytes custom = flat_bytes(call->table, OPERATOR_CUSTOM_OPTIONS);
    if (type->role == LITE_FLEX_OPTIONS) add_flex_options(m, node, custom);
    if (type->role == LITE_STRUCT_OPTIONS) add_struct_options(m, node, custom);
    if (type->role == LITE_CAST) add_target_type(m, node, call->outputs.at[0]->type);
    flat_table options = flat_child(call->table, OPERATOR_OPTIONS);
    int64_t activation = -1;
    for (int i = 0; i < LITE_MOST_OPTIONS && type->options[i].kind; i++) {
        if (type->options[i].kind == LITE_ACTIVATION)
            activation = (uint8_t)flat_int(options, type->options[i].slot, FLAT_BYTE, 0);
        else
            add_option(m, node, options, type->options[i]);
    }
    return activation;
}

/* ---- Activations */

/* Converters drop an activation where the output's range clamps anyway. A range from 0 also fits
 * what is never negative, such as a decoded box, where a clamp would only hide the head. */
static bool may_have_lost_activation(const lite_call *call) {
    const lite_tensor *output = call->outputs.at[0];
    if (!output->scale || besra_type_size(output->type) != 1) return false;
    if (call->type->role != LITE_PLAIN) return !call->inputs.at[0]->follows_softmax;
    if (besra_text_choice(call->type->name, "ADD|SUB|MUL") < 0) return false;
    const lite_tensor *a = call->inputs.at[0];
    const lite_tensor *b = call->inputs.at[call->inputs.count - 1];
    bool joins_layers = b && !a->stored && !b->stored && (a->is_of_layer || b->is_of_layer);
    return output->feeds_layer || joins_layers;
}

/* Quantisation-aware training clamps to any range, and the later layers have learnt on that. */
static tf_ref activate_by_range(maker m, tf_ref x, const lite_call *call) {
    const lite_tensor *output = call->outputs.at[0];
    float scale = output->scale;
    float lowest_level = output->type == BESRA_I8 ? (float)INT8_MIN : 0.0f;
    float least = (lowest_level - output->zero_point) * scale;
    float most = least + UINT8_MAX * scale;
    if (least == 0) return combine(m, "Minimum", apply(m, "Relu", x), add_number(m, most));
    bool ends_at_one = fabsf(fmaxf(-least, most) - 1) <= scale;
    if (ends_at_one) return apply(m, "RELU_N1_TO_1", x);
    if (!lite_is_layer(call) || !output->feeds_layer || output->is_within_layer) return x;
    x = combine(m, "Maximum", x, add_number(m, least));
    return combine(m, "Minimum", x, add_number(m, most));
}

static tf_ref activate(maker m, tf_ref x, int64_t activation, const lite_call *call) {
    static const char *const ops[] = {
        [RELU] = "Relu", [RELU_N1_TO_1] = "RELU_N1_TO_1", [RELU6] = "Relu6", [TANH] = "Tanh"};
    BESRA_SUPPORT(m.b, activation <= TANH,
                  "has the fused activation %lld; expected a ReLU, tanh or none",
                  (long long)activation);
    if (activation > NO_ACTIVATION) return apply(m, ops[activation], x);
    if (activation < 0 || !may_have_lost_activation(call)) return x;
    return activate_by_range(m, x, call);
}

/* ---- Operators */

static tf_node *add_main_node(maker m, const lite_call *call) {
    const lite_operator *type = call->type;
    int count = call->inputs.count;
    while (count && !call->inputs.at[count - 1]) count--;
    BESRA_EXPECT(m.b, count, "has no inputs");
    lite_order filters = LITE_AS_STORED;
    if (type->role == LITE_CONV) {
        filters = strcmp(type->name, "CONV_2D") == 0 ? LITE_AS_FILTERS : LITE_AS_DEPTHWISE;
        count = BESRA_MIN(count, 2);
    }
    if (count > 1 && lite_is_layer(call))
        lite_sign_hybrid_weights(call->inputs.at[0], call->inputs.at[1]);
    tf_ref *inputs = BESRA_BUILD_NEW(m.b, tf_ref, count);
    for (int i = 0; i < count; i++)
        inputs[i] = lite_ref_of(m.b, m.file, call->inputs.at[i], i == 1 ? filters : LITE_AS_STORED);
    return add_node(m, type->op ? type->op : type->name, inputs, count);
}

static tf_ref add_bias(maker m, tf_ref x, lite_tensor *bias) {
    tf_ref terms = lite_ref_of(m.b, m.file, bias, LITE_AS_STORED);
    const tf_tensor *stored = bias->stored ? terms.node->attributes->tensor : NULL;
    BESRA_EXPECT(m.b, !stored || stored->type == BESRA_F32,
                 "its bias, `%.200s`, is integers without a scale; expected real or quantised "
                 "numbers",
                 bias->name);
    return combine(m, "BiasAdd", x, terms);
}

void lite_add_call(besra_builder *b, lite_file *file, const lite_call *call) {
    maker m = {b, file};
    lite_tensor *first = call->outputs.at[0];
    b->name = first->name;
    for (int i = 0; i < call->outputs.count; i++)
        BESRA_EXPECT(b, !call->outputs.at[i]->ref.node && !call->outputs.at[i]->data.size,
                     "gives `%.200s`, which has a value already", call->outputs.at[i]->name);
    if (call->type->role == LITE_COPY && call->inputs.at[0]->stored) {
        first->stored = call->inputs.at[0]->stored;
        return;
    }
    tf_node *node = add_main_node(m, call);
    int64_t activation = add_options(m, node, call);
    tf_ref result = {node};
    if (call->type->role == LITE_CONV && call->inputs.count > 2 && call->inputs.at[2])
        result = add_bias(m, result, call->inputs.at[2]);
    result = activate(m, result, activation, call);
    /* Each tensor gets a node of its own, so that it can be given another value. */
    for (int i = 0; i < call->outputs.count; i++) {
        lite_tensor *output = call->outputs.at[i];
        b->name = output->name;
        output->stored = NULL;
        output->ref =
            call->outputs.count == 1 ? result : apply(m, "Identity", (tf_ref){result.node, i});
        state_quantisation(output);
    }
}
