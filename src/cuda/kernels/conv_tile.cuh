/* One block's tile of a convolution as an implicit GEMM on tensor cores: pixels by filters, summed
 * over taps and channels in slices of 64. In shared memory, a slice of the pixels or of the filters
 * is swizzled rows of 128 bytes. A stage starts with one of the filters. */
#pragma once

#include "cuda/kernels/epilogue.cuh"
#include "cuda/kernels/split_k.cuh"
#include "cuda/tiles.h"

BESRA_DEVICE uint4 ldmatrix_x4(unsigned address) {
    uint4 m;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
                 : "r"(address)
                 : "memory");
    return m;
}

/* From sm_80. The rest of the 16 bytes become zero. */
BESRA_DEVICE void copy_async(unsigned to, const void *from, int bytes) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
}

/* All 16 or none, which takes a third of the instructions. */
BESRA_DEVICE void copy_async_or_zeros(unsigned to, const void *from, bool wanted) {
    asm volatile("{\n.reg .pred zeros;\nsetp.eq.u32 zeros, %2, 0;\n"
                 "cp.async.cg.shared.global [%0], [%1], 16, zeros;\n}" ::"r"(to),
                 "l"(from), "r"((unsigned)wanted)
                 : "memory");
}

/* Warps tile the block's output WARPS_K times over, and those of one warp tile each take a part of
 * every slice: CUTLASS's sliced-K. A warp's tile is then larger, and so reads less of the shared
 * memory for the same work. */
template <class Accumulator, int PIXELS, int FILTERS, int WARPS_M, int WARPS_N, int WARPS_K = 1>
struct ConvTile {
    static constexpr int tile_warps = WARPS_M * WARPS_N, threads = tile_warps * WARPS_K * 32;
    static constexpr int bands = PIXELS / WARPS_M / 16, spans = FILTERS / WARPS_N / 32;
    static constexpr int quarters = 4 / WARPS_K; /* Of a slice, for each warp. */
    static constexpr int pixel_loads = PIXELS * 8 / threads, filter_loads = FILTERS * 8 / threads;
    static constexpr int pixel_count = PIXELS, filter_bytes = FILTERS * 128;
    using Accumulators = Fragments<Accumulator, bands, spans>;

    const besra_conv_params &p;
    int first_pixel, group, first_filter, first_slice, slice_count;
    const uint4 *weights;

    BESRA_DEVICE explicit ConvTile(const besra_conv_params &params) : p(params) {
        int tile = blockIdx.x;
        group = take_remainder(tile, p.filter_tiles);
        first_pixel = abs(p.last_pixel_tile - tile) * PIXELS;
        first_filter = take_remainder(group, p.group_tiles) * FILTERS;
        first_slice = blockIdx.y * p.slices_per_split;
        slice_count = min(p.slices_per_split, p.slices - first_slice);
        size_t row = ((size_t)group * p.slices + first_slice) * p.padded_filters + first_filter;
        weights = static_cast<const uint4 *>(p.weights) + row * 8 + threadIdx.x;
    }

    static BESRA_DEVICE unsigned taps_inside(const besra_window_axis &axis, int corner, int size) {
        unsigned bits = 0;
        if (axis.dilation == 1) {
            int first = min(max(-corner, 0), 16), end = max(min(size - corner, axis.size), first);
            return (1u << end) - (1u << first);
        }
#pragma unroll 1
        for (int tap = 0; tap < axis.size; tap++)
            bits |= ((unsigned)(corner + tap * axis.dilation) < (unsigned)size) << tap;
        return bits;
    }

    /* Of a thread's first piece, within a slice of the pixels. */
    static BESRA_DEVICE unsigned piece_place() {
        return threadIdx.x / 8 * 128 + (threadIdx.x % 8 ^ threadIdx.x / 8 % 8) * 16;
    }

    static BESRA_DEVICE unsigned filter_place(int i) { return (threadIdx.x + i * threads) * 16; }

    /* Calls copy(i, source) for each of this thread's pieces of the next slice. */
    template <class Copy> BESRA_DEVICE void copy_next_filters(Copy copy) {
#pragma unroll
        for (int i = 0; i < filter_loads; i++) copy(i, weights + i * threads);
        weights += p.padded_filters * 8;
    }

    static BESRA_DEVICE int warp_pixel() {
        return threadIdx.x / 32 % tile_warps / WARPS_N * bands * 16;
    }
    static BESRA_DEVICE int warp_filter() { return threadIdx.x / 32 % WARPS_N * spans * 32; }
    static BESRA_DEVICE int warp_k() { return WARPS_K > 1 ? threadIdx.x / 32 / tile_warps : 0; }

    /* Of what a thread points the tensor cores to, for its first band and `shift` rows on. */
    static BESRA_DEVICE unsigned row_place(unsigned shift) {
        unsigned row = lane_id() % 16 + shift;
        return (warp_pixel() + row) * 128 + (lane_id() / 16 ^ row % 8) * 16;
    }

    /* A quarter of a slice, in registers. */
    struct Operands {
        uint4 pixels[bands], filters[spans * 2];

        /* `row_of(band, turn)` is the address of a band's row, with `k_offset` xored in. */
        template <class RowOf> BESRA_DEVICE void load(unsigned stage, int quarter, RowOf row_of) {
            unsigned lane = lane_id(), k_offset = (quarter + warp_k() * quarters) * 32;
            unsigned b =
                (warp_filter() + lane / 16 * 8 + lane % 8) * 128 + (lane / 8 % 2 ^ lane % 8) * 16;
#pragma unroll
            for (int i = 0; i < bands; i++) pixels[i] = ldmatrix_x4(row_of(i, k_offset));
#pragma unroll
            for (int i = 0; i < spans * 2; i++)
                filters[i] = ldmatrix_x4(stage + (b ^ k_offset) + i * 2048);
        }
    };

    BESRA_DEVICE void start(Accumulators &acc) const {
        acc.start(blockIdx.y || warp_k()
                      ? (const void *)no_bias
                      : p.bias + group * p.padded_filters + first_filter + warp_filter());
    }

    /* False but in the last block to arrive, which then has the totals. */
    template <class Part> BESRA_DEVICE bool reduce_split_k(Part &acc) const {
        constexpr int vectors = Part::count / 4;
        float4 *parts = reinterpret_cast<float4 *>(p.partials) +
                        (size_t)blockIdx.x * gridDim.y * vectors * threads + threadIdx.x;
        Accumulator *s = acc.acc;
#pragma unroll
        for (int i = 0; i < vectors; i++)
            __stcg(parts + (blockIdx.y * vectors + i) * threads, bits_of_four(s + i * 4));
        if (!is_last_to_arrive(p)) return false;
        acc.clear();
        constexpr int loads_in_flight = 16;
        constexpr int together = BESRA_MIN(BESRA_MAX(loads_in_flight / vectors, 1), 4);
#pragma unroll together
        for (int split = 0; split < (int)gridDim.y; split++) {
#pragma unroll
            for (int i = 0; i < vectors; i++)
                add_four(s + i * 4, __ldcg(parts + (split * vectors + i) * threads));
        }
        return true;
    }

    template <class Part> BESRA_DEVICE void run_epilogue(Part &acc) const {
        int pixel = first_pixel + warp_pixel() + warp_k() * (bands / WARPS_K) * 16;
        if (gridDim.y > 1 && !reduce_split_k(acc)) return;
        Epilogue<Part> epilogue(p, group, first_filter + warp_filter());
#pragma unroll
        for (int row = 0; row < Part::rows; row++) {
            int mine = pixel + row * 8 + lane_id() / 4;
            epilogue.pixels[row] = mine < p.pixels ? mine : -1;
        }
        epilogue.begin();
        epilogue.run(acc);
    }

    /* Sliced-K: the warps of one warp tile each add up some of its bands, through the stages'
     * memory. */
    BESRA_DEVICE void sliced_k_epilogue(const Accumulators &acc, float4 *shared) const {
        Fragments<Accumulator, bands / WARPS_K, spans> own;
        constexpr int vectors = own.count / 4;
        auto partial = [&](int to, int distance) {
            return shared + ((distance - 1) * WARPS_K + to) * vectors * tile_warps * 32 +
                   threadIdx.x % (tile_warps * 32);
        };
        own.clear();
        __syncthreads();
#pragma unroll
        for (int i = 0; i < WARPS_K * vectors; i++) {
            const float *s = acc.acc + i * 4;
            int to = i / vectors;
            if (to != warp_k())
                partial(to, (to - warp_k()) & (WARPS_K - 1))[i % vectors * tile_warps * 32] = {
                    s[0], s[1], s[2], s[3]};
#pragma unroll
            for (int j = 0; j < 4; j++)
                if (to == warp_k()) own.acc[i % vectors * 4 + j] = s[j];
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < (WARPS_K - 1) * vectors; i++) {
            float4 part = partial(warp_k(), 1 + i / vectors)[i % vectors * tile_warps * 32];
            float *s = own.acc + i % vectors * 4;
            s[0] += part.x;
            s[1] += part.y;
            s[2] += part.z;
            s[3] += part.w;
        }
        run_epilogue(own);
    }
};
