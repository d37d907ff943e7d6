/* The intermediate form of a network: values, and nodes in an order in which they can run. */
#ifndef BESRA_GRAPH_GRAPH_H
#define BESRA_GRAPH_GRAPH_H

#include "base/error.h"
#include "base/region.h"
#include "graph/quantise.h"
#include "graph/walk.h"

typedef struct besra_node besra_node;
typedef struct besra_value besra_value;
typedef struct besra_constant_store besra_constant_store;

/* What a file records of the activations that its quantiser deleted, and left to a range. */
typedef struct {
    int32_t shape; /* From 1, the same for tensors of one shape. 0 if the file has no record. */
    int32_t count; /* Of that shape. */
} besra_deletions;

struct besra_value {
    const char *name;
    int id; /* From 0 to the graph's value_count. */
    besra_type type;
    besra_shape shape;
    const void *constant; /* Dense elements; NULL if it is computed. */
    besra_node *producer; /* NULL for a constant or an input. */
    int readers;          /* As besra_graph_count_readers last saw; an output counts as one. */

    /* Not 0 for an INT8 map that stands for real numbers: what 1 is worth. */
    float scale;
    int32_t zero_point;        /* The level that stands for 0 in such a map. */
    besra_quantisation stated; /* By the file, for a real value that it quantises. */
    besra_deletions deletions; /* Likewise. */

    /* Set by the precision pass: a convolution depends on it; a place to sample a map at does. */
    bool feeds_conv, feeds_position;
    bool needs_other_inputs; /* As besra_needs_other_inputs last saw. */

    /* Set by the layout pass. A value is a buffer of its own, or lies inside `base`, which is one.
     */
    bool has_views;
    besra_value *base;
    int64_t offset; /* In elements, from the start of base. */
    int64_t strides[BESRA_MAX_RANK];
    size_t arena_offset; /* Set by the planner, in bytes. */

    /* Scratch, for one pass at a time. */
    besra_quantisation wanted;
    float gain_ms;
    besra_value *group_parent; /* See besra_group_of. */
    besra_value *twin;
    besra_node *reader; /* The first of a list that goes on with other_reader. */

    besra_value *next; /* All the values of the graph. */
};

/* All that an op means. */
typedef struct {
    const char *name;
    int min_inputs, max_inputs; /* Those past min_inputs may be NULL. */
    size_t attrs_size;
    /* Checks the inputs and attributes, and sets the output's shape. */
    besra_status (*infer)(const besra_node *node, besra_shape *shape, besra_error *error);
    besra_type (*type)(const besra_node *node); /* NULL for the first input's. */
    /* What every kernel is tested against: plain loops over any strides, or a walk. An absent input
     * has no data. An op that the layout pass turns into a view has neither. */
    void (*reference)(const besra_node *node, const besra_view *in, const besra_view *out);
    void (*walk)(const besra_node *node, const besra_view *in, const besra_view *out,
                 besra_walk *walk);
    /* Optional: the attributes in words, and the arithmetic done. */
    void (*describe)(const besra_node *node, char *text, size_t size);
    uint64_t (*flops)(const besra_node *node);
    /* An op with plain loops takes a map first, unless it says this. Then a bit stands for each
     * input whose last axis must lie together, in the output's type; and its output is dense. */
    bool takes_tensors;
    unsigned row_inputs;
} besra_op;

struct besra_node {
    const char *name; /* Its first output's, which fusing does not change. */
    const besra_op *op;
    void *attrs;
    besra_value **inputs; /* Has entries for the op's optional inputs. */
    int input_count;
    besra_value *output;
    besra_value **more_outputs; /* Only an expression has any. */
    int more_output_count;
    besra_value *halves[2];   /* If it was merged from two nodes: their outputs, inside its own. */
    bool only_for_tensors;    /* Detecting does not need it. Such nodes come last. */
    besra_node *other_reader; /* Of its first input; see besra_value.reader. */
    besra_quantisation stated_input; /* Of a convolution, by the file. */
    besra_node *previous, *next;
};

typedef struct {
    const char *name;
    besra_type type; /* As the caller sees it, whatever the precision inside. */
    besra_value *value;
    bool channels_last; /* The caller sees the map as NHWC. */
} besra_port;

typedef struct {
    besra_region region;
    besra_constant_store *store; /* Shared with the graphs of other input sizes; or NULL. */
    besra_node *first, *last;
    besra_value *values;
    int value_count;
    besra_value *value_block; /* That of the latest value. */
    besra_port *inputs, *outputs;
    int input_count, output_count, output_capacity;
    int plane_count; /* So many of the last outputs are for the detection head, not the caller. */
} besra_graph;

#define BESRA_EACH_NODE(node, graph)                                                               \
    for (besra_node * (node) = (graph)->first; (node); (node) = (node)->next)

void besra_graph_free(besra_graph *graph);

/* A float value without a producer. `name` and `constant` must outlive the graph. */
besra_status besra_graph_add_value(besra_graph *graph, const char *name, besra_shape shape,
                                   const void *constant, besra_value **out, besra_error *error);

typedef struct {
    const besra_op *op;
    const char *name; /* Of its output. */
    const void *attrs;
    besra_value *const *inputs;
    int input_count;
    besra_node *before; /* NULL to append. */
} besra_node_spec;

/* Adds a node, infers its output, and gives that. */
besra_status besra_graph_add_node(besra_graph *graph, besra_node_spec spec, besra_value **out,
                                  besra_error *error);
void besra_graph_remove_node(besra_graph *graph, besra_node *node);
void besra_graph_move_node(besra_graph *graph, besra_node *node, besra_node *before);
void besra_graph_count_readers(besra_graph *graph);

/* From 0 to its more_output_count. */
static inline besra_value *besra_node_output(const besra_node *node, int index) {
    return index ? node->more_outputs[index - 1] : node->output;
}

static inline besra_quantisation besra_quantisation_of(const besra_value *value) {
    return (besra_quantisation){.scale = value->scale, .zero_point = value->zero_point};
}

/* The value that owns the memory of this one. */
static inline besra_value *besra_value_root(besra_value *value) {
    return value->base ? value->base : value;
}
/* Makes the value a view that starts so many elements into another. Its strides stay. */
void besra_value_place(besra_value *value, besra_value *inside, int64_t offset);
/* Sets of values, for one pass over a graph. A set is known by one of its values. */
besra_value *besra_group_of(besra_value *value);
void besra_join_groups(besra_value *a, besra_value *b);
/* Whether two values may have an element in common. */
bool besra_values_meet(const besra_value *a, const besra_value *b);
/* Whether one of the node's inputs meets the value. */
bool besra_node_reads(const besra_node *node, const besra_value *value);
/* The elements from a value's first to the end of its last pixel's pitch. */
int64_t besra_value_extent(const besra_value *value);
bool besra_value_is_map(const besra_value *value);
/* Whether it is a view that runs backwards along some axis. Most kernels' offsets are unsigned. */
bool besra_value_is_reversed(const besra_value *value);
/* A planned value in an arena, or a constant. NULL gives a view without data. */
besra_view besra_value_view(const besra_value *value, void *arena);
/* With its axes in the caller's order. */
besra_view besra_port_view(const besra_port *port, void *arena);

#endif
