/* The cache of tunings: a file for each network, GPU, driver and build. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "backend/tuning_format.h"
#include "base/replace.h"
#include "base/text.h"
#include "cuda/tuning.h"

/* 64-bit FNV-1a. */
#define FNV_BASIS 0xcbf29ce484222325u
#define FNV_PRIME 0x100000001b3u

static void mix(uint64_t *hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) *hash = (*hash ^ ((const uint8_t *)data)[i]) * FNV_PRIME;
}

static void mix_value(uint64_t *hash, const besra_value *value) {
    if (!value) return;
    mix(hash, &value->type, sizeof value->type);
    mix(hash, value->shape.dims, (size_t)value->shape.rank * sizeof(int64_t));
    mix(hash, value->strides, (size_t)value->shape.rank * sizeof(int64_t));
}

/* Shapes and not weights stand for the network, so a model that was trained further needs no
 * tuning. */
static bool path_in(const besra_cuda_program *program, const char *folder, char *path) {
    const besra_cuda_device *device = program->device;
    const int facts[] = {device->processors, (int)device->family, device->is_serial,
                         besra_driver.version};
    uint64_t hash = FNV_BASIS;
    mix(&hash, device->name, strlen(device->name));
    for (size_t i = 0; i < BESRA_COUNT(facts); i++) hash = (hash ^ (uint32_t)facts[i]) * FNV_PRIME;
    for (int module = 0; module < BESRA_MODULE_COUNT; module++)
        mix(&hash, besra_cuda_fatbins[module],
            (size_t)(besra_cuda_fatbin_ends[module] - besra_cuda_fatbins[module]));
    for (int i = 0; i < program->plan->step_count; i++) {
        const besra_node *node = program->steps[i].node;
        mix(&hash, node->op->name, strlen(node->op->name));
        if (node->op == &besra_op_conv) mix(&hash, node->attrs, node->op->attrs_size);
        for (int input = 0; input < node->input_count; input++)
            mix_value(&hash, node->inputs[input]);
        mix_value(&hash, node->output);
    }
    return snprintf(path, PATH_MAX, "%s/%016llx.txt", folder, (unsigned long long)hash) < PATH_MAX;
}

static bool find_choice(besra_cuda_step *step, besra_tuned_step wanted) {
    while (besra_cuda_next_choice(step))
        if (strcmp(step->kernel->name, wanted.kernel) == 0 && step->split_k == wanted.split_k)
            return true;
    return false;
}

static bool read_choices(besra_cuda_program *program, const char *path, besra_region *memory) {
    size_t count = (size_t)program->plan->step_count;
    besra_tuning tuning = {.steps = BESRA_NEW(memory, besra_tuned_step, count),
                           .step_count = (int)count};
    besra_cuda_step *steps = BESRA_NEW(memory, besra_cuda_step, count);
    char *text;
    if (!tuning.steps || !steps || besra_text_read(memory, path, &text, NULL) != BESRA_OK)
        return false;
    if (!besra_tuning_parse(text, &tuning)) return false;
    for (size_t i = 0; i < count; i++) {
        steps[i] = program->steps[i];
        if (steps[i].nodes.node_count > 1) continue;
        steps[i].kernel = NULL;
        if (!find_choice(&steps[i], tuning.steps[i])) return false;
    }
    memcpy(program->steps, steps, count * sizeof *steps);
    return true;
}

bool besra_cuda_tuning_read(besra_cuda_program *program, const char *folder) {
    char path[PATH_MAX];
    if (!*folder || !path_in(program, folder, path)) return false;
    besra_region memory = {0};
    bool fits = read_choices(program, path, &memory);
    besra_region_free(&memory);
    return fits;
}

besra_status besra_cuda_tuning_write(const besra_cuda_program *program, const char *folder,
                                     besra_error *error) {
    if (!*folder) return BESRA_OK;
    int count = program->plan->step_count;
    besra_tuning tuning = {.steps = calloc((size_t)count + 1, sizeof(besra_tuned_step)),
                           .step_count = count};
    if (!tuning.steps) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++)
        tuning.steps[i] = (besra_tuned_step){.kernel = program->steps[i].kernel->name,
                                             .split_k = program->steps[i].split_k};
    mkdir(folder, 0777); /* If that fails, so does what follows. */
    char path[PATH_MAX];
    bool has_path = path_in(program, folder, path);
    bool is_written = has_path && besra_file_replace(path, besra_tuning_print, &tuning);
    int cause = has_path ? errno : ENAMETOOLONG;
    free(tuning.steps);
    if (is_written) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "%s: cannot keep the tuning there: %s; expected a folder that can be written",
                      folder, strerror(cause));
}
