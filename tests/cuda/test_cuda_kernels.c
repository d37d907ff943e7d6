/* Every kernel in the GPU's table, with every split, on every case that it supports. Its arguments
 * are how many more times each must give the same bits, and the first and the end of the cases.
 * With --count it prints how many cases there are. */
#include "cuda/program.h"
#include "support/check.h"
#include "support/cuda_fixture.h"
#include "support/kernel_case.h"

enum { RUNS_PER_WAIT = 25 };

static long repeats = 3;
static size_t first_case, end_case = SIZE_MAX;
static char *before_on_gpu, *results;

static void open_case(kernel_case *test, size_t index, besra_type type) {
    kernel_case_create(test, index, type);
    size_t size = test->plan.arena_size;
    CHECK(besra_cuda_allocate(BESRA_MEMORY_DEVICE, size, "inputs", &before_on_gpu, &last_error));
    CHECK(besra_cuda_allocate(BESRA_MEMORY_HOST, RUNS_PER_WAIT * size, "results", &results,
                              &last_error));
    CHECK(besra_cuda_copy(before_on_gpu, test->before, size, queue.stream, &last_error));
}

static void close_case(kernel_case *test) {
    besra_cuda_release(BESRA_MEMORY_DEVICE, before_on_gpu);
    besra_cuda_release(BESRA_MEMORY_HOST, results);
    kernel_case_release(test);
}

/* Twice in a row, as in a network, where the second may start before the first has ended. Without
 * repeats it is for a sanitizer, which runs one kernel at a time. */
static void queue_run(const kernel_case *test, char *arena, const besra_cuda_launch *launch,
                      char *result) {
    size_t size = test->plan.arena_size;
    CHECK(besra_cuda_copy(arena, before_on_gpu, size, queue.stream, &last_error));
    CHECK(besra_cuda_enqueue(&device, (besra_cuda_launch[]){*launch, *launch}, repeats ? 2 : 1,
                             queue.stream, &last_error));
    CHECK(besra_cuda_copy(result, arena, size, queue.stream, &last_error));
}

static void check_repeats(const kernel_case *test, char *arena, const besra_cuda_launch *launch,
                          const char *kernel) {
    size_t size = test->plan.arena_size;
    for (long done = 0; done < repeats; done += RUNS_PER_WAIT) {
        size_t count = (size_t)BESRA_MIN(repeats - done, RUNS_PER_WAIT);
        for (size_t i = 0; i < count; i++) queue_run(test, arena, launch, results + i * size);
        CHECK(BESRA_CUDA(&last_error, cuStreamSynchronize, queue.stream));
        for (size_t i = 0; i < count; i++)
            REQUIRE(memcmp(results + i * size, test->found, size) == 0,
                    "%s, case %zu: its bits change from run to run", kernel, test->index);
    }
}

static void run_choice(kernel_case *test, const besra_cuda_step *step) {
    besra_cuda_program program;
    besra_cuda_workspace workspace;
    besra_cuda_launch launch;
    CHECK(besra_cuda_program_choose(&program, &device, &test->plan, &last_error));
    program.steps[0] = *step;
    CHECK(besra_cuda_program_load(&program, queue.stream, &last_error));
    CHECK(besra_cuda_workspace_create(&workspace, &program, queue.stream, &last_error));
    besra_cuda_program_emit(&program, &workspace, &launch);
    queue_run(test, workspace.arena, &launch, test->found);
    CHECK(BESRA_CUDA(&last_error, cuStreamSynchronize, queue.stream));
    check_repeats(test, workspace.arena, &launch, step->kernel->name);
    besra_cuda_workspace_release(&workspace);
    besra_cuda_program_release(&program);
    kernel_case_check(test, step->kernel->name,
                      test->node->output->type == BESRA_F16 ? 3e-3 : 2e-5);
}

static void kernels_match_the_reference(void **state) {
    (void)state;
    const besra_cuda_kernel *ran[512];
    size_t ran_count = 0;
    for (size_t index = 2 * first_case; index < 2 * BESRA_MIN(end_case, case_spec_count); index++) {
        const case_spec *spec = &case_specs[index / 2];
        if (spec->runs == ON_CPU_IN_FP32) continue;
        bool needs_fp16 = spec->int8 || spec->runs == ON_GPU_IN_FP16;
        if ((needs_fp16 && index % 2 == 0) || spec->int8 & GENERAL) continue;
        kernel_case test;
        open_case(&test, index / 2, index % 2 ? BESRA_F16 : BESRA_F32);
        int choices = 0;
        for (besra_cuda_step step = {&device, test.node}; besra_cuda_next_choice(&step);
             choices++) {
            run_choice(&test, &step);
            size_t at = 0;
            while (at < ran_count && ran[at] != step.kernel) at++;
            if (at == ran_count) ran[ran_count++] = step.kernel;
        }
        REQUIRE(choices, "no kernel runs case %zu", test.index);
        print_message("case %zu: %d choices\n", test.index, choices);
        close_case(&test);
    }
    if (first_case > 0 || end_case < case_spec_count) return;
    for (const besra_cuda_kernel *const *list = besra_cuda_kernels; *list; list++) {
        for (const besra_cuda_kernel *kernel = *list; kernel->name; kernel++) {
            size_t at = 0;
            while (at < ran_count && ran[at] != kernel) at++;
            if (at == ran_count) print_message("not run: %s\n", kernel->name);
            bool fits = kernel->tile.stages * (kernel->tile.pixels + kernel->tile.filters) * 128 <=
                        device.block_shared_bytes;
            REQUIRE(at < ran_count || kernel->family > device.family || !fits, "no case runs %s",
                    kernel->name);
        }
    }
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--count") == 0) return printf("%zu\n", case_spec_count) < 0;
    if (argc > 1) repeats = strtol(argv[1], NULL, 10);
    if (argc > 2) first_case = strtoul(argv[2], NULL, 10);
    if (argc > 3) end_case = strtoul(argv[3], NULL, 10);
    const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_match_the_reference)};
    return cmocka_run_group_tests(tests, open_device, close_device);
}
