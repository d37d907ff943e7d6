/* The operators, by kind. */
#ifndef BESRA_IMPORT_ONNX_OPS_H
#define BESRA_IMPORT_ONNX_OPS_H

#include "import/onnx/translate.h"

/* Lists that each end with a NULL name. */
extern const onnx_operator onnx_math_operators[], onnx_shape_operators[], onnx_index_operators[],
    onnx_window_operators[], onnx_norm_operators[], onnx_resize_operators[],
    onnx_einsum_operators[], onnx_quantised_operators[], onnx_host_operators[],
    onnx_plugin_operators[], onnx_attention_operators[], onnx_runtime_operators[],
    onnx_region_operators[];

/* Constant rows times the transpose of constant weights, several times as fast as folding it. */
besra_value *onnx_multiply_rows(besra_builder *b, const besra_value *rows,
                                const besra_value *weights);

/* With the attributes of the node that is being translated. */
besra_value *onnx_convolve(onnx_translator *t, besra_value *x, besra_value *weights,
                           besra_value *bias);

/* The input's scale and zero point come next among the inputs. */
besra_value *onnx_dequantised(onnx_translator *t, int input, int axis);
void onnx_give_quantised(onnx_translator *t, besra_value *x, besra_value *scale, besra_value *zero,
                         besra_type type, int axis);
/* For a sketch: translates a node that would have been deferred. False for any other. */
bool onnx_sketch_choice(onnx_translator *t);
bool onnx_skip_choice(onnx_translator *t); /* The same, for a sketch that keeps all rows. */
void onnx_run_nms(onnx_translator *t, const besra_nms_options *options, besra_nms_arrays *arrays);

#endif
