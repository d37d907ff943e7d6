/* A warp's part of a convolution's output, as the tensor cores hold it: BANDS of 16 pixels by
 * SPANS of 32 filters. With interleaved weights, a thread has 8 neighbouring channels of each
 * span, in two rows of each band. */
#pragma once

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/pieces.cuh"

template <int BANDS, int SPANS> struct Fragments {
    static constexpr int count = BANDS * SPANS * 16;
    float sums[count];

    /* The four sums of one 16 x 8 product. */
    BESRA_DEVICE float *product(int band, int eighth) {
        return &sums[(band * SPANS * 4 + eighth) * 4];
    }

    BESRA_DEVICE float &channel(int band, int row, int span, int lane) {
        return product(band, span * 4 + lane / 2)[row * 2 + lane % 2];
    }

    /* `bias` is that of the warp's first filter, or NULL for zeros. */
    BESRA_DEVICE void start(const float *bias) {
#pragma unroll
        for (int span = 0; span < SPANS; span++) {
            Piece<float> halves[2] = {};
#pragma unroll
            for (int i = 0; i < 2; i++)
                if (bias)
                    halves[i] = Piece<float>::load(bias, span * 32 + lane_id() % 4 * 8 + i * 4);
#pragma unroll
            for (int i = 0; i < BANDS * 16; i++)
                channel(i / 16, i / 8 % 2, span, i % 8) = halves[i / 4 % 2][i % 4];
        }
    }

    /* `a` is 16 pixels by 16 of the sum; b0 and b1 are its halves for 8 filters. */
    BESRA_DEVICE void multiply(int band, int eighth, const uint4 &a, unsigned b0, unsigned b1) {
        float *d = product(band, eighth);
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, "
            "{%8,%9}, {%0,%1,%2,%3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
    }

    /* Half as deep, which is all that sm_75 has. */
    BESRA_DEVICE void multiply_half(int band, int eighth, unsigned a0, unsigned a1, unsigned b) {
        float *d = product(band, eighth);
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
            "{%0,%1,%2,%3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a0), "r"(a1), "r"(b));
    }

    /* Activates, adds the residual and stores. The pixel and the filter are the warp's first. */
    BESRA_DEVICE void finish(const besra_conv_params &p, int pixel, int group, int filter) {
        pixel += lane_id() / 4;
        filter += lane_id() % 4 * 8;
        int room = p.filters - filter, first_channel = group * p.filters + filter;
        activate(p.activation, sums);
        if (p.residual.data) {
#pragma unroll
            for (int i = 0; i < BANDS * 2 * SPANS; i++) {
                int row = i / SPANS, span = i % SPANS;
                Piece<half> residual = {};
                if (pixel + row * 8 < p.pixels && span * 32 < room)
                    residual =
                        Piece<half>::load(p.residual.data, (pixel + row * 8) * p.residual.pitch +
                                                               first_channel + span * 32);
#pragma unroll
                for (int lane = 0; lane < 8; lane++)
                    channel(row / 2, row % 2, span, lane) += residual[lane];
            }
            activate_piecewise(p.after_residual, sums);
        }
#pragma unroll
        for (int i = 0; i < BANDS * 2 * SPANS; i++) {
            int row = i / SPANS, span = i % SPANS;
            float values[8];
#pragma unroll
            for (int lane = 0; lane < 8; lane++)
                values[lane] = channel(row / 2, row % 2, span, lane);
            if (pixel + row * 8 < p.pixels && span * 32 < room)
                Piece<half>::of(values).store(
                    p.out.data, (pixel + row * 8) * p.out.pitch + first_channel + span * 32,
                    room - span * 32);
        }
    }
};
