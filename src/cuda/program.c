#include "cuda/program.h"

#include <stdlib.h>

#include "cuda/chains/chain.h"
#include "cuda/chains/pool_cascade.h"
#include "cuda/chains/search.h"
#include "cuda/choice.h"
#include "graph/constants.h"

static besra_status choose_for_several(besra_cuda_program *program, besra_cuda_step *step,
                                       besra_error *error) {
    const besra_step *nodes = &step->nodes;
    step->kernel = &besra_cuda_pool_cascade;
    if (step->kernel->supports(step)) return BESRA_OK;
    besra_chain_draft draft;
    besra_chain_tiling tiling;
    if (besra_chain_draft_step(&draft, nodes) &&
        besra_chain_tile_best(step->device, &draft, &tiling))
        return besra_cuda_chain_create(step, &draft, &tiling, &program->chains, error);
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: no GPU kernel runs the %d layers up to it",
                      step->node->output->name, nodes->node_count);
}

besra_status besra_cuda_program_choose(besra_cuda_program *program, besra_cuda_device *device,
                                       const besra_plan *plan, besra_error *error) {
    *program =
        (besra_cuda_program){.device = device,
                             .plan = plan,
                             .steps = calloc((size_t)plan->step_count + 1, sizeof *program->steps)};
    if (!program->steps) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < plan->step_count; i++) {
        const besra_step *nodes = &plan->steps[i];
        besra_cuda_step *step = &program->steps[i];
        *step = (besra_cuda_step){
            .device = device, .node = besra_step_last(nodes), .split_k = 1, .nodes = *nodes};
        if (nodes->node_count > 1)
            BESRA_TRY(choose_for_several(program, step, error));
        else
            BESRA_TRY(besra_cuda_choose(device, step, error));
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

/* Constants that are stored and shared as one: all those of a step or a chain's layer that packs
 * its weights, or else a single input. They lie together, in the order of the inputs. */
typedef struct {
    besra_cuda_step *step;
    int first_input, end_input;
    besra_packed_weights *entry;
} constant_group;

static size_t group_bytes(const constant_group *group) {
    size_t size = 0;
    for (int input = group->first_input; input < group->end_input; input++)
        size += aligned(besra_cuda_stored_size(group->step, input));
    return size;
}

static size_t staged_bytes(const besra_cuda_step *step) {
    size_t size = 0;
    for (int input = 0; input < BESRA_MAX_KERNEL_INPUTS; input++)
        if (is_packed(step, input)) size += aligned(given_size(step->node, input));
    return size;
}

static uint64_t group_key(const besra_cuda_program *program, const constant_group *group) {
    const besra_cuda_step *step = group->step;
    const besra_graph *graph = program->plan->graph;
    if (!step->kernel->layout)
        return besra_constants_key(graph, 0, &step->node->inputs[group->first_input], 1);
    besra_weight_layout layout = step->kernel->layout(step);
    int groups = ((const besra_conv_attrs *)step->node->attrs)->groups;
    uint64_t key = besra_hash_bytes((uint64_t)groups, &layout, sizeof layout);
    return besra_constants_key(graph, key, step->node->inputs, step->node->input_count);
}

/* Many steps may read one large constant, such as a position embedding, which is hashed once. */
static bool is_same_input(const constant_group *a, const constant_group *b) {
    const besra_node *a_node = a->step->node, *b_node = b->step->node;
    return a_node->inputs[a->first_input]->constant == b_node->inputs[b->first_input]->constant &&
           given_size(a_node, a->first_input) == given_size(b_node, b->first_input);
}

static constant_group *add_groups(besra_cuda_step *step, constant_group *next) {
    if (step->kernel->layout) {
        *next = (constant_group){.step = step, .end_input = BESRA_MAX_KERNEL_INPUTS};
        return next + 1;
    }
    for (int input = 0; input < BESRA_MAX_KERNEL_INPUTS; input++)
        if (given_size(step->node, input))
            *next++ = (constant_group){.step = step, .first_input = input, .end_input = input + 1};
    return next;
}

/* They end with one that has no step. NULL if there is no memory. */
static constant_group *list_groups(const besra_cuda_program *program) {
    size_t most = (size_t)program->plan->node_count * BESRA_MAX_KERNEL_INPUTS;
    constant_group *groups = calloc(most + 1, sizeof *groups);
    constant_group *next = groups;
    for (int i = 0; groups && i < program->plan->step_count; i++) {
        besra_cuda_chain *chain = program->steps[i].chain;
        if (!chain) next = add_groups(&program->steps[i], next);
        for (int layer = 0; chain && layer < chain->draft.layer_count; layer++)
            next = add_groups(&chain->layers[layer], next);
    }
    return groups;
}

/* Finds each group's entry, and allocates for those that are new. */
static besra_status reserve_constants(besra_cuda_program *program, constant_group *groups,
                                      besra_cuda_buffer *staging, besra_error *error) {
    const constant_group *largest = NULL; /* Of the single inputs. */
    size_t new_bytes = 0;
    size_t most_staged = 0;
    program->constant_bytes = 0;
    for (constant_group *group = groups; group->step; group++) {
        bool is_single = !group->step->kernel->layout;
        if (is_single && largest && is_same_input(group, largest)) {
            group->entry = largest->entry;
            continue;
        }
        bool is_new;
        size_t size = group_bytes(group);
        group->entry = besra_weights_take(&program->weights, group_key(program, group), &is_new);
        if (!group->entry) return BESRA_OUT_OF_MEMORY(error);
        if (is_single && (!largest || size > group_bytes(largest))) largest = group;
        program->constant_bytes += size;
        if (!is_new) continue;
        new_bytes += size;
        most_staged = BESRA_MAX(most_staged, staged_bytes(group->step));
    }
    if (new_bytes == 0) return BESRA_OK;
    besra_weight_block *block = program->weights.own;
    BESRA_TRY(besra_cuda_allocate(BESRA_MEMORY_DEVICE, new_bytes, "the weights",
                                  &block->device_memory, error));
    program->constants = block->device_memory;
    return besra_cuda_buffer_reserve(staging, BESRA_MEMORY_DEVICE, most_staged, error);
}

static void place_constants(const constant_group *group) {
    char *stored = group->entry->data;
    for (int input = group->first_input; input < group->end_input; input++) {
        group->step->constants[input] = stored;
        stored += aligned(besra_cuda_stored_size(group->step, input));
    }
}

static besra_status send_constants(besra_cuda_device *device, const constant_group *group,
                                   char *staging, CUstream stream, besra_error *error) {
    const besra_cuda_step *step = group->step;
    void *staged[BESRA_MAX_KERNEL_INPUTS] = {0};
    for (int input = group->first_input; input < group->end_input; input++) {
        size_t size = given_size(step->node, input);
        if (size == 0) continue;
        staged[input] = is_packed(step, input) ? staging : step->constants[input];
        if (is_packed(step, input)) staging += aligned(size);
        BESRA_TRY(besra_cuda_copy(staged[input], step->node->inputs[input]->constant, size, stream,
                                  error));
    }
    return step->kernel->layout ? pack_weights(device, step, staged, stream, error) : BESRA_OK;
}

static besra_status load_constants(besra_cuda_program *program, constant_group *groups,
                                   besra_cuda_buffer *staging, CUstream stream,
                                   besra_error *error) {
    BESRA_TRY(reserve_constants(program, groups, staging, error));
    char *unused = program->constants;
    for (const constant_group *group = groups; group->step; group++) {
        bool is_new = !group->entry->data;
        if (is_new) {
            group->entry->data = unused;
            unused += group_bytes(group);
        }
        place_constants(group);
        if (is_new) BESRA_TRY(send_constants(program->device, group, staging->data, stream, error));
    }
    return BESRA_OK;
}

static besra_status load_tables(besra_cuda_program *program, CUstream stream, besra_error *error) {
    besra_cuda_step *end = program->steps + program->plan->step_count;
    size_t size = 0;
    for (const besra_cuda_step *step = program->steps; step < end; step++)
        if (step->chain) size += (size_t)step->chain->tiling.table_bytes;
    BESRA_TRY(besra_cuda_buffer_reserve(&program->tables, BESRA_MEMORY_DEVICE, size, error));
    char *unused = program->tables.data;
    for (besra_cuda_step *step = program->steps; step < end; step++) {
        if (!step->chain) continue;
        size_t bytes = (size_t)step->chain->tiling.table_bytes;
        BESRA_TRY(besra_cuda_copy(unused, step->chain->tables, bytes, stream, error));
        step->chain->device_tables = unused;
        unused += bytes;
    }
    return BESRA_OK;
}

static besra_status load_functions(besra_cuda_program *program, besra_error *error) {
    program->partial_bytes = program->arrival_bytes = 0;
    for (int i = 0; i < program->plan->step_count; i++) {
        besra_cuda_step *step = &program->steps[i];
        besra_cuda_program_reserve_partials(program, step);
        BESRA_TRY(besra_cuda_function(program->device, step->kernel->module, step->kernel->name,
                                      &step->function, error));
    }
    return BESRA_OK;
}

static void release_block(void *memory) { besra_cuda_release(BESRA_MEMORY_DEVICE, memory); }

static besra_status load(besra_cuda_program *program, besra_weight_cache *cache,
                         besra_cuda_buffer *staging, CUstream stream, besra_error *error) {
    besra_weights_return(&program->weights, release_block);
    program->weights.cache = cache;
    program->constants = NULL;
    BESRA_TRY(load_functions(program, error));
    BESRA_TRY(load_tables(program, stream, error));
    constant_group *groups = list_groups(program);
    if (!groups) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = load_constants(program, groups, staging, stream, error);
    free(groups);
    return status == BESRA_OK ? BESRA_CUDA(error, cuStreamSynchronize, stream) : status;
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
    besra_cuda_release(BESRA_MEMORY_DEVICE, program->tables.data);
    besra_region_free(&program->chains);
    free(program->steps);
    *program = (besra_cuda_program){0};
}

static int compare_with_step(const void *place, const void *entry) {
    const besra_node *const *node = place;
    const besra_step *step = entry;
    return node < step->nodes ? -1 : node >= step->nodes + step->node_count;
}

const char *besra_cuda_kernel_name(const besra_cuda_program *program, int node) {
    const besra_plan *plan = program->plan;
    const besra_step *step = bsearch(&plan->nodes[node], plan->steps, (size_t)plan->step_count,
                                     sizeof *step, compare_with_step);
    if (plan->nodes[node] != besra_step_last(step)) return "chained";
    return program->steps[step - plan->steps].kernel->name;
}
