#include "engine/devices.h"

#include <stdlib.h>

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
