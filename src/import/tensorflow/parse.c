/* From a GraphDef's bytes to nodes, attributes and tensors. */
#include "import/tensorflow/file.h"

enum { MOST_NODES = 1 << 18, MOST_LISTED = 4096 };
enum { NODE_NAME = 1, NODE_OP, NODE_INPUT, NODE_ATTRIBUTE = 5 };
enum { AS_LIST = 1, AS_TEXT, AS_INT, AS_REAL, AS_BOOL, AS_TYPE, AS_SHAPE, AS_TENSOR };
enum { TENSOR_TYPE = 1, TENSOR_SHAPE, TENSOR_CONTENT = 4 };
enum { SHAPE_AXIS = 2 };

/* How a type is stored: as raw content, or in a repeated field of its own. */
typedef struct {
    int64_t data_type;
    besra_type inner;
    size_t size;
    uint64_t field;
    besra_wire_type wire;
} storage;

static const storage *storage_of(int64_t data_type) {
    static const storage all[] = {{TF_FLOAT, BESRA_F32, 4, 5, BESRA_WIRE_32},
                                  {TF_DOUBLE, BESRA_F32, 8, 6, BESRA_WIRE_64},
                                  {TF_HALF, BESRA_F32, 2, 13},
                                  {TF_INT32, BESRA_I64, 4, 7},
                                  {TF_INT64, BESRA_I64, 8, 10},
                                  {TF_UINT8, BESRA_U8, 1, 7},
                                  {TF_QUINT8, BESRA_U8, 1, 7},
                                  {TF_INT8, BESRA_I8, 1, 7},
                                  {TF_QINT8, BESRA_I8, 1, 7},
                                  {TF_BOOL, BESRA_BOOL, 1, 11}};
    for (size_t i = 0; i < BESRA_COUNT(all); i++)
        if (all[i].data_type == data_type) return &all[i];
    return NULL;
}

besra_type tf_inner_type(int64_t data_type) {
    const storage *stored = storage_of(data_type);
    return stored ? stored->inner : -1;
}

static float real_of(int64_t data_type, uint64_t bits) {
    if (data_type == TF_FLOAT) return besra_bits_float((uint32_t)bits);
    if (data_type == TF_HALF) return besra_half_to_float((uint16_t)bits);
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return (float)wide;
}

static void store(const storage *stored, void *data, int64_t at, uint64_t bits) {
    if (stored->inner == BESRA_F32)
        ((float *)data)[at] = real_of(stored->data_type, bits);
    else
        besra_set_integer(data, stored->inner, at,
                          stored->data_type == TF_INT32 ? (int32_t)bits : (int64_t)bits);
}

static besra_shape parse_shape(besra_builder *b, besra_bytes message) {
    besra_shape shape = {0};
    for (besra_wire_field axis; besra_wire_next_of(b, &message, SHAPE_AXIS, &axis);) {
        BESRA_SUPPORT(b, shape.rank < BESRA_MAX_RANK,
                      "has a tensor of more axes than the limit of %d", BESRA_MAX_RANK);
        shape.dims[shape.rank++] = (int64_t)besra_wire_find(b, axis.bytes, 1).value;
    }
    return shape;
}

static void read_content(const storage *stored, besra_bytes content, void *data) {
    if (stored->data_type == TF_FLOAT || (stored->size == 1 && stored->inner != BESRA_BOOL)) {
        memcpy(data, content.data, content.size);
        return;
    }
    for (size_t i = 0; i < content.size / stored->size; i++) {
        uint64_t bits = 0;
        memcpy(&bits, content.data + i * stored->size, stored->size);
        store(stored, data, (int64_t)i, bits);
    }
}

static tf_tensor *parse_tensor(besra_builder *b, besra_bytes message) {
    tf_tensor *tensor = BESRA_BUILD_NEW(b, tf_tensor, 1);
    const storage *stored = storage_of((int64_t)besra_wire_find(b, message, TENSOR_TYPE).value);
    if (!stored) return tensor;
    tensor->type = stored->inner;
    tensor->shape = parse_shape(b, besra_wire_find(b, message, TENSOR_SHAPE).bytes);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        BESRA_EXPECT(b, tensor->shape.dims[axis] >= 0, "has a constant of %s; expected whole sizes",
                     besra_shape_format(&tensor->shape).text);
    int64_t count = besra_shape_count(&tensor->shape), filled = 0;
    void *data = besra_build_alloc(b, count, besra_type_size(stored->inner));
    tensor->data = data;
    besra_bytes content = besra_wire_find(b, message, TENSOR_CONTENT).bytes;
    if (content.size) {
        BESRA_EXPECT(b, content.size == (size_t)count * stored->size,
                     "has %zu bytes for a constant of %s; expected %zu", content.size,
                     besra_shape_format(&tensor->shape).text, (size_t)count * stored->size);
        read_content(stored, content, data);
        return tensor;
    }
    /* The last value stands for all that are left out. */
    uint64_t last = 0;
    besra_wire_numbers values = {message, stored->field, stored->wire};
    for (uint64_t bits; besra_wire_next_number(b, &values, &bits); last = bits) {
        BESRA_EXPECT(b, filled < count, "has more values than fit a constant of %s",
                     besra_shape_format(&tensor->shape).text);
        store(stored, data, filled++, bits);
    }
    while (last && filled < count) store(stored, data, filled++, last);
    return tensor;
}

/* A value and a list number their fields alike. */
static void parse_numbers(besra_builder *b, besra_bytes message, besra_attribute *attribute) {
    for (uint64_t kind = AS_INT; kind <= AS_TYPE && !attribute->count; kind++) {
        besra_wire_numbers list = {message, kind,
                                   kind == AS_REAL ? BESRA_WIRE_32 : BESRA_WIRE_VARINT};
        int64_t count = besra_wire_count_numbers(b, list);
        if (count) besra_attribute_resize(b, attribute, count);
        uint64_t bits;
        for (int64_t i = 0; besra_wire_next_number(b, &list, &bits); i++) {
            if (kind == AS_REAL)
                besra_attribute_set_real(attribute, i, besra_bits_float((uint32_t)bits));
            else
                besra_attribute_set_int(attribute, i, (int64_t)bits);
        }
    }
}

static void parse_value(besra_builder *b, besra_bytes value, besra_attribute *attribute) {
    besra_wire_field list = besra_wire_find(b, value, AS_LIST),
                     tensor = besra_wire_find(b, value, AS_TENSOR),
                     shape = besra_wire_find(b, value, AS_SHAPE);
    attribute->text = besra_wire_text(b, value, AS_TEXT);
    if (tensor.number) {
        const tf_tensor *held = attribute->tensor = parse_tensor(b, tensor.bytes);
        int64_t count = held->data ? besra_shape_count(&held->shape) : 0;
        if (count > MOST_LISTED || strcmp(attribute->name, "value") == 0) return;
        besra_attribute_resize(b, attribute, count);
        for (int64_t i = 0; i < count; i++)
            besra_attribute_set_real(attribute, i, besra_get_real(held->data, held->type, i));
    } else if (shape.number) {
        besra_shape axes = parse_shape(b, shape.bytes);
        besra_attribute_resize(b, attribute, axes.rank);
        for (int axis = 0; axis < axes.rank; axis++)
            besra_attribute_set_int(attribute, axis, axes.dims[axis]);
    } else {
        parse_numbers(b, list.number ? list.bytes : value, attribute);
    }
}

static void parse_attributes(besra_builder *b, besra_bytes message, tf_node *node) {
    int64_t count = besra_wire_count(b, message, NODE_ATTRIBUTE);
    BESRA_SUPPORT(b, count <= BESRA_MAX_ATTRIBUTES, "has %lld attributes, over the limit of %d",
                  (long long)count, BESRA_MAX_ATTRIBUTES);
    node->attributes = BESRA_BUILD_NEW(b, besra_attribute, count);
    for (besra_wire_field entry; besra_wire_next_of(b, &message, NODE_ATTRIBUTE, &entry);) {
        const char *name = besra_wire_text(b, entry.bytes, 1);
        /* Notes for TensorFlow's own tools, and the types of inputs, which the inputs tell. */
        if (*name == '_' || *name == 'T') continue;
        besra_attribute *attribute = &node->attributes[node->attribute_count++];
        attribute->name = name;
        parse_value(b, besra_wire_find(b, entry.bytes, 2).bytes, attribute);
    }
}

static void parse_inputs(besra_builder *b, besra_bytes message, tf_node *node) {
    node->input_names = BESRA_BUILD_NEW(b, const char *, besra_wire_count(b, message, NODE_INPUT));
    for (int orders = 0; orders < 2; orders++) {
        node->input_count = node->name_count;
        besra_bytes rest = message;
        for (besra_wire_field input; besra_wire_next_of(b, &rest, NODE_INPUT, &input);) {
            if ((input.bytes.size && input.bytes.data[0] == '^') != orders) continue;
            char *name = BESRA_BUILD_NEW(b, char, (int64_t)input.bytes.size + 1);
            if (input.bytes.size) memcpy(name, input.bytes.data, input.bytes.size);
            node->input_names[node->name_count++] = name + orders;
        }
    }
}

void tf_parse(besra_builder *b, besra_bytes graph_def, tf_graph *graph) {
    int64_t count = besra_wire_count(b, graph_def, 1);
    BESRA_SUPPORT(b, count <= MOST_NODES, "has %lld nodes, over the limit of %d", (long long)count,
                  MOST_NODES);
    *graph = (tf_graph){BESRA_BUILD_NEW(b, tf_node *, count)};
    tf_node *node = BESRA_BUILD_NEW(b, tf_node, count);
    for (besra_wire_field field; besra_wire_next_of(b, &graph_def, 1, &field); node++) {
        b->name = node->name = besra_wire_text(b, field.bytes, NODE_NAME);
        node->op = besra_wire_text(b, field.bytes, NODE_OP);
        BESRA_EXPECT(b, *node->name && *node->op, "its node %d lacks a name or an op",
                     graph->node_count + 1);
        parse_inputs(b, field.bytes, node);
        parse_attributes(b, field.bytes, node);
        graph->nodes[graph->node_count++] = node;
        const besra_attribute *value = tf_attribute_in(node, "value");
        const tf_tensor *tensor = value ? value->tensor : NULL;
        if (tensor && tensor->data && tensor->shape.rank && tensor->type != BESRA_I64)
            graph->parameter_count += (uint64_t)besra_shape_count(&tensor->shape);
        b->name = "";
    }
}
