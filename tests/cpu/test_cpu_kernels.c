/* Every CPU kernel, for every instruction set here, on every case that it supports. It needs no
 * cmocka, so that it can be built for other processors. */
#include "cpu/program.h"
#include "support/check.h"
#include "support/kernel_case.h"

static void run_by_rows(const besra_cpu_step *step) {
    besra_cpu_strip strip = {besra_value_map(step->node->inputs[0], step->program->arena),
                             besra_value_map(step->node->output, step->program->arena)};
    REQUIRE((strip.scratch = aligned_alloc(64, step->strip_scratch_size / 64 * 64 + 64)),
            "out of memory");
    for (int64_t rows = (int64_t)strip.out.n * strip.out.h; strip.end < rows;
         strip.first = strip.end) {
        strip.end = BESRA_MIN(strip.first + 2, rows);
        step->kernel->strip(step, strip);
    }
    free(strip.scratch);
}

/* With no threads, it goes by strips. */
static void run_case(kernel_case *test, const besra_cpu_kernel *kernel, int threads, char *arena) {
    besra_cpu_program program;
    CHECK(besra_cpu_program_create(&program, &test->plan,
                                   (const besra_cpu_kernel *[]){kernel, NULL},
                                   BESRA_MAX(threads, 1), &last_error));
    REQUIRE(program.steps[0].kernel == kernel, "%s was not chosen", kernel->name);
    memcpy(program.arena, test->before, test->plan.arena_size);
    (threads ? besra_cpu_step_run : run_by_rows)(&program.steps[0]);
    memcpy(arena, program.arena, test->plan.arena_size);
    besra_cpu_program_release(&program);
}

static void check_kernel(kernel_case *test, const besra_cpu_kernel *kernel, bool only_once) {
    static const int other_counts[] = {2, 3, 16, 0};
    char *other = malloc(test->plan.arena_size);
    REQUIRE(other, "out of memory");
    run_case(test, kernel, 1, test->found);
    for (size_t i = 0; !only_once && i < BESRA_COUNT(other_counts) - !kernel->strip; i++) {
        run_case(test, kernel, other_counts[i], other);
        REQUIRE(memcmp(other, test->found, test->plan.arena_size) == 0,
                "%s, case %zu: %d threads give other bits than one", kernel->name, test->index,
                other_counts[i]);
    }
    free(other);
    kernel_case_check(test, kernel->name, 5e-5);
}

enum { MOST_SETS = 4, MOST_KERNELS = 64, LARGE_INPUT = 500000 };

static bool is_wanted(const besra_cpu_isa *isa, const char *only) {
    return isa->is_available() && (!only || strcmp(only, isa->name) == 0);
}

/* An argument names the one set to run, once for each case but the largest: an emulator is slow. */
int main(int argc, char **argv) {
    const char *only = argc > 1 ? argv[1] : NULL;
    int runs[MOST_SETS][MOST_KERNELS] = {0};
    for (size_t index = 0; index < case_spec_count; index++) {
        if (only && besra_shape_count(&case_specs[index].shape) > LARGE_INPUT) continue;
        kernel_case test;
        kernel_case_create(&test, index, BESRA_F32);
        for (const besra_cpu_isa *isa = besra_cpu_isas; isa->name; isa++) {
            for (int i = 0; is_wanted(isa, only) && isa->kernels[i]; i++) {
                if (!besra_cpu_kernel_takes(isa->kernels[i], test.node)) continue;
                check_kernel(&test, isa->kernels[i], only != NULL);
                runs[isa - besra_cpu_isas][i]++;
            }
        }
        kernel_case_release(&test);
    }
    for (const besra_cpu_isa *isa = besra_cpu_isas; isa->name; isa++) {
        for (int i = 0; is_wanted(isa, only) && isa->kernels[i]; i++)
            REQUIRE(runs[isa - besra_cpu_isas][i], "no case runs %s", isa->kernels[i]->name);
        if (is_wanted(isa, only)) printf("%s: passed\n", isa->name);
    }
    return 0;
}
