/* Each allocation is a mapping that is poisoned, and ends before a page that faults. Where the CPU
 * has protection keys, host code faults on device memory too. */
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include "emulator.h"

namespace emulator {
namespace {
constexpr size_t PAGE_BYTES = 4096, ALIGNMENT = 256, MOST_POISONED_BYTES = 16 << 20;

struct Allocation : Counted {
    char *start, *mapping;
    size_t size, mapped_size;
    CUmemorytype type;

    bool holds(const void *data, size_t bytes) const {
        return data >= start && static_cast<const char *>(data) + bytes <= start + size;
    }
};

/* Never destroyed, since a program may free its memory while it exits. */
auto &allocations = *new std::map<const void *, Allocation>;
const Allocation *last_found;
size_t used_bytes;
const int device_key = pkey_alloc(0, PKEY_DISABLE_ACCESS);

size_t rounded_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

const Allocation *find(const void *data) {
    if (last_found && last_found->holds(data, 1)) return last_found;
    auto after = allocations.upper_bound(data);
    if (after == allocations.begin() || !std::prev(after)->second.holds(data, 1)) return nullptr;
    return last_found = &std::prev(after)->second;
}

CUresult allocate(void *out, size_t size, CUmemorytype type) {
    DRIVER_CALL_IN_CONTEXT;
    if (size == 0) return CUDA_ERROR_INVALID_VALUE;
    if (size > MEMORY_BYTES - used_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
    size_t usable = rounded_up(size, PAGE_BYTES);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *mapped = mmap(nullptr, usable + PAGE_BYTES, PROT_NONE, flags, -1, 0);
    if (mapped == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    pkey_mprotect(mapped, usable, PROT_READ | PROT_WRITE,
                  type == CU_MEMORYTYPE_DEVICE ? device_key : -1);
    char *start = static_cast<char *>(mapped) + usable - rounded_up(size, ALIGNMENT);
    Allocation &allocation = allocations[start];
    allocation.start = start;
    allocation.mapping = static_cast<char *>(mapped);
    allocation.size = size;
    allocation.mapped_size = usable + PAGE_BYTES;
    allocation.type = type;
    used_bytes += size;
    DeviceAccess access;
    memset(start, POISON, std::min(size, MOST_POISONED_BYTES));
    memcpy(out, &start, sizeof start);
    return CUDA_SUCCESS;
}

/* As in NVIDIA's driver, it waits for the whole device. */
CUresult release(const void *data, CUmemorytype type) {
    DRIVER_CALL;
    auto found = allocations.find(data);
    if (!has_context() || found == allocations.end() || found->second.type != type)
        fail("%p is freed outside its context, twice, or by the wrong function", data);
    finish_all_work();
    munmap(found->second.mapping, found->second.mapped_size);
    used_bytes -= found->second.size;
    last_found = nullptr;
    allocations.erase(found);
    return CUDA_SUCCESS;
}

char *pointer_to(CUdeviceptr address) { return reinterpret_cast<char *>(address); }
} // namespace

bool is_allocated(const void *data, size_t size) {
    const Allocation *allocation = find(data);
    return allocation && allocation->holds(data, size);
}

DeviceAccess::DeviceAccess() {
    if (device_key >= 0) pkey_set(device_key, 0);
}

DeviceAccess::~DeviceAccess() {
    if (device_key >= 0) pkey_set(device_key, PKEY_DISABLE_ACCESS);
}
} // namespace emulator
using namespace emulator;

CUresult cuMemAlloc(CUdeviceptr *out, size_t size) {
    return allocate(out, size, CU_MEMORYTYPE_DEVICE);
}

CUresult cuMemHostAlloc(void **out, size_t size, unsigned) {
    return allocate(out, size, CU_MEMORYTYPE_HOST);
}

CUresult cuMemFree(CUdeviceptr address) {
    return release(pointer_to(address), CU_MEMORYTYPE_DEVICE);
}

CUresult cuMemFreeHost(void *data) { return release(data, CU_MEMORYTYPE_HOST); }

CUresult cuMemGetInfo(size_t *left, size_t *total) {
    DRIVER_CALL_IN_CONTEXT;
    *left = MEMORY_BYTES - used_bytes;
    *total = MEMORY_BYTES;
    return CUDA_SUCCESS;
}

/* Pageable memory is read during the call, as the driver stages it. */
CUresult cuMemcpyAsync(CUdeviceptr to_address, CUdeviceptr from_address, size_t size,
                       CUstream stream) {
    DRIVER_CALL_IN_CONTEXT;
    char *to = pointer_to(to_address), *from = pointer_to(from_address);
    for (const char *data : {to, from})
        if (find(data) && !is_allocated(data, size)) return CUDA_ERROR_INVALID_VALUE;
    if (find(from)) return enqueue(stream, [=] { memcpy(to, from, size); });
    auto staged = std::make_shared<std::vector<char>>(from, from + size);
    return enqueue(stream, [=] { memcpy(to, staged->data(), size); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
    DRIVER_CALL_IN_CONTEXT;
    if (size && !is_allocated(pointer_to(to), size)) return CUDA_ERROR_INVALID_VALUE;
    return enqueue(stream, [=] { memset(pointer_to(to), value, size); });
}

/* Memory that the driver does not know keeps the caller's zeros. */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *asked, void **answers,
                                CUdeviceptr address) {
    DRIVER_CALL;
    const Allocation *allocation = find(pointer_to(address));
    for (unsigned i = 0; allocation && i < count; i++) {
        if (asked[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
            *static_cast<unsigned *>(answers[i]) = allocation->type;
        if (asked[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
            *static_cast<char **>(answers[i]) = allocation->start;
        if (asked[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
            *static_cast<size_t *>(answers[i]) = allocation->size;
    }
    return CUDA_SUCCESS;
}
