/* Tuning files, for an H100 that need not be there. They go in the working folder. */
#include <glob.h>

#include "base/text.h"
#include "cuda/target.h"
#include "cuda/tuning.h"
#include "passes/passes.h"
#include "support/check.h"
#include "support/graph_case.h"

/* As the first release wrote them. */
#define FIRST_LINE "besra-tuning 1\n"
#define CONVS "mma_64x32_1 3\nsimt_f16_64x32 1\n"
#define POOL "max_pool_3x3 1\n"

static besra_cuda_device device = {.name = "NVIDIA H100",
                                   .architecture = 90,
                                   .processors = 132,
                                   .block_shared_bytes = 227 << 10,
                                   .processor_shared_bytes = 228 << 10,
                                   .family = BESRA_FAMILY_WGMMA};
static besra_graph graph;
static besra_plan plan;
static besra_cuda_program program;
static glob_t files;

static void two_convs_and_a_pool(besra_builder *b, int variant) {
    (void)variant;
    besra_value *x = graph_input(b, SHAPE(1, 64, 13, 13));
    x = graph_conv(b, graph_conv(b, x, 128, 3, 1), 256, 3, 2);
    graph_output(b, graph_max_pool(b, x, 3));
}

/* Leaves the cost model's choices in the program and in its file. */
static int write_own_choices(void **state) {
    (void)state;
    besra_target target = besra_cuda_target(&device, BESRA_F16);
    graph_build(&graph, two_convs_and_a_pool, 0);
    CHECK(besra_passes_lower_for(&graph, &target, &last_error));
    CHECK(besra_plan_for(&graph, &target, &plan, &last_error));
    CHECK(besra_cuda_program_choose(&program, &device, &plan, &last_error));
    CHECK(besra_cuda_tuning_write(&program, "tuning", &last_error));
    assert_int_equal(glob("tuning/*", 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 1);
    return 0;
}

static int release(void **state) {
    (void)state;
    globfree(&files);
    free(program.steps);
    besra_graph_free(&graph);
    return 0;
}

static bool reads(const char *text) {
    FILE *file = fopen(files.gl_pathv[0], "we");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write the tuning file");
    return besra_cuda_tuning_read(&program, "tuning");
}

static void version_1_is_read_and_written_alike(void **state) {
    (void)state;
    assert_true(reads(FIRST_LINE CONVS POOL));
    assert_string_equal(program.steps[0].kernel->name, "mma_64x32_1");
    assert_int_equal(program.steps[0].split_k, 3);
    assert_string_equal(program.steps[1].kernel->name, "simt_f16_64x32");

    char *text;
    assert_int_equal(remove(files.gl_pathv[0]), 0);
    CHECK(besra_cuda_tuning_write(&program, "tuning", &last_error));
    CHECK(besra_text_read(&graph.region, files.gl_pathv[0], &text, &last_error));
    assert_string_equal(text, FIRST_LINE CONVS POOL);
}

static void a_file_that_does_not_fit_changes_nothing(void **state) {
    (void)state;
    static const char *const texts[] = {
        "",
        "besra-tuning 2\n" CONVS POOL,
        FIRST_LINE CONVS,
        FIRST_LINE CONVS POOL POOL,
        FIRST_LINE CONVS "max_pool_3x3\n",
        FIRST_LINE CONVS "max_pool_3x3 1x\n",
        FIRST_LINE CONVS "max_pool_3x3 2\n",
        FIRST_LINE CONVS "max_pool_2x2 1\n",
        FIRST_LINE CONVS "no_such_kernel 1\n",
    };
    besra_cuda_step first = program.steps[0];
    for (size_t i = 0; i < BESRA_COUNT(texts); i++) {
        REQUIRE(!reads(texts[i]), "this was read: %s", texts[i]);
        assert_ptr_equal(program.steps[0].kernel, first.kernel);
        assert_int_equal(program.steps[0].split_k, first.split_k);
    }
}

static void another_gpu_has_another_file(void **state) {
    (void)state;
    assert_true(besra_cuda_tuning_read(&program, "tuning"));
    besra_cuda_device smaller = device;
    smaller.processors = 114;
    program.device = &smaller;
    assert_false(besra_cuda_tuning_read(&program, "tuning"));
    program.device = &device;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(version_1_is_read_and_written_alike, write_own_choices,
                                        release),
        cmocka_unit_test_setup_teardown(a_file_that_does_not_fit_changes_nothing, write_own_choices,
                                        release),
        cmocka_unit_test_setup_teardown(another_gpu_has_another_file, write_own_choices, release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
