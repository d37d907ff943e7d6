#include "cuda/chains/tiling.h"

#include "cuda/ops/ops.h"
#include "cuda/rates.h"

enum {
    WARP = 32,
    WARPGROUP_WARPS = 4,
    BANK_BYTES = 128,
    MMA_FLOPS = 2 * 16 * 8 * 16,
    ENTRY_BYTES = sizeof(uint16_t)
};

#define KIND_Dense BESRA_CHAIN_DENSE, false
#define KIND_Warpgroup BESRA_CHAIN_DENSE, true
#define KIND_Depthwise BESRA_CHAIN_DEPTHWISE, false
#define KIND_MaxPool BESRA_CHAIN_MAX_POOL, false
#define UNIT(method, bands, filters) {KIND_##method, bands, filters},
const besra_chain_unit besra_chain_units[] = {BESRA_CHAIN_UNITS(UNIT)
                                                  BESRA_CHAIN_WGMMA_UNITS(UNIT)};

static int count_parts(int size, int part) { return (size + part - 1) / part; }
static int round_up(int size, int multiple) { return count_parts(size, multiple) * multiple; }

static int box_side(besra_chain_reach reach, int tile) {
    return reach.before + tile * reach.scale + reach.after;
}

/* Neighbouring lanes write to several planes at once, so they start in different banks. */
static int plane_bytes(const besra_chain_map *map, const besra_tiled_map *box) {
    int at_once = map->source && map->kept.count > 4 ? 8 : map->kept.count > 2 ? 4 : 2;
    int shift = BANK_BYTES / at_once;
    return round_up(box->height * box->line_bytes + BANK_BYTES - shift, BANK_BYTES) - BANK_BYTES +
           shift;
}

static bool size_boxes(const besra_chain_draft *draft, besra_chain_tiling *tiling) {
    int line_cells[BESRA_CHAIN_MAPS] = {0};
    for (int i = 0; i < draft->map_count; i++) {
        const besra_chain_map *map = &draft->maps[i];
        besra_tiled_map *box = &tiling->maps[i];
        box->height = box_side(map->y, tiling->tile.height);
        box->width = box_side(map->x, tiling->tile.width);
        if (BESRA_MAX(box->height, box->width) > BESRA_SMALL_DIVISOR) return false;
        /* Halves of an odd length put two neighbours in different banks. */
        int cells = map->has_odd_columns_apart ? 2 * ((box->width + 1) / 2 | 1) : box->width;
        line_cells[map->line_group] = BESRA_MAX(line_cells[map->line_group], cells);
    }
    for (int i = 0; i < draft->map_count; i++) {
        besra_tiled_map *box = &tiling->maps[i];
        box->line_bytes = line_cells[draft->maps[i].line_group] * BESRA_PIECE_BYTES;
        box->plane_bytes = plane_bytes(&draft->maps[i], box);
    }
    return true;
}

/* The tiles cover every map that is stored. */
static bool count_tiles(const besra_chain_draft *draft, besra_chain_tiling *tiling) {
    int64_t down = 1, across = 1;
    for (const besra_chain_map *map = draft->maps; map < draft->maps + draft->map_count; map++) {
        if (!map->stored.count) continue;
        const int64_t *dims = map->value->shape.dims;
        down = BESRA_MAX(
            down, besra_ceil_div(dims[BESRA_AXIS_H], (int64_t)tiling->tile.height * map->y.scale));
        across = BESRA_MAX(
            across, besra_ceil_div(dims[BESRA_AXIS_W], (int64_t)tiling->tile.width * map->x.scale));
    }
    int64_t count = down * across * draft->maps->value->shape.dims[BESRA_AXIS_N];
    tiling->tiles_down = (int)down;
    tiling->tiles_across = (int)across;
    tiling->tile_count = (int)count;
    return count <= INT32_MAX / 2;
}

/* First fit, with the loads first. Returns the bytes that they all take. */
static int place_boxes(const besra_chain_draft *draft, bool loads_again, besra_tiled_map *boxes) {
    struct {
        int start, end, last_layer;
    } placed[BESRA_CHAIN_MAPS];
    int count = 0, total = 0;
    for (int turn = 0; turn < 2 * draft->map_count; turn++) {
        int index = turn % draft->map_count;
        const besra_chain_map *map = &draft->maps[index];
        if ((map->source != NULL) != (turn < draft->map_count)) continue;
        int size = round_up(map->kept.count * boxes[index].plane_bytes, BANK_BYTES), start = 0;
        for (int i = 0; i < count; i++) {
            if (placed[i].last_layer < map->writer || placed[i].end <= start ||
                start + size <= placed[i].start)
                continue;
            start = placed[i].end;
            i = -1;
        }
        boxes[index].address = placed[count].start = start;
        placed[count].end = start + size;
        placed[count++].last_layer =
            map->source && loads_again ? BESRA_CHAIN_LAYERS : map->last_reader;
        total = BESRA_MAX(total, start + size);
    }
    return total;
}

/* Cells that lie apart share banks. */
static int bank_conflicts(const besra_chain_draft *draft, const besra_draft_layer *layer) {
    return layer->window.x.stride > 1 &&
                   !draft->maps[layer->input.parts[0].map].has_odd_columns_apart
               ? 2
               : 1;
}

static int special_functions(const besra_node *node) {
    if (node->op != &besra_op_conv) return 0;
    besra_activation f = ((const besra_conv_attrs *)node->attrs)->activation;
    if (besra_activation_is_piecewise_linear(f) || f.kind == BESRA_ACT_HARD_SWISH) return 0;
    return f.kind == BESRA_ACT_SWISH ? 1 : 2;
}

static bool choose_unit(const besra_chain_draft *draft, int index, unsigned allowed,
                        besra_chain_tiling *tiling) {
    const besra_draft_layer *layer = &draft->layers[index];
    const besra_chain_map *out = &draft->maps[layer->output];
    const besra_tiled_map *box = &tiling->maps[layer->output];
    int across = count_parts(box->width, BESRA_BAND_COLUMNS);
    int filters = out->pieces.count * BESRA_PIECE_CHANNELS;
    besra_chain_layer_work work = {.is_depthwise = layer->kind == BESRA_CHAIN_DEPTHWISE,
                                   .is_pool = layer->kind == BESRA_CHAIN_MAX_POOL,
                                   .pairs = layer->pairs,
                                   .conflicts = bank_conflicts(draft, layer),
                                   .special_functions = special_functions(layer->node),
                                   .has_residual = layer->residual.part_count > 0,
                                   .is_kept = out->kept.count > 0,
                                   .is_stored = out->stored.count > 0};
    double least = INFINITY;
    for (int number = 0; number < BESRA_UNIT_COUNT; number++) {
        const besra_chain_unit *unit = &besra_chain_units[number];
        if (unit->kind != layer->kind || !(allowed >> number & 1)) continue;
        int warps = unit->is_wgmma ? WARPGROUP_WARPS : 1;
        int groups = count_parts(filters, unit->filters);
        int patches = across * count_parts(box->height, unit->bands * BESRA_BAND_LINES);
        int units = count_parts(patches, warps) * groups;
        bool is_half_empty = !work.is_pool && unit->filters > 16 && unit->filters >= 2 * filters;
        if (units * warps > BESRA_SMALL_DIVIDEND || is_half_empty) continue;
        work.is_wgmma = unit->is_wgmma;
        work.bands = unit->bands;
        work.filters = unit->filters;
        work.warp_units = units * warps;
        double clocks = besra_chain_layer_clocks(&tiling->work, &work);
        if (clocks >= least) continue;
        least = clocks;
        tiling->layer_work[index] = work;
        tiling->layers[index] = (besra_tiled_layer){.unit = number,
                                                    .unit_count = units,
                                                    .patches_across = across,
                                                    .filters = groups * unit->filters};
    }
    return least < INFINITY;
}

static int take(int *used, int size, int alignment) {
    int address = round_up(*used, alignment);
    *used = address + size;
    return address;
}

/* The tables, and then each layer's weights and bias. Returns where the boxes may start. */
static int place_constants(const besra_chain_draft *draft, besra_chain_tiling *tiling) {
    int used = 0;
    for (int i = 0; i < draft->layer_count; i++) {
        const besra_draft_layer *layer = &draft->layers[i];
        besra_tiled_layer *placed = &tiling->layers[i];
        int pieces = placed->filters / BESRA_PIECE_CHANNELS;
        int entries = layer->pairs * (layer->kind == BESRA_CHAIN_DENSE ? 2 : pieces);
        placed->table = take(&used, entries * ENTRY_BYTES, ENTRY_BYTES);
        if (layer->residual.part_count)
            placed->residual_table = take(&used, pieces * ENTRY_BYTES, ENTRY_BYTES);
    }
    /* A main loop reads one pair ahead. */
    used = tiling->table_bytes = round_up(used + 2 * ENTRY_BYTES, BESRA_PIECE_BYTES);
    for (int i = 0; i < draft->layer_count; i++) {
        const besra_draft_layer *layer = &draft->layers[i];
        besra_tiled_layer *placed = &tiling->layers[i];
        if (layer->kind == BESRA_CHAIN_MAX_POOL) continue;
        int pair_bytes = layer->kind == BESRA_CHAIN_DENSE ? 2 * BESRA_PIECE_BYTES : 2;
        placed->weight_bytes = layer->pairs * pair_bytes * placed->filters;
        placed->weights = take(&used, placed->weight_bytes, BANK_BYTES);
        placed->bias = take(&used, placed->filters * (int)sizeof(float), BESRA_PIECE_BYTES);
    }
    return round_up(used, BANK_BYTES);
}

static void describe_traffic(const besra_chain_draft *draft, besra_chain_tiling *tiling) {
    besra_chain_work *work = &tiling->work;
    for (int i = 0; i < draft->map_count; i++) {
        const besra_chain_map *map = &draft->maps[i];
        double cells = tiling->maps[i].height * tiling->maps[i].width;
        double own_cells = tiling->tile.height * map->y.scale * tiling->tile.width * map->x.scale;
        besra_map whole = besra_value_map(map->source ? map->source : map->value, NULL);
        int pieces = map->source ? map->pieces.count : map->stored.count;
        work->map_bytes += (double)whole.n * whole.h * whole.w * 2 *
                           BESRA_MIN(pieces * BESRA_PIECE_CHANNELS, whole.pitch);
        work->stored_pieces += own_cells * map->stored.count;
        if (!map->source) continue;
        work->load_count++;
        work->loaded_pieces += cells * (map->image_stride ? 2 : pieces);
        tiling->last_load_reader = BESRA_MAX(tiling->last_load_reader, map->last_reader);
    }
    work->layers_during_load = draft->layer_count - 1 - tiling->last_load_reader;
}

/* A block of the most threads takes all of an SM's registers. */
static int blocks_that_fit(const besra_cuda_device *device, int threads, int64_t shared_bytes) {
    int64_t blocks =
        device->processor_shared_bytes / (shared_bytes + BESRA_CUDA_RESERVED_SHARED_BYTES);
    return shared_bytes > device->block_shared_bytes
               ? 0
               : (int)BESRA_MIN(blocks, BESRA_CHAIN_THREADS / threads);
}

bool besra_chain_tile_as(const besra_cuda_device *device, const besra_chain_draft *draft,
                         besra_chain_tile tile, besra_chain_tiling *tiling) {
    tiling->tile = tile;
    tiling->last_load_reader = 0;
    if (!size_boxes(draft, tiling) || !count_tiles(draft, tiling)) return false;
    int box_bytes = place_boxes(draft, tiling->tile_count > device->processors, tiling->maps);
    int blocks = blocks_that_fit(device, tile.threads, box_bytes + draft->least_weight_bytes);
    if (!blocks) return false;

    int tiles_per_sm = count_parts(tiling->tile_count, device->processors);
    besra_chain_work *work = &tiling->work;
    *work = (besra_chain_work){.warps = (double)tile.threads / WARP,
                               .blocks_per_sm = BESRA_MIN(blocks, tiles_per_sm),
                               .tiles_per_sm = tiles_per_sm,
                               .mma_clocks = MMA_FLOPS /
                                             besra_cuda_peak_flops(device->architecture, BESRA_F16),
                               .peak_bytes_per_us = besra_cuda_peak_bytes_per_ms(device) / 1000,
                               .layer_count = draft->layer_count};
    unsigned allowed = tile.units;
    for (int i = 0; i < BESRA_UNIT_COUNT; i++)
        if (besra_chain_units[i].is_wgmma && device->family < BESRA_FAMILY_WGMMA)
            allowed &= ~(1u << i);
    for (int i = 0; i < draft->layer_count; i++)
        if (!choose_unit(draft, i, allowed, tiling)) return false;

    int constant_bytes = place_constants(draft, tiling);
    for (int i = 0; i < draft->map_count; i++) tiling->maps[i].address += constant_bytes;
    tiling->shared_bytes = constant_bytes + box_bytes;
    blocks = blocks_that_fit(device, tile.threads, tiling->shared_bytes);
    if (!blocks) return false;
    tiling->blocks = BESRA_MIN(tiling->tile_count, blocks * device->processors);
    work->blocks_per_sm = BESRA_MIN(blocks, tiles_per_sm);
    work->constant_bytes = constant_bytes;
    work->starts_late = blocks <= tiles_per_sm && 2 * tiling->tile_count > device->processors;
    describe_traffic(draft, tiling);
    tiling->time_us = besra_chain_time(work, tiling->layer_work);
    return true;
}
