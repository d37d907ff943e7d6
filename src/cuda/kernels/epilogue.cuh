/* The epilogue of the tensor cores' convolutions: scale, activation, residual, and store. It goes
 * from registers straight to global memory, since interleaved weights leave each thread 16
 * neighbouring bytes of a pixel. */
#pragma once

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/fragments.cuh"

/* The epilogue of N pieces, each of eight channels of a pixel. With INT8_MAPS, the residual and the
 * output may be INT8, and values are in units of the output's scale from the activation on. */
template <int N, bool INT8_MAPS> struct VectorEpilogue {
    const besra_conv_params &p;
    float x[N * 8];
    uint4 residual[N];

    BESRA_DEVICE bool has_int8_residual() const { return INT8_MAPS && p.residual_scale; }
    BESRA_DEVICE bool has_int8_output() const { return INT8_MAPS && p.out_inverse_scale; }

    template <class P>
    static BESRA_DEVICE P *place(const besra_map &map, int pixel, int channel, int extra = 0) {
        return reinterpret_cast<P *>(static_cast<typename P::Element *>(map.data) +
                                     (unsigned)(pixel * map.pitch + channel) + extra);
    }

    /* For each piece i that is_real(i): channel + extra(i) of pixels[i]. */
    template <class More, class IsReal>
    BESRA_DEVICE void load_residual(const int *pixels, int channel, More extra, IsReal is_real) {
        if (has_int8_residual()) {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (is_real(i))
                    reinterpret_cast<Int8Vector<8> &>(residual[i]) =
                        *place<Int8Vector<8>>(p.residual, pixels[i], channel, extra(i));
        } else {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (is_real(i))
                    residual[i] = *reinterpret_cast<const uint4 *>(
                        place<Piece<half>>(p.residual, pixels[i], channel, extra(i)));
        }
    }

    BESRA_DEVICE void scale(int piece, int channel, int extra = 0) {
        const float4 *scales = reinterpret_cast<const float4 *>(p.scale + channel + extra);
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float4 scale = __ldg(scales + half);
            float *four = x + piece * 8 + half * 4;
            four[0] *= scale.x;
            four[1] *= scale.y;
            four[2] *= scale.z;
            four[3] *= scale.w;
        }
    }

    BESRA_DEVICE void activate_and_add() {
        float gain = has_int8_output() ? p.out_inverse_scale : 1;
        if (INT8_MAPS)
            activate_and_scale(p.activation, p.out_inverse_scale, x);
        else
            activate<half>(p.activation, x);
        if (!p.residual.data) return;
        if (has_int8_residual()) {
#pragma unroll
            for (int i = 0; i < N * 2; i++)
                add_dequantised(x + i * 4, (&residual[i / 2].x)[i % 2], p.residual_scale * gain);
        } else {
#pragma unroll
            for (int i = 0; i < N * 8; i += 2) {
                float2 pair = __half22float2(reinterpret_cast<const half2 *>(residual)[i / 2]);
                x[i] += pair.x * gain;
                x[i + 1] += pair.y * gain;
            }
        }
        besra_activation after = p.after_residual;
        if (after.kind == BESRA_ACT_CLAMP) {
            after.a *= gain;
            after.b *= gain;
        }
        activate_piecewise(after, x);
    }

    /* `capacity` is the output's channels from `channel` on. */
    template <class P, class More>
    BESRA_DEVICE void store_as(const int *pixels, int channel, More extra, int capacity) const {
        P pieces[N];
#pragma unroll
        for (int i = 0; i < N; i++) {
            pieces[i] = P::of(x + i * 8);
            if (pixels[i] >= 0 && extra(i) + 8 <= capacity)
                *place<P>(p.out, pixels[i], channel, extra(i)) = pieces[i];
        }
        if (p.filters % 8 == 0) return;
#pragma unroll
        for (int i = 0; i < N; i++)
            if (pixels[i] >= 0 && (unsigned)(capacity - extra(i)) < 8)
                pieces[i].store(place<P>(p.out, pixels[i], channel, extra(i)), 0,
                                capacity - extra(i));
    }

    template <class More>
    BESRA_DEVICE void store(const int *pixels, int channel, More extra, int capacity) const {
        if (INT8_MAPS && p.not_finite.of_image) {
#pragma unroll
            for (int i = 0; i < N; i++)
                if (pixels[i] >= 0)
                    flag_if_not_finite<8>(p.not_finite, pixels[i], x + i * 8,
                                          p.not_finite.channels - channel - extra(i));
        }
        if (has_int8_output())
            store_as<Int8Vector<8>>(pixels, channel, extra, capacity);
        else
            store_as<Piece<half>>(pixels, channel, extra, capacity);
    }
};

/* A thread's whole epilogue. It takes its accumulators a batch of pieces at a time, in a loop: code
 * that runs only once is slow to fetch. Piece i is span i % spans of row i / spans. */
template <class Accumulators, int BATCH = 4, bool INT8_MAPS = Accumulators::is_integer>
struct Epilogue {
    static constexpr int rows = Accumulators::rows, spans = Accumulators::spans;
    static constexpr int batch = rows * spans < BATCH ? rows * spans : BATCH;
    static constexpr int batches = rows * spans / batch;

    const besra_conv_params &p;
    int first_channel, capacity;
    int pixels[rows]; /* Negative for none. */
    /* Of the batch that comes next. */
    int batch_pixels[batch];
    VectorEpilogue<batch, INT8_MAPS> vectors;

    /* The filter is the warp's first. */
    BESRA_DEVICE Epilogue(const besra_conv_params &params, int group, int filter)
        : p(params), vectors{params} {
        filter += lane_id() % 4 * 8;
        first_channel = group * p.filters + filter, capacity = p.filters - filter;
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
            vectors.load_residual(
                batch_pixels, first_channel + to_batch(number), to_piece, [&](int i) {
                    return batch_pixels[i] >= 0 && to_piece(i) < capacity - to_batch(number);
                });
    }

    /* Call it early, to have the residual arrive during the main loop. */
    BESRA_DEVICE void begin() {
        begin_batch(0);
        if (!p.residual.data) return;
        /* The four threads of a row each ask for another span. */
        int size = vectors.has_int8_residual() ? 1 : 2, extra = lane_id() % 4 * 24;
#pragma unroll
        for (int i = batch; i < batch * batches; i++) {
            int row = i / spans, span = i % spans;
            if ((span % 4 == 0 || i == batch) && pixels[row] >= 0 &&
                span * 32 + extra < min(capacity, spans * 32))
                asm volatile("prefetch.global.L2 [%0];" ::"l"(
                    static_cast<const char *>(p.residual.data) +
                    (size_t)(unsigned)(pixels[row] * p.residual.pitch + first_channel + span * 32 +
                                       extra) *
                        size));
        }
    }

    /* The moves are opaque, or the compiler would put the accumulators in memory to index them. */
    BESRA_DEVICE void read_batch(Accumulators &acc, int known) {
#pragma unroll
        for (int i = 0; i < batch * 8; i++) {
            int row = (known * batch + i / 8) / spans, span = (known * batch + i / 8) % spans;
            auto sum = acc.channel(row / 2, row % 2, span, i % 8);
            if constexpr (Accumulators::is_integer)
                asm volatile("cvt.rn.f32.s32 %0, %1;" : "=f"(vectors.x[i]) : "r"(sum));
            else if (known == 0)
                vectors.x[i] = sum;
            else
                asm volatile("mov.f32 %0, %1;" : "=f"(vectors.x[i]) : "f"(sum));
        }
    }

    /* After begin(). */
    BESRA_DEVICE void run(Accumulators &acc) {
        read_batch(acc, 0);
#pragma unroll 1
        for (int number = 0;;) {
            int channel = first_channel + to_batch(number);
#pragma unroll
            for (int i = 0; i < batch; i++)
                if (Accumulators::is_integer) vectors.scale(i, channel, to_piece(i));
            vectors.activate_and_add();
            vectors.store(batch_pixels, channel, to_piece, capacity - to_batch(number));
            if (++number == batches) return;
            begin_batch(number);
#pragma unroll
            for (int known = 1; known < batches; known++)
                if (known == number) read_batch(acc, known);
        }
    }
};
