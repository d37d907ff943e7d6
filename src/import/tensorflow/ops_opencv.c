/* The nodes that OpenCV's text graphs have, and TensorFlow does not. */
#include "import/ssd_layers.h"
#include "import/tensorflow/node.h"

static besra_grid grid_of(tf_translator *t, int input) {
    const int64_t *dims = besra_to_nchw(t->b, tf_input(t, input))->shape.dims;
    return (besra_grid){(uint32_t)dims[BESRA_AXIS_W], (uint32_t)dims[BESRA_AXIS_H]};
}

static void prior_box(tf_translator *t) {
    tf_give(t, besra_build_prior_box(&t->attrs, grid_of(t, 0), grid_of(t, 1), BESRA_SSD_OF_OPENCV));
}

static void flatten(tf_translator *t) {
    besra_value *x = tf_input(t, 0);
    int64_t batch = x->shape.rank ? BESRA_MAX(x->shape.dims[0], 1) : 1;
    tf_give(t, besra_build_reshape(
                   t->b, x, (besra_shape){2, {batch, besra_shape_count(&x->shape) / batch}}));
}

static void normalise(tf_translator *t) {
    besra_value *x = tf_real_input(t, 0);
    tf_give(t, besra_nhwc_l2_normalise(
                   t->b, x, besra_checked_axis(t->b, tf_ints_input(t, 1, 1).at[0], x->shape.rank)));
}

const tf_operator tf_opencv_operators[] = {
    {"PriorBox", prior_box}, {"Flatten", flatten}, {"L2Normalize", normalise}, {0}};
