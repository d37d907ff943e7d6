/* Layers on NCHW maps that several formats have, and that are more than one of the graph's ops. */
#ifndef BESRA_GRAPH_RECIPES_LAYERS_H
#define BESRA_GRAPH_RECIPES_LAYERS_H

#include "graph/recipes.h"

/* The weights are a constant of [channels, filters / groups, height, width], and the bias may be
 * NULL. The window's padding is cut off the result, which a negative one lengthens. */
besra_value *besra_build_conv_transpose(besra_builder *b, besra_value *map, besra_value *weights,
                                        besra_value *bias, besra_conv_attrs attrs);

typedef struct {
    besra_pool_attrs pool;
    bool rounds_up;      /* A last window may overhang, unless it would start in the padding. */
    bool counts_padding; /* In an average. What overhangs the padding never counts. */
} besra_pool_layer;

besra_value *besra_build_pool(besra_builder *b, besra_value *map, besra_pool_layer layer);
/* Over all axes after the second, which are kept. `kind` is a pool's. */
besra_value *besra_build_global_pool(besra_builder *b, besra_value *x, int32_t kind);

/* Local response normalisation: x / (bias + scale * sum of squares)^power, where the sum is over
 * `size` neighbouring channels. */
typedef struct {
    int64_t size;
    float bias, scale, power;
} besra_lrn;

besra_value *besra_build_lrn(besra_builder *b, besra_value *x, besra_lrn lrn);

/* As NumPy's matmul, plus a bias that may be NULL. Constant weights make it a linear layer. */
besra_value *besra_build_matmul(besra_builder *b, besra_value *x, besra_value *y,
                                besra_value *bias);

#endif
