/* Any mix of INT8 and FP16 layers has kernels, in each family. It needs no GPU. The arguments are
 * model files. */
#include "cuda/program.h"
#include "cuda/target.h"
#include "engine/instance.h"
#include "passes/passes.h"
#include "support/check.h"

enum { MIXES = 12 };

/* From few layers to all, by turns with one scale and with two. */
static void give_scales(besra_graph *graph, int mix) {
    static uint32_t seed = 1;
    BESRA_EACH_NODE (node, graph) {
        seed = seed * 1664525 + 1013904223;
        if (besra_suits_int8(node, false) && (int)((seed >> 8) % MIXES) <= mix)
            ((besra_conv_attrs *)node->attrs)->input_scale = mix % 2 || seed >> 31 ? 0.1f : 0.2f;
    }
}

static void choose_kernels(const besra_plan *plan) {
    for (besra_cuda_family family = 0; family < BESRA_FAMILY_COUNT; family++) {
        besra_cuda_device device = {.architecture = 90,
                                    .processors = 132,
                                    .block_shared_bytes = 227 << 10,
                                    .processor_shared_bytes = 228 << 10,
                                    .family = family};
        besra_cuda_program program;
        CHECK(besra_cuda_program_choose(&program, &device, plan, &last_error));
        free(program.steps);
    }
}

static void check_mix(const besra_model *model, int mix) {
    besra_instance instance = {0};
    besra_plan plan;
    CHECK(besra_instance_create(model, (besra_binding){0}, &instance, &last_error));
    CHECK(besra_passes_fuse(&instance.graph, &last_error));
    give_scales(&instance.graph, mix);
    besra_target target = besra_cuda_target(&(besra_cuda_device){.architecture = 90}, BESRA_F16);
    target.flops_per_ms = 8e11;
    target.bytes_per_ms = 3e9;
    if (mix % 3 == 0) besra_pass_keep_fast_int8(&instance.graph, &target);
    CHECK(besra_passes_lower_for(&instance.graph, &target, &last_error));
    CHECK(besra_plan_for(&instance.graph, &target, &plan, &last_error));
    choose_kernels(&plan);
    besra_instance_release(&instance);
}

static void every_mix_has_kernels(void **state) {
    for (char **path = *state; *path; path++) {
        besra_model *model;
        besra_model_options options;
        besra_model_options_init(&options, sizeof options);
        options.random_weights = strstr(*path, ".cfg") != NULL;
        CHECK(besra_model_load(*path, &options, &model, &last_error));
        for (int mix = 0; mix < MIXES; mix++) check_mix(model, mix);
        besra_model_destroy(model);
    }
}

static void gpus_without_tensor_cores_get_simt(void **state) {
    (void)state;
    const char *const without[] = {"NVIDIA GeForce GTX 1660 SUPER", "NVIDIA GeForce MX450",
                                   "NVIDIA T400 4GB", "Quadro T2000"};
    const char *const with[] = {"Tesla T4", "NVIDIA GeForce RTX 2060", "Quadro RTX 4000",
                                "Tesla T40"};
    for (size_t i = 0; i < BESRA_COUNT(without); i++) {
        assert_int_equal(besra_cuda_best_family(without[i], 75, 75), BESRA_FAMILY_SIMT);
        assert_int_equal(besra_cuda_best_family(with[i], 75, 75), BESRA_FAMILY_MMA75);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test_prestate(every_mix_has_kernels, argv + 1),
                                       cmocka_unit_test(gpus_without_tensor_cores_get_simt)};
    return argc < 2 || cmocka_run_group_tests(tests, NULL, NULL);
}
