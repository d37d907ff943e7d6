/* What every kernel needs. */
#pragma once

#include "cuda/params.h"

#define BESRA_KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define BESRA_DEVICE __device__ __forceinline__

/* From sm_90, a kernel may start before the one ahead of it ends. Every kernel calls this before
 * it touches anything but constants; and none marks activations __restrict__, which would let
 * their loads move above it. */
BESRA_DEVICE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

constexpr unsigned WHOLE_WARP = 0xffffffffu;

BESRA_DEVICE int lane_id() { return threadIdx.x % 32; }

/* Returns the remainder, and leaves the quotient. */
BESRA_DEVICE int take_remainder(int &value, const besra_divisor &by) {
    int quotient = (__umulhi(value, by.multiplier) + value) >> by.shift;
    int remainder = value - quotient * by.value;
    value = quotient;
    return remainder;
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
