/* What nvcc gives every .cu file, as far as the kernels use it. One thread runs at a time, so
 * atomics and fences are plain code. */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <type_traits>

#include "block.h"
#include "cuda_fp16.h"

#define __device__
#define __forceinline__ inline
#define __builtin_assume(fact)
#define __grid_constant__

#define threadIdx (emulator::place.thread)
#define blockIdx (emulator::place.block)
#define blockDim (emulator::place.block_size)
#define gridDim (emulator::place.grid_size)

/* The linker's names for the ends of .bss. */
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace emulator {
template <class Parameters, auto BODY> constexpr Kernel kernel_of(int most_threads) {
    return {.body = [](const void *p) { BODY(*static_cast<const Parameters *>(p)); },
            .parameter_size = sizeof(Parameters),
            .most_threads = most_threads,
            .shared_start = __bss_start,
            .shared_end = _end};
}

template <class T> T value_of_lane(unsigned mask, T value, int source) {
    Shuffle operands = {.source = source};
    memcpy(&operands.value, &value, sizeof value);
    in_warp(mask, shuffle, &operands);
    memcpy(&value, &operands.result, sizeof value);
    return value;
}

inline int lane() { return place.thread.x % WARP_SIZE; }

template <class T, class U> T exchange(T *at, U value) {
    T old = *at;
    *at = value;
    return old;
}
} // namespace emulator

struct alignas(8) uint2 {
    unsigned x, y;
};
struct alignas(16) uint4 {
    unsigned x, y, z, w;
};
struct alignas(16) float4 {
    float x, y, z, w;
};

inline void __syncthreads() { emulator::barrier(false); }
inline int __syncthreads_count(int vote) { return emulator::barrier(vote); }
inline int __syncthreads_or(int vote) { return emulator::barrier(vote) != 0; }
inline void __threadfence() {}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    unsigned operand = vote != 0;
    emulator::in_warp(mask, emulator::ballot, &operand);
    return operand;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline void __syncwarp() { __ballot_sync(~0u, 0); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = emulator::WARP_SIZE) {
    return emulator::value_of_lane(mask, value, emulator::lane() & -width | source & (width - 1));
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits) {
    return __shfl_sync(mask, value, emulator::lane() ^ bits);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int distance) {
    int lane = emulator::lane();
    return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane);
}

/* A comparison with a NaN gives the other number. */
inline float emulated_min(float a, float b) { return a < b || b != b ? a : b; }
inline float emulated_max(float a, float b) { return a > b || b != b ? a : b; }
#define fminf emulated_min
#define fmaxf emulated_max

template <class A, class B> std::common_type_t<A, B> min(A a, B b) {
    return a < b || b != b ? a : b;
}
template <class A, class B> std::common_type_t<A, B> max(A a, B b) {
    return a > b || b != b ? a : b;
}

template <class T, class U> T atomicExch(T *at, U value) { return emulator::exchange(at, value); }
template <class T, class U> T atomicAdd(T *at, U value) { return atomicExch(at, *at + value); }
template <class T, class U> T atomicOr(T *at, U value) { return atomicExch(at, *at | value); }
template <class T> T atomicMin(T *at, T value) { return atomicExch(at, min(*at, value)); }
template <class T> T atomicMax(T *at, T value) { return atomicExch(at, max(*at, value)); }
inline unsigned atomicInc(unsigned *at, unsigned last) {
    return atomicExch(at, *at >= last ? 0 : *at + 1);
}

template <class T> T __ldg(const T *at) { return *at; }
template <class T> T __ldcg(const T *at) { return *at; }
template <class T> void __stcg(T *at, T value) { *at = value; }
inline size_t __cvta_generic_to_shared(const void *at) {
    return static_cast<const char *>(at) - emulator::dynamic_shared();
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }

#define __expf expf
#define __powf powf
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

inline int __float2int_rn(float x) {
    return x != x ? 0 : (int)min(max(rint((double)x), (double)INT32_MIN), (double)INT32_MAX);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    uint64_t bytes = (uint64_t)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (bytes >> (selector >> i * 4 & 7) * 8 & 0xff) << i * 8;
    return result;
}

inline int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
    return sum;
}

inline unsigned __vmaxs4(unsigned a, unsigned b) {
    unsigned result = 0;
    for (int shift = 0; shift < 32; shift += 8)
        result |= (unsigned)(uint8_t)max((int8_t)(a >> shift), (int8_t)(b >> shift)) << shift;
    return result;
}

#include "ptx.h"
