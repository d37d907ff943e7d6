/* A program's launches, and how each prepares for the next. */
#include "cuda/chains/chain.h"
#include "cuda/program.h"

static besra_conv_params *conv_params_of(const besra_cuda_step *step, besra_cuda_launch *launch) {
    return step->kernel->family == BESRA_FAMILY_WGMMA ? &launch->params.wgmma.conv
                                                      : &launch->params.conv;
}

/* False for a kernel that only goes forwards. */
static bool reverse(const besra_cuda_step *step, besra_cuda_launch *launch) {
    const besra_cuda_kernel *kernel = step->kernel;
    if (step->chain) {
        launch->params.chain.last_tile = launch->params.chain.tile_count - 1;
        return true;
    }
    if (kernel->module == BESRA_MODULE_maps) {
        launch->params.map.last_block = (int32_t)launch->grid_x - 1;
        return true;
    }
    if (!kernel->layout || !kernel->cost || kernel->family == BESRA_FAMILY_SIMT) return false;
    besra_conv_params *conv = conv_params_of(step, launch);
    int64_t tiles =
        kernel->family == BESRA_FAMILY_WGMMA ? launch->params.wgmma.tile_count : launch->grid_x;
    conv->last_pixel_tile = (int32_t)(tiles / conv->filter_tiles.value - 1);
    return true;
}

static void alternate_directions(const besra_cuda_program *program, besra_cuda_launch *launches) {
    bool went_backwards = false;
    for (int i = 0; i < program->plan->step_count; i++)
        went_backwards = !went_backwards && reverse(&program->steps[i], &launches[i]);
}

static bool has_weights(const besra_cuda_step *step) { return step->chain || step->kernel->layout; }

/* A layer's packed weights, bias and scales lie together. So do those of a chain's layers, unless
 * some are shared with another program. */
static void prefetch_weights_of(const besra_cuda_step *next, const besra_cuda_step *step,
                                besra_cuda_launch *launch) {
    const besra_cuda_step *layers = next->chain ? next->chain->layers : next;
    const char *start = NULL, *end = NULL;
    for (int i = 0; i < (next->chain ? next->chain->draft.layer_count : 1); i++) {
        if (!layers[i].kernel->layout) continue;
        if (!start) start = end = layers[i].constants[BESRA_CONV_WEIGHTS];
        if (end == layers[i].constants[BESRA_CONV_WEIGHTS])
            end = layers[i].constants[BESRA_CONV_RESIDUAL];
    }
    if (start) besra_cuda_prefetch(step, launch, start, (size_t)(end - start));
}

static bool is_long(const besra_cuda_step *step) {
    enum { LONG_US = 4 };
    if (step->node->op == &besra_op_attention) return true;
    return has_weights(step) && step->kernel->cost && step->kernel->cost(step) > LONG_US;
}

void besra_cuda_spread(const besra_cuda_step *step, besra_cuda_launch *launch,
                       const besra_cuda_launch *next) {
    enum { RESERVED_BYTES = 1024, GRANULE = 128 };
    const besra_cuda_device *device = step->device;
    int half = device->processor_shared_bytes / 2 - RESERVED_BYTES;
    int64_t blocks = launch->grid_x * BESRA_MAX(launch->grid_y, 1);
    if (device->overlaps_launches && blocks <= device->processors && is_long(step) &&
        !(next && next->shared_bytes > half))
        launch->shared_bytes = BESRA_MAX(launch->shared_bytes, half + GRANULE);
}

static bool is_short_conv(const besra_cuda_step *step) {
    enum { SHORT_US = 3 };
    besra_cuda_module module = step->kernel->module;
    if (module == BESRA_MODULE_conv_small || module == BESRA_MODULE_conv_strips) return true;
    return module == BESRA_MODULE_conv_wgmma && step->kernel->cost(step) < SHORT_US;
}

/* A launch and its set-up take longer than a short convolution runs. So every other one of those
 * lets the next kernel start sooner. If all did, waiting kernels would crowd the SMs. */
static void start_kernels_early(const besra_cuda_program *program, besra_cuda_launch *launches) {
    const besra_plan *plan = program->plan;
    bool was_early[BESRA_MOST_LANES] = {0};
    for (int i = 0; i < plan->detect_step_count; i++) {
        const besra_cuda_step *step = &program->steps[i];
        bool *is_early = &was_early[plan->order ? plan->order[i].lane : 0];
        *is_early = !*is_early && is_short_conv(step);
        if (*is_early) conv_params_of(step, &launches[i])->starts_next_early = true;
    }
}

void besra_cuda_program_emit(const besra_cuda_program *program,
                             const besra_cuda_workspace *workspace, besra_cuda_launch *launches) {
    const besra_plan *plan = program->plan;
    const besra_cuda_step *next_convs[BESRA_MOST_LANES] = {0};
    const besra_cuda_launch *next_launches[BESRA_MOST_LANES] = {0};
    for (int i = plan->step_count - 1; i >= 0; i--) {
        const besra_cuda_step *step = &program->steps[i];
        size_t lane = plan->order && i < plan->detect_step_count ? (size_t)plan->order[i].lane : 0;
        besra_cuda_workspace own = *workspace;
        own.partials += lane * program->partial_bytes / sizeof *own.partials;
        own.arrivals += lane * program->arrival_bytes / sizeof *own.arrivals;
        launches[i] = (besra_cuda_launch){.function = step->function};
        step->kernel->emit(step, &own, &launches[i]);
        besra_cuda_spread(step, &launches[i], next_launches[lane]);
        next_launches[lane] = &launches[i];
        if (!has_weights(step)) continue;
        if (next_convs[lane]) prefetch_weights_of(next_convs[lane], step, &launches[i]);
        next_convs[lane] = step;
    }
    alternate_directions(program, launches);
    if (program->device->overlaps_launches) start_kernels_early(program, launches);
}

void besra_cuda_prefetch(const besra_cuda_step *step, besra_cuda_launch *launch,
                         const void *weights, size_t size) {
    enum { MOST_BYTES = 16 << 20 };
    int32_t bytes = (int32_t)BESRA_MIN(size, MOST_BYTES);
    if (step->chain) {
        launch->params.chain.later_weights = weights;
        launch->params.chain.later_weight_bytes = bytes;
        return;
    }
    besra_conv_params *conv = conv_params_of(step, launch);
    conv->later_weights = weights;
    conv->later_weight_bytes = bytes;
}
