/* What every kernel needs. */
#pragma once

#include "cuda/params.h"

#define BESRA_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define BESRA_DEVICE __device__ __forceinline__

/* It only saves a copy of the parameters, and Pascal does not have it. */
#if __CUDA_ARCH__ < 700
#undef __grid_constant__
#define __grid_constant__
#endif

/* From sm_90, a kernel may start before the one ahead of it ends. Every kernel calls this before
 * it touches anything but constants; and none marks activations __restrict__, which would let
 * their loads move above it. */
BESRA_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* A network's weights outgrow the cache, so each layer would otherwise start by waiting for them.
 * `threads` of each block share the work. */
template <class Params> BESRA_DEVICE void prefetch_later_weights(const Params &p, int threads) {
    constexpr int span = __CUDA_ARCH__ >= 900 ? 4096 : 64;
    int blocks = gridDim.x * gridDim.y, block = blockIdx.y * gridDim.x + blockIdx.x;
    int64_t first =
        span == 64 ? (int64_t)block * threads + threadIdx.x : (int64_t)threadIdx.x * blocks + block;
    for (int64_t at = first * span; at < p.later_weight_bytes;
         at += (int64_t)blocks * threads * span) {
#if __CUDA_ARCH__ >= 900
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(p.later_weights + at),
                     "r"(min(span, p.later_weight_bytes - (int)at)));
#else
        asm volatile("prefetch.global.L2 [%0];" ::"l"(p.later_weights + at));
#endif
    }
}

constexpr unsigned WHOLE_WARP = 0xffffffffu;

BESRA_DEVICE int lane_id() { return threadIdx.x % 32; }

/* Returns the remainder, and leaves the quotient. */
BESRA_DEVICE int take_remainder(int &value, const besra_divisor &by) {
    return besra_take_remainder(&value, &by);
}

struct Position {
    int image, y, x;
};

template <class Params> BESRA_DEVICE Position output_position(const Params &p, int pixel) {
    int x = take_remainder(pixel, p.out_width), y = take_remainder(pixel, p.out_height);
    return {pixel, y, x};
}

/* The input cell that an output pixel's first tap reads. */
template <class Params> BESRA_DEVICE Position window_corner(const Params &p, int pixel) {
    Position at = output_position(p, pixel);
    return {at.image, at.y * p.window.y.stride - p.window.y.pad_before,
            at.x * p.window.x.stride - p.window.x.pad_before};
}

BESRA_DEVICE bool is_inside(const besra_map &map, int y, int x) {
    return (unsigned)y < (unsigned)map.h && (unsigned)x < (unsigned)map.w;
}

/* In elements. Unsigned, so that a cell in the padding may wrap around. */
BESRA_DEVICE unsigned cell_offset(const besra_map &map, int image, int y, int x) {
    return (((unsigned)image * map.h + y) * map.w + x) * map.pitch;
}
