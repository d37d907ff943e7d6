#include "cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

besra_cuda_driver besra_driver;
static besra_status load_status;
static besra_error load_error;

void besra_cuda_explain(CUresult result, const char *function, besra_error *error) {
    const char *name = NULL, *text = NULL;
    besra_driver.cuGetErrorName(result, &name);
    besra_driver.cuGetErrorString(result, &text);
    besra_error_write(error, "the CUDA driver's %s failed with %s (%s); %s", function,
                      name ? name : "an unknown error", text ? text : "no description",
                      result == CUDA_ERROR_OUT_OF_MEMORY
                          ? "free some GPU memory, or use a smaller batch or input size"
                          : "`besra doctor` and nvidia-smi show the state of the GPU");
}

static void find(void *library, const char *symbol, void *field, const char **missing) {
    void *address = dlsym(library, symbol);
    memcpy(field, &address, sizeof address);
    if (!address && missing) *missing = symbol;
}

static besra_status load(besra_error *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return BESRA_FAIL(error, BESRA_ERR_DEVICE,
                          "no NVIDIA driver was found (libcuda.so.1); to use a GPU, install the "
                          "driver, or start the container with --gpus all");
    const char *missing = NULL;
#define FIND(name, suffix) find(library, #name suffix, &besra_driver.name, &missing);
    BESRA_DRIVER_FUNCTIONS(FIND)
#if CUDA_VERSION >= 12030
#define FIND_OPTIONAL(name, suffix) find(library, #name suffix, &besra_driver.name, NULL);
    BESRA_HOPPER_FUNCTIONS(FIND_OPTIONAL)
#endif
    if (besra_driver.cuDriverGetVersion) besra_driver.cuDriverGetVersion(&besra_driver.version);
    int version = besra_driver.version;
    if (missing || version / 1000 < CUDA_VERSION / 1000)
        return BESRA_FAIL(error, BESRA_ERR_DEVICE,
                          "the NVIDIA driver is for CUDA %d.%d, and this build needs one for CUDA "
                          "%d; update the driver, or build Besra with an older toolkit",
                          version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
    CUresult result = besra_driver.cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE)
        return BESRA_FAIL(
            error, BESRA_ERR_DEVICE,
            "the NVIDIA driver shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    return besra_cuda_status(result, "cuInit", error);
}

static void load_once(void) { load_status = load(&load_error); }

besra_status besra_cuda_load(besra_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    if (load_status != BESRA_OK) besra_error_write(error, "%s", load_error.message);
    return load_status;
}
