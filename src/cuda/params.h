/* The one argument of each network kernel, shared by host and device code. */
#ifndef BESRA_CUDA_PARAMS_H
#define BESRA_CUDA_PARAMS_H

#include "graph/walk.h"
#include "graph/window.h"

/* How a kernel wants its weights. A filter is a row of `depth` numbers: its taps in turn, each of
 * `tap_length` channels. Rows are cut into slices of `slice`, and stored as
 * [group][slice number][filter][slice]. Small groups may be merged into larger ones, with zeros
 * between them. The bias is [group][filter], in FP32. */
typedef struct {
    int32_t groups, filters, depth, tap_length, slice; /* As stored, so with their padding. */
    besra_type type;
    int32_t word_channels; /* For INT8: each of those numbers is a word of so many channels. */
    /* Within each 32 filters, orders the rows so that the results which one thread gets from the
     * tensor cores are 8 neighbouring channels. */
    int32_t interleaved;
    int32_t has_half_spans; /* The same within each 16 filters, which gives 4 channels. */
    /* If not 0, the window's lines have this odd number of taps, and a tap of zeros ends each. */
    int32_t odd_line_taps;
    /* The 16-byte pieces of a slice are stored at piece ^ (row % 8) if they are eight, and at
     * piece ^ (row / 2 % 4) if they are four. */
    int32_t swizzled;
    /* If not 0, so many taps in a row take turns: each slice of their channels comes for them all.
     */
    int32_t taps_together;
    int32_t is_depthwise; /* Then there is one stored group, of one channel. */
} besra_weight_layout;

typedef struct {
    const float *weights, *bias,
        *scale; /* As in the graph, integers too. Bias and scale may be NULL. */
    void *packed_weights;
    float *packed_bias, *packed_scale;
    besra_weight_layout layout;
    int32_t taps, group_channels, group_filters;
    int32_t merged_filters; /* The real filters of a stored group. */
} besra_pack_params;

/* Where a kernel reports that it has quantised an infinity or a NaN. */
typedef struct {
    int32_t *of_image; /* NULL if it cannot meet one. */
    besra_divisor image_pixels;
    int32_t channels; /* Without the padding that a convolution may write too. */
} besra_flag_params;

typedef struct {
    besra_map in, out, residual;
    const void *weights;
    const float *bias;
    /* For INT8. The input is then counted in words, and the bias is INT32. */
    const float *scale;
    float residual_scale, out_inverse_scale; /* 0 for FP16. */
    besra_window window;
    besra_activation activation, after_residual;
    int32_t pixels;
    int32_t channels, filters; /* The real ones of a stored group. */
    int32_t padded_filters, slices;
    besra_divisor out_width, out_height, window_width;
    besra_divisor tap_pieces; /* The 16-byte pieces in one tap. */
    besra_divisor filter_tiles, group_tiles;
    /* If not 0, tiles of pixels are taken from this one backwards. What the last layer wrote last
     * is still in the cache, so layers take turns in the two directions. */
    int32_t last_pixel_tile;
    /* For split-K, among the blocks of the grid's y axis. */
    int32_t slices_per_split;
    float *partials;
    uint32_t *arrivals; /* One for each tile; zero between launches. */
    /* The weights of the next convolution, for this one to bring into the cache. */
    const char *later_weights;
    int32_t later_weight_bytes;
    besra_flag_params not_finite;
    int32_t starts_next_early; /* As soon as this kernel starts, and not after its wait. */
} besra_conv_params;

typedef struct {
    besra_conv_params conv;
    besra_divisor patches_across, patches_down, box_width;
    int32_t patch_height, box_pixels;
} besra_stem_params;

/* Threads take a group's pieces of channels, then the strips down and across, then the groups. */
typedef struct {
    besra_conv_params conv;
    besra_divisor group_pieces, strips_down, strips_across, groups;
} besra_strip_params;

typedef struct {
    uint64_t words[16];
} besra_tensor_map;

/* How a wgmma tile's pixels reach shared memory. */
enum {
    BESRA_LOAD_ROWS,  /* Each output pixel reads its own input pixel. */
    BESRA_LOAD_TAPS,  /* Once for each tap. */
    BESRA_LOAD_PATCH, /* The tile is a rectangle, whose input comes once and serves every tap. */
    /* The same for a run of pixels, across lines and images. It counts the padding between them as
     * pixels, and so do the convolution's out_width and out_height. */
    BESRA_LOAD_RUN
};

enum {
    BESRA_MOST_WGMMA_STAGES = 40, /* Of each pipeline. */
    /* After the pipelines: two mbarriers for each stage, and a few others. */
    BESRA_PIPELINE_BARRIER_BYTES = 2 * BESRA_MOST_WGMMA_STAGES * 16 + 64
};

typedef struct {
    besra_tensor_map input;
    besra_conv_params conv;
    int32_t load_mode, tile_count;
    int32_t row_bytes;    /* A chunk of one pixel's channels: 64 or 128. */
    besra_divisor chunks; /* In a pixel. */
    int32_t loads, loads_per_split, taps_per_load;
    int32_t box_width, box_height, pixel_load_bytes;
    int32_t pixel_stages, pixel_stage_bytes, weight_stages, pipeline_bytes;
    int32_t has_resident_weights; /* They all fit, and are loaded once. */
    /* For split-K: where partial sums arrive in shared memory, and how much other blocks send. */
    int32_t inbox_offset, inbox_bytes;
    int32_t has_own_inbox; /* Otherwise it lies over the pipelines. */
    int32_t bytes_per_8_rows;
    int32_t patch_width, patch_height;
    besra_divisor patches_across, patches_down, rows_per_line;
    /* From a tap's rows in a stage to the next tap's, in units of 16 bytes: within a line of the
     * window, and from its last tap to the next line. */
    int32_t to_next_tap, to_next_line;
} besra_wgmma_params;

/* For kernels in which a thread writes one piece of one pixel. */
typedef struct {
    besra_map in, other, out;
    besra_window window; /* An upsample's factors are its strides. */
    besra_activation activation;
    int32_t kind, item_count;
    float inverse_scale;            /* To quantise. */
    int32_t last_block;             /* As a convolution's last_pixel_tile. */
    const besra_tap *down, *across; /* A resampling has as many of each as its window's size. */
    besra_divisor pieces, out_width, out_height;
    besra_flag_params not_finite;
} besra_map_params;

enum { BESRA_COMBINE_NONE, BESRA_COMBINE_ADD, BESRA_COMBINE_MULTIPLY };

typedef struct {
    besra_walk walk;
    int32_t threads;    /* The threads that share an item: 1, a warp or the block. */
    besra_divisor line; /* For the top_k that counts: the blocks that share a row. */
} besra_walk_params;

/* Threads in a block, for the kernels that have no tile. */
enum { BESRA_CUDA_BLOCK = 256, BESRA_MOST_ITEM_THREADS = 1024 };

#endif
