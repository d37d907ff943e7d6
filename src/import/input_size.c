#include "import/input_size.h"

#include "graph/ops.h"

static bool has_stride(const besra_node *node) {
    if (node->op == &besra_op_conv)
        return ((const besra_conv_attrs *)node->attrs)->window.x.stride > 1;
    return node->op == &besra_op_pool &&
           ((const besra_pool_attrs *)node->attrs)->window.x.stride > 1;
}

static int64_t nearest_multiple(int64_t side, int64_t stride) {
    return BESRA_MAX((side + stride / 2) / stride, 1) * stride;
}

void besra_blame_input_size(const besra_graph *graph, besra_error *error) {
    if (!graph->input_count || graph->inputs[0].value->shape.rank != 4) return;
    int64_t width = graph->inputs[0].value->shape.dims[BESRA_AXIS_W];
    int64_t height = graph->inputs[0].value->shape.dims[BESRA_AXIS_H];
    int64_t fewest_columns = width;
    BESRA_EACH_NODE (node, graph)
        if (has_stride(node))
            fewest_columns = BESRA_MIN(fewest_columns, node->output->shape.dims[BESRA_AXIS_W]);
    if (fewest_columns < 1) return;
    int64_t stride = (int64_t)1 << lround(log2((double)width / (double)fewest_columns));
    if (width % stride == 0 && height % stride == 0) return;
    besra_error_prefix(error,
                       "an input of %lldx%lld leaves maps that do not fit together; each side "
                       "must be a multiple of %lld, as in %lldx%lld",
                       (long long)width, (long long)height, (long long)stride,
                       (long long)nearest_multiple(width, stride),
                       (long long)nearest_multiple(height, stride));
}
