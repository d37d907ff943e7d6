/* Every CPU kernel, for every instruction set here, and every walk, on every case that it supports.
 * It needs no cmocka, so that it can be built for other processors. */
#include "cpu/isa/fallback.h"
#include "cpu/program.h"
#include "support/check.h"
#include "support/kernel_case.h"

enum { MOST_SETS = 16, MOST_KERNELS = 64, LARGE_INPUT = 500000, LINE_BYTES = 64, BY_STRIPS = 0 };

static void run_by_strips(const besra_cpu_layer *layer) {
    besra_cpu_strip strip = {
        .in = besra_value_map(layer->node->inputs[0], layer->program->arena),
        .out = besra_value_map(layer->node->output, layer->program->arena),
        .scratch =
            aligned_alloc(LINE_BYTES, (layer->strip_scratch_size / LINE_BYTES + 1) * LINE_BYTES)};
    REQUIRE(strip.scratch, "out of memory");
    for (int64_t rows = (int64_t)strip.out.n * strip.out.h; strip.end < rows;
         strip.first = strip.end) {
        strip.end = BESRA_MIN(strip.first + 2, rows);
        layer->kernel->strip(layer, strip);
    }
    free(strip.scratch);
}

static void run_case(kernel_case *test, const besra_cpu_kernel *kernel, int threads, char *arena) {
    const besra_cpu_kernel *kernels[] = {kernel, NULL};
    const besra_cpu_kernel_set sets[] = {{.name = "one", .kernels = kernels}, {0}};
    besra_cpu_device device = {.sets = sets, .threads = BESRA_MAX(threads, 1)};
    besra_cpu_program program;
    besra_cpu_shared shared = {0};
    CHECK(besra_cpu_program_compile(&program, &test->plan, &device, &shared, &last_error));
    REQUIRE(program.layers[0].kernel == kernel, "%s was not chosen", kernel->name);
    memcpy(program.arena, test->before, test->plan.arena_size);
    if (threads == BY_STRIPS)
        run_by_strips(&program.layers[0]);
    else
        besra_cpu_program_run(&program, 1);
    memcpy(arena, program.arena, test->plan.arena_size);
    kernel_case_check_flags(test, kernel->name, &program.not_finite);
    besra_cpu_program_release(&program);
    besra_cpu_shared_release(&shared);
}

/* In 16 bits the output is rounded, and so are the inputs and weights of a product. */
static double tolerance_of(besra_type type) {
    return type == BESRA_F32 ? 5e-5 : type == BESRA_F16 ? 3e-3 : 2e-2;
}

static void check_kernel(kernel_case *test, const besra_cpu_kernel *kernel, bool only_once) {
    static const int other_counts[] = {2, 3, 16, BY_STRIPS};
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
    kernel_case_check(test, kernel->name,
                      tolerance_of(kernel->mixes_types ? kernel->type : test->output->type));
}

static bool is_wanted(const besra_cpu_kernel_set *set, const char *only) {
    if (only && strcmp(only, set->name) != 0) return false;
    if (!set->kernels[0] || !besra_cpu_allows(besra_cpu_detect_features(), set)) return false;
    return !(set->needs & BESRA_CPU_AMX) || besra_cpu_request_amx();
}

typedef struct {
    const char *only; /* The one set to run; or NULL. */
    bool is_brief;
    int runs[MOST_SETS][MOST_KERNELS], walk_runs[BESRA_WALK_COUNT];
} tally;

static void check_case(tally *all, size_t index, besra_type type) {
    const besra_cpu_kernel_set *sets = besra_cpu_kernel_sets;
    kernel_case test;
    kernel_case_create(&test, index, type);
    for (int set = 0; sets[set].name; set++) {
        for (int i = 0; is_wanted(&sets[set], all->only) && sets[set].kernels[i]; i++) {
            if (!besra_cpu_kernel_takes(sets[set].kernels[i], test.node)) continue;
            check_kernel(&test, sets[set].kernels[i], all->is_brief);
            all->runs[set][i]++;
        }
    }
    if (test.node->op->walk) {
        check_kernel(&test, besra_cpu_fallback(test.node), all->is_brief);
        all->walk_runs[kernel_walk_kind(test.node)]++;
    }
    kernel_case_release(&test);
}

/* The 16-bit type of the wanted sets, or else FP32. */
static besra_type half_type(const char *only) {
    for (const besra_cpu_kernel_set *set = besra_cpu_kernel_sets; set->name; set++)
        if (is_wanted(set, only) && besra_precision_is_half(set->precision))
            return set->kernels[0]->type;
    return BESRA_F32;
}

/* An argument names the one set to run, once for each case but the largest: an emulator is slow.
 * With `--full` after it, the set runs in full. */
int main(int argc, char **argv) {
    const besra_cpu_kernel_set *sets = besra_cpu_kernel_sets;
    const char *only = argc > 1 ? argv[1] : NULL;
    tally all = {.only = only, .is_brief = argc == 2};
    besra_type half = half_type(only);
    for (size_t index = 0; index < case_spec_count; index++) {
        const case_spec *spec = &case_specs[index];
        if (all.is_brief && besra_shape_count(&spec->shape) > LARGE_INPUT) continue;
        if (spec->runs != EVERYWHERE && spec->runs != ON_CPU_IN_FP32) continue;
        besra_type type = spec->int8 ? BESRA_F32 : half;
        check_case(&all, index, type);
        if (type != BESRA_F32 && !all.is_brief) check_case(&all, index, BESRA_F32);
    }
    for (int kind = 0; kind < BESRA_WALK_COUNT; kind++)
        REQUIRE(all.walk_runs[kind], "no case runs walk %d", kind);
    for (int set = 0; sets[set].name; set++) {
        if (!is_wanted(&sets[set], only)) continue;
        for (int i = 0; sets[set].kernels[i]; i++)
            REQUIRE(all.runs[set][i], "no case runs %s", sets[set].kernels[i]->name);
        printf("%s: passed\n", sets[set].name);
    }
    return 0;
}
