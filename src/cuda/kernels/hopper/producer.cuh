/* What the warps of a wgmma block share, which is its two pipelines and its list of tiles; and the
 * producers' loops. conv_wgmma.cuh describes the whole. */
#pragma once

#include "cuda/kernels/hopper/async.cuh"
#include "cuda/tiles.h"

/* One warp's position in a ring of stages. */
struct Pipeline {
    unsigned first_stage, first_barrier;
    int stage_bytes, count, index = 0;
    unsigned phase = 0;

    BESRA_DEVICE unsigned stage() const { return first_stage + index * stage_bytes; }
    BESRA_DEVICE Barrier full() const { return {first_barrier + index * 16}; }
    BESRA_DEVICE Barrier empty() const { return {first_barrier + index * 16 + 8}; }
    BESRA_DEVICE void advance() {
        if (++index == count) {
            index = 0;
            phase ^= 1;
        }
    }
    BESRA_DEVICE void skip(int stages) {
        for (index += stages; index >= count; index -= count) phase ^= 1;
    }
};

/* For split-K: where the partial sums from a cluster's other blocks arrive. */
struct Inbox {
    unsigned address;
    Barrier full;
};

template <int PIXELS, int FILTERS> struct Block {
    const besra_wgmma_params &p;
    int block_count; /* Along the grid's x axis. */
    Pipeline pixels, weights;
    unsigned order_barriers; /* One for each consumer: its main loop may begin. */
    Inbox inbox;
    /* A load fills one pixel stage: a chunk of channels, of one tap or of a whole patch. */
    int first_load, load_count;

    BESRA_DEVICE Block(const besra_wgmma_params &params, unsigned shared, int blocks)
        : p(params), block_count(blocks) {
        unsigned barriers = shared + p.pipeline_bytes;
        pixels = {shared, barriers, p.pixel_stage_bytes, p.pixel_stages};
        weights = {shared + p.pixel_stages * p.pixel_stage_bytes, barriers + p.pixel_stages * 16,
                   FILTERS * p.row_bytes, p.weight_stages};
        order_barriers = weights.first_barrier + p.weight_stages * 16;
        inbox = {shared + p.inbox_offset, {barriers + BESRA_PIPELINE_BARRIER_BYTES - 8}};
        first_load = blockIdx.y * p.loads_per_split;
        load_count = min(p.loads_per_split, p.loads - first_load);
    }

    BESRA_DEVICE Barrier order_barrier(int consumer) const {
        return {order_barriers + consumer * 8};
    }

    BESRA_DEVICE void init_barriers(int consumer_warps, int consumers) const {
        int stage_barriers = 2 * (p.pixel_stages + p.weight_stages), i = threadIdx.x;
        if (i < stage_barriers + consumers) {
            /* A producer's one thread fills a stage, and each of a consumer's warps empties it. */
            bool is_full_barrier = i < stage_barriers && i % 2 == 0;
            Barrier{pixels.first_barrier + i * 8}.init(is_full_barrier ? 1 : consumer_warps);
        }
        if (p.inbox_bytes && i == blockDim.x - 1) {
            inbox.full.init(1);
            inbox.full.arrive_expect_tx(p.inbox_bytes);
        }
        fence_barrier_init();
    }

    struct Tile {
        int first_filter, place; /* Among the tiles of pixels. */
    };

    BESRA_DEVICE Tile locate(int number) const {
        int first_filter = take_remainder(number, p.conv.filter_tiles) * FILTERS;
        return {first_filter, abs(p.conv.last_pixel_tile - number)};
    }

    /* In the output. */
    BESRA_DEVICE Position patch_origin(const Tile &tile) const {
        Position origin = {tile.place};
        origin.x = take_remainder(origin.image, p.patches_across) * p.patch_width;
        origin.y = take_remainder(origin.image, p.patches_down) * p.patch_height;
        return origin;
    }

    /* For each i, the output pixel that row_of(i) of the tile's accumulators is for, or -1. */
    template <int N, class RowOf>
    BESRA_DEVICE void pixels_of(const Tile &tile, int (&found)[N], RowOf row_of) const {
        const besra_map &out = p.conv.out;
        auto pixel_at = [&](Position at, bool is_real) {
            return is_real & at.x < out.w & at.y < out.h ? (at.image * out.h + at.y) * out.w + at.x
                                                         : -1;
        };
        if (p.load_mode == BESRA_LOAD_PATCH) {
            Position origin = patch_origin(tile);
#pragma unroll
            for (int i = 0; i < N; i++) {
                int line = row_of(i), column = take_remainder(line, p.rows_per_line);
                found[i] = pixel_at({origin.image, origin.y + line, origin.x + column},
                                    column < p.patch_width & line < p.patch_height);
            }
        } else if (p.load_mode == BESRA_LOAD_RUN) {
#pragma unroll
            for (int i = 0; i < N; i++) {
                Position at = output_position(p.conv, tile.place * PIXELS + row_of(i));
                found[i] = pixel_at(at, at.image < out.n);
            }
        } else {
#pragma unroll
            for (int i = 0; i < N; i++) {
                int pixel = tile.place * PIXELS + row_of(i);
                found[i] = pixel < p.conv.pixels ? pixel : -1;
            }
        }
    }

    /* The first cell of the input that a tile reads. */
    BESRA_DEVICE Position first_cell(const Tile &tile) const {
        if (p.load_mode == BESRA_LOAD_ROWS) return {0, 0, tile.place * PIXELS};
        if (p.load_mode != BESRA_LOAD_PATCH) return window_corner(p.conv, tile.place * PIXELS);
        Position origin = patch_origin(tile);
        return {origin.image, origin.y - p.conv.window.y.pad_before,
                origin.x - p.conv.window.x.pad_before};
    }

    BESRA_DEVICE void produce_pixels(const besra_tensor_map *input) {
        const besra_conv_params &conv = p.conv;
        prefetch_tensor_map(input);
        int first_tap = first_load, first_chunk = take_remainder(first_tap, p.chunks);
        int first_column = take_remainder(first_tap, conv.window_width), first_row = first_tap;
        int chunk_length = p.row_bytes / 2;
        for (int number = blockIdx.x; number < p.tile_count; number += block_count) {
            Position at = first_cell(locate(number));
            int chunk = first_chunk, column = first_column, row = first_row;
            if (number == blockIdx.x) await_earlier_kernels();
#pragma unroll 1
            for (int load = 0; load < load_count; load++, pixels.advance()) {
                pixels.empty().wait(pixels.phase ^ 1);
                pixels.full().arrive_expect_tx(p.pixel_load_bytes);
                if (p.load_mode == BESRA_LOAD_TAPS || p.load_mode == BESRA_LOAD_RUN)
                    tma_load_im2col(pixels.stage(), input, chunk * chunk_length, at,
                                    row * conv.window.y.dilation, column * conv.window.x.dilation,
                                    pixels.full());
                else
                    tma_load_tile(pixels.stage(), input, chunk * chunk_length, at, pixels.full());
                if (++chunk < (int)p.chunks.value) continue;
                chunk = 0;
                if (++column == conv.window.x.size) {
                    column = 0;
                    row++;
                }
            }
        }
    }

    /* Weights are constants, so they are loaded while the kernel ahead still runs. */
    BESRA_DEVICE void produce_weights() {
        size_t slice_bytes = (size_t)p.conv.padded_filters * p.row_bytes;
        int tile_end = p.has_resident_weights ? blockIdx.x + 1 : p.tile_count;
        for (int number = blockIdx.x; number < tile_end; number += block_count) {
            const char *of_tile = static_cast<const char *>(p.conv.weights) +
                                  locate(number).first_filter * p.row_bytes;
#pragma unroll 1
            for (int load = first_load; load < first_load + load_count; load++) {
#pragma unroll 1
                for (int tap = 0; tap < p.taps_per_load; tap++, weights.advance()) {
                    weights.empty().wait(weights.phase ^ 1);
                    weights.full().arrive_expect_tx(weights.stage_bytes);
                    bulk_load(weights.stage(),
                              of_tile + (tap * p.chunks.value + load) * slice_bytes,
                              weights.stage_bytes, weights.full());
                }
            }
        }
    }
};
