/* The cheapest way to cut a lane into steps, by dynamic programming from its end. */
#include "cuda/chains/partition.h"

#include <stdlib.h>

#include "cuda/chains/pool_cascade.h"
#include "cuda/chains/search.h"
#include "cuda/choice.h"

/* These put single steps on the scale of the chains' model, from bench/chain_sweep.c on an H200. */
#define LEAST_STEP_US 1.35
#define LEAST_MODELLED_US 1.9 /* What the convolutions' models give for such a step. */
#define THIN_RATIO 1.35       /* For a window over few channels, to what those models give. */
#define STEM_START_US 1.0
#define DIRECT_SAVING_US 0.1 /* By the other kernels that have no model, which start sooner. */
/* Of an SM, in the kernels that have no model. */
#define STEM_OUTPUT_US 1.25e-4
#define DIRECT_OUTPUT_US 2.6e-4
enum { THIN_CHANNELS = 32, STEM_FILTERS = 32 };

/* A longer step must gain more than the models' error. It also loses more to cold caches. */
#define MARGIN_RATIO 1.05
#define MARGIN_US_PER_NODE 0.2

/* What it adds to the shortest step. */
static double time_of_conv(const besra_cuda_step *step) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    double pixels_per_sm = (double)conv.pixels / step->device->processors;
    if (conv.in.pitch == BESRA_IMAGE_PITCH)
        return STEM_START_US +
               STEM_OUTPUT_US * pixels_per_sm * (double)besra_round_up(conv.out.c, STEM_FILTERS);
    if (!step->kernel->cost)
        return DIRECT_OUTPUT_US * pixels_per_sm * conv.out.c - DIRECT_SAVING_US;
    double modelled_us = fmax(step->kernel->cost(step) - LEAST_MODELLED_US, 0);
    return conv.taps > 1 && conv.in.c <= THIN_CHANNELS ? THIN_RATIO * modelled_us : modelled_us;
}

double besra_cuda_time_alone(const besra_target *target, const besra_node *node) {
    /* Choosing changes only the device's cache. */
    besra_cuda_device *device = (besra_cuda_device *)target->device;
    besra_cuda_step step = {.device = device, .node = node};
    if (besra_cuda_choose(device, &step, NULL) != BESRA_OK) return LEAST_STEP_US;
    int64_t elements = besra_shape_count(&node->output->shape);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) elements += besra_shape_count(&node->inputs[i]->shape);
    double bytes = (double)elements * (double)besra_type_size(node->output->type);
    double memory_us = 1000 * bytes / target->bytes_per_ms;
    if (node->op != &besra_op_conv) return LEAST_STEP_US + memory_us;
    double flops_us = 1000 * (double)node->op->flops(node) / target->flops_per_ms;
    /* Other GPUs have lower rates than the one that was measured. */
    return fmax(LEAST_STEP_US + time_of_conv(&step), fmax(memory_us, flops_us));
}

typedef struct {
    double alone_us; /* 0 until a chain needs it. */
    double gain_us;  /* Of the best steps from here to the lane's end, over a step for each node. */
    int length;      /* Of the first of them. */
} position;

/* Takes the run as the first step from here, if that gains the most. */
static void consider(const besra_target *target, besra_node_run run, double time_us,
                     position *from) {
    int count = run.end - run.first;
    double gain_us = from[count].gain_us - MARGIN_US_PER_NODE * count - MARGIN_RATIO * time_us;
    for (int i = 0; i < count; i++) {
        if (!from[i].alone_us)
            from[i].alone_us = besra_cuda_time_alone(target, run.nodes[run.first + i]);
        gain_us += from[i].alone_us;
    }
    if (gain_us <= from->gain_us) return;
    from->gain_us = gain_us;
    from->length = count;
}

static void consider_chains(const besra_target *target, besra_node_run rest, position *from) {
    const besra_cuda_device *device = target->device;
    besra_chain_draft draft = {0};
    besra_chain_tiling tiling;
    besra_node_run run = rest;
    for (run.end = run.first + 1; run.end <= rest.end; run.end++) {
        if (!besra_chain_draft_add(&draft, run.nodes[run.end - 1]) ||
            draft.least_weight_bytes > device->block_shared_bytes)
            return;
        if (besra_chain_draft_finish(&draft, besra_run_results(run)) &&
            besra_chain_tile_roughly(device, &draft, &tiling))
            consider(target, run, tiling.time_us, from);
    }
}

static void consider_pools(const besra_target *target, besra_node_run rest, position *from) {
    besra_node_run run = rest;
    for (run.end = run.first + 2; run.end <= rest.end; run.end++) {
        besra_cuda_step step = {
            .device = target->device, .node = run.nodes[run.end - 1], .nodes = besra_step_of(run)};
        if (!besra_cuda_pool_cascade.supports(&step)) return;
        consider(target, run, besra_cuda_pool_cascade.cost(&step), from);
    }
}

besra_status besra_cuda_partition(const besra_target *target, besra_node_run lane, int *lengths,
                                  besra_error *error) {
    position *positions = calloc((size_t)(lane.end - lane.first) + 1, sizeof *positions);
    if (!positions) return BESRA_OUT_OF_MEMORY(error);
    besra_node_run rest = lane;
    for (rest.first = lane.end - 1; rest.first >= lane.first; rest.first--) {
        position *from = &positions[rest.first - lane.first];
        *from = (position){.gain_us = from[1].gain_us, .length = 1};
        consider_chains(target, rest, from);
        consider_pools(target, rest, from);
        lengths[rest.first] = from->length;
    }
    free(positions);
    return BESRA_OK;
}
