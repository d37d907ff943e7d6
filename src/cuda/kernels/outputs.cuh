/* From a convolution's sums on the tensor cores to its output: scale, activation, residual, store.
 */
#pragma once

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/fragments.cuh"

/* Those steps for N pieces, each of eight channels of a pixel. With STEPS, the residual and the
 * output may be INT8, and values are counted in the output's steps from the activation on. */
template <int N, bool STEPS> struct Eights {
    const besra_conv_params &p;
    float x[N * 8];
    uint4 residual[N];

    BESRA_DEVICE bool has_steps_in_residual() const { return STEPS && p.residual_scale; }
    BESRA_DEVICE bool has_steps_in_output() const { return STEPS && p.out_inverse_scale; }

    template <class P>
    static BESRA_DEVICE P *place(const besra_map &map, int pixel, int channel, int more = 0) {
        return reinterpret_cast<P *>(static_cast<typename P::Element *>(map.data) +
                                     (unsigned)(pixel * map.pitch + channel) + more);
    }

    /* For each piece i that is_real(i): channel + more(i) of pixels[i]. */
    template <class More, class IsReal>
    BESRA_DEVICE void load_residual(const int *pixels, int channel, More more, IsReal is_real) {
        if (has_steps_in_residual()) {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (is_real(i))
                    reinterpret_cast<Steps<8> &>(residual[i]) =
                        *place<Steps<8>>(p.residual, pixels[i], channel, more(i));
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (is_real(i))
                    residual[i] = *reinterpret_cast<const uint4 *>(
                        place<Piece<half>>(p.residual, pixels[i], channel, more(i)));
        }
    }

    BESRA_DEVICE void scale(int piece, int channel, int more = 0) {
        const float4 *scales = reinterpret_cast<const float4 *>(p.scale + channel + more);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float4 scale = __ldg(scales + half);
            float *four = x + piece * 8 + half * 4;
            four[0] *= scale.x, four[1] *= scale.y, four[2] *= scale.z, four[3] *= scale.w;
        }
    }

    BESRA_DEVICE void activate_and_add() {
        float gain = has_steps_in_output() ? p.out_inverse_scale : 1;
        if (STEPS)
            activate_to_steps(p.activation, p.out_inverse_scale, x);
        else
            activate<half>(p.activation, x);
        if (!p.residual.data) return;
        if (has_steps_in_residual()) {
#pragma unroll
            for (int i = 0; i < N * 2; i++)
                add_steps(x + i * 4, (&residual[i / 2].x)[i % 2], p.residual_scale * gain);
        } else {
#pragma unroll
            for (int i = 0; i < N * 8; i += 2) {
                float2 pair = __half22float2(reinterpret_cast<const half2 *>(residual)[i / 2]);
                x[i] += pair.x * gain, x[i + 1] += pair.y * gain;
            }
        }
        besra_activation after = p.after_residual;
        if (after.kind == BESRA_ACT_CLAMP) after.a *= gain, after.b *= gain;
        activate_piecewise(after, x);
    }

    /* `room` is the output's channels from `channel` on. */
    template <class P, class More>
    BESRA_DEVICE void store_as(const int *pixels, int channel, More more, int room) const {
        P pieces[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            pieces[i] = P::of(x + i * 8);
            if (pixels[i] >= 0 && more(i) + 8 <= room)
                *place<P>(p.out, pixels[i], channel, more(i)) = pieces[i];
        }
        if (p.filters % 8 == 0) return;
#pragma unroll
        for (int i = 0; i < N; i++)
            if (pixels[i] >= 0 && (unsigned)(room - more(i)) < 8)
                pieces[i].store(place<P>(p.out, pixels[i], channel, more(i)), 0, room - more(i));
    }

    template <class More>
    BESRA_DEVICE void store(const int *pixels, int channel, More more, int room) const {
        if (STEPS && p.not_finite.of_image) {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (pixels[i] >= 0)
                    flag_if_not_finite<8>(p.not_finite, pixels[i], x + i * 8,
                                          p.not_finite.channels - channel - more(i));
        }
        if (has_steps_in_output())
            store_as<Steps<8>>(pixels, channel, more, room);
        else
            store_as<Piece<half>>(pixels, channel, more, room);
    }
};

/* Where a thread's sums go. They are finished a batch of pieces at a time, in a loop: code that
 * runs only once is slow to fetch. Piece i is span i % spans of row i / spans. */
template <class Sums, int BATCH = 4, bool STEPS = Sums::is_whole> struct Outputs {
    static constexpr int rows = Sums::rows, spans = Sums::spans;
    static constexpr int batch = rows * spans < BATCH ? rows * spans : BATCH;
    static constexpr int batches = rows * spans / batch;

    const besra_conv_params &p;
    int first_channel, room;
    int pixels[rows]; /* Negative for none. */
    /* Of the batch that is finished next. */
    int batch_pixels[batch];
    Eights<batch, STEPS> eights;

    /* The filter is the warp's first. */
    BESRA_DEVICE Outputs(const besra_conv_params &params, int group, int filter)
        : p(params), eights{params} {
        filter += lane_id() % 4 * 8;
        first_channel = group * p.filters + filter, room = p.filters - filter;
    }

    /* In channels: from the thread's first to a batch's, and from that to a piece's. */
    static BESRA_DEVICE int to_batch(int number) {
        return spans > batch ? number * batch % spans * 32 : 0;
    }
    static BESRA_DEVICE int to_piece(int i) { return i % spans * 32; }

    BESRA_DEVICE void begin_batch(int number) {
#pragma unroll
        for (int i = 0; i < batch * batches; i++)
            if (i < batch || i / batch == number) batch_pixels[i % batch] = pixels[i / spans];
        if (p.residual.data)
            eights.load_residual(
                batch_pixels, first_channel + to_batch(number), to_piece, [&](int i) {
                    return batch_pixels[i] >= 0 && to_piece(i) < room - to_batch(number);
                });
    }

    /* Call it early, to have the residual arrive while the sums are made. */
    BESRA_DEVICE void begin() {
        begin_batch(0);
        if (!p.residual.data) return;
        /* The four threads of a row each ask for another span. */
        int size = eights.has_steps_in_residual() ? 1 : 2, more = lane_id() % 4 * 24;
#pragma unroll
        for (int i = batch; i < batch * batches; i++) {
            int row = i / spans, span = i % spans;
            if ((span % 4 == 0 || i == batch) && pixels[row] >= 0 &&
                span * 32 + more < min(room, spans * 32))
                asm volatile("prefetch.global.L2 [%0];" ::"l"(
                    static_cast<const char *>(p.residual.data) +
                    (size_t)(unsigned)(pixels[row] * p.residual.pitch + first_channel + span * 32 +
                                       more) *
                        size));
        }
    }

    /* The moves are opaque, or the compiler would put the sums in memory to index them. */
    BESRA_DEVICE void read_batch(Sums &sums, int known) {
#pragma unroll
        for (int i = 0; i < batch * 8; i++) {
            int row = (known * batch + i / 8) / spans, span = (known * batch + i / 8) % spans;
            auto sum = sums.channel(row / 2, row % 2, span, i % 8);
            if constexpr (Sums::is_whole)
                asm volatile("cvt.rn.f32.s32 %0, %1;" : "=f"(eights.x[i]) : "r"(sum));
            else if (known == 0)
                eights.x[i] = sum;
            else
                asm volatile("mov.f32 %0, %1;" : "=f"(eights.x[i]) : "f"(sum));
        }
    }

    /* After begin(). */
    BESRA_DEVICE void finish(Sums &sums) {
        read_batch(sums, 0);
#pragma unroll 1
        for (int number = 0;;) {
            int channel = first_channel + to_batch(number);
#pragma unroll
            for (int i = 0; i < batch; i++)
                if (Sums::is_whole) eights.scale(i, channel, to_piece(i));
            eights.activate_and_add();
            eights.store(batch_pixels, channel, to_piece, room - to_batch(number));
            if (++number == batches) return;
            begin_batch(number);
#pragma unroll
            for (int known = 1; known < batches; known++)
                if (known == number) read_batch(sums, known);
        }
    }
};
