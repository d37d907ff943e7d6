/* A module is the shared object named like the build's fatbin that has the image's bytes. */
#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "emulator.h"

using namespace emulator;

struct CUmod_st : Counted {
    void *library;
    std::map<std::string, CUfunc_st> functions;
};

/* Stops at the first difference, since the image's size is not known. */
static bool has_image(const std::filesystem::path &path, const char *image) {
    std::ifstream file(path, std::ios::binary);
    for (char byte; file.get(byte); image++)
        if (byte != *image) return false;
    return true;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    DRIVER_CALL_IN_CONTEXT;
    static auto &libraries = *new std::map<const void *, void *>;
    void *&library = libraries[image];
    for (std::filesystem::directory_iterator file(FATBIN_FOLDER), end; !library && file != end;
         file++) {
        const std::filesystem::path &path = file->path();
        if (path.extension() != ".fatbin" || !has_image(path, static_cast<const char *>(image)))
            continue;
        /* Modules call this library, which Besra has opened without RTLD_GLOBAL. */
        dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
        library = dlopen((MODULE_FOLDER "/" + path.stem().string() + ".so").c_str(), RTLD_NOW);
        if (!library) fail("%s", dlerror());
    }
    if (!library) return CUDA_ERROR_INVALID_IMAGE;
    *module = new CUmod_st;
    (*module)->library = library;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    DRIVER_CALL_IN_CONTEXT;
    finish_all_work();
    delete module;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    DRIVER_CALL_IN_CONTEXT;
    void *kernel = dlsym(module->library, (std::string("kernel_") + name).c_str());
    if (!kernel) return CUDA_ERROR_NOT_FOUND;
    CUfunc_st fresh = {static_cast<const Kernel *>(kernel), nullptr, DEFAULT_SHARED_BYTES};
    auto &[stored_name, stored] = *module->functions.try_emplace(name, fresh).first;
    stored.name = stored_name.c_str();
    *function = &stored;
    return CUDA_SUCCESS;
}

/* A kernel's own static shared memory is not known here. nvcc holds it to the limit. */
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    DRIVER_CALL_IN_CONTEXT;
    *value = attribute == CU_FUNC_ATTRIBUTE_PTX_VERSION ? 90 : 0;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    DRIVER_CALL_IN_CONTEXT;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
    if (value > MOST_SHARED_BYTES) return CUDA_ERROR_INVALID_VALUE;
    function->most_shared_bytes = value;
    return CUDA_SUCCESS;
}

CUresult emulator::describe_launch(const CUDA_KERNEL_NODE_PARAMS &given, Launch *launch) {
    constexpr unsigned MOST_GRID_Y = 65535;
    if (!given.func) return CUDA_ERROR_INVALID_HANDLE;
    if (given.gridDimZ != 1 || given.blockDimY != 1 || given.blockDimZ != 1)
        fail("grids have two axes here, and blocks one");
    const Kernel &kernel = *given.func->kernel;
    auto is_from_1_to = [](unsigned value, unsigned most) { return value >= 1 && value <= most; };
    if (!is_from_1_to(given.gridDimX, INT32_MAX) || !is_from_1_to(given.gridDimY, MOST_GRID_Y) ||
        !is_from_1_to(given.blockDimX, kernel.most_threads) ||
        given.sharedMemBytes > (unsigned)given.func->most_shared_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    const char *parameters = static_cast<const char *>(given.kernelParams[0]);
    *launch = {.function = given.func,
               .grid = {given.gridDimX, given.gridDimY, 1},
               .threads = given.blockDimX,
               .shared_bytes = given.sharedMemBytes,
               .parameters = {parameters, parameters + kernel.parameter_size},
               .starts_early = false};
    return CUDA_SUCCESS;
}
