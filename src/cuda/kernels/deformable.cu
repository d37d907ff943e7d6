/* Deformable attention. Neighbouring threads of a warp share one head of one query, in two phases.
 * First each has a point: it works out the weight, the place, and the shares of the four cells
 * around that. Then each has a piece of the channels, and adds up the cells of some of the points.
 * Shared memory takes the points from the one phase to the other. */
#include <float.h>

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/early_start.cuh"
#include "cuda/token_params.h"

/* The load of a number of either real type. It has no branch and no conversion, so that the next
 * load need not wait for it. A half comes with the rest of its word. */
struct RealLoad {
    const char *address;
    bool is_half;
    unsigned word = __float_as_uint(1);

    BESRA_DEVICE RealLoad(const besra_token_tensor &of, int offset)
        : is_half(of.type == BESRA_F16) {
        address = static_cast<const char *>(of.data) + (int64_t)offset * (is_half ? 2 : 4);
    }

    BESRA_DEVICE int skew() const { return reinterpret_cast<uintptr_t>(address) % 4; }

    /* An absent tensor gives 1. */
    BESRA_DEVICE void start() {
        if (address) word = *reinterpret_cast<const unsigned *>(address - skew());
    }

    BESRA_DEVICE float finish() const {
        float narrow = __ushort_as_half(word >> 8 * skew());
        return is_half ? narrow : __uint_as_float(word);
    }
};

/* Along one axis. A cell outside the map is replaced by one inside, which counts for nothing. */
struct Neighbours {
    int first, distance;
    float shares[2];

    BESRA_DEVICE Neighbours(float place, int size) {
        float at = (place + 1) * size * 0.5f - 0.5f, low = floorf(at), last = size - 1;
        shares[0] = low >= 0 && low <= last ? 1 - (at - low) : 0;
        shares[1] = low >= -1 && low < last ? at - low : 0;
        first = (int)fminf(fmaxf(low, 0), last);
        distance = low >= 0 && low < last;
    }
};

/* A thread loads the cells of POINTS at once. */
template <class P, int POINTS> struct DeformableRow {
    using Element = typename P::Element;

    struct alignas(16) Cells {
        const Element *first;
        int across, down;
    };
    struct Point {
        Cells cells;
        Piece<float> shares;
    };

    const besra_deformable_params &p;
    int threads, thread, row, image, query, head;
    bool is_real; /* Threads past the end repeat the last row, since the shuffles need them. */
    float largest, total, sums[P::lanes];

    BESRA_DEVICE DeformableRow(const besra_deformable_params &params) : p(params) {
        threads = p.channel_threads * p.point_threads;
        thread = threadIdx.x & threads - 1;
        int64_t own_row = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) >> __popc(threads - 1);
        is_real = own_row < p.row_count;
        image = row = is_real ? (int)own_row : p.row_count - 1;
        head = take_remainder(image, p.heads);
        query = take_remainder(image, p.queries);
    }

    BESRA_DEVICE RealLoad load_of(const besra_token_tensor &of, int point, int axis = 0) const {
        const int32_t *strides = of.strides;
        return RealLoad(of, image * strides[0] + query * strides[1] + head * strides[2] +
                                point * strides[3] + axis * strides[4]);
    }

    /* An online softmax, since a row may have more points than threads. */
    BESRA_DEVICE float exponentiate(float logit, bool is_point) {
        float top = fmaxf(largest, logit);
        for (int distance = threads / 2; distance; distance /= 2)
            top = fmaxf(top, __shfl_xor_sync(WHOLE_WARP, top, distance));
        float factor = fast_exp(largest - top), weight = fast_exp(logit - top);
        largest = top;
        total = total * factor + (is_point ? weight : 0);
#pragma unroll
        for (int i = 0; i < P::lanes; i++) sums[i] *= factor;
        return weight;
    }

    /* Threads past the last point repeat it, with no weight. */
    BESRA_DEVICE Point locate(int wanted) {
        int point = min(wanted, p.point_count - 1), number = 0;
#pragma unroll
        for (int i = 1; i < BESRA_DEFORMABLE_LEVELS; i++)
            number += i < p.level_count && p.levels[i].first_point <= point;
        const besra_sampled_level &level = p.levels[number];
        const int32_t *strides = level.map.strides;
        int width = level.width, height = level.height, across = strides[2], down = strides[1];
        const Element *map =
            static_cast<const Element *>(level.map.data) + (image * strides[0] + head * strides[3]);
        RealLoad given = load_of(p.weights, point);
        RealLoad loads[2][4] = {
#define LOADS(axis)                                                                                \
    {load_of(level.places, point - level.first_point, axis), load_of(p.factors[0], point, axis),   \
     load_of(p.factors[1], point, axis), load_of(p.term, point, axis)}
            LOADS(0), LOADS(1)};
        start_next_and_await_earlier_kernels();
        given.start();
#pragma unroll
        for (int i = 0; i < 8; i++) loads[i / 4][i % 4].start();

        auto place = [&](const RealLoad *of) {
            float product = of[0].finish() * of[1].finish() * of[2].finish();
            return fmaf(p.gain, product, fmaf(p.term_gain, of[3].finish(), p.shift));
        };
        float weight = given.finish(), x = place(loads[0]), y = place(loads[1]);
        if (p.takes_logits) weight = exponentiate(weight, wanted == point);
        if (wanted != point) weight = 0;
        if (isnan(x + y)) weight = NAN;
        Neighbours columns(x, width), lines(y, height);
        Point found = {{map + (lines.first * down + columns.first * across),
                        columns.distance * across, lines.distance * down}};
#pragma unroll
        for (int i = 0; i < 4; i++)
            found.shares.at[i] = weight * lines.shares[i / 2] * columns.shares[i % 2];
        return found;
    }

    BESRA_DEVICE void add_points(const Point *points, int count, int channel) {
        int own = thread >> __popc(p.channel_threads - 1);
#pragma unroll 1
        for (; own < count; own += POINTS * p.point_threads) {
            P cells[POINTS][4];
#pragma unroll
            for (int i = 0; i < POINTS; i++) {
                Cells at = points[min(own + i * p.point_threads, count - 1)].cells;
#pragma unroll
                for (int corner = 0; corner < 4; corner++)
                    cells[i][corner] = *reinterpret_cast<const P *>(
                        at.first + (channel + corner % 2 * at.across + corner / 2 * at.down));
            }
#pragma unroll
            for (int i = 0; i < POINTS; i++) {
                Piece<float> shares = {};
                if (own + i * p.point_threads < count)
                    shares = points[own + i * p.point_threads].shares;
#pragma unroll
                for (int j = 0; j < 4 * P::lanes; j++)
                    sums[j % P::lanes] +=
                        shares[j / P::lanes] * cells[i][j / P::lanes][j % P::lanes];
            }
        }
    }

    BESRA_DEVICE void store(int channel) {
        for (int distance = threads / 2; distance; distance /= 2) {
            total += __shfl_xor_sync(WHOLE_WARP, total, distance);
            if (distance < p.channel_threads) continue;
#pragma unroll
            for (int i = 0; i < P::lanes; i++)
                sums[i] += __shfl_xor_sync(WHOLE_WARP, sums[i], distance);
        }
        float factor = p.takes_logits ? fast_inverse(total) : 1;
#pragma unroll
        for (int i = 0; i < P::lanes; i++) sums[i] *= factor;
        if (is_real && thread < p.channel_threads && channel < p.depth)
            P::of(sums).store(p.out.data, row * p.depth + channel, P::lanes);
    }

    BESRA_DEVICE void run() {
        __shared__ Point points[BESRA_ROW_BLOCK];
#pragma unroll 1
        for (int start = 0; start < p.depth; start += p.channel_threads * P::lanes) {
            int channel = start + (thread & p.channel_threads - 1) * P::lanes;
            largest = -FLT_MAX;
            total = 0;
#pragma unroll
            for (int i = 0; i < P::lanes; i++) sums[i] = 0;
#pragma unroll 1
            for (int first = 0; first < p.point_count; first += threads) {
                points[threadIdx.x] = locate(first + thread);
                __syncwarp();
                if (channel < p.depth)
                    add_points(points + threadIdx.x - thread, min(p.point_count - first, threads),
                               channel);
                __syncwarp();
            }
            store(channel);
        }
    }
};

#define KERNEL(suffix, ...)                                                                        \
    BESRA_KERNEL(BESRA_ROW_BLOCK, 5)                                                               \
    deformable_##suffix(const __grid_constant__ besra_deformable_params p) {                       \
        DeformableRow<__VA_ARGS__>(p).run();                                                       \
    }
KERNEL(f16x8_in_threes, Piece<half>, 3)
KERNEL(f16x8, Piece<half>, 2)
KERNEL(f32x4, Piece<float>, 2)
KERNEL(f16, Piece<half, 1>, 2)
KERNEL(f32, Piece<float, 1>, 2)
