/* A warp's part of a convolution's output, as the tensor cores hold it: BANDS of 16 pixels by
 * SPANS of 32 filters. With interleaved weights, a thread has 8 neighbouring channels of each
 * span, in two rows of each band. Accumulators are floats, or ints for INT8. */
#pragma once

#include <type_traits>

#include "cuda/kernels/pieces.cuh"

/* For the partial sums of split-K but the first. It is as long as the widest tile. */
static __device__ const Piece<float> no_bias[64] = {};

template <class Number, int BANDS, int SPANS> struct Fragments {
    using Accumulator = Number;
    static constexpr bool is_integer = std::is_integral_v<Accumulator>;
    static constexpr int rows = BANDS * 2, spans = SPANS;
    static constexpr int count = BANDS * SPANS * 16;
    Accumulator acc[count];

    /* The four sums of one 16 x 8 product. */
    BESRA_DEVICE Accumulator *product(int band, int eighth) {
        return &acc[(band * SPANS * 4 + eighth) * 4];
    }

    BESRA_DEVICE Accumulator &channel(int band, int row, int span, int lane) {
        return product(band, span * 4 + lane / 2)[row * 2 + lane % 2];
    }

    BESRA_DEVICE void clear() {
#pragma unroll
        for (int i = 0; i < count; i++) acc[i] = 0;
    }

    /* `bias` is that of the warp's first filter. */
    BESRA_DEVICE void start(const void *bias) {
#pragma unroll
        for (int span = 0; span < SPANS; span++) {
            const Piece<Accumulator> *mine =
                static_cast<const Piece<Accumulator> *>(bias) + lane_id() % 4 * 2;
            Piece<Accumulator> halves[2] = {mine[span * 8], mine[span * 8 + 1]};
#pragma unroll
            for (int i = 0; i < BANDS * 16; i++)
                channel(i / 16, i / 8 % 2, span, i % 8) = halves[i / 4 % 2].at[i % 4];
        }
    }

    /* `a` is 16 pixels by 32 bytes of the sum; b0 and b1 are its halves for 8 filters. */
    BESRA_DEVICE void multiply(int band, int eighth, const uint4 &a, unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ < 800
        multiply_half(band, eighth, a.x, a.y, b0);
        multiply_half(band, eighth, a.z, a.w, b1);
#else
        Accumulator *d = product(band, eighth);
        if constexpr (is_integer)
            asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
                "{%8,%9}, {%0,%1,%2,%3};"
                : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
        else
            asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
                "{%8,%9}, {%0,%1,%2,%3};"
                : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
#endif
    }

    /* Half as deep, which is all that sm_75 has. */
    BESRA_DEVICE void multiply_half(int band, int eighth, unsigned a0, unsigned a1, unsigned b) {
        Accumulator *d = product(band, eighth);
        if constexpr (is_integer)
            asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%4}, {%6}, {%0,%1};\n"
                "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2,%3}, {%5}, {%6}, {%2,%3};"
                : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                : "r"(a0), "r"(a1), "r"(b));
        else
            asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
                "{%0,%1,%2,%3};"
                : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                : "r"(a0), "r"(a1), "r"(b));
    }

    BESRA_DEVICE void read(int row, int span, Accumulator *values) {
#pragma unroll
        for (int lane = 0; lane < 8; lane++) values[lane] = channel(row / 2, row % 2, span, lane);
    }
};
