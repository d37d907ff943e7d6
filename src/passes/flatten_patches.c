/* A vision transformer embeds its patches with a convolution whose stride is its size. That window
 * is too large for a stem kernel, and the image too thin for a GEMM's loads. With each patch copied
 * into one pixel's channels, it is a 1x1 convolution. */
#include "graph/conv_shape.h"
#include "passes/match.h"

enum { SMALLEST_PATCH = 8 };

static bool cuts_patches(const besra_window_axis *axis, int32_t in, int32_t out) {
    return axis->size >= SMALLEST_PATCH && axis->stride == axis->size && axis->dilation == 1 &&
           axis->pad_before == 0 && (int64_t)out * axis->size <= in;
}

static void flatten(besra_builder *b, besra_node *node, const besra_conv_shape *conv) {
    int64_t height = conv->window.y.size, width = conv->window.x.size;
    int64_t channels = conv->in.c * height * width;
    besra_shape patches = {
        .rank = 6, .dims = {conv->in.n, conv->in.c, conv->out.h, height, conv->out.w, width}};
    besra_shape map = {.rank = 4, .dims = {conv->in.n, channels, conv->out.h, conv->out.w}};
    besra_shape filters = {.rank = 4, .dims = {conv->out.c, channels, 1, 1}};
    begin_rewrite(b, node);
    besra_value *x = node->inputs[BESRA_CONV_INPUT];
    x = besra_build_slice(b, x, BESRA_AXIS_H, 0, conv->out.h * height);
    x = besra_build_slice(b, x, BESRA_AXIS_W, 0, conv->out.w * width);
    x = besra_build_transpose(b, besra_build_reshape(b, x, patches),
                              (besra_transpose_attrs){.from_axis = {0, 1, 3, 5, 2, 4}});
    node->inputs[BESRA_CONV_INPUT] = besra_build_reshape(b, x, map);
    node->inputs[BESRA_CONV_WEIGHTS] =
        besra_build_reshape(b, node->inputs[BESRA_CONV_WEIGHTS], filters);
    besra_window *window = &((besra_conv_attrs *)node->attrs)->window;
    window->y = window->x = (besra_window_axis){.size = 1, .stride = 1, .dilation = 1};
}

void besra_pass_flatten_patches(besra_builder *b) {
    BESRA_EACH_NODE (node, b->graph) {
        if (node->op != &besra_op_conv || besra_is_int8_conv(node)) continue;
        besra_conv_shape conv = besra_conv_shape_of(node, NULL);
        if (conv.groups == 1 && conv.in.c <= BESRA_IMAGE_PITCH &&
            cuts_patches(&conv.window.y, conv.in.h, conv.out.h) &&
            cuts_patches(&conv.window.x, conv.in.w, conv.out.w))
            flatten(b, node, &conv);
    }
}
