/* A tuning file is its version on a line, then a line for each step: its kernel and split-K. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cuda/tuning.h"

#define FIRST_LINE "besra-tuning 1"
#define PRIME 0x100000001b3u

static void mix(uint64_t *hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) *hash = (*hash ^ ((const uint8_t *)data)[i]) * PRIME;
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
    uint64_t hash = 0xcbf29ce484222325u;
    mix(&hash, device->name, strlen(device->name));
    for (size_t i = 0; i < BESRA_COUNT(facts); i++) hash = (hash ^ (uint32_t)facts[i]) * PRIME;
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

static bool find_choice(besra_cuda_step *step, char *line) {
    char *split_k = line ? strchr(line, ' ') : NULL;
    if (!split_k) return false;
    *split_k++ = '\0';
    while (besra_cuda_next_choice(step))
        if (strcmp(step->kernel->name, line) == 0 && step->split_k == strtol(split_k, NULL, 10))
            return true;
    return false;
}

bool besra_cuda_tuning_read(besra_cuda_program *program, const char *folder) {
    char path[PATH_MAX], *text;
    besra_region memory = {0};
    size_t count = (size_t)program->plan->step_count;
    besra_cuda_step *steps = BESRA_NEW(&memory, besra_cuda_step, count + 1);
    bool fits = steps && *folder && path_in(program, folder, path) &&
                besra_text_read(&memory, path, &text, NULL) == BESRA_OK;
    const char *first = fits ? besra_text_next_line(&text) : NULL;
    fits = first && strcmp(first, FIRST_LINE) == 0;
    for (size_t i = 0; fits && i < count; i++) {
        steps[i] = (besra_cuda_step){.device = program->device, .node = program->steps[i].node};
        fits = find_choice(&steps[i], besra_text_next_line(&text));
    }
    if (fits) memcpy(program->steps, steps, count * sizeof *steps);
    besra_region_free(&memory);
    return fits;
}

static bool write_choices(const besra_cuda_program *program, int descriptor) {
    bool is_written = dprintf(descriptor, FIRST_LINE "\n") > 0;
    for (const besra_cuda_step *step = program->steps;
         step < program->steps + program->plan->step_count; step++)
        is_written =
            is_written && dprintf(descriptor, "%s %d\n", step->kernel->name, step->split_k) > 0;
    return close(descriptor) == 0 && is_written;
}

besra_status besra_cuda_tuning_write(const besra_cuda_program *program, const char *folder,
                                     besra_error *error) {
    char path[PATH_MAX], draft[PATH_MAX + 8];
    if (!*folder) return BESRA_OK;
    mkdir(folder, 0777); /* If that fails, so does what follows. */
    int descriptor = -1;
    errno = ENAMETOOLONG;
    if (path_in(program, folder, path) && snprintf(draft, sizeof draft, "%s.XXXXXX", path) > 0)
        descriptor = mkstemp(draft);
    if (descriptor >= 0 && write_choices(program, descriptor) && rename(draft, path) == 0)
        return BESRA_OK;
    int cause = errno;
    if (descriptor >= 0) unlink(draft);
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "%s: cannot keep the tuning there: %s; expected a folder that can be written",
                      folder, strerror(cause));
}
