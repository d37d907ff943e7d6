#include "cuda/program.h"

#include <stdlib.h>

#include "graph/constants.h"

static besra_status choose(besra_cuda_step *step, besra_error *error) {
    double least = INFINITY;
    for (besra_cuda_step trial = *step; besra_cuda_next_choice(&trial);) {
        if (trial.kernel->suits && !trial.kernel->suits(&trial)) continue;
        if (!trial.kernel->cost) {
            *step = trial;
            break;
        }
        bool is_slower = step->kernel && trial.kernel->family < step->kernel->family;
        if (is_slower && step->kernel->family == BESRA_FAMILY_WGMMA)
            break; /* Those lie together. */
        if (is_slower) continue;
        double cost = trial.kernel->cost(&trial);
        if (cost < least) *step = trial;
        least = BESRA_MIN(least, cost);
    }
    if (step->kernel) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: no GPU kernel runs this %s; use the CPU",
                      step->node->output->name, step->node->op->name);
}

/* All that a kernel's `supports` and `cost` may ask of a value. */
static uint64_t value_key(uint64_t key, const besra_value *value) {
    if (!value) return besra_hash_word(key, 0);
    const uint64_t facts[] = {(uint64_t)value->type, value->arena_offset % BESRA_ARENA_ALIGNMENT,
                              value->constant != NULL, value->base != NULL, value->scale != 0};
    size_t size = (size_t)value->shape.rank * sizeof *value->strides;
    key = besra_hash_bytes(key, facts, sizeof facts);
    key = besra_hash_bytes(key, value->shape.dims, size);
    return besra_hash_bytes(key, value->strides, size);
}

/* A convolution has hundreds of choices to cost, and most are like an earlier one of this network
 * or of another input size. */
static besra_status choose_as_before(besra_cuda_device *device, besra_cuda_step *step,
                                     besra_error *error) {
    const besra_node *node = step->node;
    if (node->op != &besra_op_conv) return choose(step, error);
    uint64_t key = besra_hash_bytes(device->family, node->attrs, node->op->attrs_size);
    key = value_key(key, node->output);
    for (int i = 0; i < node->input_count; i++) key = value_key(key, node->inputs[i]);
    besra_cuda_choice *cached = &device->choices[key % BESRA_CACHED_CHOICES];
    if (!cached->kernel || cached->key != key) {
        BESRA_TRY(choose(step, error));
        *cached = (besra_cuda_choice){.key = key, .kernel = step->kernel, .split_k = step->split_k};
    }
    step->kernel = cached->kernel;
    step->split_k = cached->split_k;
    return BESRA_OK;
}

besra_status besra_cuda_program_choose(besra_cuda_program *program, besra_cuda_device *device,
                                       const besra_plan *plan, besra_error *error) {
    *program =
        (besra_cuda_program){.device = device,
                             .plan = plan,
                             .steps = calloc((size_t)plan->step_count + 1, sizeof *program->steps)};
    if (!program->steps) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < plan->step_count; i++) {
        program->steps[i] = (besra_cuda_step){.device = device, .node = plan->steps[i].nodes[0]};
        BESRA_TRY(choose_as_before(device, &program->steps[i], error));
    }
    return BESRA_OK;
}

static size_t aligned(size_t size) {
    return (size_t)besra_round_up((int64_t)size, BESRA_ARENA_ALIGNMENT);
}

static size_t given_size(const besra_node *node, int input) {
    const besra_value *value = input < node->input_count ? node->inputs[input] : NULL;
    return value && value->constant
               ? (size_t)besra_shape_count(&value->shape) * besra_type_size(value->type)
               : 0;
}

static bool is_packed(const besra_cuda_step *step, int input) {
    return step->kernel->layout && input >= BESRA_CONV_WEIGHTS && input <= BESRA_CONV_SCALE;
}

size_t besra_cuda_stored_size(const besra_cuda_step *step, int input) {
    if (!is_packed(step, input)) return given_size(step->node, input);
    besra_weight_layout layout = step->kernel->layout(step);
    size_t filters = (size_t)layout.groups * (size_t)layout.filters;
    if (input == BESRA_CONV_WEIGHTS)
        return filters * (size_t)layout.depth * besra_type_size(layout.type);
    return input == BESRA_CONV_BIAS || layout.word_channels ? filters * sizeof(float) : 0;
}

void besra_cuda_program_reserve_partials(besra_cuda_program *program, const besra_cuda_step *step) {
    if (step->split_k == 1) return;
    besra_cuda_launch launch = {0};
    step->kernel->emit(step, &(besra_cuda_workspace){0}, &launch);
    if (launch.is_cluster) return;
    size_t tiles = (size_t)launch.grid_x;
    size_t sums =
        tiles * (size_t)(step->split_k * step->kernel->tile.pixels * step->kernel->tile.filters);
    program->partial_bytes = BESRA_MAX(program->partial_bytes, aligned(sums * sizeof(float)));
    program->arrival_bytes = BESRA_MAX(program->arrival_bytes, aligned(tiles * sizeof(uint32_t)));
}

static besra_status pack_weights(besra_cuda_device *device, const besra_cuda_step *step,
                                 void *const *staged, CUstream stream, besra_error *error) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    besra_weight_layout layout = step->kernel->layout(step);
    besra_cuda_launch launch = {.params.pack = {
                                    .weights = staged[BESRA_CONV_WEIGHTS],
                                    .bias = staged[BESRA_CONV_BIAS],
                                    .scale = staged[BESRA_CONV_SCALE],
                                    .packed_weights = step->constants[BESRA_CONV_WEIGHTS],
                                    .packed_bias = step->constants[BESRA_CONV_BIAS],
                                    .packed_scale = step->constants[BESRA_CONV_SCALE],
                                    .layout = layout,
                                    .taps = conv.taps,
                                    .group_channels = conv.group_channels,
                                    .group_filters = conv.group_filters,
                                    .merged_filters = conv.out.c / layout.groups,
                                }};
    besra_cuda_cover(&launch, (int64_t)layout.groups * layout.filters * layout.depth);
    BESRA_TRY(besra_cuda_function(device, BESRA_MODULE_pack, "pack", &launch.function, error));
    return besra_cuda_enqueue(device, &launch, 1, stream, error);
}

/* A step's constants lie together, in the order of its inputs. */
static size_t step_bytes(const besra_cuda_step *step) {
    size_t size = 0;
    for (int input = 0; input < BESRA_MAX_KERNEL_INPUTS; input++)
        size += aligned(besra_cuda_stored_size(step, input));
    return size;
}

static size_t staged_bytes(const besra_cuda_step *step) {
    size_t size = 0;
    for (int input = 0; input < BESRA_MAX_KERNEL_INPUTS; input++)
        if (is_packed(step, input)) size += aligned(given_size(step->node, input));
    return size;
}

static uint64_t step_key(const besra_cuda_program *program, const besra_cuda_step *step) {
    uint64_t key = 0;
    if (step->kernel->layout) {
        besra_weight_layout layout = step->kernel->layout(step);
        int groups = ((const besra_conv_attrs *)step->node->attrs)->groups;
        key = besra_hash_bytes((uint64_t)groups, &layout, sizeof layout);
    }
    return besra_constants_key(program->plan->graph, key, step->node->inputs,
                               step->node->input_count);
}

/* Many steps may read one large constant, such as a position embedding, which is hashed once. */
static bool has_constants_of(const besra_cuda_step *step, const besra_cuda_step *other) {
    if (!other || step->kernel->layout || step->node->input_count != other->node->input_count)
        return false;
    for (int i = 0; i < step->node->input_count; i++)
        if ((given_size(step->node, i) || given_size(other->node, i)) &&
            step->node->inputs[i] != other->node->inputs[i])
            return false;
    return true;
}

/* Finds each step's entry, and allocates for those that are new. */
static besra_status reserve_constants(besra_cuda_program *program, besra_packed_weights **entries,
                                      besra_cuda_buffer *staging, besra_error *error) {
    const besra_cuda_step *largest = NULL; /* Of those that pack nothing. */
    size_t new_bytes = 0;
    size_t most_staged = 0;
    program->constant_bytes = 0;
    for (int i = 0; i < program->plan->step_count; i++) {
        const besra_cuda_step *step = &program->steps[i];
        size_t size = step_bytes(step);
        if (size == 0) continue;
        if (has_constants_of(step, largest)) {
            entries[i] = entries[largest - program->steps];
            continue;
        }
        bool is_new;
        entries[i] = besra_weights_take(&program->weights, step_key(program, step), &is_new);
        if (!step->kernel->layout && (!largest || size > step_bytes(largest))) largest = step;
        if (!entries[i]) return BESRA_OUT_OF_MEMORY(error);
        program->constant_bytes += size;
        if (!is_new) continue;
        new_bytes += size;
        most_staged = BESRA_MAX(most_staged, staged_bytes(step));
    }
    if (new_bytes == 0) return BESRA_OK;
    besra_weight_block *block = program->weights.own;
    BESRA_TRY(besra_cuda_allocate(BESRA_MEMORY_DEVICE, new_bytes, "the weights",
                                  &block->device_memory, error));
    program->constants = block->device_memory;
    return besra_cuda_buffer_reserve(staging, BESRA_MEMORY_DEVICE, most_staged, error);
}

static void place_constants(besra_cuda_step *step, char *stored) {
    for (int input = 0; input < BESRA_MAX_KERNEL_INPUTS; input++) {
        step->constants[input] = stored;
        stored += aligned(besra_cuda_stored_size(step, input));
    }
}

static besra_status send_constants(besra_cuda_device *device, const besra_cuda_step *step,
                                   char *staging, CUstream stream, besra_error *error) {
    void *staged[BESRA_MAX_KERNEL_INPUTS] = {0};
    for (int input = 0; input < BESRA_MAX_KERNEL_INPUTS; input++) {
        size_t size = given_size(step->node, input);
        if (size == 0) continue;
        staged[input] = is_packed(step, input) ? staging : step->constants[input];
        if (is_packed(step, input)) staging += aligned(size);
        BESRA_TRY(besra_cuda_copy(staged[input], step->node->inputs[input]->constant, size, stream,
                                  error));
    }
    return step->kernel->layout ? pack_weights(device, step, staged, stream, error) : BESRA_OK;
}

static besra_status load_steps(besra_cuda_program *program, besra_packed_weights **entries,
                               besra_cuda_buffer *staging, CUstream stream, besra_error *error) {
    BESRA_TRY(reserve_constants(program, entries, staging, error));
    char *unused = program->constants;
    program->partial_bytes = program->arrival_bytes = 0;
    for (int i = 0; i < program->plan->step_count; i++) {
        besra_cuda_step *step = &program->steps[i];
        besra_cuda_program_reserve_partials(program, step);
        BESRA_TRY(besra_cuda_function(program->device, step->kernel->module, step->kernel->name,
                                      &step->function, error));
        if (!entries[i]) continue;
        bool is_new = !entries[i]->data;
        if (is_new) {
            entries[i]->data = unused;
            unused += step_bytes(step);
        }
        place_constants(step, entries[i]->data);
        if (is_new) BESRA_TRY(send_constants(program->device, step, staging->data, stream, error));
    }
    return BESRA_CUDA(error, cuStreamSynchronize, stream);
}

static void release_block(void *memory) { besra_cuda_release(BESRA_MEMORY_DEVICE, memory); }

static besra_status load(besra_cuda_program *program, besra_weight_cache *cache,
                         besra_cuda_buffer *staging, CUstream stream, besra_error *error) {
    besra_weights_return(&program->weights, release_block);
    program->weights.cache = cache;
    program->constants = NULL;
    besra_packed_weights **entries =
        calloc((size_t)program->plan->step_count + 1, sizeof(besra_packed_weights *));
    if (!entries) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = load_steps(program, entries, staging, stream, error);
    free(entries);
    return status;
}

besra_status besra_cuda_program_load(besra_cuda_program *program, CUstream stream,
                                     besra_error *error) {
    besra_cuda_buffer staging = {0};
    besra_status status = load(program, NULL, &staging, stream, error);
    besra_cuda_release(BESRA_MEMORY_DEVICE, staging.data);
    return status;
}

besra_status besra_cuda_program_load_shared(besra_cuda_program *program,
                                            besra_cuda_shared_weights *shared, CUstream stream,
                                            besra_error *error) {
    return load(program, &shared->cache, &shared->staging, stream, error);
}

void besra_cuda_program_release(besra_cuda_program *program) {
    besra_weights_return(&program->weights, release_block);
    free(program->steps);
    *program = (besra_cuda_program){0};
}

static besra_conv_params *conv_params_of(const besra_cuda_step *step, besra_cuda_launch *launch) {
    return step->kernel->family == BESRA_FAMILY_WGMMA ? &launch->params.wgmma.conv
                                                      : &launch->params.conv;
}

/* False for a kernel that only goes forwards. */
static bool reverse(const besra_cuda_step *step, besra_cuda_launch *launch) {
    const besra_cuda_kernel *kernel = step->kernel;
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

void besra_cuda_spread(const besra_cuda_step *step, besra_cuda_launch *launch,
                       const besra_cuda_launch *next) {
    enum { RESERVED_BYTES = 1024, GRANULE = 128, LONG_US = 4 };
    const besra_cuda_device *device = step->device;
    int half = device->processor_shared_bytes / 2 - RESERVED_BYTES;
    if (device->overlaps_launches && step->kernel->layout && step->kernel->cost &&
        launch->grid_x * launch->grid_y <= device->processors &&
        step->kernel->cost(step) > LONG_US && !(next && next->shared_bytes > half))
        launch->shared_bytes = BESRA_MAX(launch->shared_bytes, half + GRANULE);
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
        if (!step->kernel->layout) continue;
        const besra_cuda_step *next = next_convs[lane];
        if (next)
            besra_cuda_prefetch(step, &launches[i], next->constants[BESRA_CONV_WEIGHTS],
                                aligned(besra_cuda_stored_size(next, BESRA_CONV_WEIGHTS)) +
                                    aligned(besra_cuda_stored_size(next, BESRA_CONV_BIAS)) +
                                    aligned(besra_cuda_stored_size(next, BESRA_CONV_SCALE)));
        next_convs[lane] = step;
    }
    alternate_directions(program, launches);
}

void besra_cuda_prefetch(const besra_cuda_step *step, besra_cuda_launch *launch,
                         const void *weights, size_t size) {
    enum { MOST_BYTES = 16 << 20 };
    besra_conv_params *conv = conv_params_of(step, launch);
    conv->later_weights = weights;
    conv->later_weight_bytes = (int32_t)BESRA_MIN(size, MOST_BYTES);
}
