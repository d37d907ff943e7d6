/* A tile whose pixels are fetched for each tap, into the stage. It serves any window. */
#pragma once

#include "cuda/kernels/conv_tile.cuh"

template <class Tile> struct TapTile : Tile {
    using Tile::Tile, Tile::p, Tile::threads, Tile::pixel_loads, Tile::first_pixel, Tile::group,
        Tile::first_slice, Tile::taps_inside;
    static constexpr int stage_bytes = Tile::filter_bytes + Tile::pixel_count * 128;

    /* For each pixel that this thread loads: its window's corner, and a bit for each of the
     * window's rows, and from bit 16 its columns, that lies inside the input. */
    unsigned corners[pixel_loads], inside[pixel_loads];

    /* Eight threads load the same pixels, so each locates one of them for all. */
    BESRA_DEVICE void locate_pixels() {
        static_assert(pixel_loads <= 8);
        int pixel = first_pixel + threadIdx.x / 8 + threadIdx.x % 8 * (threads / 8);
        Position at = window_corner(p, pixel);
        unsigned corner = cell_offset(p.in, at.image, at.y, at.x) + group * p.channels;
        unsigned taps =
            taps_inside(p.window.y, at.y, p.in.h) | taps_inside(p.window.x, at.x, p.in.w) << 16;
        if (pixel >= p.pixels) taps = 0;
#pragma unroll
        for (int i = 0; i < pixel_loads; i++) {
            corners[i] = __shfl_sync(WHOLE_WARP, corner, i, 8);
            inside[i] = __shfl_sync(WHOLE_WARP, taps, i, 8);
        }
    }

    /* Calls copy(i, place in the stage, source, is inside, bytes) for each of this thread's pieces.
     * The rest of a piece's 16 bytes must become zero, and all of one that is not inside. */
    template <class Copy> BESRA_DEVICE void copy_pixels(int slice, Copy copy) const {
        int tap = (first_slice + slice) * 8 + threadIdx.x % 8;
        int channel = take_remainder(tap, p.tap_pieces) * 8;
        int column = take_remainder(tap, p.window_width), row = tap;
        unsigned needed = 1u << min(row, BESRA_MMA_MAX_WINDOW) | 0x10000u << column;
        unsigned offset =
            cell_offset(p.in, 0, row * p.window.y.dilation, column * p.window.x.dilation) + channel;
        int bytes = min(p.channels - channel, 8) * 2;
        unsigned place = Tile::filter_bytes + Tile::piece_place();
#pragma unroll
        for (int i = 0; i < pixel_loads; i++) {
            copy(i, place + i * threads * 16,
                 static_cast<const half *>(p.in.data) + (corners[i] + offset),
                 (~inside[i] & needed) == 0, bytes);
        }
    }

    BESRA_DEVICE void begin(unsigned) { locate_pixels(); }

    BESRA_DEVICE void fetch_pixels(int slice, unsigned stage) {
        if (p.channels % 8 == 0)
            copy_pixels(slice, [&](int, unsigned place, const void *from, bool is_inside, int) {
                copy_async_or_zeros(stage + place, from, is_inside);
            });
        else
            copy_pixels(
                slice, [&](int, unsigned place, const void *from, bool is_inside, int bytes) {
                    copy_async(stage + place, is_inside ? from : p.in.data, is_inside ? bytes : 0);
                });
    }

    BESRA_DEVICE void advance_slice() {}

    BESRA_DEVICE void load(typename Tile::Operands &operands, unsigned stage, int quarter) const {
        operands.load(stage, quarter, [&](int band, unsigned k_offset) {
            return stage + (Tile::row_place(0) ^ k_offset) + Tile::filter_bytes + band * 2048;
        });
    }
};
