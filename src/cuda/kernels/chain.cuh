/* A chain: several FP16 layers in one kernel, with the maps between them in shared memory. The last
 * layer's output is cut into tiles. For each tile, a block computes the box of every earlier map
 * that the tile depends on. So the halos are computed more than once, and no block waits for
 * another.
 *
 * Who loads: every thread, with cp.async. The weights of all layers come once, while the kernel
 * ahead still runs, and serve all of the block's tiles. A tile's input comes as soon as the tile
 * before has no more use for its place.
 *
 * Who multiplies: every warp takes units of the layer in turn, and a barrier ends each layer. A
 * unit's cells are 8 columns wide, so that all of a thread's results lie in one column.
 *
 * Shared memory: the tables, the weights and biases, and the boxes. A box has a plane for each
 * piece of 8 channels, so 8 neighbouring cells are 128 bytes, which ldmatrix reads without a bank
 * conflict. A layer's table has the place of each tap and piece of its sum. So windows, concats and
 * slices all take the same code. A box that is read at stride 2 has its odd columns apart. */
#pragma once

#include "cuda/kernels/chain_units.cuh"

BESRA_DEVICE void copy_constants(unsigned to, const void *from, int bytes) {
#pragma unroll 1
    for (int at = threadIdx.x * BESRA_PIECE_BYTES; at < bytes; at += blockDim.x * BESRA_PIECE_BYTES)
        copy_async_or_zeros(shared_window(to + at), static_cast<const char *>(from) + at, true);
}

/* The rest of the 8 bytes become zero. */
BESRA_DEVICE void copy_pixel_async(unsigned to, const void *from, int bytes) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(to), "l"(from), "r"(bytes)
                 : "memory");
}

template <bool IS_IMAGE> BESRA_DEVICE void fetch_box(const besra_chain_load &load, Position tile) {
    const besra_chain_box &box = load.box;
    Cell corner = box_corner(box, tile);
#pragma unroll 1
    for (int item = threadIdx.x; item < load.item_count; item += blockDim.x) {
        int line = item, piece = take_remainder(line, load.pieces);
        int column = take_remainder(line, load.columns);
        int x = corner.x + (IS_IMAGE ? column * load.image_stride + piece : column);
        unsigned map_lines = (unsigned)x < (unsigned)box.map_width ? box.map_height : 0;
        int in_line = (x >> load.upsample_shift) * load.pixel_bytes +
                      (IS_IMAGE ? 0 : piece * BESRA_PIECE_BYTES);
        const char *top = load.data + tile.image * load.image_bytes + in_line;
        unsigned to = shared_window(cell_place(box, {line, column})) +
                      piece * (IS_IMAGE ? BESRA_PIECE_BYTES / 2 : box.plane_bytes);
        int line_step = load.line_step, shift = load.upsample_shift, line_bytes = load.line_bytes;
        int to_step = line_step * box.line_bytes, end = corner.y + box.height;
#pragma unroll 1
        for (int y = corner.y + line; y < end; y += line_step, to += to_step) {
            const char *from = top + (int64_t)(y >> shift) * line_bytes;
            if (IS_IMAGE)
                copy_pixel_async(to, from, (unsigned)y < map_lines ? load.channel_bytes : 0);
            else
                copy_async_or_zeros(to, from, (unsigned)y < map_lines);
        }
    }
    __syncwarp();
}

BESRA_DEVICE Position locate_tile(const besra_chain_params &p, int number) {
    Position tile = {abs(p.last_tile - number)};
    tile.x = take_remainder(tile.image, p.tiles_across);
    tile.y = take_remainder(tile.image, p.tiles_down);
    return tile;
}

BESRA_DEVICE void fetch_tile(const besra_chain_params &p, int number) {
    Position tile = locate_tile(p, number);
#pragma unroll 1
    for (int i = 0; i < p.load_count; i++) {
        if (p.loads[i].image_stride)
            fetch_box<true>(p.loads[i], tile);
        else
            fetch_box<false>(p.loads[i], tile);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* A Family runs a layer with the right unit, and makes the copies visible to its tensor cores. */
template <class Family> BESRA_DEVICE void run_chain(const besra_chain_params &p) {
    copy_constants(0, p.tables, p.table_bytes);
#pragma unroll 1
    for (int i = 0; i < p.layer_count; i++) {
        const besra_chain_layer &layer = p.layers[i];
        copy_constants(layer.weights, layer.packed_weights, layer.weight_bytes);
        copy_constants(layer.bias, layer.packed_bias, layer.weight_bytes ? layer.filters * 4 : 0);
    }
    unsigned warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
    prefetch_later_weights(p, blockDim.x);
    await_earlier_kernels();
    fetch_tile(p, blockIdx.x);
#pragma unroll 1
    for (int number = blockIdx.x; number < p.tile_count; number += gridDim.x) {
        Position tile = locate_tile(p, number);
        asm volatile("cp.async.wait_group %0;" ::"n"(0) : "memory");
        Family::fence_copies();
#pragma unroll 1
        for (int i = 0;; i++) {
            __syncthreads();
            if (i == p.last_load_reader + 1 && number + gridDim.x < p.tile_count)
                fetch_tile(p, number + gridDim.x);
            if (i == p.layer_count) break;
            Family::run(p.layers[i], tile, warp);
        }
    }
}
