/* For the passes that look for patterns. */
#ifndef BESRA_PASSES_MATCH_H
#define BESRA_PASSES_MATCH_H

#include "passes/passes.h"

/* All of these take NULL, and give it for no match. */
static inline besra_node *producer_if(const besra_value *value, const besra_op *op) {
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

static inline bool is_binary(const besra_node *node, int32_t kind) {
    const besra_binary_attrs *attrs = node && node->op == &besra_op_binary ? node->attrs : NULL;
    return attrs && attrs->kind == kind && attrs->activation.kind == BESRA_ACT_NONE;
}

static inline besra_node *binary_if(const besra_value *value, int32_t kind) {
    return value && is_binary(value->producer, kind) ? value->producer : NULL;
}

/* A softmax or a reduction of this kind, along the last axis unless `axis` is there to be told. */
static inline besra_node *along_if(const besra_value *value, const besra_op *op, int32_t kind,
                                   int *axis) {
    besra_node *node = producer_if(value, op);
    const besra_along_attrs *along = node ? node->attrs : NULL;
    if (along && axis) *axis = along->axis;
    return along && along->kind == kind && (axis || along->axis == value->shape.rank - 1) ? node
                                                                                          : NULL;
}

static inline bool is_single(const besra_value *value) {
    return value->constant && value->type == BESRA_F32 && besra_shape_count(&value->shape) == 1;
}

static inline bool is_bare_conv(const besra_node *node) {
    const besra_conv_attrs *conv = node && node->op == &besra_op_conv ? node->attrs : NULL;
    return conv && conv->activation.kind == BESRA_ACT_NONE && !node->inputs[BESRA_CONV_RESIDUAL];
}

/* Whether a node of this op writes it for one reader alone, so that the two can merge. */
static inline bool is_private_output(const besra_value *value, const besra_op *op) {
    return producer_if(value, op) && value->readers == 1;
}

/* Reshapes and transposes, of which each but the last has one reader. */
enum { BESRA_LONGEST_VIEW = 6 };
typedef struct {
    const besra_node *moves[BESRA_LONGEST_VIEW]; /* Last first. */
    int count;
    besra_value *map; /* What the first one reads. */
} besra_view_chain;

void besra_trace_view(besra_value *value, besra_view_chain *chain);
/* Builds the same moves on another value of the map's shape. */
besra_value *besra_repeat_view(besra_builder *b, const besra_view_chain *chain, besra_value *x);
/* The strides that the view of a map will have. False if it needs a copy. */
bool besra_view_strides(const besra_view_chain *chain, int64_t *strides);

/* Makes `producer` write what `reader` did, in its place, and removes `reader`. */
static inline void absorb(besra_graph *graph, besra_node *producer, besra_node *reader) {
    besra_graph_move_node(graph, producer, reader);
    besra_graph_remove_node(graph, reader);
    producer->output = reader->output;
    producer->output->producer = producer;
}

/* What is built from now on goes just before the node, under its name. */
static inline void begin_rewrite(besra_builder *b, besra_node *node) {
    b->before = node;
    b->name = node->output->name;
}

/* Has the node's readers read this value instead, once repeated nodes have been merged. */
static inline void end_rewrite(besra_node *node, besra_value *value) {
    node->op = &besra_op_reshape;
    node->attrs = &node->output->shape;
    node->inputs[0] = value;
    node->input_count = 1;
}

#endif
