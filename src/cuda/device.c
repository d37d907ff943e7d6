#include "cuda/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cuda_code.h"
#include "base/hash.h"

const char *const besra_cuda_family_names[BESRA_FAMILY_COUNT] = {"simt", "mma75", "mma", "wgmma"};

besra_status besra_cuda_count(int *count, besra_error *error) {
    *count = 0;
    BESRA_TRY(besra_cuda_load(error));
    return BESRA_CUDA(error, cuDeviceGetCount, count);
}

besra_status besra_cuda_enter(const besra_cuda_device *device, besra_error *error) {
    return BESRA_CUDA(error, cuCtxPushCurrent, device->context);
}

besra_status besra_cuda_leave(besra_status status) {
    CUcontext left;
    besra_driver.cuCtxPopCurrent(&left);
    return status;
}

/* With lazy loading, the driver may say so at any step up to a kernel's first use. */
static besra_status code_status(const besra_cuda_device *device, CUresult result,
                                const char *function, besra_error *error) {
    if (result != CUDA_ERROR_NO_BINARY_FOR_GPU && result != CUDA_ERROR_UNSUPPORTED_PTX_VERSION &&
        result != CUDA_ERROR_JIT_COMPILER_NOT_FOUND &&
        result != CUDA_ERROR_JIT_COMPILATION_DISABLED)
        return besra_cuda_status(result, function, error);
    return BESRA_FAIL(
        error, BESRA_ERR_DEVICE,
        "cuda:%d, the %s, is sm_%d, and this build has no code for it, only for %s%s; "
        "build again with -DBESRA_CUDA_ARCHITECTURES=%d%s",
        device->index, device->name, device->architecture, besra_cuda_code,
        result == CUDA_ERROR_NO_BINARY_FOR_GPU ? "" : " (and the driver cannot compile its PTX)",
        device->architecture, device->architecture < 75 ? " and a CUDA 12 toolkit" : "");
}

static besra_status load_function(besra_cuda_device *device, besra_cuda_module module,
                                  const char *name, CUfunction *out, besra_error *error) {
    CUmodule *loaded = &device->modules[module];
    if (!*loaded)
        BESRA_TRY(code_status(device,
                              besra_driver.cuModuleLoadData(loaded, besra_cuda_fatbins[module]),
                              "cuModuleLoadData", error));
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%.*s", (int)strcspn(name, "/"), name);
    BESRA_TRY(code_status(device, besra_driver.cuModuleGetFunction(out, *loaded, symbol),
                          "cuModuleGetFunction", error));
    int fixed;
    BESRA_TRY(code_status(
        device, besra_driver.cuFuncGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, *out),
        "cuFuncGetAttribute", error));
    if (device->architecture < 70) return BESRA_OK;
    /* An SM must be empty to divide its memory anew, which would keep kernels from overlapping. */
    if (device->overlaps_launches)
        BESRA_CUDA_TRY(error, cuFuncSetAttribute, *out,
                       CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                       CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
    return BESRA_CUDA(error, cuFuncSetAttribute, *out,
                      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                      device->block_shared_bytes - fixed);
}

besra_status besra_cuda_function(besra_cuda_device *device, besra_cuda_module module,
                                 const char *name, CUfunction *out, besra_error *error) {
    besra_cuda_named_function *cached =
        &device->functions[besra_hash_word(0, (uintptr_t)name) % BESRA_CACHED_FUNCTIONS];
    if (cached->name != name) {
        BESRA_TRY(load_function(device, module, name, out, error));
        *cached = (besra_cuda_named_function){.name = name, .function = *out};
    }
    *out = cached->function;
    return BESRA_OK;
}

static besra_status cap_family(besra_cuda_device *device, besra_error *error) {
    const char *cap = getenv("BESRA_CUDA_FAMILY");
    if (!cap || !*cap) return BESRA_OK;
    for (besra_cuda_family family = 0; family < BESRA_FAMILY_COUNT; family++) {
        if (strcmp(cap, besra_cuda_family_names[family]) != 0) continue;
        if (family < device->family) device->family = family;
        return BESRA_OK;
    }
    return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                      "BESRA_CUDA_FAMILY is `%s`; expected simt, mma75, mma or wgmma", cap);
}

/* The TU116 and TU117 chips are sm_75 without tensor cores: they take mma.sync, but run it slowly.
 * The driver has no attribute for that, so they are known by their products' names. */
static bool lacks_tensor_cores(const char *name, int architecture) {
    static const char *const products[] = {"GTX 16", "MX450",  "MX550", "CMP 30HX",
                                           " T400",  " T500",  " T550", " T600",
                                           " T1000", " T1200", " T2000"};
    for (size_t i = 0; architecture == 75 && i < sizeof products / sizeof *products; i++)
        if (strstr(name, products[i])) return true;
    return false;
}

besra_cuda_family besra_cuda_best_family(const char *name, int architecture, int compiled_for) {
    if (compiled_for < 75 || lacks_tensor_cores(name, architecture)) return BESRA_FAMILY_SIMT;
    return compiled_for >= 80 ? BESRA_FAMILY_MMA : BESRA_FAMILY_MMA75;
}

/* What kernels can do follows from the code that the driver chose, which may be PTX for an older
 * GPU than this one. */
static besra_status probe_code(besra_cuda_device *device, besra_error *error) {
    CUfunction any;
    int compiled_for;
    BESRA_TRY(besra_cuda_function(device, BESRA_MODULE_pack, "pack", &any, error));
    BESRA_CUDA_TRY(error, cuFuncGetAttribute, &compiled_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, any);
    device->family = besra_cuda_best_family(device->name, device->architecture, compiled_for);
    bool has_hopper_calls = CUDA_VERSION >= 12030 && besra_driver.version >= 12030;
    if (BESRA_HAS_WGMMA && has_hopper_calls && device->architecture == 90)
        device->family = BESRA_FAMILY_WGMMA;
    const char *serial = getenv("BESRA_CUDA_SERIAL");
    device->is_serial = serial && strcmp(serial, "1") == 0;
    device->overlaps_launches = compiled_for >= 90 && has_hopper_calls && !device->is_serial;
    return cap_family(device, error);
}

static besra_status read_properties(besra_cuda_device *device, int index, besra_error *error) {
    *device = (besra_cuda_device){.index = index};
    BESRA_TRY(besra_cuda_load(error));
    BESRA_CUDA_TRY(error, cuDeviceGet, &device->handle, index);
    BESRA_CUDA_TRY(error, cuDeviceGetName, device->name, sizeof device->name, device->handle);
    int major = 0, minor = 0;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, &device->clock_khz},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, &device->memory_clock_khz},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, &device->memory_bus_bits},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &device->processors},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &device->block_shared_bytes},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, &device->processor_shared_bytes},
    };
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        BESRA_CUDA_TRY(error, cuDeviceGetAttribute, wanted[i].value, wanted[i].attribute,
                       device->handle);
    device->architecture = major * 10 + minor;
    return BESRA_OK;
}

besra_status besra_cuda_device_open(besra_cuda_device *device, int index, bool with_code,
                                    besra_error *error) {
    BESRA_TRY(read_properties(device, index, error));
    CUcontext context;
    BESRA_CUDA_TRY(error, cuDevicePrimaryCtxRetain, &context, device->handle);
    device->context = context;
    return with_code ? BESRA_CUDA_WITHIN(device, error, probe_code(device, error)) : BESRA_OK;
}

void besra_cuda_device_close(besra_cuda_device *device) {
    if (!device->context) return;
    if (besra_cuda_enter(device, NULL) == BESRA_OK) {
        for (int i = 0; i < BESRA_MODULE_COUNT; i++)
            if (device->modules[i]) besra_driver.cuModuleUnload(device->modules[i]);
        besra_cuda_leave(BESRA_OK);
    }
    besra_driver.cuDevicePrimaryCtxRelease(device->handle);
    device->context = NULL;
}

/* A GPU that cannot be used is still described, without kernels. */
besra_status besra_cuda_describe(int index, besra_device_info *info, besra_error *error) {
    besra_cuda_device device;
    size_t memory, length = 0;
    BESRA_TRY(read_properties(&device, index, error));
    BESRA_CUDA_TRY(error, cuDeviceTotalMem, &memory, device.handle);
    *info =
        (besra_device_info){.memory_bytes = memory, .fast_precisions = 1u << BESRA_PRECISION_INT8};
    if (besra_cuda_has_fast_fp16(&device)) info->fast_precisions |= 1u << BESRA_PRECISION_FP16;
    snprintf(info->id, sizeof info->id, "cuda:%hu", (unsigned short)index);
    snprintf(info->name, sizeof info->name, "%s", device.name);
    snprintf(info->architecture, sizeof info->architecture, "sm_%d", device.architecture);
    bool is_usable = besra_cuda_device_open(&device, index, true, NULL) == BESRA_OK;
    for (besra_cuda_family family = 0; is_usable && family <= device.family; family++)
        length += (size_t)snprintf(info->kernels + length, sizeof info->kernels - length, "%s%s",
                                   length ? " " : "", besra_cuda_family_names[family]);
    besra_cuda_device_close(&device);
    return BESRA_OK;
}
