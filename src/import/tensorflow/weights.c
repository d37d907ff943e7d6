/* TensorFlow stores a convolution's weights as [height, width, channels, filters]. The graph takes
 * them as [filters, channels, height, width]. */
#include "import/tensorflow/node.h"

void tf_transpose_weights(besra_builder *b, const float *from, float *to, const int64_t *oihw) {
    enum { ROWS = 32 }; /* So many rows are read side by side, which stay in the cache. */
    int64_t filters = oihw[0], channels = oihw[1], taps = oihw[2] * oihw[3],
            length = channels * taps;
    for (int64_t first = 0; first < length; first += ROWS) {
        const float *rows[ROWS];
        int64_t count = BESRA_MIN(length - first, ROWS);
        for (int64_t i = 0; i < count; i++)
            rows[i] = from + ((first + i) % taps * channels + (first + i) / taps) * filters;
        for (int64_t filter = 0; filter < filters; filter++)
            for (int64_t i = 0; i < count; i++) to[filter * length + first + i] = rows[i][filter];
    }
    int are_finite = 1;
    for (int64_t i = 0; i < filters * length; i++) are_finite &= besra_is_finite(to[i]);
    BESRA_EXPECT(b, are_finite, "its weights hold an infinity or a NaN; did the training diverge?");
}

tf_tensor *tf_constant_behind(besra_builder *b, tf_ref ref) {
    const tf_node *node = tf_origin(b, ref).node;
    const besra_attribute *value = tf_is(node, "Const") ? tf_attribute_in(node, "value") : NULL;
    return value ? value->tensor : NULL;
}

static bool are_weights(const tf_tensor *tensor) {
    return tensor && tensor->data && tensor->type == BESRA_F32 && tensor->shape.rank == 4 &&
           besra_shape_count(&tensor->shape) > 0 && !tensor->has_other_readers;
}

void tf_transpose_stored_weights(tf_translator *t) {
    int64_t largest = 0;
    for (const tf_node *node = t->graph->first; node; node = node->next) {
        for (int i = 0; i < node->input_count && !tf_is(node, "Identity"); i++) {
            tf_tensor *tensor = tf_constant_behind(t->b, node->inputs[i]);
            if (!are_weights(tensor)) continue;
            tensor->has_other_readers = i != 1 || !tf_is(node, "Conv2D");
            largest = BESRA_MAX(largest, besra_shape_count(&tensor->shape));
        }
    }
    float *scratch = BESRA_BUILD_NEW(t->b, float, largest);
    for (t->node = t->graph->first; t->node; t->node = t->node->next) {
        tf_tensor *tensor = tf_is(t->node, "Conv2D")
                                ? tf_constant_behind(t->b, tf_input_of(t->b, t->node, 1))
                                : NULL;
        if (!are_weights(tensor) || tensor->is_transposed) continue;
        const int64_t *dims = tensor->shape.dims;
        memcpy(scratch, tensor->data, (size_t)besra_shape_count(&tensor->shape) * sizeof *scratch);
        tensor->shape = (besra_shape){4, {dims[3], dims[2], dims[0], dims[1]}};
        tensor->is_transposed = true;
        tf_transpose_weights(t->b, scratch, tensor->data, dims);
    }
}
