/* A TensorFlow Lite model. Its operators are rewritten as TensorFlow's nodes, so that one
 * translator serves both formats. Quantised tensors become real ones on the way. */
#ifndef BESRA_IMPORT_TFLITE_FILE_H
#define BESRA_IMPORT_TFLITE_FILE_H

#include "import/tensorflow/node.h"
#include "import/tflite/flatbuffer.h"

enum { LITE_MAX_TENSORS = 1 << 16, LITE_MAX_OPERATORS = 1 << 14 };

/* The slots of schema.fbs' tables, where several files need them. */
enum {
    LITE_MODEL_CODES = 1,
    LITE_MODEL_SUBGRAPHS,
    LITE_MODEL_BUFFERS = 4,
    LITE_MODEL_METADATA = 6
};

/* How a constant's axes are wanted. */
typedef enum { LITE_AS_STORED, LITE_AS_FILTERS, LITE_AS_DEPTHWISE, LITE_ORDER_COUNT } lite_order;

typedef struct lite_tensor {
    const char *name;
    besra_shape shape;
    unsigned open_axes; /* A bit for each that the signature leaves open. */
    int element;        /* The schema's TensorType. */
    besra_type type;    /* As a port has it; or -1. */
    float scale;        /* 0 unless it is quantised. */
    float zero_point;
    tf_ref ref;           /* Its real value. A constant has a node only once it has been read. */
    tf_node *placeholder; /* Of an input, before it is dequantised. */
    bool feeds_layer, follows_softmax;
    bool is_within_layer; /* An activation follows, or the end of a dilated convolution. */
    bool is_of_layer;     /* A layer gives it, other than the mean of a softmax's bins. */
    bool is_chosen;       /* It depends on the rows that a final top-k keeps. */
    bool feeds_choice;

    /* While the file is read. */
    flat_table table;
    besra_bytes data;
    struct lite_tensor *stored; /* The constant that it is, or is the plain form of; or NULL. */
    tf_node *constants[LITE_ORDER_COUNT];
} lite_tensor;

typedef struct {
    lite_tensor **at;
    int count;
} lite_tensors;

typedef struct {
    tf_graph graph;
    tf_node *last;
    lite_tensor *tensors;
    int tensor_count, operator_count;
    lite_tensors inputs, outputs;
    int chosen_count; /* The operators whose results are chosen. */
} lite_file;

/* If it fails for a tensor or an operator, b->name is that one's. */
void lite_parse(besra_builder *b, besra_bytes bytes, lite_file *file);

/* The port of an output, which holds real numbers if the tensor is quantised. */
besra_port lite_port_of(const lite_tensor *tensor, besra_value *value);

/* ---- For the parser */

besra_bytes lite_buffer(flat_table model, int64_t index);
void lite_read_tensor(flat_table model, flat_table table, lite_tensor *tensor);
/* In real numbers if it is quantised, and dense. */
void lite_sign_hybrid_weights(const lite_tensor *input, lite_tensor *weights);
tf_tensor *lite_read_constant(besra_builder *b, const lite_tensor *tensor, lite_order order);
/* For each stored element of a sparse tensor, its place among the dense ones. */
const int64_t *lite_sparse_places(flat_table sparsity, const besra_shape *shape, int64_t count);

/* The ops that TensorFlow's translator lacks, by TensorFlow Lite's names. */
extern const tf_operator lite_math_operators[], lite_product_operators[], lite_index_operators[];

#endif
