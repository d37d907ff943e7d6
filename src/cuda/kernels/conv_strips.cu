/* FP16 depthwise convolution with a square window, in which a thread makes a strip of neighbouring
 * pixels for a few channels. Each cell is then loaded and converted once for all the windows of a
 * row that hold it. There is no shared memory: a block's threads have the rows of one strip, and
 * the L1 cache serves what they share. Sums go in the order of conv_depthwise.cu, whose weights
 * these are too. */
#include "cuda/direct_tiles.h"
#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/early_start.cuh"
#include "cuda/kernels/halves.cuh"
#include "cuda/kernels/hold.cuh"

template <int SIDE, int STRIDE, int LANES, int WIDTH, int HEIGHT> struct Strip {
    using Cell = Halves<LANES>;
    static constexpr int span = (WIDTH - 1) * STRIDE + SIDE;
    static constexpr int lines = (HEIGHT - 1) * STRIDE + SIDE;

    besra_conv_params p;
    Position first; /* In the output. */
    int top, left;  /* Of its windows, in the input. */
    int channel;
    bool is_real;
    float sums[HEIGHT][WIDTH * LANES];

    BESRA_DEVICE Strip(const besra_strip_params &params) : p(params.conv) {
        first.image = blockIdx.x * blockDim.x + threadIdx.x;
        int piece = take_remainder(first.image, params.group_pieces);
        first.y = take_remainder(first.image, params.strips_down) * HEIGHT;
        first.x = take_remainder(first.image, params.strips_across) * WIDTH;
        piece += take_remainder(first.image, params.groups) * params.group_pieces.value;
        top = first.y * STRIDE - p.window.y.pad_before;
        left = first.x * STRIDE - p.window.x.pad_before;
        is_real = piece * LANES < p.out.c && first.image < p.out.n;
        channel = is_real ? piece * LANES : 0;
        auto bias = Piece<float, LANES>::load(p.bias, channel);
#pragma unroll
        for (int i = 0; i < HEIGHT * WIDTH * LANES; i++)
            sums[i / (WIDTH * LANES)][i % (WIDTH * LANES)] = bias[i % LANES];
    }

    BESRA_DEVICE void load_weights(int row, Cell (&weights)[SIDE]) const {
#pragma unroll
        for (int i = 0; i < SIDE; i++)
            weights[i] = Cell::load(static_cast<const half *>(p.weights) + channel +
                                    (int64_t)p.padded_filters * (row * SIDE + i));
    }

    BESRA_DEVICE void load_line(int line, Cell (&cells)[span]) const {
        int y = top + line;
        const half *cell = static_cast<const half *>(p.in.data) + channel +
                           (int64_t)((first.image * p.in.h + y) * p.in.w + left) * p.in.pitch;
        unsigned width = (unsigned)y < (unsigned)p.in.h ? p.in.w : 0;
#pragma unroll
        for (int i = 0; i < span; i++)
            cells[i] = Cell::load(cell + (int64_t)p.in.pitch * i, (unsigned)(left + i) < width);
    }

    static BESRA_DEVICE void convert(const Cell (&cells)[span], float (&numbers)[span][LANES]) {
#pragma unroll
        for (int i = 0; i < span * LANES; i++)
            numbers[i / LANES][i % LANES] = cells[i / LANES][i % LANES];
    }

    BESRA_DEVICE void multiply(int y, const float (&line)[span][LANES],
                               const Cell (&weights)[SIDE]) {
#pragma unroll
        for (int tap = 0; tap < SIDE; tap++) {
#pragma unroll
            for (int i = 0; i < WIDTH * LANES; i++)
                sums[y][i] += line[i / LANES * STRIDE + tap][i % LANES] * weights[tap][i % LANES];
        }
    }

    BESRA_DEVICE void store(int y) {
        if (first.y + y >= p.out.h) return;
        int pixel = (first.image * p.out.h + first.y + y) * p.out.w + first.x;
        int count = p.out.w - first.x;
        activate<half>(p.activation, sums[y]);
        if (p.residual.data) {
#pragma unroll
            for (int x = 0; x < WIDTH; x++) {
                auto residual = Piece<half, LANES>::load(
                    p.residual.data, (pixel + min(x, count - 1)) * p.residual.pitch + channel);
#pragma unroll
                for (int i = 0; i < LANES; i++) sums[y][x * LANES + i] += residual[i];
            }
            activate_piecewise(p.after_residual, sums[y]);
        }
#pragma unroll
        for (int x = 0; x < WIDTH; x++)
            if (x < count)
                Piece<half, LANES>::of(sums[y] + x * LANES)
                    .store(p.out.data, (pixel + x) * p.out.pitch + channel, p.out.c - channel);
    }

    /* For a map that is bound by arithmetic: a line of the input at a time. */
    BESRA_DEVICE void run_by_lines() {
        await_earlier_kernels();
        if (!is_real) return;
#pragma unroll 1
        for (int line = 0; line < lines; line++) {
            Cell cells[span], weights[SIDE];
            float numbers[span][LANES];
            load_line(line, cells);
            convert(cells, numbers);
#pragma unroll
            for (int y = 0; y < HEIGHT; y++) {
                if (HEIGHT > 1 && (unsigned)(line - y * STRIDE) >= SIDE) continue;
                load_weights(line - y * STRIDE, weights);
                multiply(y, numbers, weights);
            }
        }
#pragma unroll
        for (int y = 0; y < HEIGHT; y++) store(y);
    }

    /* For one that is bound by latency: all loads are in flight at once, and the weights arrive
     * while the kernel ahead still runs. */
    BESRA_DEVICE void run_at_once() {
        Cell cells[lines][span], weights[SIDE][SIDE];
#pragma unroll
        for (int row = 0; row < SIDE; row++) load_weights(row, weights[row]);
        hold(p.in.data, p.in.h, p.in.w, p.in.pitch, top, left);
        hold(p.out.h, p.out.w, p.out.c);
        hold_epilogue(p);
        await_earlier_kernels();
        if (!is_real) return;
#pragma unroll
        for (int line = 0; line < lines; line++) load_line(line, cells[line]);
#pragma unroll
        for (int line = 0; line < lines; line++) {
            float numbers[span][LANES];
            convert(cells[line], numbers);
#pragma unroll
            for (int y = 0; y < HEIGHT; y++)
                if ((unsigned)(line - y * STRIDE) < SIDE)
                    multiply(y, numbers, weights[line - y * STRIDE]);
        }
#pragma unroll
        for (int y = 0; y < HEIGHT; y++) store(y);
    }
};

#define KERNEL(way, side, stride, lanes, width, height, blocks, ...)                               \
    BESRA_KERNEL(BESRA_STRIP_BLOCK, blocks)                                                        \
    strips_##side##s##stride##_##lanes##x##width##x##height##_##way(                               \
        const __grid_constant__ besra_strip_params p) {                                            \
        start_next_if_early(p.conv);                                                               \
        Strip<side, stride, lanes, width, height>(p).run_##way();                                  \
    }
BESRA_STRIPS(KERNEL)
