/* A TensorFlow GraphDef, read into memory of its own. */
#ifndef BESRA_IMPORT_TENSORFLOW_FILE_H
#define BESRA_IMPORT_TENSORFLOW_FILE_H

#include "base/text.h"
#include "import/attributes.h"
#include "import/protobuf.h"

#define TF_LEAST_BYTES ((int64_t)256 << 20)

/* TensorFlow's DataType. */
enum {
    TF_FLOAT = 1,
    TF_DOUBLE = 2,
    TF_INT32 = 3,
    TF_UINT8 = 4,
    TF_INT8 = 6,
    TF_STRING = 7,
    TF_INT64 = 9,
    TF_BOOL = 10,
    TF_QINT8 = 11,
    TF_QUINT8 = 12,
    TF_HALF = 19
};

/* Reals are held as BESRA_F32, and integers wider than a byte as BESRA_I64. -1 for the rest. */
besra_type tf_inner_type(int64_t data_type);

typedef struct {
    besra_type type;
    besra_shape shape;
    void *data;  /* NULL for a type that Besra does not compute with. */
    float scale; /* If a TFLite file stored it as levels of one scale. */
    /* Weights that only convolutions read are put into the graph's order once, for all engines. */
    bool has_other_readers, is_transposed;
} tf_tensor;

typedef struct tf_node tf_node;
typedef struct tf_operator tf_operator;

/* One output of a node. */
typedef struct {
    tf_node *node;
    int port;
} tf_ref;

struct tf_node {
    const char *name, *op;
    const char **input_names; /* Those that only order the nodes are last, after the inputs. */
    tf_ref *inputs;
    besra_attribute *attributes;
    int input_count, name_count, attribute_count;
    int number;
    besra_quantisation stated; /* Of its output, in a quantised TFLite file. */
    bool is_live;              /* The graph's outputs need it. Other nodes may have no `inputs`. */
    bool is_read;
    tf_node *next; /* The next live one. */
};

typedef struct {
    tf_node **nodes, **by_name, *first;
    int node_count;
    int own_count; /* The nodes after these only lend their weights to a text graph. */
    uint64_t parameter_count;
    const tf_operator *const
        *more_operators; /* Lists for a graph from another format, to a NULL. */
} tf_graph;

void tf_parse(besra_builder *b, besra_bytes graph_def, tf_graph *graph);
/* Joins the nodes by their names. What `graph` lacks comes from `weights`, which may be NULL. */
void tf_link(besra_builder *b, tf_graph *graph, const tf_graph *weights);
/* For "name" or "name:port". Its node is NULL if there is none. */
tf_ref tf_find(const tf_graph *graph, const char *name);
/* `ops` are separated by |. */
static inline bool tf_is(const tf_node *node, const char *ops) {
    return besra_text_choice(node->op, ops) >= 0;
}
static inline bool tf_same(tf_ref a, tf_ref b) { return a.node == b.node && a.port == b.port; }
/* The first live node with one of these ops, or NULL. */
tf_node *tf_first(const tf_graph *graph, const char *ops);
const besra_attribute *tf_attribute_in(const tf_node *node, const char *name); /* Or NULL. */
tf_ref tf_input_of(besra_builder *b, const tf_node *node, int input);
/* Back through the nodes that only pass their input on. */
tf_ref tf_origin(besra_builder *b, tf_ref ref);

#endif
