/* The one argument of a chain's kernel, shared by host and device code. kernels/chain.cuh says how
 * it works. Addresses are in bytes, from the start of the block's shared memory. */
#ifndef BESRA_CUDA_CHAIN_PARAMS_H
#define BESRA_CUDA_CHAIN_PARAMS_H

#include "cuda/params.h"

enum {
    BESRA_CHAIN_LAYERS = 12,
    BESRA_CHAIN_LOADS = 4,
    BESRA_CHAIN_THREADS = 512, /* At most. */
    /* A band is the cells of one mma.sync. */
    BESRA_BAND_LINES = 2,
    BESRA_BAND_COLUMNS = 8,
    BESRA_PIECE_CHANNELS = 8,
    BESRA_PIECE_BYTES = 16
};

/* A unit is what a warp computes at once, or a warpgroup with wgmma.
 * X(method, a warp's bands one below the other, filters) */
// clang-format off
#define BESRA_CHAIN_UNITS(X) \
    X(Dense, 2, 64) X(Dense, 2, 32) X(Dense, 1, 32) X(Dense, 4, 16) X(Dense, 2, 16) \
    X(Dense, 1, 16) X(Depthwise, 3, 16) X(Depthwise, 1, 16) X(MaxPool, 1, 32)
#define BESRA_CHAIN_WGMMA_UNITS(X) \
    X(Warpgroup, 1, 128) X(Warpgroup, 1, 64) X(Warpgroup, 2, 32) X(Warpgroup, 1, 32)
// clang-format on
#define BESRA_UNIT_NUMBER(method, bands, filters) BESRA_UNIT_##method##_##bands##x##filters,
enum {
    BESRA_CHAIN_UNITS(BESRA_UNIT_NUMBER) BESRA_CHAIN_WGMMA_UNITS(BESRA_UNIT_NUMBER) BESRA_UNIT_COUNT
};
#undef BESRA_UNIT_NUMBER

/* Division by one multiplication, which is exact within these limits. */
enum { BESRA_SMALL_DIVIDEND = 4096, BESRA_SMALL_DIVISOR = 256, BESRA_SMALL_DIVISOR_SHIFT = 20 };
typedef struct {
    uint32_t value, multiplier;
} besra_small_divisor;

/* The part of a map that one tile needs. */
typedef struct {
    int32_t step_y, step_x; /* From one tile to the next. A tile stores so many cells. */
    int32_t top, left;      /* The halo before those. */
    int32_t map_height, map_width;
    int32_t last_inner_top, last_inner_left; /* Of a box that lies within the map. */
    int32_t height, width;
    /* A cell's piece lies at address + piece * plane_bytes + y * line_bytes + x * cell_bytes, and
     * odd_bytes further if x is odd. */
    int32_t address, plane_bytes, line_bytes, cell_bytes, odd_bytes;
} besra_chain_box;

/* A box that comes from global memory. */
typedef struct {
    besra_chain_box box;
    const char *data;
    int64_t image_bytes;
    int32_t line_bytes, pixel_bytes; /* As it lies there. */
    int32_t upsample_shift;
    /* An item is one piece of a column, in every line_step'th line. */
    int32_t item_count, line_step;
    besra_divisor pieces, columns;
    /* Not 0 for an image. A cell is then two neighbouring pixels, which count as its pieces, and
     * the next cell starts so many pixels on. The box's step_x and left count pixels. */
    int32_t image_stride;
    int32_t channel_bytes; /* Of an image's pixel, without its padding. */
} besra_chain_load;

typedef struct {
    besra_chain_box box;
    int32_t unit, unit_count;
    besra_small_divisor filter_groups, patches_across; /* A patch is a warp's bands. */
    /* The sum's pieces come in pairs, one pair for each mma. The table has, for each piece, where
     * the box's first cell reads it. Another cell reads so many bytes further. */
    int32_t pairs, table, source_line_bytes, source_cell_bytes;
    int32_t weights, bias, filters;              /* With their padding. */
    int32_t residual_table, residual_line_bytes; /* Likewise, or 0 for none. */
    besra_activation activation, after_residual;
    /* The channels that later layers read from shared memory, and those that are stored. */
    int32_t first_kept, kept_count, first_stored, stored_count;
    int32_t out_line_bytes, out_pixel_bytes, weight_bytes;
    char *out;
    const void *packed_weights, *packed_bias;
} besra_chain_layer;

typedef struct {
    besra_divisor tiles_across, tiles_down;
    int32_t tile_count;
    int32_t last_tile; /* As a convolution's last_pixel_tile. */
    int32_t load_count, layer_count;
    int32_t last_load_reader; /* After this layer, the next tile's boxes may come. */
    int32_t table_bytes;      /* The tables are at address 0, and count in pieces. */
    const void *tables;
    const char *later_weights; /* As a convolution's. */
    int32_t later_weight_bytes;
    besra_chain_load loads[BESRA_CHAIN_LOADS];
    besra_chain_layer layers[BESRA_CHAIN_LAYERS];
} besra_chain_params;

#endif
