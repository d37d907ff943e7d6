/* PTX for wgmma: one warpgroup multiplies 64 pixels by N filters, 32 bytes of K at a time. Both
 * operands are in shared memory, and the accumulators lie in registers as those of mma.sync do. */
#pragma once

#include "cuda/kernels/common.cuh"

/* The high word of a matrix descriptor (PTX ISA, "Matrix Descriptor Format"). Rows are swizzled,
 * and of 64 or 128 bytes. The swizzle follows the address, so an operand may start at any row. */
BESRA_DEVICE unsigned descriptor_layout(int row_bytes, unsigned bytes_per_8_rows) {
    return (row_bytes == 128 ? 1u : 2u) << 30 | bytes_per_8_rows / 16;
}

BESRA_DEVICE uint64_t descriptor(unsigned address_over_16, unsigned rows) {
    return (uint64_t)rows << 32 | address_over_16;
}

BESRA_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
BESRA_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> BESRA_DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

/* Keeps the compiler from moving a use of the accumulators across this point. */
template <int N> BESRA_DEVICE void fence_accumulators(float (&acc)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+f"(acc[i])::"memory");
}

template <int N> BESRA_DEVICE void fence_accumulators(int (&acc)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+r"(acc[i])::"memory");
}

// clang-format off
#define PLACES_16 "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17"
#define PLACES_32 PLACES_16 \
    ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33 "
#define PLACES_64 PLACES_32 \
    ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, " \
    "%51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65 "
#define PLACES_128 PLACES_64 \
    ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, " \
    "%83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, " \
    "%100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, " \
    "%114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, " \
    "%128, %129 "
#define SUMS_4(as, i) as(d[i]), as(d[i + 1]), as(d[i + 2]), as(d[i + 3])
#define SUMS_16(as, i) SUMS_4(as, i), SUMS_4(as, i + 4), SUMS_4(as, i + 8), SUMS_4(as, i + 12)
#define SUMS_32(as, i) SUMS_16(as, i), SUMS_16(as, i + 16)
#define SUMS_64(as, i) SUMS_32(as, i), SUMS_32(as, i + 32)
#define SUMS_128(as, i) SUMS_64(as, i), SUMS_64(as, i + 64)
/* The operands pass as outputs only so that they come first in the numbering. */
#define PRODUCT(filters, count, types, flags, as) \
    if constexpr (N == filters) \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #filters types " {" PLACES_##count \
                     "}, %0, %1, " flags ";" : "+l"(a), "+l"(b), SUMS_##count(as, 0))
#define PRODUCTS(...) \
    PRODUCT(32, 16, __VA_ARGS__); PRODUCT(64, 32, __VA_ARGS__); \
    PRODUCT(128, 64, __VA_ARGS__); PRODUCT(256, 128, __VA_ARGS__)
// clang-format on

template <int N> BESRA_DEVICE void wgmma(float *d, uint64_t a, uint64_t b) {
    PRODUCTS("k16.f32.f16.f16", "1, 1, 1, 0, 0", "+f");
}

template <int N> BESRA_DEVICE void wgmma(int *d, uint64_t a, uint64_t b) {
    PRODUCTS("k32.s32.s8.s8", "1", "+r");
}
