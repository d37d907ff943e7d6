/* A tile whose pixels are fetched once for the three taps of a line of the window, which spares
 * the L2 cache. The output has the input's size, so a tap reads the tile's own pixels, shifted.
 * Where that leaves the image, a thread points the tensor cores to a row of zeros. */
#pragma once

#include "cuda/kernels/conv_tile.cuh"

template <class Tile, int STAGES> struct LineTile : Tile {
    using Tile::Tile, Tile::p, Tile::threads, Tile::bands, Tile::first_pixel;
    static constexpr int stage_bytes = Tile::filter_bytes, taps = BESRA_LINE_TAPS;
    static constexpr int rows = Tile::pixel_count + taps - 1, buffer_bytes = rows * 128;
    static constexpr int buffers = BESRA_LINE_BUFFERS(STAGES);

    /* A load is a chunk of the channels, for one line of the window. It fills a buffer. */
    struct Cursor {
        int line, chunk, column = 0, buffer = 0;

        BESRA_DEVICE void advance(int chunks) {
            if (++column < taps) return;
            column = 0;
            if (++buffer == buffers) buffer = 0;
            if (++chunk == chunks) {
                chunk = 0;
                line++;
            }
        }
    } filling, reading;
    /* After the stages come the zeros, and then the buffers. */
    unsigned zeros;
    /* For this thread's row of each band: as TapTile's, and where it is in this slice. */
    unsigned inside[bands], places[bands];

    BESRA_DEVICE int chunks() const { return p.tap_pieces.value / 8; }
    BESRA_DEVICE unsigned buffer(const Cursor &at) const {
        return zeros + 128 + at.buffer * buffer_bytes;
    }

    BESRA_DEVICE void begin(unsigned first_stage) {
        zeros = first_stage + STAGES * stage_bytes;
        if (threadIdx.x < 32)
            asm volatile("st.shared.u32 [%0], 0;" ::"r"(zeros + threadIdx.x * 4) : "memory");
        filling.line = Tile::first_slice / taps * 8;
        filling.chunk = take_remainder(filling.line, p.tap_pieces) / 8;
        reading = filling;
#pragma unroll
        for (int band = 0; band < bands; band++) {
            Position at =
                window_corner(p, first_pixel + Tile::warp_pixel() + band * 16 + lane_id() % 16);
            inside[band] = Tile::taps_inside(p.window.y, at.y, p.in.h) |
                           Tile::taps_inside(p.window.x, at.x, p.in.w) << 16;
        }
        point();
    }

    /* Call it for each slice in turn. */
    BESRA_DEVICE void fetch_pixels(int, unsigned) {
        if (filling.column == 0) {
            int pixel = first_pixel + (int)threadIdx.x / 8 - p.window.x.pad_before +
                        (filling.line * p.window.y.dilation - p.window.y.pad_before) * p.in.w;
            int channel = (filling.chunk * 8 + threadIdx.x % 8) * 8;
            unsigned pixel_end = channel < p.channels ? p.pixels : 0;
            unsigned offset = (unsigned)pixel * p.in.pitch + channel;
            unsigned place = buffer(filling) + Tile::piece_place();
#pragma unroll
            for (int row = 0; row < rows; row += threads / 8) {
                if (row == Tile::pixel_count && threadIdx.x >= (taps - 1) * 8) break;
                copy_async_or_zeros(place + row * 128,
                                    static_cast<const half *>(p.in.data) +
                                        (offset + row * p.in.pitch),
                                    (unsigned)(pixel + row) < pixel_end);
            }
        }
        filling.advance(chunks());
    }

    BESRA_DEVICE void point() {
        unsigned needed = 1u << reading.line | 0x10000u << reading.column;
        unsigned place = Tile::row_place(reading.column);
#pragma unroll
        for (int band = 0; band < bands; band++)
            places[band] = (inside[band] & needed) == needed ? buffer(reading) + place + band * 2048
                                                             : zeros + place % 128;
    }

    BESRA_DEVICE void advance_slice() {
        reading.advance(chunks());
        point();
    }

    BESRA_DEVICE void load(typename Tile::Operands &operands, unsigned stage, int quarter) const {
        operands.load(stage, quarter,
                      [&](int band, unsigned k_offset) { return places[band] ^ k_offset; });
    }
};
