/* Prints the steps and kernels that an H100 would run for a model in FP16. It needs no GPU.
 * usage: cuda_plan MODEL [BATCH [SIDE [FAMILY]]] */
#include <stdio.h>
#include <stdlib.h>

#include "cuda/chains/chain.h"
#include "cuda/program.h"
#include "cuda/target.h"
#include "engine/instance.h"
#include "passes/passes.h"

static besra_error error;

static void check(besra_status status) {
    if (status == BESRA_OK) return;
    fprintf(stderr, "cuda_plan: %s\n", error.message);
    exit(1);
}

/* As buffer:type[length/stride,...]. A constant's buffer is `c`. */
static void print_value(besra_value *value) {
    if (value->constant)
        printf(" c");
    else
        printf(" %d", besra_value_root(value)->id);
    printf(":%s[", besra_type_name(value->type));
    for (int axis = 0; axis < value->shape.rank; axis++)
        printf("%s%lld/%lld", axis ? "," : "", (long long)value->shape.dims[axis],
               (long long)value->strides[axis]);
    printf("]");
}

static void print_step(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    char details[128] = "";
    if (node->op->describe) node->op->describe(node, details, sizeof details);
    printf("%-24s %s%s", step->kernel->name, node->op->name, details);
    print_value(node->output);
    printf(" from");
    for (int i = 0; i < node->input_count; i++) {
        bool is_weights =
            node->op == &besra_op_conv && node->inputs[i] && node->inputs[i]->constant;
        if (node->inputs[i] && !is_weights) print_value(node->inputs[i]);
    }
    printf("\n");
}

/* A chain's layers follow it, indented. */
static void print_chain(const besra_cuda_step *step) {
    const besra_chain_tiling *tiling = &step->chain->tiling;
    printf("%-24s %d tiles of %dx%d, %d threads, %d KB, %.1f us\n", step->kernel->name,
           tiling->tile_count, tiling->tile.height, tiling->tile.width, tiling->tile.threads,
           tiling->shared_bytes >> 10, tiling->time_us);
    for (int i = 0; i < step->chain->draft.layer_count; i++) {
        printf("  ");
        print_step(&step->chain->layers[i]);
    }
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: cuda_plan MODEL [BATCH [SIDE [FAMILY]]]\n");
        return 2;
    }
    besra_cuda_device h100 = {.architecture = 90,
                              .processors = 132,
                              .block_shared_bytes = 227 << 10,
                              .processor_shared_bytes = 228 << 10,
                              .clock_khz = 1980000,
                              .memory_clock_khz = 2619000,
                              .memory_bus_bits = 5120,
                              .family = BESRA_FAMILY_WGMMA};
    for (besra_cuda_family family = 0; argc > 4 && family < BESRA_FAMILY_COUNT; family++)
        if (strcmp(argv[4], besra_cuda_family_names[family]) == 0) h100.family = family;
    besra_binding binding = {.batch = argc > 2 ? strtol(argv[2], NULL, 10) : 0};
    binding.width = binding.height = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    besra_model_options options = {.struct_size = sizeof options,
                                   .random_weights = strstr(argv[1], ".cfg") != NULL};

    besra_model *model;
    besra_instance instance = {0};
    besra_target target = besra_cuda_target(&h100, BESRA_F16);
    besra_plan plan;
    besra_cuda_program program;
    check(besra_model_load(argv[1], &options, &model, &error));
    check(besra_instance_create(model, binding, &instance, &error));
    check(besra_passes_fuse(&instance.graph, &error));
    check(besra_passes_lower_for(&instance.graph, &target, &error));
    check(besra_plan_for(&instance.graph, &target, &plan, &error));
    check(besra_cuda_program_choose(&program, &h100, &plan, &error));
    for (int i = 0; i < plan.detect_step_count; i++)
        (program.steps[i].chain ? print_chain : print_step)(&program.steps[i]);
    besra_cuda_program_release(&program);
    besra_instance_release(&instance);
    besra_model_destroy(model);
    return 0;
}
