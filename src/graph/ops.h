/* The ops, and their attributes. */
#ifndef BESRA_GRAPH_OPS_H
#define BESRA_GRAPH_OPS_H

#include "graph/activation.h"
#include "graph/graph.h"
#include "graph/instruction.h"
#include "graph/window.h"

/* out = after_residual(activation(scale * (input * weights) + bias) + residual). Weights are
 * [filters, channels / groups, height, width]. The scale is a folded batch norm: kernels apply
 * it as they pack the weights, so that those are never copied before.
 *
 * With an input scale, the weights are INT8 from -127 to 127 and the bias INT32, and the sum is
 * exact: activation(scale * ((input - zero point) * weights + bias)). A real input is quantised
 * first. The output and the residual of any convolution are INT8 if they have a scale.
 *
 * For a target with full epilogues, in a graph that is all FP32: the residual may have fewer
 * channels, and the others then count as zeros; after_residual may be any common activation; and
 * last of all, negative results are multiplied by their filter's slope, which is a PReLU. */
extern const besra_op besra_op_conv;
enum {
    BESRA_CONV_INPUT,
    BESRA_CONV_WEIGHTS,
    BESRA_CONV_BIAS,
    BESRA_CONV_SCALE,
    BESRA_CONV_RESIDUAL,
    BESRA_CONV_SLOPES,
    BESRA_CONV_INPUT_COUNT
};
typedef struct {
    besra_window window;
    int32_t groups;
    besra_activation activation;     /* A common one, or GELU if the target fuses that. */
    besra_activation after_residual; /* Piecewise linear. */
    float input_scale;
    int32_t input_zero_point;
} besra_conv_attrs;

/* A real map to INT8, by its output's scale and zero point. It has no attributes. */
extern const besra_op besra_op_quantise;

/* Inputs: x, scale, bias, mean, variance. The passes leave none in a graph. */
extern const besra_op besra_op_batch_norm;
typedef struct {
    double epsilon;
} besra_batch_norm_attrs;

/* Attributes: a besra_activation. */
extern const besra_op besra_op_activation;

/* Two inputs of equal rank; axes of length 1 are broadcast. */
extern const besra_op besra_op_binary;

typedef struct {
    int32_t kind;
    besra_activation activation;
} besra_binary_attrs;

/* Inputs of equal rank, broadcast: a condition, the value if it holds, the value if not. */
extern const besra_op besra_op_select;

/* To another type, and broadcast to a shape of the same rank. */
extern const besra_op besra_op_convert;
typedef struct {
    besra_type type;
    besra_shape shape;
} besra_convert_attrs;

/* Inputs of equal rank, broadcast: offsets, priors as corners, variances. Gives corners.
 * Attributes: a besra_ssd_code. */
extern const besra_op besra_op_unprior;

/* Cells outside the map are ignored, by the average too. */
extern const besra_op besra_op_pool;
enum { BESRA_POOL_MAX, BESRA_POOL_AVERAGE };
typedef struct {
    besra_window window;
    int32_t kind;
} besra_pool_attrs;

/* Nearest neighbour, by integer factors. */
extern const besra_op besra_op_upsample;
typedef struct {
    int32_t y, x;
} besra_upsample_attrs;

/* Inputs: a map, then for its rows and its columns a constant INT32 [outputs, taps, 2] that holds
 * a besra_tap for each. */
extern const besra_op besra_op_resample;
typedef struct {
    bool only_pads; /* With zeros, by these amounts: top, bottom, left, right. */
    int32_t pads[4];
} besra_resample_attrs;

/* What a deformable convolution multiplies: [N, taps * C, H, W], tap after tap. Inputs: a map,
 * offsets as y, x for each group and tap, and optionally a mask. */
extern const besra_op besra_op_deform;
typedef struct {
    besra_window window;
    int32_t groups;
} besra_deform_attrs;

/* Inputs: a map, and [N, H', W', 2] places in it as x, y from -1 to 1. Gives [N, C, H', W']. Its
 * attributes are an int32_t of BESRA_SAMPLE_ flags. */
extern const besra_op besra_op_sample;

/* softmax(scale * queries x keys + mask) x values, for each image and head. Inputs and output are
 * [B, tokens, heads, depth]. The optional mask is [B, queries, heads, keys], and is broadcast. A
 * query whose mask is all minus infinity gives zeros, as in PyTorch. Its attributes are the scale,
 * a float. */
extern const besra_op besra_op_attention;
enum { BESRA_ATTENTION_MASK = 3 };
enum { BESRA_ATTENTION_DEEPEST = 128 };

/* A weighted sum of bilinear samples, with zeros around the maps: [B, queries, heads, depth].
 * Inputs: weights of [B, queries, heads, points], then for each level a map of
 * [B, H, W, heads, depth] and its share of the points, [B, queries, heads, points, 2]. */
extern const besra_op besra_op_deformable_attention;
enum { BESRA_MOST_SAMPLED_LEVELS = 4 };

/* Normalises along the last axis. Inputs: x, then a constant scale and bias for each of that axis'
 * entries. Its attributes are in graph/norm.h. */
extern const besra_op besra_op_layer_norm;

/* The positions of the largest along the last axis, best first, and the earlier of equals first.
 * Its attributes are how many, an int32_t. */
extern const besra_op besra_op_top_k;

/* Along one axis. A reduction keeps it, with length 1. A softmax of kind 1 gives logarithms.
 * Normalising gives a mean of 0 and a variance of 1. Gathering takes the positions in its second
 * input, which has the same rank and is broadcast with the other axes of the first. */
extern const besra_op besra_op_reduce, besra_op_softmax, besra_op_normalise, besra_op_gather;
typedef struct {
    int32_t axis, kind;
    float epsilon;
} besra_along_attrs;

/* Inputs of equal rank; the axes before the last two are broadcast. */
extern const besra_op besra_op_matmul;

/* The same elements, in another place, layout or type. */
extern const besra_op besra_op_copy;

/* These four only move elements. The layout pass makes views of them, with copies where needed. */
extern const besra_op besra_op_concat, besra_op_slice, besra_op_reshape, besra_op_transpose;
typedef struct {
    int32_t axis;
} besra_concat_attrs;
typedef struct {
    int32_t axis;
    int64_t start, length, step;
} besra_slice_attrs;
/* Reshape's attributes are a besra_shape. */
typedef struct {
    int32_t from_axis[BESRA_MAX_RANK];
} besra_transpose_attrs;

static inline bool besra_op_is_movement(const besra_op *op) { return !op->reference && !op->walk; }
/* Turns the strides of a slice's or a transpose's input into its output's, and returns where the
 * output starts. */
int64_t besra_movement_view(const besra_node *node, int64_t *strides);

/* Shared by the ops. */
besra_type besra_real_type(const besra_node *node);
besra_status besra_broadcast(besra_shape *shape, const besra_shape *other, besra_error *error);
besra_status besra_infer_same_shape(const besra_node *node, besra_shape *shape, besra_error *error);
besra_status besra_infer_window(const besra_window *window, const besra_shape *in, besra_shape *out,
                                besra_error *error);
const char *besra_activation_name(besra_activation activation);

/* Kernels read at most this many inputs; concat, which has more, never reaches them. */
enum { BESRA_MAX_KERNEL_INPUTS = BESRA_MOST_EXPRESSION_INPUTS };
/* Runs a planned node through its op's reference. */
void besra_node_run_reference(const besra_node *node, void *arena);
void besra_node_walk(const besra_node *node, void *arena, besra_walk *walk);

#endif
