/* A warp's part of a convolution's output, as the tensor cores hold it: BANDS of 16 pixels by
 * SPANS of 32 filters. With interleaved weights, a thread has 8 neighbouring channels of each
 * span, in two rows of each band. Sums are floats, or ints for INT8. */
#pragma once

#include <type_traits>

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/pieces.cuh"

template <class Sum, int BANDS, int SPANS, int BATCH = 4, bool STEPS = std::is_integral_v<Sum>>
struct Fragments {
    static constexpr bool is_whole = std::is_integral_v<Sum>;
    using Ends = Eight<STEPS>;
    static constexpr int count = BANDS * SPANS * 16;
    Sum sums[count];

    /* The four sums of one 16 x 8 product. */
    BESRA_DEVICE Sum *product(int band, int eighth) {
        return &sums[(band * SPANS * 4 + eighth) * 4];
    }

    BESRA_DEVICE Sum &channel(int band, int row, int span, int lane) {
        return product(band, span * 4 + lane / 2)[row * 2 + lane % 2];
    }

    /* `bias` is that of the warp's first filter, or NULL for zeros. */
    BESRA_DEVICE void start(const float *bias) {
#pragma unroll
        for (int span = 0; span < SPANS; span++) {
            Piece<Sum> halves[2] = {};
#pragma unroll
            for (int i = 0; i < 2; i++)
                if (bias) halves[i] = Piece<Sum>::load(bias, span * 32 + lane_id() % 4 * 8 + i * 4);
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
        Sum *d = product(band, eighth);
        if constexpr (is_whole)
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
        Sum *d = product(band, eighth);
        if constexpr (is_whole)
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

    BESRA_DEVICE void read(int row, int span, Sum *values) {
#pragma unroll
        for (int lane = 0; lane < 8; lane++) values[lane] = channel(row / 2, row % 2, span, lane);
    }

    /* Sums are finished a batch of pieces at a time, in a loop: code that runs only once is slow
     * to fetch. Piece i is span i % SPANS of row i / SPANS. */
    static constexpr int batch = count / 8 < BATCH ? count / 8 : BATCH, batches = count / 8 / batch;

    /* Where this thread's sums go. The filter is the warp's first. */
    struct Outputs {
        const besra_conv_params &p;
        int first_channel, room;
        int pixels[BANDS * 2]; /* Negative for none. */
        /* Of the batch that is finished next. */
        int batch_pixels[batch];
        uint4 residual[batch];

        BESRA_DEVICE Outputs(const besra_conv_params &params, int group, int filter) : p(params) {
            filter += lane_id() % 4 * 8;
            first_channel = group * p.filters + filter, room = p.filters - filter;
        }

        static BESRA_DEVICE int channel_of(int number, int i) {
            return ((SPANS > batch ? number * batch % SPANS : 0) + i % SPANS) * 32;
        }

        BESRA_DEVICE half *place(const besra_map &map, int pixel) const {
            return static_cast<half *>(map.data) + (unsigned)(pixel * map.pitch + first_channel);
        }

        BESRA_DEVICE unsigned offset(const besra_map &map, int pixel, int channel) const {
            return pixel * map.pitch + first_channel + channel;
        }

        BESRA_DEVICE void begin_batch(int number) {
#pragma unroll
            for (int i = 0; i < batch * batches; i++)
                if (i < batch || i / batch == number) batch_pixels[i % batch] = pixels[i / SPANS];
#pragma unroll
            for (int i = 0; i < batch; i++) residual[i] = {};
            if (!p.residual.data) return;
#pragma unroll
            for (int i = 0; i < batch; i++)
                if (batch_pixels[i] >= 0 && channel_of(number, i) < room)
                    residual[i] =
                        STEPS ? Ends::load_residual(
                                    p, offset(p.residual, batch_pixels[i], channel_of(number, i)))
                              : *reinterpret_cast<const uint4 *>(
                                    place(p.residual, batch_pixels[i]) + channel_of(number, i));
        }

        /* Call it early, to have the residual arrive while the sums are made. */
        BESRA_DEVICE void begin() {
            begin_batch(0);
            if (!p.residual.data) return;
#pragma unroll
            for (int i = batch; i < batch * batches; i++)
                if (pixels[i / SPANS] >= 0 && i % SPANS * 32 < room)
                    asm volatile("prefetch.global.L2 [%0];" ::"l"(
                        STEPS ? (const void *)Ends::residual_at(
                                    p, offset(p.residual, pixels[i / SPANS], i % SPANS * 32))
                              : place(p.residual, pixels[i / SPANS]) + i % SPANS * 32));
        }
    };

    /* The moves are opaque, or the compiler would put the sums in memory to index them. */
    BESRA_DEVICE void read_later_batch(int number, Sum (&x)[batch * 8]) {
#pragma unroll
        for (int known = 1; known < batches; known++) {
            if (known != number) continue;
#pragma unroll
            for (int i = 0; i < batch * 8; i++) {
                int row = (known * batch + i / 8) / SPANS, span = (known * batch + i / 8) % SPANS;
                Sum sum = channel(row / 2, row % 2, span, i % 8);
                if constexpr (is_whole)
                    asm volatile("mov.b32 %0, %1;" : "=r"(x[i]) : "r"(sum));
                else
                    asm volatile("mov.f32 %0, %1;" : "=f"(x[i]) : "f"(sum));
            }
        }
    }

    template <class P>
    static BESRA_DEVICE void store_batch(const Outputs &to, int number, const P (&pieces)[batch]) {
        const besra_conv_params &p = to.p;
        auto place = [&](int i) {
            return static_cast<typename P::Element *>(p.out.data) +
                   to.offset(p.out, to.batch_pixels[i], 0) + to.channel_of(number, i);
        };
#pragma unroll
        for (int i = 0; i < batch; i++)
            if (to.batch_pixels[i] >= 0 && to.channel_of(number, i) + 8 <= to.room)
                pieces[i].store(place(i), 0, 8);
        if (p.filters % 8 == 0) return;
#pragma unroll
        for (int i = 0; i < batch; i++) {
            int room = to.room - to.channel_of(number, i);
            if (to.batch_pixels[i] >= 0 && (unsigned)room < 8) pieces[i].store(place(i), 0, room);
        }
    }

    /* Activates, adds the residual and stores, after to.begin(). */
    BESRA_DEVICE void finish(Outputs &to) {
        const besra_conv_params &p = to.p;
        Sum raw[batch * 8];
#pragma unroll
        for (int i = 0; i < batch; i++) read(i / SPANS, i % SPANS, raw + i * 8);
#pragma unroll 1
        for (int number = 0;;) {
            float x[batch * 8];
#pragma unroll
            for (int i = 0; i < batch; i++)
                scale_eight(p, to.first_channel + to.channel_of(number, i), raw + i * 8, x + i * 8);
            activate<half>(p.activation, x);
            if (p.residual.data) {
#pragma unroll
                for (int i = 0; i < batch; i++) Ends::add_residual(p, to.residual[i], x + i * 8);
                activate_piecewise(p.after_residual, x);
            }
            if (STEPS && p.out_inverse_step) {
                Piece<int8_t, 8> pieces[batch];
#pragma unroll
                for (int i = 0; i < batch; i++)
                    pieces[i] = count_steps<8>(x + i * 8, p.out_inverse_step);
                store_batch(to, number, pieces);
            } else {
                Piece<half> pieces[batch];
#pragma unroll
                for (int i = 0; i < batch; i++) pieces[i] = Piece<half>::of(x + i * 8);
                store_batch(to, number, pieces);
            }
            if (++number == batches) return;
            to.begin_batch(number);
            read_later_batch(number, raw);
        }
    }

    /* All of that, for a warp whose rows are the pixels from `pixel` on. */
    BESRA_DEVICE void finish(const besra_conv_params &p, int pixel, int group, int filter) {
        Outputs outputs(p, group, filter);
#pragma unroll
        for (int row = 0; row < BANDS * 2; row++) {
            int mine = pixel + row * 8 + lane_id() / 4;
            outputs.pixels[row] = mine < p.pixels ? mine : -1;
        }
        outputs.begin();
        finish(outputs);
    }
};
