/* Pooling, resampling and element-wise ops on maps: a thread makes one piece of one pixel. */
#include "cuda/kernels/any_activation.cuh"

/* Stores the piece that make(pixel, channel) gives. */
template <class P, class Make> BESRA_DEVICE void each_piece(const besra_map_params &p, Make make) {
    await_earlier_kernels();
    unsigned item = abs(p.last_block - (int)blockIdx.x) * blockDim.x + threadIdx.x;
    if (item >= (unsigned)p.item_count) return;
    int pixel = item, channel = take_remainder(pixel, p.pieces) * P::lanes;
    make(pixel, channel).store(p.out.data, pixel * p.out.pitch + channel, p.out.c - channel);
}

template <class P, bool AVERAGE> BESRA_DEVICE void pool(const besra_map_params &p) {
    each_piece<P>(p, [&](int pixel, int channel) {
        Position corner = window_corner(p, pixel);
        int top = max(corner.y, 0), bottom = min(corner.y + p.window.y.size, p.in.h);
        int left = max(corner.x, 0), right = min(corner.x + p.window.x.size, p.in.w);
        float values[P::lanes];
#pragma unroll
        for (int i = 0; i < P::lanes; i++) values[i] = AVERAGE ? 0 : -INFINITY;
        /* Six loads at once; those past the end repeat the last row. */
        for (int y = top, x = left; y < bottom;) {
            P cells[6];
            bool is_new[6];
#pragma unroll
            for (int j = 0; j < 6; j++) {
                is_new[j] = y < bottom;
                cells[j] = P::load(
                    p.in.data, cell_offset(p.in, corner.image, min(y, bottom - 1), x) + channel);
                if (++x == right) {
                    x = left;
                    y++;
                }
            }
#pragma unroll
            for (int i = 0; i < 6 * P::lanes; i++) {
                float cell = cells[i / P::lanes][i % P::lanes], &value = values[i % P::lanes];
                if (AVERAGE) value += is_new[i / P::lanes] ? cell : 0;
                if (!AVERAGE && (cell > value || cell != cell)) value = cell;
            }
        }
#pragma unroll
        for (int i = 0; i < P::lanes; i++)
            if (AVERAGE) values[i] /= float((bottom - top) * (right - left));
        return P::of(values);
    });
}

/* The larger of two, or a NaN if either is one. */
BESRA_DEVICE Piece<half> larger(Piece<half> a, const Piece<half> &b) {
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
#if __CUDA_ARCH__ >= 800
        half2 &pair = reinterpret_cast<half2 &>(a.at[i]);
        pair = __hmax2_nan(pair, reinterpret_cast<const half2 &>(b.at[i]));
#else
        for (int j = i; j < i + 2; j++)
            if (b[j] > a[j] || b[j] != b[j]) a.at[j] = b.at[j];
#endif
    }
    return a;
}

/* With the side fixed, all loads are in flight at once. A cell in the padding becomes the nearest
 * one inside, which is in the window too. */
template <int SIDE> BESRA_DEVICE void square_max_pool(const besra_map_params &p) {
    each_piece<Piece<half>>(p, [&](int pixel, int channel) {
        Position corner = window_corner(p, pixel);
        Piece<half> most;
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; i++) {
            int y = min(max(corner.y + i / SIDE, 0), p.in.h - 1);
            int x = min(max(corner.x + i % SIDE, 0), p.in.w - 1);
            Piece<half> cell =
                Piece<half>::load(p.in.data, cell_offset(p.in, corner.image, y, x) + channel);
            most = i ? larger(most, cell) : cell;
        }
        return most;
    });
}

BESRA_DEVICE void max_pool_of_int8(const besra_map_params &p) {
    each_piece<Piece<int8_t>>(p, [&](int pixel, int channel) {
        Position corner = window_corner(p, pixel);
        int bottom = min(corner.y + p.window.y.size, p.in.h);
        int right = min(corner.x + p.window.x.size, p.in.w);
        uint4 most = {0x80808080, 0x80808080, 0x80808080, 0x80808080};
        for (int y = max(corner.y, 0); y < bottom; y++) {
            for (int x = max(corner.x, 0); x < right; x++) {
                uint4 cell = *reinterpret_cast<const uint4 *>(
                    static_cast<const int8_t *>(p.in.data) +
                    (cell_offset(p.in, corner.image, y, x) + channel));
                most = {__vmaxs4(most.x, cell.x), __vmaxs4(most.y, cell.y),
                        __vmaxs4(most.z, cell.z), __vmaxs4(most.w, cell.w)};
            }
        }
        return same_bits<Piece<int8_t>>(most);
    });
}

BESRA_DEVICE void quantise_halves(const besra_map_params &p) {
    each_piece<Int8Vector<8>>(p, [&](int pixel, int channel) {
        Piece<half> in = Piece<half>::load(p.in.data, pixel * p.in.pitch + channel);
        float values[8];
#pragma unroll
        for (int i = 0; i < 8; i++) values[i] = in[i];
        flag_if_not_finite<8>(p.not_finite, pixel, values, p.out.c - channel);
        return quantise_vector<8>(values, p.inverse_scale);
    });
}

template <class P> BESRA_DEVICE void upsample(const besra_map_params &p) {
    each_piece<P>(p, [&](int pixel, int channel) {
        Position at = output_position(p, pixel);
        return P::load(p.in.data, cell_offset(p.in, at.image, at.y / p.window.y.stride,
                                              at.x / p.window.x.stride) +
                                      channel);
    });
}

template <class P> BESRA_DEVICE void resample(const besra_map_params &p) {
    each_piece<P>(p, [&](int pixel, int channel) {
        Position at = output_position(p, pixel);
        float sums[P::lanes] = {};
        for (int row = 0; row < p.window.y.size; row++) {
#pragma unroll 2
            for (int column = 0; column < p.window.x.size; column++) {
                besra_tap y = p.down[at.y * p.window.y.size + row];
                besra_tap x = p.across[at.x * p.window.x.size + column];
                P cell = P::load(p.in.data,
                                 cell_offset(p.in, at.image, y.position, x.position) + channel);
                float weight = y.weight * x.weight;
#pragma unroll
                for (int i = 0; i < P::lanes; i++) sums[i] += weight != 0 ? weight * cell[i] : 0;
            }
        }
        return P::of(sums);
    });
}

template <class P> BESRA_DEVICE void combine(const besra_map_params &p) {
    each_piece<P>(p, [&](int pixel, int channel) {
        P in = P::load(p.in.data, pixel * p.in.pitch + channel), other = in;
        if (p.kind != BESRA_COMBINE_NONE)
            other = P::load(p.other.data, pixel * p.other.pitch + channel);
        float values[P::lanes];
#pragma unroll
        for (int i = 0; i < P::lanes; i++) {
            values[i] = p.kind == BESRA_COMBINE_NONE  ? in[i]
                        : p.kind == BESRA_COMBINE_ADD ? in[i] + other[i]
                                                      : in[i] * other[i];
        }
        activate_anyhow(p.activation, values);
        return P::of(values);
    });
}

#define KERNEL(name, ...)                                                                          \
    BESRA_KERNEL(BESRA_CUDA_BLOCK) name(const besra_map_params p) { __VA_ARGS__(p); }
#define WINDOW_KERNELS(suffix, ...)                                                                \
    KERNEL(max_pool_##suffix, pool<__VA_ARGS__, false>)                                            \
    KERNEL(average_pool_##suffix, pool<__VA_ARGS__, true>)                                         \
    KERNEL(upsample_##suffix, upsample<__VA_ARGS__>)
WINDOW_KERNELS(f32x4, Piece<float>)
WINDOW_KERNELS(f32, Piece<float, 1>)
WINDOW_KERNELS(f16x8, Piece<half>)
WINDOW_KERNELS(f16, Piece<half, 1>)
KERNEL(max_pool_2x2, square_max_pool<2>)
KERNEL(max_pool_3x3, square_max_pool<3>)
KERNEL(max_pool_5x5, square_max_pool<5>)
KERNEL(max_pool_int8, max_pool_of_int8)
KERNEL(upsample_int8, upsample<Piece<int8_t>>)
KERNEL(quantise, quantise_halves)
KERNEL(resample_f32x4, resample<Piece<float>>)
KERNEL(resample_f16x8, resample<Piece<half>>)
KERNEL(combine_f32x4, combine<Piece<float>>)
KERNEL(combine_f16x8, combine<Piece<half>>)
