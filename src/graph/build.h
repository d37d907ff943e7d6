/* Building a graph as expressions. Nodes whose inputs are all constants are computed at once.
 *
 * No function here returns an error: a failure leaves through besra_build_run. All memory is the
 * graph's, so nothing is left to free on the way. */
#ifndef BESRA_GRAPH_BUILD_H
#define BESRA_GRAPH_BUILD_H

#include <setjmp.h>

#include "graph/ops.h"

typedef struct {
    besra_graph *graph;
    besra_error *error;
    const char *name; /* For the values that are made next. */
    /* The bytes that may yet be allocated, and the arithmetic that may yet be done. */
    int64_t bytes_left, work_left;
    besra_node *before; /* Where nodes go; NULL for the end. */
    besra_status status;
    jmp_buf exit;
} besra_builder;

besra_status besra_build_run(besra_builder *b, void (*build)(besra_builder *b, void *context),
                             void *context);
_Noreturn void besra_build_stop(besra_builder *b, besra_status status);
#define BESRA_BUILD_FAIL(b, status, ...)                                                           \
    besra_build_stop(b, BESRA_FAIL((b)->error, status, __VA_ARGS__))
#define BESRA_BUILD_CHECK(b, call)                                                                 \
    do {                                                                                           \
        besra_status checked = (call);                                                             \
        if (checked != BESRA_OK) besra_build_stop(b, checked);                                     \
    } while (0)

/* What a valid file has, and what Besra supports of it. */
#define BESRA_EXPECT(b, condition, ...)                                                            \
    do {                                                                                           \
        if (!(condition)) BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED, __VA_ARGS__);                   \
    } while (0)
#define BESRA_SUPPORT(b, condition, ...)                                                           \
    do {                                                                                           \
        if (!(condition)) BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED, __VA_ARGS__);                 \
    } while (0)

void *besra_build_alloc(besra_builder *b, int64_t count, size_t size); /* Zeroed. */
#define BESRA_BUILD_NEW(b, type, count) ((type *)besra_build_alloc(b, count, sizeof(type)))
void besra_build_spend(besra_builder *b, int64_t work);

/* An input if `data` is NULL; otherwise a constant, whose data must outlive the graph. */
besra_value *besra_build_value(besra_builder *b, besra_type type, besra_shape shape,
                               const void *data);
/* A constant of zeros, for the caller to fill. `data` points to any pointer. */
besra_value *besra_build_blank(besra_builder *b, besra_type type, besra_shape shape, void *data);
/* As besra_derived_constant. *data is NULL if an earlier graph has computed the elements. */
besra_value *besra_build_derived(besra_builder *b, besra_shape shape, uint64_t key, float **data);
besra_value *besra_build_reals(besra_builder *b, const float *values, int64_t count);
besra_value *besra_build_ints(besra_builder *b, const int64_t *values, int64_t count);
besra_value *besra_build_scalar(besra_builder *b, besra_type type, float value);

/* Adds an output to the graph, and returns its number. */
int besra_build_output(besra_builder *b, besra_port port);
/* Outputs lie in the arena, so a constant gets a node that puts it there. */
besra_value *besra_build_in_arena(besra_builder *b, besra_value *x);

static inline bool besra_made_by(const besra_value *value, const besra_op *op) {
    return value->producer && value->producer->op == op;
}

besra_value *besra_build_node(besra_builder *b, const besra_op *op, const void *attrs,
                              besra_value *const *inputs, int input_count);
#define BESRA_BUILD(b, op, attrs, ...)                                                             \
    besra_build_node(b, &besra_op_##op, attrs, (besra_value *[]){__VA_ARGS__},                     \
                     (int)BESRA_COUNT(((besra_value *[]){__VA_ARGS__})))

/* These give their input back where they would change nothing. */
besra_value *besra_build_reshape(besra_builder *b, besra_value *x, besra_shape shape);
besra_value *besra_build_transpose(besra_builder *b, besra_value *x, besra_transpose_attrs order);
besra_value *besra_build_move_axis(besra_builder *b, besra_value *x, int from, int to);
besra_value *besra_build_slice(besra_builder *b, besra_value *x, int axis, int64_t start,
                               int64_t length);
besra_value *besra_build_concat(besra_builder *b, besra_value *const *parts, int count, int axis);
besra_value *besra_build_cast(besra_builder *b, besra_value *x, besra_type type);
/* With axes of length 1 in front. */
besra_value *besra_build_rank(besra_builder *b, besra_value *x, int rank);

/* Ranks may differ, as in NumPy. */
besra_value *besra_build_binary(besra_builder *b, int32_t kind, besra_value *x, besra_value *y);
besra_value *besra_build_with(besra_builder *b, int32_t kind, besra_value *x, float number);
besra_value *besra_build_activate(besra_builder *b, besra_value *x, besra_activation f);
besra_value *besra_build_reduce(besra_builder *b, besra_value *x, int32_t kind, int axis);
/* Broadcast to a shape of at least its rank. */
besra_value *besra_build_broadcast(besra_builder *b, besra_value *x, besra_shape shape);
/* Rows times the transpose of constant [filters, depth] weights. The bias may be NULL. */
besra_value *besra_build_linear(besra_builder *b, besra_value *x, besra_value *weights,
                                besra_value *bias);
/* Offsets, priors as corners and variances, each ending in an axis of 4, into corners. */
besra_value *besra_build_unprior(besra_builder *b, besra_ssd_code code, besra_value *offsets,
                                 besra_value *priors, besra_value *variances);

#endif
