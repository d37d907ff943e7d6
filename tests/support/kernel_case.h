/* One node with its memory, on which any backend's kernels are checked against the reference. */
#ifndef BESRA_TESTS_KERNEL_CASE_H
#define BESRA_TESTS_KERNEL_CASE_H

#include "graph/conv_shape.h"
#include "graph/deformable.h"
#include "graph/expression.h"
#include "graph/norm.h"
#include "plan/plan.h"

typedef enum {
    AS_MAP,       /* With the usual pitch. */
    AS_SLICE,     /* Inside a wider map. */
    AS_UNALIGNED, /* The same, off the alignment. */
    AS_IMAGE,     /* With the pitch of a network's input. */
    AS_DENSE,
    AS_CONSTANT
} arrangement;

/* With SMALL_SUMS, a convolution's results are its sums, and even FP16 holds them exactly.
 * GENERAL cases are for a target that has general INT8: they have zero points, and without INT8_IN
 * a convolution quantises its own input. */
enum { INT8_IN = 1, INT8_OUT = 2, INT8_RESIDUAL = 4, SMALL_SUMS = 8, GENERAL = 16 };

typedef struct {
    const besra_op *op;
    besra_shape shape; /* Of the first input. */
    arrangement in, out;
    union {
        besra_conv_attrs conv;
        besra_pool_attrs pool;
        besra_upsample_attrs upsample;
        besra_binary_attrs binary;
        besra_activation activation;
        besra_along_attrs along;
        besra_deform_attrs deform;
        besra_deformable_attrs deformable;
        besra_norm_attrs norm;
        besra_ssd_code code;
        const besra_expression
            *expression; /* Its outputs are the entries of one tensor's first axis. */
        float number;
        int32_t integer;
    } attrs;
    int filters;
    int residual_channels; /* 0 for as many as the filters. */
    bool has_slopes;
    bool has_residual, is_bare; /* A bare convolution has no bias or scale. */
    /* Of the inputs after the first. A binary op's is the first one's, if it has rank 0. */
    besra_shape other_shapes[7];
    int input_count; /* 0 for all that the op takes. */
    arrangement other;
    int int8;     /* Which maps are INT8, as flags. */
    bool has_nan; /* In one element of the last image: of the residual, or else of the input. */
    float range;  /* Of the inputs; 0 for 1. */
    enum { EVERYWHERE, ON_GPU, ON_GPU_IN_FP16, ON_CPU_IN_FP32 } runs;
    int output_count; /* Of an expression. */
} case_spec;

extern const case_spec case_specs[];
extern const size_t case_spec_count;

typedef struct {
    size_t index;
    besra_graph graph;
    const besra_node *node;
    besra_value *output; /* The node's, or what holds all of them. */
    besra_step step;
    besra_plan plan;
    /* Arenas. Everything outside the inputs starts as NaN. */
    char *before, *expected, *found;
} kernel_case;

void kernel_case_create(kernel_case *test, size_t index, besra_type type);
void kernel_case_release(kernel_case *test);
/* Checks each element of the output in `found`, and that no other byte changed. */
void kernel_case_check(kernel_case *test, const char *kernel, double tolerance);

/* Only the image with the NaN may be flagged. */
void kernel_case_check_flags(const kernel_case *test, const char *kernel, const besra_flags *flags);

/* The op's reference; or for an op that is a walk, a definition that shares no code with it. */
void kernel_run_reference(const besra_node *node, void *arena);
int kernel_walk_kind(const besra_node *node); /* -1 if it is no walk. */

#endif
