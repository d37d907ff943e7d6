#include "engine/devices.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NVIDIA_PCI_VENDOR "0x10de"

enum { MAX_INDEX_DIGITS = 4 };

/* -1 if the name is no GPU's. */
static int gpu_index_of(const char *name) {
    static const char prefix[] = "cuda:";
    if (strcmp(name, "cuda") == 0) return 0;
    if (strncmp(name, prefix, strlen(prefix)) != 0) return -1;
    const char *number = name + strlen(prefix);
    size_t digits = strspn(number, "0123456789");
    if (digits < 1 || digits > MAX_INDEX_DIGITS || number[digits]) return -1;
    return (int)strtol(number, NULL, 10);
}

besra_status besra_device_find(const char *name, besra_device *out, besra_error *error) {
    BESRA_REQUIRE(error, name, "the device is NULL; expected cpu, cuda or cuda:N");
    *out = (besra_device){.backend = &besra_cpu_backend};
    if (strcmp(name, "cpu") == 0) return BESRA_OK;
    *out = (besra_device){.backend = &besra_cuda_backend, .index = gpu_index_of(name)};
    BESRA_REQUIRE(error, out->index >= 0,
                  "the device is `%s`; expected cpu, cuda or cuda:N, or auto for an engine", name);
    int count;
    BESRA_TRY(out->backend->count(&count, error));
    if (out->index < count) return BESRA_OK;
    return BESRA_FAIL(
        error, BESRA_ERR_DEVICE,
        "there is no %s; the driver shows cuda:0 to cuda:%d. `besra doctor` lists them", name,
        count - 1);
}

static bool file_starts_with(const char *path, const char *start) {
    char line[16] = "";
    FILE *file = fopen(path, "re");
    if (!file) return false;
    bool is_read = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    return is_read && strncmp(line, start, strlen(start)) == 0;
}

/* It shows without a driver, and in a container that was started without its GPUs. */
static bool has_nvidia_card(void) {
    glob_t found;
    bool has_card = false;
    if (glob("/sys/bus/pci/devices/*/vendor", GLOB_NOSORT, NULL, &found) != 0) return false;
    for (size_t i = 0; i < found.gl_pathc && !has_card; i++)
        has_card = file_starts_with(found.gl_pathv[i], NVIDIA_PCI_VENDOR);
    globfree(&found);
    return has_card;
}

bool besra_device_expects_gpu(void) {
    /* The usual driver's, WSL's and Jetson's. */
    static const char *const signs[] = {"/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1",
                                        "/etc/nv_tegra_release"};
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible) return visible[0] && visible[0] != '-'; /* "" and "-1" hide them on purpose. */
    for (size_t i = 0; i < BESRA_COUNT(signs); i++)
        if (access(signs[i], F_OK) == 0) return true;
    return has_nvidia_card();
}
