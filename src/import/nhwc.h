/* Ops for formats whose tensors are NHWC. Such a tensor is the transpose of an NCHW map; these look
 * under that transpose and work on the map, so that none is left between layers. */
#ifndef BESRA_IMPORT_NHWC_H
#define BESRA_IMPORT_NHWC_H

#include "graph/recipes.h"

/* The NCHW value that this is the transpose of, or NULL. */
besra_value *besra_nchw_under(const besra_value *x);
besra_value *besra_to_nchw(besra_builder *b, besra_value *x);
besra_value *besra_to_nhwc(besra_builder *b, besra_value *map);

/* Notes how the file quantises it. */
void besra_nhwc_state(besra_value *x, besra_quantisation stated);

/* Whether it is a constant of reals that all equal the number. */
bool besra_is_all(besra_builder *b, const besra_value *x, float number);

besra_value *besra_nhwc_binary(besra_builder *b, int32_t kind, besra_value *x, besra_value *y);
besra_value *besra_nhwc_activate(besra_builder *b, besra_value *x, besra_activation f);
besra_value *besra_nhwc_rsqrt(besra_builder *b, besra_value *x);
besra_value *besra_nhwc_reduce(besra_builder *b, besra_value *x, int32_t kind, unsigned axes);
besra_value *besra_nhwc_l2_normalise(besra_builder *b, besra_value *x, int axis);
/* It may change `parts`. */
besra_value *besra_nhwc_concat(besra_builder *b, besra_value **parts, int count, int axis);
besra_value *besra_nhwc_slice(besra_builder *b, besra_value *x, besra_slice_attrs part);
/* If `x` only repeats the cells of a map, the same made by one upsample; otherwise `x`. */
besra_value *besra_nhwc_find_upsample(besra_builder *b, besra_value *x);

#endif
