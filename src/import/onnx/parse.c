/* From protobuf to an onnx_file. The field numbers are those of onnx.proto. */
#include "import/onnx/file.h"

enum { MODEL_PRODUCER = 2, MODEL_GRAPH = 7, MODEL_OPSET = 8, MODEL_PROPERTY = 14 };
enum {
    GRAPH_NODE = 1,
    GRAPH_CONSTANT = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,
    GRAPH_SPARSE = 15
};
enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP, NODE_ATTRIBUTE, NODE_DOMAIN = 7 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_REAL,
    ATTRIBUTE_INT,
    ATTRIBUTE_TEXT,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_REALS,
    ATTRIBUTE_INTS,
    ATTRIBUTE_TYPE = 20
};
enum { TYPE_REAL = 1, TYPE_INT = 2, TYPE_REALS = 6, TENSOR_NAME = 8 };

#define ONNX_RUNTIME_QUANTISER "onnx.quantize" /* As a producer's name. */

static void check_limit(besra_builder *b, int64_t count, int64_t limit, const char *what) {
    if (count > limit)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED, "has %lld %s, over the limit of %lld",
                         (long long)count, what, (long long)limit);
}

static int32_t *bucket_of(const onnx_parser *parser, const char *name) {
    uint64_t hash = 14695981039346656037u;
    for (const char *at = name; *at; at++) hash = (hash ^ (uint8_t)*at) * 1099511628211u;
    for (hash ^= hash >> 32;; hash++) {
        int32_t *bucket = &parser->buckets[hash % (uint64_t)parser->bucket_count];
        if (!*bucket || strcmp(parser->file->tensors[*bucket].name, name) == 0) return bucket;
    }
}

int32_t onnx_find_tensor(const onnx_parser *parser, const char *name) {
    return *bucket_of(parser, name);
}

static void grow_names(besra_builder *b, onnx_parser *parser) {
    onnx_file *file = parser->file;
    parser->bucket_count = 4 * BESRA_MAX(parser->bucket_count, 64);
    parser->buckets = BESRA_BUILD_NEW(b, int32_t, parser->bucket_count);
    onnx_tensor *tensors = BESRA_BUILD_NEW(b, onnx_tensor, parser->bucket_count / 2);
    tensors[0].name = "";
    for (int i = 1; i < file->tensor_count; i++) tensors[i] = file->tensors[i];
    file->tensors = tensors;
    for (int i = 1; i < file->tensor_count; i++) *bucket_of(parser, tensors[i].name) = i;
}

static int32_t tensor_named(besra_builder *b, onnx_parser *parser, besra_bytes bytes) {
    onnx_file *file = parser->file;
    if (bytes.size == 0) return 0;
    const char *name =
        memcpy(BESRA_BUILD_NEW(b, char, (int64_t)bytes.size + 1), bytes.data, bytes.size);
    if (file->tensor_count >= parser->bucket_count / 2) grow_names(b, parser);
    int32_t *bucket = bucket_of(parser, name);
    if (!*bucket) file->tensors[ *bucket = file->tensor_count++].name = name;
    check_limit(b, file->tensor_count, ONNX_MAX_NAMES, "tensors");
    return *bucket;
}

static int32_t *read_names(besra_builder *b, onnx_parser *parser, besra_bytes message,
                           uint64_t number, int *count) {
    int64_t total = besra_wire_count(b, message, number);
    check_limit(b, total, ONNX_MAX_NAMES, "inputs or outputs for one node");
    int32_t *tensors = BESRA_BUILD_NEW(b, int32_t, total);
    for (besra_wire_field field; besra_wire_next_of(b, &message, number, &field);)
        tensors[(*count)++] = tensor_named(b, parser, field.bytes);
    return tensors;
}

static void read_numbers(besra_builder *b, besra_bytes message, besra_attribute *attribute) {
    uint64_t type = besra_wire_find(b, message, ATTRIBUTE_TYPE).value, bits = 0;
    bool is_single = type == TYPE_REAL || type == TYPE_INT,
         is_real = type == TYPE_REAL || type == TYPE_REALS;
    besra_wire_numbers list = {message, is_real ? ATTRIBUTE_REALS : ATTRIBUTE_INTS,
                               is_real ? BESRA_WIRE_32 : BESRA_WIRE_VARINT};
    besra_attribute_resize(b, attribute, is_single ? 1 : besra_wire_count_numbers(b, list));
    for (int64_t i = 0; i < attribute->count; i++) {
        if (is_single)
            bits = besra_wire_find(b, message, is_real ? ATTRIBUTE_REAL : ATTRIBUTE_INT).value;
        else
            besra_wire_next_number(b, &list, &bits);
        if (is_real)
            besra_attribute_set_real(attribute, i, besra_bits_float((uint32_t)bits));
        else
            besra_attribute_set_int(attribute, i, (int64_t)bits);
    }
}

static void read_graph(besra_builder *b, onnx_parser *parser, besra_bytes message, int depth,
                       onnx_graph *graph);

static onnx_graph *read_branch(besra_builder *b, onnx_parser *parser, besra_bytes message,
                               int depth, const onnx_node *owner) {
    onnx_graph *branch = BESRA_BUILD_NEW(b, onnx_graph, 1);
    read_graph(b, parser, message, depth + 1, branch);
    for (int i = 0; i < branch->output_count && i < owner->output_count; i++)
        branch->nodes[branch->node_count++] = (onnx_node){.name = owner->name,
                                                          .op = "Identity",
                                                          .domain = "",
                                                          .inputs = &branch->outputs[i].tensor,
                                                          .outputs = &owner->outputs[i],
                                                          .input_count = 1,
                                                          .output_count = 1};
    return branch;
}

static void read_node(besra_builder *b, onnx_parser *parser, besra_bytes message, int depth,
                      onnx_node *node) {
    node->op = besra_wire_text(b, message, NODE_OP);
    node->domain = besra_wire_text(b, message, NODE_DOMAIN);
    node->inputs = read_names(b, parser, message, NODE_INPUT, &node->input_count);
    node->outputs = read_names(b, parser, message, NODE_OUTPUT, &node->output_count);
    node->name = besra_wire_text(b, message, NODE_NAME);
    if (!*node->name && node->output_count)
        node->name = parser->file->tensors[node->outputs[0]].name;
    int64_t count = besra_wire_count(b, message, NODE_ATTRIBUTE);
    check_limit(b, count, BESRA_MAX_ATTRIBUTES, "attributes for one node");
    besra_attribute *attributes = BESRA_BUILD_NEW(b, besra_attribute, count);
    node->attributes = attributes;
    for (besra_wire_field field; besra_wire_next_of(b, &message, NODE_ATTRIBUTE, &field);) {
        besra_attribute *attribute = &attributes[node->attribute_count++];
        attribute->name = besra_wire_text(b, field.bytes, ATTRIBUTE_NAME);
        attribute->text = besra_wire_text(b, field.bytes, ATTRIBUTE_TEXT);
        read_numbers(b, field.bytes, attribute);
        besra_wire_field tensor = besra_wire_find(b, field.bytes, ATTRIBUTE_TENSOR);
        besra_wire_field graph = besra_wire_find(b, field.bytes, ATTRIBUTE_GRAPH);
        if (tensor.number) attribute->tensor = onnx_parse_constant(b, parser, tensor.bytes);
        if (graph.number) attribute->graph = read_branch(b, parser, graph.bytes, depth, node);
    }
}

static onnx_port read_port(besra_builder *b, onnx_parser *parser, besra_bytes message) {
    besra_bytes type = besra_wire_find(b, besra_wire_find(b, message, 2).bytes, 1).bytes;
    besra_wire_field shape = besra_wire_find(b, type, 2), axis;
    onnx_port port = {tensor_named(b, parser, besra_wire_find(b, message, 1).bytes),
                      (int32_t)BESRA_MIN(besra_wire_find(b, type, 1).value, INT32_MAX),
                      {shape.number ? 0 : -1}};
    check_limit(b, besra_wire_count(b, shape.bytes, 1), BESRA_MAX_RANK, "axes in one tensor");
    while (besra_wire_next_of(b, &shape.bytes, 1, &axis)) {
        besra_wire_field length = besra_wire_find(b, axis.bytes, 1);
        port.shape.dims[port.shape.rank++] =
            length.number && (int64_t)length.value >= 0 ? (int64_t)length.value : -1;
    }
    return port;
}

/* Older files list their initializers among the inputs too. */
static onnx_port *read_ports(besra_builder *b, onnx_parser *parser, besra_bytes message,
                             uint64_t number, int *count) {
    int64_t total = besra_wire_count(b, message, number);
    check_limit(b, total, ONNX_MAX_NAMES, "inputs or outputs");
    onnx_port *ports = BESRA_BUILD_NEW(b, onnx_port, total);
    for (besra_wire_field field; besra_wire_next_of(b, &message, number, &field);) {
        ports[*count] = read_port(b, parser, field.bytes);
        *count += number == GRAPH_OUTPUT || !parser->file->tensors[ports[*count].tensor].constant;
    }
    return ports;
}

/* For a branch's initializer, whose name the other branch may use too. */
static onnx_node constant_node(besra_builder *b, int32_t tensor, onnx_constant *constant) {
    besra_attribute *value = BESRA_BUILD_NEW(b, besra_attribute, 1);
    *value = (besra_attribute){.name = "value", .text = "", .tensor = constant};
    int32_t *output = BESRA_BUILD_NEW(b, int32_t, 1);
    *output = tensor;
    return (onnx_node){.name = "",
                       .op = "Constant",
                       .domain = "",
                       .outputs = output,
                       .attributes = value,
                       .output_count = 1,
                       .attribute_count = 1};
}

static void read_graph(besra_builder *b, onnx_parser *parser, besra_bytes message, int depth,
                       onnx_graph *graph) {
    onnx_file *file = parser->file;
    int64_t count = besra_wire_count(b, message, GRAPH_NODE);
    check_limit(b, depth, ONNX_MAX_NESTING, "or more graphs inside each other");
    check_limit(b, file->node_count + count, ONNX_MAX_NODES, "nodes");
    check_limit(b, besra_wire_count(b, message, GRAPH_SPARSE), 0, "sparse initializers");
    file->node_count += (int)count;
    if (depth > 0) count += besra_wire_count(b, message, GRAPH_CONSTANT);
    graph->outputs = read_ports(b, parser, message, GRAPH_OUTPUT, &graph->output_count);
    graph->nodes = BESRA_BUILD_NEW(b, onnx_node, count + graph->output_count);
    besra_wire_field field;
    for (besra_bytes rest = message; besra_wire_next_of(b, &rest, GRAPH_CONSTANT, &field);) {
        int32_t tensor =
            tensor_named(b, parser, besra_wire_find(b, field.bytes, TENSOR_NAME).bytes);
        if (!tensor) continue;
        onnx_constant *constant = onnx_parse_constant(b, parser, field.bytes);
        if (depth > 0)
            graph->nodes[graph->node_count++] = constant_node(b, tensor, constant);
        else
            file->tensors[tensor].constant = constant;
    }
    graph->inputs = read_ports(b, parser, message, GRAPH_INPUT, &graph->input_count);
    while (besra_wire_next_of(b, &message, GRAPH_NODE, &field))
        read_node(b, parser, field.bytes, depth, &graph->nodes[graph->node_count++]);
}

/* Some converters append nodes that belong earlier. Each moves to just before its first reader. */
static void sort_nodes(besra_builder *b, const onnx_file *file, onnx_graph *graph) {
    int count = graph->node_count, placed = 0, depth = 0;
    onnx_node *sorted = BESRA_BUILD_NEW(b, onnx_node, count);
    int *producers = BESRA_BUILD_NEW(b, int, file->tensor_count); /* One more than the index. */
    int *stack = BESRA_BUILD_NEW(b, int, count), *visits = BESRA_BUILD_NEW(b, int, count);
    for (int i = count - 1; i >= 0; i--)
        for (int k = 0; k < graph->nodes[i].output_count; k++)
            if (graph->nodes[i].outputs[k]) producers[graph->nodes[i].outputs[k]] = i + 1;
    for (int first = 0; first < count; first++) {
        if (!visits[first]) stack[depth++] = first;
        while (depth) {
            const onnx_node *node = &graph->nodes[stack[depth - 1]];
            int input = visits[stack[depth - 1]]++;
            if (input == node->input_count) {
                sorted[placed++] = *node;
                depth--;
                continue;
            }
            int producer = producers[node->inputs[input]] - 1;
            if (producer >= 0 && !visits[producer]) stack[depth++] = producer;
        }
    }
    graph->nodes = sorted;
}

void onnx_parse(besra_builder *b, void *context) {
    onnx_parser *parser = context;
    onnx_file *file = parser->file;
    besra_wire_field field;
    file->tensor_count = 1;
    grow_names(b, parser);
    file->properties =
        BESRA_BUILD_NEW(b, onnx_property, besra_wire_count(b, parser->bytes, MODEL_PROPERTY));
    for (besra_bytes rest = parser->bytes; besra_wire_next(b, &rest, &field);) {
        if (field.number != MODEL_OPSET && field.number != MODEL_PROPERTY) continue;
        const char *key = besra_wire_text(b, field.bytes, 1);
        if (field.number == MODEL_PROPERTY)
            file->properties[file->property_count++] =
                (onnx_property){key, besra_wire_text(b, field.bytes, 2)};
        else if (!*key || strcmp(key, "ai.onnx") == 0)
            file->opset = (int64_t)besra_wire_find(b, field.bytes, 2).value;
    }
    besra_bytes graph = besra_wire_find(b, parser->bytes, MODEL_GRAPH).bytes;
    read_graph(b, parser, graph, 0, &file->graph);
    if (file->graph.output_count == 0)
        BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED,
                         "has no graph with an output. Is the download complete?");
    sort_nodes(b, file, &file->graph);
    if (strcmp(besra_wire_text(b, parser->bytes, MODEL_PRODUCER), ONNX_RUNTIME_QUANTISER) == 0)
        parser->declared = read_ports(b, parser, graph, GRAPH_VALUE_INFO, &parser->declared_count);
    if (file->opset < 1)
        BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED,
                         "has no opset for the standard operators, whose meaning depends on it. "
                         "Is the download complete?");
}

const char *onnx_property_of(const onnx_file *file, const char *key) {
    for (int i = 0; i < file->property_count; i++)
        if (strcmp(file->properties[i].key, key) == 0) return file->properties[i].value;
    return NULL;
}
