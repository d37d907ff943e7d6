/* An ONNX file, parsed. Tensors are known by number, and nothing points into the file. */
#ifndef BESRA_IMPORT_ONNX_FILE_H
#define BESRA_IMPORT_ONNX_FILE_H

#include "import/attributes.h"
#include "import/protobuf.h"
#include "model/files.h"

enum {
    ONNX_MAX_NODES = 1 << 18,
    ONNX_MAX_NAMES = 1 << 20,
    ONNX_MAX_NESTING = 16,
    ONNX_LEAST_BYTES = 256 << 20 /* The memory that even the smallest file may use. */
};

/* Every real type is held as FP32, and 16-bit and unsigned whole numbers in a wider type. */
typedef struct {
    besra_type type;
    besra_shape shape;
    const void *data;
} onnx_constant;

typedef struct {
    const char *name;
    const onnx_constant *constant; /* If it is an initializer. */
    /* Set once the file is parsed. */
    bool feeds_layer; /* A convolution or a matrix product depends on it. */
    bool feeds_integer_product, feeds_other_node; /* Which nodes read it directly. */
    besra_deletions deletions;
} onnx_tensor;

typedef struct onnx_graph onnx_graph;

/* Tensor 0 stands for an input or an output that is left out. */
typedef struct {
    const char *name, *op, *domain;
    const int32_t *inputs, *outputs;
    const besra_attribute *attributes;
    int input_count, output_count, attribute_count;
    const struct onnx_operator *translation; /* Set once the file is parsed. */
} onnx_node;

typedef struct {
    int32_t tensor;
    int32_t element;   /* ONNX's number for its type; 0 if none is declared. */
    besra_shape shape; /* A symbolic axis is -1, and so is the rank if none is declared. */
} onnx_port;

/* A branch of an If ends in Identity nodes that give the If's outputs. */
struct onnx_graph {
    onnx_node *nodes;
    onnx_port *inputs, *outputs;
    int node_count, input_count, output_count;
};

typedef struct {
    const char *key, *value;
} onnx_property;

typedef struct {
    onnx_graph graph;
    onnx_tensor *tensors;
    onnx_property *properties;
    int tensor_count, property_count, node_count;
    int64_t opset;
    uint64_t parameter_count;
} onnx_file;

typedef struct {
    besra_bytes bytes;
    const char *path; /* NULL for a model in memory. */
    onnx_file *file;
    besra_file_list *files;
    /* The latest file of external data. Close it afterwards, whether parsing fails or not. */
    besra_file external;
    uint8_t *chunk; /* For external data that is converted as it is read. */
    int32_t *buckets;
    int64_t bucket_count;
    /* The value_info, of a file from ONNX Runtime's quantiser alone. */
    const onnx_port *declared;
    int declared_count;
} onnx_parser;

/* For besra_build_run. Its context is an onnx_parser. */
void onnx_parse(besra_builder *b, void *context);
int32_t onnx_find_tensor(const onnx_parser *parser, const char *name); /* 0 if there is none. */
onnx_constant *onnx_parse_constant(besra_builder *b, onnx_parser *parser, besra_bytes message);

/* The type in which a caller sees ONNX's type, or -1 if Besra has none for it. */
besra_type onnx_port_type(int64_t element);
/* The type in which it is computed; fails if there is none. */
besra_type onnx_inner_type(besra_builder *b, int64_t element);
const char *onnx_type_name(int64_t element);
const char *onnx_property_of(const onnx_file *file, const char *key); /* NULL if it has none. */

#endif
