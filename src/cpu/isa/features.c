#include "cpu/isa/features.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/cores.h"
#include "cpu/isa/fallback.h"

static const struct {
    const char *name;
    besra_cpu_features bit;
} feature_names[] = {
    {.name = "avx2", .bit = BESRA_CPU_AVX2},
    {.name = "fma", .bit = BESRA_CPU_FMA},
    {.name = "avx_vnni", .bit = BESRA_CPU_AVX_VNNI},
    {.name = "avx512f", .bit = BESRA_CPU_AVX512F},
    {.name = "avx512_core", .bit = BESRA_CPU_AVX512_CORE},
    {.name = "avx512_vnni", .bit = BESRA_CPU_AVX512_VNNI},
    {.name = "avx512_bf16", .bit = BESRA_CPU_AVX512_BF16},
    {.name = "amx_int8", .bit = BESRA_CPU_AMX_INT8},
    {.name = "amx_bf16", .bit = BESRA_CPU_AMX_BF16},
    {.name = "amx", .bit = BESRA_CPU_AMX},
    {.name = "neon", .bit = BESRA_CPU_NEON},
    {.name = "dotprod", .bit = BESRA_CPU_DOTPROD},
    {.name = "i8mm", .bit = BESRA_CPU_I8MM},
    {.name = "fhm", .bit = BESRA_CPU_FHM},
};

static bool is_word(const char *text, size_t length, const char *word) {
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

/* A set's name leaves only the features that it needs, and `-feature` takes that one away. */
static bool apply_limit(const char *word, size_t length, besra_cpu_features *features) {
    for (const besra_cpu_kernel_set *set = besra_cpu_kernel_sets; set->name; set++) {
        if (!is_word(word, length, set->name)) continue;
        *features &= set->needs;
        return true;
    }
    for (size_t i = 0; i < BESRA_COUNT(feature_names) && *word == '-'; i++) {
        if (!is_word(word + 1, length - 1, feature_names[i].name)) continue;
        *features &= ~feature_names[i].bit;
        return true;
    }
    return false;
}

besra_status besra_cpu_device_init(besra_cpu_device *device, int threads, besra_error *error) {
    *device = (besra_cpu_device){.features = besra_cpu_detect_features(),
                                 .sets = besra_cpu_kernel_sets,
                                 .threads = threads ? threads : besra_available_cores()};
    const char *limits = getenv("BESRA_CPU_KERNELS");
    for (const char *word = limits; word && *word; word += *word == ',') {
        size_t length = strcspn(word, ",");
        BESRA_REQUIRE(error, apply_limit(word, length, &device->features),
                      "BESRA_CPU_KERNELS is `%s`; expected kernels that `besra doctor` lists, "
                      "features to leave out such as `-avx512f,-fma`, or unset",
                      limits);
        word += length;
    }
    return BESRA_OK;
}

uint64_t besra_cpu_fast_precisions(const besra_cpu_device *device) {
    uint64_t precisions = 0;
    for (const besra_cpu_kernel_set *set = device->sets; set->name; set++)
        if (set->precision != BESRA_PRECISION_FP32 && set->needs &&
            besra_cpu_allows(device->features, set))
            precisions |= 1u << set->precision;
    return precisions;
}

static bool runs_a_layer(const besra_cpu_kernel_set *set, const besra_cpu_program *program) {
    for (const besra_cpu_kernel *const *kernel = set->kernels; *kernel; kernel++)
        for (int i = 0; i < program->plan->node_count; i++)
            if (program->layers[i].kernel == *kernel) return true;
    return false;
}

const char *besra_cpu_kernels_name(const besra_cpu_device *device,
                                   const besra_cpu_program *program) {
    const besra_cpu_kernel_set *set = device->sets;
    for (; !runs_a_layer(set, program); set++)
        if (set->precision == BESRA_PRECISION_FP32 && besra_cpu_allows(device->features, set))
            break;
    return set->name;
}

void besra_cpu_list_kernels(char *text, size_t size) {
    besra_cpu_features features = besra_cpu_detect_features();
    size_t length = 0;
    int count = 0;
    while (besra_cpu_kernel_sets[count].name) count++;
    for (int i = count - 1; i >= 0 && length < size; i--) {
        const besra_cpu_kernel_set *set = &besra_cpu_kernel_sets[i];
        if (!besra_cpu_allows(features, set)) continue;
        if (set[1].name && strcmp(set[1].name, set->name) == 0) continue;
        const char *space = length ? " " : "";
        length += (size_t)snprintf(text + length, size - length, "%s%s", space, set->name);
    }
}

static const besra_cpu_kernel *cheapest_in(const besra_cpu_kernel_set *set,
                                           const besra_node *node) {
    const besra_cpu_kernel *best = NULL;
    double least = INFINITY;
    for (const besra_cpu_kernel *const *kernel = set->kernels; *kernel; kernel++) {
        if (!besra_cpu_kernel_takes(*kernel, node)) continue;
        double cost = (*kernel)->cost ? (*kernel)->cost(node) : 0;
        if (cost >= least) continue;
        best = *kernel;
        least = cost;
    }
    return best;
}

const besra_cpu_kernel *besra_cpu_choose_kernel(const besra_cpu_device *device,
                                                const besra_node *node) {
    for (const besra_cpu_kernel_set *set = device->sets; set->name; set++) {
        if (!besra_cpu_allows(device->features, set)) continue;
        if (besra_precision_is_half(set->precision) && set->precision != device->precision)
            continue;
        const besra_cpu_kernel *kernel = cheapest_in(set, node);
        if (kernel && (!(set->needs & BESRA_CPU_AMX) || besra_cpu_request_amx())) return kernel;
    }
    return besra_cpu_fallback(node);
}
