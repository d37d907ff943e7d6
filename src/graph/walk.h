/* Ops on tensors of any rank, layout and type, as a walk over independent items. The same code is
 * their reference, folds constants, and runs on the GPU. */
#ifndef BESRA_GRAPH_WALK_H
#define BESRA_GRAPH_WALK_H

#include "base/divisor.h"
#include "graph/activation.h"
#include "graph/element.h"
#include "graph/tensor.h"

/* X(kind, operands with the output). The comments name the inputs. */
// clang-format off
#define BESRA_WALKS(X) \
    X(copy, 2)      /* x, converted and activated */ \
    X(binary, 3)    /* a, b */ \
    X(select, 4)    /* condition, if true, if false */ \
    X(gather, 3)    /* x, positions along its inner axis */ \
    X(reduce, 2)    /* x along its inner axis */ \
    X(softmax, 2)   /* x along its inner axis; an item is a row */ \
    X(normalise, 2) /* the same */ \
    X(dot, 3)       /* a and b along their inner axes */ \
    X(resample, 4)  /* x, then a table of taps for each of its two axes */ \
    X(deform, 6)    /* x, offsets, mask, then without data the row and the column sampled */ \
    X(sample, 3)    /* x, and a place along its inner axis */ \
    X(unprior, 4)   /* offsets, priors and variances along their inner axes; an item is a box */
// clang-format on

#define BESRA_WALK_ENUM(kind, operands) BESRA_WALK_##kind,
enum { BESRA_WALKS(BESRA_WALK_ENUM) BESRA_WALK_COUNT };
enum { BESRA_WALK_OPERANDS = 6 };

/* Reductions are those of BESRA_BINARY_ADD, MULTIPLY, MINIMUM and MAXIMUM, and these. */
enum {
    BESRA_REDUCE_MEAN = BESRA_BINARY_COUNT,
    BESRA_REDUCE_FIRST_LARGEST,
    BESRA_REDUCE_FIRST_LEAST
};

/* How a map is sampled. With no flag: bilinearly, with zeros around it, from -1 at its very edge.
 */
enum {
    BESRA_SAMPLE_NEAREST = 1,
    BESRA_SAMPLE_BORDER = 2,
    BESRA_SAMPLE_REFLECTED = 4,
    BESRA_SAMPLE_FROM_CENTRES = 8 /* -1 and 1 are the centres of the outer cells. */
};

typedef struct {
    void *data;
    besra_type type;
    int32_t inner_stride; /* Along the inner axis, which an item goes through by itself. */
    int32_t strides[BESRA_MAX_RANK];
} besra_operand;

/* Axes are in the order of the walk, fastest first. Operand 0 is the output. */
typedef struct {
    int32_t kind, variant, rank, item_count;
    int32_t length; /* Of the axis that an item goes through. */
    besra_divisor dims[BESRA_MAX_RANK];
    besra_operand operands[BESRA_WALK_OPERANDS];
    besra_activation activation;
    float epsilon;
    int32_t sizes[2],
        cell_strides[2];  /* Down and across: of the taps, or of the map that is sampled. */
    uint32_t *not_finite; /* If not NULL, a copy sets it on an infinity or a NaN. */
} besra_walk;

/* Begins a walk over a shape, with views of that rank. Their axes of length 1 are broadcast. */
void besra_walk_begin(besra_walk *walk, int32_t kind, const besra_shape *shape,
                      const besra_view *out, const besra_view *in, int input_count);
/* Makes an axis the one that each item goes through. */
void besra_walk_along(besra_walk *walk, int axis, int64_t length);
/* Orders the axes as the output lies in memory. */
void besra_walk_end(besra_walk *walk);
void besra_walk_of_copy(besra_walk *walk, const besra_view *from, const besra_view *to);
void besra_walk_run(const besra_walk *walk, int64_t first, int64_t end);

#endif
