/* The stage of post/dense_map.h, for a classifier's scores and for maps of one channel. The grid's
 * y axis is the image. */
#include "cuda/kernels/exact/map_tiles.cuh"

/* A thread for each class. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) copy_class_scores(const __grid_constant__ besra_map_job p) {
    int image = blockIdx.y, channel = blockIdx.x * BESRA_CUDA_BLOCK + threadIdx.x;
    const besra_frame_job &frame = p.frames[image];
    await_earlier_kernels();
    if (!frame.data || channel >= p.map.channels) return;
    float score = besra_map_read(&p.map, image, 0, channel);
    static_cast<float *>(frame.array)[channel] = score;
    if (!besra_map_value_is_valid(&p.map, score)) p.not_finite[image] = 1;
}

/* It gives what besra_map_sample does. Each lane mixes the two rows of cells of its row of pixels,
 * into shared memory. A pixel is then one mix of two of those. Where the map is fine, its columns
 * take several passes. */
template <class T, class Convert>
BESRA_DEVICE void resize_channel(const besra_dense_map &map, const Tile<T> &tile, Convert convert) {
    constexpr int MOST_COLUMNS = 16, PADDED_ROWS = TILE_SIDE + 4; /* Against bank conflicts. */
    __shared__ __align__(16) float block_mixed[WARPS][MOST_COLUMNS][PADDED_ROWS];
    auto mixed = block_mixed[threadIdx.x / TILE_SIDE];
    besra_taps x = tile.across, y = tile.lane_down;
    int upper = y.first * map.x.cells, lower = y.second * map.x.cells;
    for (int first_lane = 0, end_lane; first_lane < TILE_SIDE; first_lane = end_lane) {
        int left = __shfl_sync(WHOLE_WARP, x.first, first_lane);
        end_lane = __popc(__ballot_sync(WHOLE_WARP, x.second < left + MOST_COLUMNS));
        int right = __shfl_sync(WHOLE_WARP, x.second, end_lane - 1);
        __syncwarp(); /* The last pass may still need its columns. */
#pragma unroll 4
        for (int column = left; column <= right; column++)
            mixed[column - left][lane_id()] =
                besra_mix(besra_map_read(&map, blockIdx.y, upper + column, 0),
                          besra_map_read(&map, blockIdx.y, lower + column, 0), y.weight);
        __syncwarp();
        if (lane_id() < first_lane || lane_id() >= end_lane) continue;
        const float *before = mixed[x.first - left], *after = mixed[x.second - left];
        /* All are read before any is stored, since a store could be to shared memory. */
        T values[TILE_SIDE];
#pragma unroll
        for (int row = 0; row < TILE_SIDE; row++)
            values[row] = convert(besra_mix(before[row], after[row], x.weight));
        tile.store_column(values);
    }
}

/* The cells are checked too, which saves a kernel. */
template <class T, class Convert>
BESRA_DEVICE void resize_map(const besra_map_job &p, Convert convert) {
    int image = blockIdx.y, cell_count = p.frames[image].data ? p.map.x.cells * p.map.y.cells : 0;
    fill_tiles<T>(p, [&](const Tile<T> &tile) { resize_channel(p.map, tile, convert); });
    bool is_valid = true;
#pragma unroll 4
    for (int cell = blockIdx.x * BESRA_CUDA_BLOCK + threadIdx.x; cell < cell_count;
         cell += gridDim.x * BESRA_CUDA_BLOCK)
        is_valid &= besra_map_value_is_valid(&p.map, besra_map_read(&p.map, image, cell, 0));
    if (!is_valid) p.not_finite[image] = 1;
}

BESRA_KERNEL(BESRA_CUDA_BLOCK, BESRA_MAP_BLOCKS_PER_SM)
resize_to_floats(const __grid_constant__ besra_map_job p) {
    resize_map<float>(p, [](float value) { return value; });
}

BESRA_KERNEL(BESRA_CUDA_BLOCK, BESRA_MAP_BLOCKS_PER_SM)
resize_to_ids(const __grid_constant__ besra_map_job p) {
    resize_map<uint8_t>(p, [&](float value) { return besra_map_id_of(&p, value); });
}

BESRA_KERNEL(BESRA_CUDA_BLOCK, BESRA_MAP_BLOCKS_PER_SM)
resize_to_alpha(const __grid_constant__ besra_map_job p) {
    resize_map<uint8_t>(p, [](float value) { return besra_map_alpha_of(value); });
}
