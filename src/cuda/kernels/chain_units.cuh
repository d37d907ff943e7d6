/* One unit of a chain's layer: a warp's sums over the planes in shared memory, and their epilogue.
 * chain.cuh describes the whole. */
#pragma once

#include "cuda/chain_params.h"
#include "cuda/kernels/conv_tile.cuh"
#include "cuda/kernels/max_pieces.cuh"

template <class T> BESRA_DEVICE T &in_shared(unsigned address) {
    extern __shared__ __align__(128) char chain_memory[];
    return *reinterpret_cast<T *>(chain_memory + address);
}

/* As the instructions that take a shared address want it. */
BESRA_DEVICE unsigned shared_window(unsigned address) {
    return (unsigned)__cvta_generic_to_shared(&in_shared<char>(0)) + address;
}

BESRA_DEVICE unsigned table_entry(unsigned table, int index) {
    return in_shared<uint16_t>(table + index * 2) * BESRA_PIECE_BYTES;
}

/* Opaque, or the compiler would keep what each kind of unit derives from it in registers
 * throughout. */
BESRA_DEVICE int local_lane() {
    unsigned thread;
    asm volatile("mov.u32 %0, %1;" : "=r"(thread) : "r"(threadIdx.x));
    return thread % 32;
}

struct Cell {
    int y, x;
};

BESRA_DEVICE Cell divide(unsigned number, const besra_small_divisor &by) {
    unsigned quotient = number * by.multiplier >> BESRA_SMALL_DIVISOR_SHIFT;
    return {(int)quotient, (int)(number - quotient * by.value)};
}

BESRA_DEVICE unsigned cell_place(const besra_chain_box &box, Cell at) {
    return box.address + at.y * box.line_bytes + at.x * box.cell_bytes + (at.x & 1) * box.odd_bytes;
}

/* In the map. */
BESRA_DEVICE Cell box_corner(const besra_chain_box &box, Position tile) {
    return {tile.y * box.step_y - box.top, tile.x * box.step_x - box.left};
}

/* A thread's results: ROWS cells of a column, from `first` down. In each it has a P of neighbouring
 * channels for each of SPANS, which lie 32 apart from `channel` on. */
template <class P, int ROWS, int SPANS> struct Results {
    const besra_chain_layer &layer;
    Cell first;
    int channel;
    P pieces[ROWS][SPANS];

    BESRA_DEVICE Results(const besra_chain_layer &of, Cell patch, int first_channel)
        : layer(of), first{patch.y, patch.x + local_lane() / 4}, channel(first_channel) {}

    /* The next layer's padding is zeros, and not what this one makes of its own. */
    BESRA_DEVICE void clear_outside_map(Cell corner) {
        const besra_chain_box &box = layer.box;
        int margins =
            corner.y | corner.x | box.last_inner_top - corner.y | box.last_inner_left - corner.x;
        if (margins >= 0) return;
        unsigned lines =
            (unsigned)(corner.x + first.x) < (unsigned)box.map_width ? box.map_height : 0;
#pragma unroll
        for (int i = 0; i < ROWS * SPANS; i++)
            if ((unsigned)(corner.y + first.y + i / SPANS) >= lines)
                pieces[i / SPANS][i % SPANS] = P{};
    }

    BESRA_DEVICE void keep() const {
        const besra_chain_box &box = layer.box;
        int kept = channel - layer.first_kept;
        unsigned place = cell_place(box, first) + (kept >> 3) * box.plane_bytes + (kept & 7) * 2;
#pragma unroll
        for (int span = 0; span < SPANS; span++) {
            bool is_kept =
                first.x < box.width & (unsigned)(kept + span * 32) < (unsigned)layer.kept_count;
            int rows = is_kept ? box.height - first.y : 0;
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                if (row < rows)
                    in_shared<P>(place + span * 4 * box.plane_bytes + row * box.line_bytes) =
                        pieces[row][span];
        }
    }

    BESRA_DEVICE void store(int image, Cell corner) const {
        const besra_chain_box &box = layer.box;
        unsigned lines = max(min(box.step_y, box.map_height - corner.y - box.top), 0);
        unsigned columns = max(min(box.step_x, box.map_width - corner.x - box.left), 0);
        if ((unsigned)(first.x - box.left) >= columns) lines = 0;
        int line = image * box.map_height + corner.y + first.y;
        char *to = layer.out + (int64_t)line * layer.out_line_bytes +
                   ((corner.x + first.x) * layer.out_pixel_bytes + channel * 2);
        unsigned stored = channel - layer.first_stored;
#pragma unroll
        for (int row = 0; row < ROWS; row++, to += layer.out_line_bytes) {
#pragma unroll
            for (int span = 0; span < SPANS; span++)
                if ((unsigned)(first.y + row - box.top) < lines &
                    stored + span * 32 < (unsigned)layer.stored_count)
                    *reinterpret_cast<P *>(to + span * 64) = pieces[row][span];
        }
    }

    BESRA_DEVICE void write(Position tile) {
        Cell corner = box_corner(layer.box, tile);
        if (layer.stored_count) store(tile.image, corner);
        if (!layer.kept_count) return;
        clear_outside_map(corner);
        keep();
    }
};

/* Where a cell reads, from the table's entries on. One past the box reads as the nearest inside. */
BESRA_DEVICE unsigned read_place(const besra_chain_box &box, Cell at, int line_bytes,
                                 int cell_bytes) {
    return min(at.y, box.height - 1) * line_bytes + min(at.x, box.width - 1) * cell_bytes;
}

BESRA_DEVICE unsigned source_place(const besra_chain_layer &layer, Cell at) {
    return read_place(layer.box, at, layer.source_line_bytes, layer.source_cell_bytes);
}

/* BANDS by FILTERS, as the tensor cores hold them. With interleaved weights, a thread
 * has neighbouring channels: 8 of each span of 32 filters, or 4 of 16. */
template <int BANDS, int FILTERS> struct Sums {
    static constexpr int bands = BANDS, filters = FILTERS, warps = 1;
    static constexpr int eighths = FILTERS / 8, spans = (FILTERS + 31) / 32;
    static constexpr int lanes = FILTERS / spans / 4, count = BANDS * FILTERS / 2;
    using Words = std::conditional_t<lanes == 8, uint4, uint2>;
    Fragments<float, 1, (count + 15) / 16> all;

    BESRA_DEVICE float *product(int band, int eighth) {
        return all.product(0, band * eighths + eighth);
    }
    BESRA_DEVICE float &value(int row, int span, int lane) {
        return product(row / 2, span * 4 + lane / 2)[row % 2 * 2 + lane % 2];
    }
    BESRA_DEVICE float (&values())[count] { return reinterpret_cast<float(&)[count]>(all.acc); }

    BESRA_DEVICE void multiply(int band, int eighth, const uint4 &a, unsigned b0, unsigned b1) {
        all.multiply(0, band * eighths + eighth, a, b0, b1);
    }

    static BESRA_DEVICE int first_channel(int group) {
        return group * FILTERS + local_lane() % 4 * lanes;
    }

    /* Also gives the addresses that this thread points ldmatrix to. */
    BESRA_DEVICE void start(const besra_chain_layer &layer, Cell patch, unsigned (&rows)[BANDS]) {
        all.clear();
#pragma unroll
        for (int band = 0; band < BANDS; band++)
            rows[band] = shared_window(
                source_place(layer, {patch.y + band * BESRA_BAND_LINES + local_lane() / 8 % 2,
                                     patch.x + local_lane() % 8}));
    }

    /* Starting the sums with it would cost moves in the main loop. */
    BESRA_DEVICE void add_bias(const besra_chain_layer &layer, int channel) {
#pragma unroll
        for (int span = 0; span < spans; span++) {
            auto bias = in_shared<Piece<float, lanes>>(layer.bias + (channel + span * 32) * 4);
#pragma unroll
            for (int i = 0; i < BANDS * 2 * lanes; i++)
                value(i / lanes, span, i % lanes) += bias[i % lanes];
        }
    }

    BESRA_DEVICE void add_residual(const besra_chain_layer &layer, Cell first, unsigned channel) {
#pragma unroll
        for (int span = 0; span < spans; span++) {
            unsigned plane =
                table_entry(layer.residual_table, channel / 8 + span * 4) + channel % 8 * 2;
#pragma unroll
            for (int row = 0; row < BANDS * 2; row++) {
                Words words = in_shared<Words>(
                    plane + read_place(layer.box, {first.y + row, first.x},
                                       layer.residual_line_bytes, BESRA_PIECE_BYTES));
#pragma unroll
                for (int lane = 0; lane < lanes; lane += 2) {
                    float2 pair = __half22float2(reinterpret_cast<const half2 *>(&words)[lane / 2]);
                    value(row, span, lane) += pair.x;
                    value(row, span, lane + 1) += pair.y;
                }
            }
        }
        activate_piecewise(layer.after_residual, values());
    }

    BESRA_DEVICE void run_epilogue(const besra_chain_layer &layer, Position tile, Cell patch,
                                   int group) {
        add_bias(layer, first_channel(group));
        activate<half>(layer.activation, values());
        Results<Words, BANDS * 2, spans> results(layer, patch, first_channel(group));
        if (layer.residual_table) add_residual(layer, results.first, results.channel);
#pragma unroll
        for (int i = 0; i < count; i += 2) {
            int row = i / lanes / spans, span = i / lanes % spans, lane = i % lanes;
            reinterpret_cast<half2 *>(&results.pieces[row][span])[lane / 2] =
                __floats2half2_rn(value(row, span, lane), value(row, span, lane + 1));
        }
        results.write(tile);
    }
};

/* The weights lie as [piece of the sum][filter][8]. */
template <int BANDS, int FILTERS> struct Dense : Sums<BANDS, FILTERS> {
    /* It moves the table and the weights on. */
    template <int PAIRS>
    BESRA_DEVICE void multiply_pairs(const unsigned *rows, unsigned &table, unsigned &weights,
                                     unsigned piece_bytes) {
        unsigned entries[PAIRS];
        uint4 a[PAIRS][BANDS], b[PAIRS][FILTERS / 16];
#pragma unroll
        for (int pair = 0; pair < PAIRS; pair++) entries[pair] = table_entry(table, pair * 2);
        table += PAIRS * 4;
#pragma unroll
        for (int pair = 0; pair < PAIRS; pair++, weights += 2 * piece_bytes) {
#pragma unroll
            for (int i = 0; i < FILTERS / 16; i++)
                b[pair][i] = ldmatrix_x4(weights + i * 16 * BESRA_PIECE_BYTES);
#pragma unroll
            for (int band = 0; band < BANDS; band++)
                a[pair][band] = ldmatrix_x4(rows[band] + entries[pair]);
        }
#pragma unroll
        for (int i = 0; i < PAIRS * BANDS * FILTERS / 16; i++) {
            int band = i % BANDS, sixteen = i / BANDS % (FILTERS / 16),
                pair = i / BANDS / (FILTERS / 16);
            const uint4 &filters = b[pair][sixteen];
            this->multiply(band, sixteen * 2, a[pair][band], filters.x, filters.y);
            this->multiply(band, sixteen * 2 + 1, a[pair][band], filters.z, filters.w);
        }
    }

    BESRA_DEVICE void run(const besra_chain_layer &layer, Position tile, Cell patch, int group) {
        unsigned rows[BANDS], lane = local_lane(), piece_bytes = layer.filters * BESRA_PIECE_BYTES;
        this->start(layer, patch, rows);
        unsigned filter = group * FILTERS + lane / 16 * 8 + lane % 8;
        unsigned weights =
            shared_window(layer.weights + lane / 8 % 2 * piece_bytes + filter * BESRA_PIECE_BYTES);
        unsigned table = layer.table + lane / 16 * 2;
        /* A warp that has few products for each load needs more loads in flight. */
        constexpr int together = BANDS * FILTERS > 64 ? 1 : 3;
        int left = layer.pairs;
#pragma unroll 1
        for (; left >= together; left -= together)
            multiply_pairs<together>(rows, table, weights, piece_bytes);
#pragma unroll 1
        for (; together > 1 && left > 0; left--)
            multiply_pairs<1>(rows, table, weights, piece_bytes);
        this->run_epilogue(layer, tile, patch, group);
    }
};

/* Each tap of 16 channels is a diagonal matrix, which the threads make from the weights'
 * [tap][filter]. That takes fewer instructions than converting the cells for FMAs. */
template <int BANDS, int FILTERS> struct Depthwise : Sums<BANDS, FILTERS> {
    static_assert(FILTERS == 16);

    /* It moves the table and the weights on. */
    template <int TAPS>
    BESRA_DEVICE void multiply_taps(const besra_chain_layer &layer, const unsigned *rows,
                                    const unsigned (&masks)[2][2], unsigned &table,
                                    unsigned &weights) {
        unsigned entries[TAPS];
        uint2 b[TAPS];
        uint4 a[TAPS * BANDS];
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++, table += 4, weights += layer.filters * 2) {
            entries[tap] = table_entry(table, 0);
            b[tap] = in_shared<uint2>(weights);
        }
#pragma unroll
        for (int i = 0; i < TAPS * BANDS; i++)
            a[i] = ldmatrix_x4(rows[i % BANDS] + entries[i / BANDS]);
#pragma unroll
        for (int i = 0; i < TAPS * BANDS; i++) {
            const uint2 &pairs = b[i / BANDS];
            this->multiply(i % BANDS, 0, a[i], pairs.x & masks[0][0], pairs.x & masks[0][1]);
            this->multiply(i % BANDS, 1, a[i], pairs.y & masks[1][0], pairs.y & masks[1][1]);
        }
    }

    BESRA_DEVICE void run(const besra_chain_layer &layer, Position tile, Cell patch, int group) {
        unsigned rows[BANDS], lane = local_lane(), column = lane / 4, masks[2][2];
        this->start(layer, patch, rows);
        /* A column of an eighth is one channel of the pair column / 2 * 2 + eighth. A thread holds
         * the matrix's rows for the pairs lane % 4 and lane % 4 + 4. */
#pragma unroll
        for (int i = 0; i < 4; i++)
            masks[i / 2][i % 2] =
                column / 2 * 2 + i / 2 == lane % 4 + i % 2 * 4 ? 0xffffu << column % 2 * 16 : 0;
        unsigned weights = layer.weights + (group * FILTERS + column / 2 * 4) * 2;
        unsigned table = layer.table + (group * layer.pairs * 2 + lane / 16) * 2;
        int left = layer.pairs;
#pragma unroll 1
        for (; left >= 3; left -= 3) multiply_taps<3>(layer, rows, masks, table, weights);
#pragma unroll 1
        for (; left > 0; left--) multiply_taps<1>(layer, rows, masks, table, weights);
        this->run_epilogue(layer, tile, patch, group);
    }
};

/* For windows that reach no padding. Its table is as that of a depthwise layer. */
template <int BANDS, int FILTERS> struct MaxPool {
    static constexpr int bands = BANDS, filters = FILTERS, warps = 1;
    static_assert(BANDS == 1 && FILTERS == 32);

    BESRA_DEVICE void run(const besra_chain_layer &layer, Position tile, Cell patch, int group) {
        int piece = group * 4 + local_lane() % 4;
        unsigned table = layer.table + (piece / 2 * layer.pairs * 2 + piece % 2) * 2;
        Results<uint4, 2, 1> results(layer, patch, piece * 8);
#pragma unroll
        for (int row = 0; row < 2; row++) {
            unsigned source = source_place(layer, {results.first.y + row, results.first.x});
            uint4 &largest = results.pieces[row][0];
            largest = in_shared<uint4>(source + table_entry(table, 0));
#pragma unroll 3
            for (int tap = 1; tap < layer.pairs; tap++)
                largest =
                    larger_halves(largest, in_shared<uint4>(source + table_entry(table, tap * 2)));
        }
        results.write(tile);
    }
};

template <class Unit>
BESRA_DEVICE void run_layer(const besra_chain_layer &layer, Position tile, unsigned warp) {
#pragma unroll 1
    for (int unit = warp / Unit::warps; unit < layer.unit_count;
         unit += blockDim.x / 32 / Unit::warps) {
        Cell place_and_group = divide(unit, layer.filter_groups);
        Cell patch =
            divide(place_and_group.y * Unit::warps + warp % Unit::warps, layer.patches_across);
        Unit().run(layer, tile,
                   {patch.y * Unit::bands * BESRA_BAND_LINES, patch.x * BESRA_BAND_COLUMNS},
                   place_and_group.x);
    }
}

#define RUN_UNIT(method, bands, filters)                                                           \
    case BESRA_UNIT_##method##_##bands##x##filters:                                                \
        return run_layer<method<bands, filters>>(layer, tile, warp);
