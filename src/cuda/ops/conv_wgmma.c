/* The table's entries for convolution on Hopper: how a layer is cut into tiles and stages. */
#include "cuda/ops/ops.h"
#include "cuda/tensor_map.h"

#if CUDA_VERSION >= 12030
/* A kernel's variant. An exclusive block takes all of an SM's shared memory, though its registers
 * would let a second block share the SM. */
enum { PATCHES = 1, RUNS = 2, EXCLUSIVE = 4 };
enum {
    PIECE = 8,
    WARPGROUP = 128,
    MAX_SPLIT_K = 8, /* The largest cluster that every GPU has. */
    MAX_TAPS_PER_LOAD = 49,
    MAX_STAGES = BESRA_MOST_WGMMA_STAGES,
    BARRIER_BYTES = BESRA_PIPELINE_BARRIER_BYTES,
    SWIZZLE_BYTES = 1024
};

static int chunk_length(const besra_cuda_step *step) {
    int64_t channels =
        besra_ceil_div(step->node->inputs[BESRA_CONV_INPUT]->shape.dims[BESRA_AXIS_C],
                       BESRA_MAX(step->kernel->word_channels, 1));
    return channels < 256 && besra_round_up(channels, 32) % 64 != 0 ? 32 : 64;
}

static besra_weight_layout wgmma_layout(const besra_cuda_step *step) {
    besra_weight_layout layout =
        besra_cuda_tiled_layout(step, 1, chunk_length(step), chunk_length(step));
    layout.type = BESRA_F16;
    layout.interleaved = layout.swizzled = true;
    return layout;
}

/* A patch of the output, and the box of the input that it reads. */
typedef struct {
    int width, height, box_width, box_height;
    int rows_per_line; /* The rows of sums that a line of the patch takes. */
    int64_t count;
} patch;

/* Rows of sums run through the box as it lies in memory, so those of its margin are wasted; but a
 * line of 8 wastes none, since the tensor cores can step between eights. */
static patch patch_of_width(const besra_conv_shape *conv, int rows, int width) {
    const besra_window *window = &conv->window;
    patch cut = {.width = width, .box_width = width + besra_window_reach(&window->x)};
    /* When lines are whole, the zeros before one also serve as those after the last. */
    bool shares_margin = width != 8 && width == conv->out.w && window->x.pad_before > 0 &&
                         cut.box_width > conv->in.w + window->x.pad_before &&
                         window->x.pad_after <= window->x.pad_before &&
                         width <= conv->in.w + window->x.pad_before;
    if (shares_margin) cut.box_width = conv->in.w + window->x.pad_before;
    cut.rows_per_line = width == 8 ? 8 : cut.box_width;
    int down = (int)besra_ceil_div(conv->out.h, (rows - width) / cut.rows_per_line + 1);
    cut.height = (int)besra_ceil_div(conv->out.h, down);
    cut.box_height = cut.height + besra_window_reach(&window->y) + shares_margin;
    cut.count = besra_ceil_div(conv->out.w, width) * down;
    return cut;
}

/* A wider patch is of use only if fewer of them span the map, or if it is 8 wide. */
static int next_width(int map_width, int width) {
    if (width < 8) return width + 1;
    int across = (map_width + width - 1) / width;
    return across > 1 ? (map_width + across - 2) / (across - 1) : INT32_MAX;
}

/* The fewest patches, and of those the smallest box. Its count is 0 if none fits. */
static patch choose_patch(const besra_conv_shape *conv, int rows) {
    patch best = {0};
    for (int width = 1; width <= BESRA_MIN(rows, BESRA_MAX(conv->out.w, 8));
         width = next_width(conv->out.w, width)) {
        patch cut = patch_of_width(conv, rows, width);
        if (BESRA_MAX(cut.box_width, cut.box_height) > BESRA_MAX_BOX_SIDE) continue;
        if (!best.count || cut.count < best.count ||
            (cut.count == best.count &&
             cut.box_width * cut.box_height < best.box_width * best.box_height))
            best = cut;
    }
    return best;
}

/* One load serves every tap, from lines of `line` pixels. Returns how many pixels after its first
 * tap a window's last one lies. */
static int share_load(const besra_conv_shape *conv, int line, besra_wgmma_params *p) {
    const besra_window *window = &conv->window;
    int pixel_units = p->row_bytes / 16;
    p->to_next_tap = window->x.dilation * pixel_units;
    p->to_next_line = (window->y.dilation * line - besra_window_reach(&window->x)) * pixel_units;
    p->loads = (int32_t)p->chunks.value;
    p->taps_per_load = conv->taps;
    return besra_window_reach(&window->y) * line + besra_window_reach(&window->x);
}

static bool arrange_patches(const besra_conv_shape *conv, int rows, besra_wgmma_params *p) {
    patch cut = choose_patch(conv, rows);
    if (!cut.count) return false;
    p->load_mode = BESRA_LOAD_PATCH;
    p->patch_width = cut.width;
    p->patch_height = cut.height;
    p->box_width = cut.box_width;
    p->box_height = cut.box_height;
    p->patches_across = besra_divisor_of(besra_ceil_div(conv->out.w, cut.width));
    p->patches_down = besra_divisor_of(besra_ceil_div(conv->out.h, cut.height));
    p->rows_per_line = besra_divisor_of(cut.rows_per_line);
    p->tile_count = (int32_t)(cut.count * conv->out.n * p->conv.filter_tiles.value);
    int rows_per_eight = cut.width == 8 ? cut.box_width : 8;
    p->bytes_per_8_rows = rows_per_eight * p->row_bytes;
    /* Wasted rows of sums read past the box. */
    int last_read = (rows / 8 - 1) * rows_per_eight + 8 + share_load(conv, cut.box_width, p);
    p->pixel_stage_bytes = BESRA_MAX(last_read, cut.box_width * cut.box_height) * p->row_bytes;
    return true;
}

/* Single cells, which step through an axis and the zeros that part it from the next line or image.
 */
static besra_window_axis run_axis(const besra_window_axis *axis) {
    return (besra_window_axis){.size = 1,
                               .stride = 1,
                               .dilation = 1,
                               .pad_before = axis->pad_before,
                               .pad_after = BESRA_MAX(axis->pad_after - axis->pad_before, 0)};
}

static besra_window run_window(const besra_window *window) {
    return (besra_window){.y = run_axis(&window->y), .x = run_axis(&window->x)};
}

static bool arrange_runs(const besra_conv_shape *conv, int rows, besra_wgmma_params *p) {
    besra_window cells = run_window(&conv->window);
    int64_t width = (int64_t)conv->in.w + cells.x.pad_before + cells.x.pad_after;
    int64_t height = (int64_t)conv->in.h + cells.y.pad_before + cells.y.pad_after;
    int64_t last = ((conv->out.n - 1) * height + conv->out.h - 1) * width + conv->out.w - 1;
    if (width < conv->out.w || height < conv->out.h || width > BESRA_MAX_RUN ||
        last > INT32_MAX / 2 || !besra_tensor_map_takes_window(&cells))
        return false;
    p->load_mode = BESRA_LOAD_RUN;
    p->conv.out_width = besra_divisor_of(width);
    p->conv.out_height = besra_divisor_of(height);
    p->tile_count = (int32_t)((last / rows + 1) * p->conv.filter_tiles.value);
    p->box_width = rows + share_load(conv, (int)width, p);
    p->pixel_stage_bytes = p->box_width * p->row_bytes;
    return p->box_width <= BESRA_MAX_RUN;
}

static bool arrange_loads(const besra_conv_shape *conv, int variant, int rows,
                          besra_wgmma_params *p) {
    const besra_window *window = &conv->window;
    if (!besra_tensor_map_takes_window(window)) return false;
    if (!(variant & (PATCHES | RUNS))) return true;
    if (conv->taps == 1 || conv->taps > MAX_TAPS_PER_LOAD || window->x.stride != 1 ||
        window->y.stride != 1)
        return false;
    return variant & RUNS ? arrange_runs(conv, rows, p) : arrange_patches(conv, rows, p);
}

/* Weights are resident if they all fit. Otherwise the two pipelines reach about equally far ahead.
 */
static bool arrange_pipelines(besra_wgmma_params *p, int weight_stage_bytes, int capacity,
                              int rounds) {
    int slices = p->loads_per_split * p->taps_per_load;
    int loads = (int)BESRA_MIN((int64_t)p->loads_per_split * rounds, MAX_STAGES);
    int enough_pixels = BESRA_MIN(loads, p->taps_per_load > 1 ? 2 : 4);
    p->has_resident_weights =
        slices <= MAX_STAGES &&
        slices * weight_stage_bytes + enough_pixels * p->pixel_stage_bytes <= capacity;
    if (p->has_resident_weights) {
        p->pixel_stages = (capacity - slices * weight_stage_bytes) / p->pixel_stage_bytes;
    } else {
        p->pixel_stages =
            BESRA_MAX(capacity / (p->pixel_stage_bytes + p->taps_per_load * weight_stage_bytes), 2);
    }
    p->pixel_stages = BESRA_MIN(p->pixel_stages, loads);
    int left = (capacity - p->pixel_stages * p->pixel_stage_bytes) / weight_stage_bytes;
    p->weight_stages = p->has_resident_weights ? slices : BESRA_MIN(left, MAX_STAGES);
    p->pipeline_bytes =
        p->pixel_stages * p->pixel_stage_bytes + p->weight_stages * weight_stage_bytes;
    return p->has_resident_weights || p->weight_stages >= 3;
}

/* A cluster lies within one GPC, and those have uneven numbers of SMs. Larger clusters than pairs
 * therefore leave some SMs out, and a block too many would wait for a second wave. */
static int processors_for_clusters(const besra_cuda_step *step) {
    enum { LOST_CLUSTERS = 3 };
    return step->device->processors - (step->split_k > 2 ? LOST_CLUSTERS * step->split_k : 0);
}

/* All of a launch but the description of its input. False if the step does not fit the kernel. */
static bool arrange(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                    besra_cuda_launch *launch) {
    besra_conv_shape conv = besra_cuda_conv_shape(step, NULL);
    besra_cuda_tile tile = step->kernel->tile;
    int chunk = chunk_length(step), variant = step->kernel->variant;
    besra_cuda_emit_conv(step, workspace, PIECE, chunk, launch);
    besra_wgmma_params p = {.conv = launch->params.conv,
                            .load_mode =
                                besra_conv_is_pointwise(&conv) ? BESRA_LOAD_ROWS : BESRA_LOAD_TAPS,
                            .tile_count = (int32_t)launch->grid_x,
                            .row_bytes = chunk * 2,
                            .chunks = besra_divisor_of(besra_ceil_div(conv.in.c, chunk)),
                            .loads = launch->params.conv.slices,
                            .taps_per_load = 1,
                            .box_width = tile.pixels,
                            .box_height = 1,
                            .bytes_per_8_rows = chunk * 16,
                            .pixel_stage_bytes = tile.pixels * chunk * 2};
    if (!arrange_loads(&conv, variant, tile.pixels, &p)) return false;
    p.pixel_load_bytes = p.box_width * p.box_height * p.row_bytes;
    p.pixel_stage_bytes = (int32_t)besra_round_up(p.pixel_stage_bytes, SWIZZLE_BYTES);
    p.loads_per_split = (int32_t)besra_ceil_div(p.loads, step->split_k);

    /* A block that keeps its weights must keep to one tile of filters. */
    int blocks_per_sm = variant & EXCLUSIVE ? 1 : BESRA_MIN(tile.blocks, 2);
    int places = step->device->processors * blocks_per_sm, columns = (int)p.conv.filter_tiles.value;
    int blocks = step->split_k > 1 || p.tile_count <= places
                     ? p.tile_count
                     : BESRA_MAX(places / columns, 1) * columns;
    int capacity = step->device->processor_shared_bytes / blocks_per_sm -
                   BESRA_CUDA_RESERVED_SHARED_BYTES - BARRIER_BYTES;
    int sum_bytes = step->split_k > 1 ? tile.pixels * tile.filters * (int)sizeof(float) : 0;
    p.inbox_bytes = sum_bytes - sum_bytes / step->split_k;
    p.has_own_inbox = sum_bytes && sum_bytes <= capacity / 4;
    int own_bytes = p.has_own_inbox ? sum_bytes : 0;
    if (!arrange_pipelines(&p, tile.filters * p.row_bytes, capacity - own_bytes,
                           (int)besra_ceil_div(p.tile_count, blocks)))
        return false;
    if (!p.has_resident_weights && step->split_k == 1) blocks = BESRA_MIN(p.tile_count, places);
    if (p.has_own_inbox)
        p.inbox_offset = p.pipeline_bytes + BARRIER_BYTES;
    else
        p.pipeline_bytes = BESRA_MAX(p.pipeline_bytes, sum_bytes);
    launch->params.wgmma = p;
    launch->grid_x = blocks;
    launch->is_cluster = step->split_k > 1;
    launch->shared_bytes = p.pipeline_bytes + BARRIER_BYTES + own_bytes;
    bool split_is_useful =
        p.loads_per_split * (step->split_k - 1) < p.loads &&
        (step->split_k == 1 || blocks * step->split_k <= processors_for_clusters(step));
    bool uses_its_share = !(variant & EXCLUSIVE) || p.pipeline_bytes + own_bytes > capacity / 2;
    return split_is_useful && uses_its_share && p.pipeline_bytes + own_bytes <= capacity;
}

/* Most choices fail these tests, which `arrange` would take much longer to find. */
static bool is_plausible(const besra_cuda_step *step) {
    const besra_window *window = &((const besra_conv_attrs *)step->node->attrs)->window;
    if (step->kernel->variant & (PATCHES | RUNS) && window->x.size * window->y.size == 1)
        return false;
    besra_cuda_tile tile = step->kernel->tile;
    int64_t least_tiles =
        besra_shape_count(&step->node->output->shape) / tile.pixels / tile.filters;
    bool needs_one_wave = step->split_k > 1 || step->kernel->variant & EXCLUSIVE;
    return !needs_one_wave || least_tiles * step->split_k <= step->device->processors;
}

static bool wgmma_supports(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    /* Clusters of other sizes leave many SMs unused. */
    bool is_power_of_two = (step->split_k & (step->split_k - 1)) == 0;
    return is_power_of_two && ((const besra_conv_attrs *)step->node->attrs)->groups == 1 &&
           is_plausible(step) && besra_cuda_conv_is_aligned(step) &&
           arrange(step, &(besra_cuda_workspace){0}, &launch);
}

static void wgmma_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    arrange(step, workspace, launch);
    if (!workspace->arena) return;
    besra_wgmma_params *p = &launch->params.wgmma;
    besra_map in = p->conv.in;
    if (p->load_mode == BESRA_LOAD_ROWS) {
        in.w = p->conv.pixels;
        in.n = in.h = 1;
    }
    besra_window window =
        p->load_mode == BESRA_LOAD_RUN ? run_window(&p->conv.window) : p->conv.window;
    launch->refusal =
        p->load_mode == BESRA_LOAD_TAPS || p->load_mode == BESRA_LOAD_RUN
            ? besra_tensor_map_of_taps(&p->input, in, p->row_bytes / 2, &window, p->box_width)
            : besra_tensor_map_of_boxes(&p->input, in, p->row_bytes / 2, p->box_width,
                                        p->box_height);
}

static besra_conv_work wgmma_work(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    arrange(step, &(besra_cuda_workspace){0}, &launch);
    const besra_wgmma_params *p = &launch.params.wgmma;
    besra_cuda_tile tile = step->kernel->tile;
    besra_conv_work work = besra_cuda_conv_work(step, &p->conv, p->tile_count);
    int warpgroups = tile.threads / WARPGROUP;
    if (tile.blocks == 1) warpgroups--; /* The producers have one to themselves. */
    int consumer_threads = warpgroups / tile.consumers * WARPGROUP;
    work.tile_threads = consumer_threads;
    work.consumers = tile.consumers;
    work.blocks_per_sm = ceil((double)launch.grid_x * step->split_k / step->device->processors);
    work.loads = p->loads_per_split;
    work.load_pixels = p->box_width * p->box_height;
    work.slices = work.loads * p->taps_per_load;
    work.slice_bytes = p->row_bytes;
    work.has_resident_weights = p->has_resident_weights;
    double weight_bytes = work.slices * tile.filters * p->row_bytes;
    if (p->has_resident_weights) weight_bytes /= ceil(p->tile_count / (double)launch.grid_x);
    work.loaded_bytes = work.loads * p->pixel_load_bytes + weight_bytes;
    work.pixel_stages = p->pixel_stages;
    work.shared_bytes = launch.shared_bytes;
    work.starts_late =
        tile.blocks == 1 || 2 * launch.shared_bytes > step->device->processor_shared_bytes;
    return work;
}

static double wgmma_cost(const besra_cuda_step *step) {
    besra_conv_work work = wgmma_work(step);
    return besra_wgmma_time(&work);
}

#define ENTRY(prefix, words, suffix, of_variant, pixels, filters, groups, of_consumers, blocks)    \
    {#prefix "_" #pixels "x" #filters "_" #of_consumers suffix,                                    \
     BESRA_MODULE_conv_##prefix,                                                                   \
     BESRA_FAMILY_WGMMA,                                                                           \
     &besra_op_conv,                                                                               \
     (words) ? BESRA_ANY_TYPE : BESRA_F16,                                                         \
     of_variant,                                                                                   \
     .tile = {pixels, filters, BESRA_WGMMA_THREADS(groups, of_consumers, blocks), 0, blocks,       \
              of_consumers},                                                                       \
     .word_channels = (words),                                                                     \
     .max_split_k = (of_consumers) == 1 && (blocks) > 1 ? MAX_SPLIT_K : 0,                         \
     .supports = wgmma_supports,                                                                   \
     .cost = wgmma_cost,                                                                           \
     .work = wgmma_work,                                                                           \
     .layout = wgmma_layout,                                                                       \
     .emit = wgmma_emit},
#define LOAD_MODES(prefix, words, suffix, variant, ...)                                            \
    ENTRY(prefix, words, suffix, variant, __VA_ARGS__)                                             \
    ENTRY(prefix, words, "/patch" suffix, PATCHES | (variant), __VA_ARGS__)                        \
    ENTRY(prefix, words, "/run" suffix, RUNS | (variant), __VA_ARGS__)
#define FP16(...) LOAD_MODES(wgmma, 0, "", 0, __VA_ARGS__)
#define INT8(...) LOAD_MODES(wgmma_int8, 2, "", 0, __VA_ARGS__)
/* Tuning files store these names. */
#define FP16_AND_INT8_EXCLUSIVE(...)                                                               \
    LOAD_MODES(wgmma, 0, "/roomy", EXCLUSIVE, __VA_ARGS__)                                         \
    LOAD_MODES(wgmma_int8, 2, "/roomy", EXCLUSIVE, __VA_ARGS__)

// clang-format off
const besra_cuda_kernel besra_cuda_wgmma_kernels[] = {
    BESRA_WGMMA_TILES(FP16) BESRA_WGMMA_INT8_TILES(INT8) BESRA_WGMMA_SHARING_TILES(FP16_AND_INT8_EXCLUSIVE) {0}};
// clang-format on
#else
const besra_cuda_kernel besra_cuda_wgmma_kernels[] = {{0}};
#endif
