#include <stdio.h>

#include "graph/ops.h"

static bool always_meets_map(const besra_window_axis *axis, int64_t in, int64_t out) {
    return axis->dilation == 1 && axis->pad_before < axis->size &&
           besra_window_position(axis, out - 1, 0) < in;
}

static besra_status pool_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    const besra_window *window = &((const besra_pool_attrs *)node->attrs)->window;
    const besra_shape *in = &node->inputs[0]->shape;
    BESRA_TRY(besra_infer_window(window, in, shape, error));
    if (!always_meets_map(&window->y, in->dims[BESRA_AXIS_H], shape->dims[BESRA_AXIS_H]) ||
        !always_meets_map(&window->x, in->dims[BESRA_AXIS_W], shape->dims[BESRA_AXIS_W]))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "some of its windows lie wholly in the padding; expected less padding "
                          "on each side than the window's size, %d",
                          window->x.size);
    return BESRA_OK;
}

static void pool_reference(const besra_node *node, const besra_view *in, const besra_view *out) {
    const besra_pool_attrs *pool = node->attrs;
    int64_t at[BESRA_MAX_RANK] = {0};
    do {
        int64_t top = besra_window_position(&pool->window.y, at[BESRA_AXIS_H], 0);
        int64_t left = besra_window_position(&pool->window.x, at[BESRA_AXIS_W], 0);
        int64_t bottom = BESRA_MIN(top + pool->window.y.size, in->shape.dims[BESRA_AXIS_H]);
        int64_t right = BESRA_MIN(left + pool->window.x.size, in->shape.dims[BESRA_AXIS_W]);
        double sum = 0, count = 0, largest = -INFINITY;
        for (int64_t y = BESRA_MAX(top, 0); y < bottom; y++) {
            for (int64_t x = BESRA_MAX(left, 0); x < right; x++) {
                double value = besra_view_get(in, (int64_t[]){at[0], at[1], y, x});
                if (value > largest || isnan(value)) largest = value;
                sum += value;
                count++;
            }
        }
        besra_view_set(out, at, pool->kind == BESRA_POOL_MAX ? largest : sum / count);
    } while (besra_index_next(&out->shape, at));
}

static void pool_describe(const besra_node *node, char *text, size_t size) {
    const besra_pool_attrs *pool = node->attrs;
    snprintf(text, size, " %s %dx%d/%d", pool->kind == BESRA_POOL_MAX ? "max" : "average",
             pool->window.y.size, pool->window.x.size, pool->window.y.stride);
}

static uint64_t pool_flops(const besra_node *node) {
    const besra_window *window = &((const besra_pool_attrs *)node->attrs)->window;
    return (uint64_t)besra_shape_count(&node->output->shape) * (uint64_t)window->y.size *
           (uint64_t)window->x.size;
}

const besra_op besra_op_pool = {
    .name = "pool",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(besra_pool_attrs),
    .infer = pool_infer,
    .reference = pool_reference,
    .describe = pool_describe,
    .flops = pool_flops,
};
