/* Every CPU kernel, for every instruction set here, on every case that it supports. */
#include "check.h"
#include "cpu/program.h"
#include "kernel_case.h"

static void run_case(kernel_case *test, const besra_cpu_kernel *kernel, int threads) {
    besra_cpu_program program;
    CHECK(besra_cpu_program_create(
        &program, &test->plan, (const besra_cpu_kernel *[]){kernel, NULL}, threads, &last_error));
    assert_ptr_equal(program.steps[0].kernel, kernel);
    memcpy(program.arena, test->before, test->plan.arena_size);
    besra_cpu_step_run(&program.steps[0]);
    memcpy(test->found, program.arena, test->plan.arena_size);
    besra_cpu_program_release(&program);
    kernel_case_check(test, kernel->name, 5e-5);
}

static void kernels_match_the_reference(void **state) {
    const besra_cpu_isa *isa = *state;
    if (!isa->is_available()) skip();
    int runs[64] = {0};
    for (size_t index = 0; index < case_spec_count; index++) {
        kernel_case test;
        kernel_case_create(&test, index, BESRA_F32);
        for (int i = 0; isa->kernels[i]; i++) {
            const besra_cpu_kernel *kernel = isa->kernels[i];
            if (kernel->op != test.node->op || (kernel->supports && !kernel->supports(test.node)))
                continue;
            run_case(&test, kernel, 1);
            run_case(&test, kernel, 3);
            runs[i]++;
        }
        kernel_case_release(&test);
    }
    for (int i = 0; isa->kernels[i]; i++)
        REQUIRE(runs[i], "no case runs %s", isa->kernels[i]->name);
}

int main(void) {
    int failures = 0;
    for (const besra_cpu_isa *isa = besra_cpu_isas; isa->name; isa++) {
        const struct CMUnitTest tests[] = {
            {isa->name, kernels_match_the_reference, .initial_state = (void *)isa}};
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures != 0;
}
