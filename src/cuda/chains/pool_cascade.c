#include "cuda/chains/pool_cascade.h"

#include "cuda/ops/ops.h"
#include "cuda/rates.h"

enum { WARP = 32, COPIES = 2 };
/* On an H200. */
#define LAUNCH_US 1.6
#define PIECE_ACCESS_US 7e-5 /* In shared memory. */

/* Each window must hold the cell that it is for. */
static bool keeps_cells(const besra_window_axis *axis) {
    return axis->stride == 1 && axis->dilation == 1 && axis->pad_before >= 0 &&
           axis->pad_before < axis->size;
}

/* Two pieces fill a sector of memory, but halve the blocks. */
static int piece_shift(const besra_cuda_step *step) {
    besra_map map = besra_value_map(step->node->output, NULL);
    int pieces = map.c / BESRA_PIECE_CHANNELS;
    return pieces % 2 == 0 && (int64_t)map.n * pieces >= (int64_t)2 * step->device->processors;
}

static int64_t count_items(const besra_cuda_step *step) {
    besra_map map = besra_value_map(step->node->output, NULL);
    return (int64_t)map.h * map.w << piece_shift(step);
}

static bool cascade_supports(const besra_cuda_step *step) {
    enum { MOST_GRID_Y = 65535 };
    const besra_value *first = step->nodes.nodes[0]->inputs[0], *in = first;
    if (step->nodes.node_count > BESRA_CASCADED_POOLS) return false;
    for (int i = 0; i < step->nodes.node_count; i++) {
        const besra_node *node = step->nodes.nodes[i];
        const besra_pool_attrs *pool = node->attrs;
        if (node->op != &besra_op_pool || pool->kind != BESRA_POOL_MAX || node->inputs[0] != in ||
            !keeps_cells(&pool->window.y) || !keeps_cells(&pool->window.x) ||
            !besra_shape_equal(&in->shape, &node->output->shape) ||
            !besra_cuda_is_aligned_map(node->output, BESRA_F16) ||
            besra_values_meet(first, node->output))
            return false;
        in = node->output;
    }
    return besra_cuda_is_aligned_map(first, BESRA_F16) &&
           first->shape.dims[BESRA_AXIS_C] % BESRA_PIECE_CHANNELS == 0 &&
           first->shape.dims[BESRA_AXIS_N] <= MOST_GRID_Y &&
           COPIES * count_items(step) * BESRA_PIECE_BYTES <= step->device->block_shared_bytes;
}

static void cascade_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                         besra_cuda_launch *launch) {
    const besra_step *nodes = &step->nodes;
    besra_map in = besra_value_map(nodes->nodes[0]->inputs[0], workspace->arena);
    besra_pool_cascade_params *p = &launch->params.pool_cascade;
    *p = (besra_pool_cascade_params){.in = in,
                                     .width = besra_divisor_of(in.w),
                                     .piece_shift = piece_shift(step),
                                     .count = nodes->node_count};
    for (int i = 0; i < p->count; i++) {
        p->windows[i] = ((const besra_pool_attrs *)nodes->nodes[i]->attrs)->window;
        if (besra_step_stores(nodes, i, 0))
            p->outs[i] = besra_value_map(nodes->nodes[i]->output, workspace->arena);
    }
    int64_t items = count_items(step);
    launch->grid_x = in.c / BESRA_PIECE_CHANNELS >> p->piece_shift;
    launch->grid_y = in.n;
    launch->threads = (int)BESRA_MIN(besra_round_up(items, WARP), BESRA_MOST_ITEM_THREADS);
    launch->shared_bytes = (int)(COPIES * items * BESRA_PIECE_BYTES);
}

static double cascade_cost(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    cascade_emit(step, &(besra_cuda_workspace){0}, &launch);
    const besra_pool_cascade_params *p = &launch.params.pool_cascade;
    /* Each pass also reads a cell first, and writes it. */
    double accesses = 0;
    for (int i = 0; i < p->count; i++) accesses += p->windows[i].y.size + p->windows[i].x.size + 4;
    double blocks = (double)launch.grid_x * launch.grid_y, items = (double)count_items(step);
    double shared_us = ceil(blocks / step->device->processors) * items * accesses * PIECE_ACCESS_US;
    double bytes = blocks * items * BESRA_PIECE_BYTES * (p->count + 1);
    return LAUNCH_US + fmax(shared_us, 1000 * bytes / besra_cuda_peak_bytes_per_ms(step->device));
}

const besra_cuda_kernel besra_cuda_pool_cascade = {.name = "pool_cascade",
                                                   .module = BESRA_MODULE_pool_cascade,
                                                   .family = BESRA_FAMILY_MMA,
                                                   .supports = cascade_supports,
                                                   .cost = cascade_cost,
                                                   .emit = cascade_emit};
