/* From a chain's draft and tiling to its tables, its weights' layouts and its launch. */
#include "cuda/chains/chain.h"

#include "cuda/ops/ops.h"

static besra_weight_layout layer_layout(const besra_cuda_step *step) {
    const besra_chain_unit *unit = &besra_chain_units[step->kernel->variant];
    besra_conv_shape conv = besra_conv_shape_of(step->node, NULL);
    besra_weight_layout layout = {.groups = 1,
                                  .filters = (int32_t)besra_round_up(conv.out.c, unit->filters),
                                  .type = BESRA_F16};
    if (unit->kind == BESRA_CHAIN_DEPTHWISE) {
        layout.depth = conv.taps;
        layout.tap_length = layout.slice = 1;
        layout.is_depthwise = true;
        return layout;
    }
    int taps = conv.taps;
    layout.tap_length = conv.in.c;
    if (conv.in.pitch == BESRA_IMAGE_PITCH) {
        layout.tap_length = BESRA_IMAGE_PITCH;
        layout.odd_line_taps = conv.window.x.size % 2 ? conv.window.x.size : 0;
        if (layout.odd_line_taps) taps += conv.window.y.size;
    }
    layout.slice = BESRA_PIECE_CHANNELS;
    layout.depth =
        (int32_t)besra_round_up((int64_t)taps * layout.tap_length, (int64_t)2 * layout.slice);
    layout.interleaved = true;
    layout.has_half_spans = unit->filters == 16;
    return layout;
}

#define LAYER(method, bands, filters)                                                              \
    {.name = #method "_" #bands "x" #filters,                                                      \
     .variant = BESRA_UNIT_##method##_##bands##x##filters,                                         \
     .layout = BESRA_UNIT_##method##_##bands##x##filters == BESRA_UNIT_MaxPool_1x32                \
                   ? NULL                                                                          \
                   : layer_layout},
static const besra_cuda_kernel layer_kernels[] = {BESRA_CHAIN_UNITS(LAYER)
                                                      BESRA_CHAIN_WGMMA_UNITS(LAYER)};

/* Where a box's first cell finds a tap of an operand's piece, in pieces. A piece past the last,
 * which only meets weights of zero or makes no output, repeats it. */
static uint16_t table_entry(const besra_cuda_chain *chain, const besra_chain_map *out,
                            const besra_chain_operand *operand, const besra_window *window, int tap,
                            int piece) {
    int part = 0;
    for (; part + 1 < operand->part_count && piece >= operand->parts[part].pieces.count; part++)
        piece -= operand->parts[part].pieces.count;
    besra_piece_range pieces = operand->parts[part].pieces;
    const besra_chain_map *map = &chain->draft.maps[operand->parts[part].map];
    const besra_tiled_map *box = &chain->tiling.maps[operand->parts[part].map];
    int plane = pieces.first + BESRA_MIN(piece, pieces.count - 1) - map->kept.first;
    int64_t y =
        map->y.before + besra_window_position(&window->y, -out->y.before, tap / window->x.size);
    int64_t x =
        map->x.before + besra_window_position(&window->x, -out->x.before, tap % window->x.size);
    if (map->has_odd_columns_apart) x = x / 2 + x % 2 * box->line_bytes / BESRA_PIECE_BYTES / 2;
    return (uint16_t)((box->address + plane * box->plane_bytes + y * box->line_bytes) /
                          BESRA_PIECE_BYTES +
                      x);
}

static void fill_tables(besra_cuda_chain *chain, int index) {
    static const besra_window one_cell = {.y = {.size = 1, .stride = 1},
                                          .x = {.size = 1, .stride = 1}};
    const besra_draft_layer *layer = &chain->draft.layers[index];
    const besra_tiled_layer *placed = &chain->tiling.layers[index];
    const besra_chain_map *out = &chain->draft.maps[layer->output];
    uint16_t *entries = chain->tables + placed->table / sizeof *entries;
    int taps = layer->window.y.size * layer->window.x.size;
    int out_pieces = placed->filters / BESRA_PIECE_CHANNELS;
    if (layer->kind == BESRA_CHAIN_DENSE) {
        int pieces = (int)besra_ceil_div(layer->node->inputs[0]->shape.dims[BESRA_AXIS_C],
                                         BESRA_PIECE_CHANNELS);
        for (int i = 0; i < 2 * layer->pairs; i++)
            entries[i] = table_entry(chain, out, &layer->input, &layer->window,
                                     BESRA_MIN(i / pieces, taps - 1), i % pieces);
    } else {
        /* As [pair of pieces][tap][piece]. */
        for (int i = 0; i < out_pieces * taps; i++)
            entries[i] = table_entry(chain, out, &layer->input, &layer->window, i / 2 % taps,
                                     i / 2 / taps * 2 + i % 2);
    }
    entries = chain->tables + placed->residual_table / sizeof *entries;
    for (int i = 0; placed->residual_table && i < out_pieces; i++)
        entries[i] = table_entry(chain, out, &layer->residual, &one_cell, 0, i);
}

static besra_small_divisor small_divisor(int value) {
    return (besra_small_divisor){.value = (uint32_t)value,
                                 .multiplier =
                                     (1u << BESRA_SMALL_DIVISOR_SHIFT) / (uint32_t)value + 1};
}

static besra_chain_box describe_box(const besra_cuda_chain *chain, int index) {
    const besra_chain_map *map = &chain->draft.maps[index];
    const besra_tiled_map *placed = &chain->tiling.maps[index];
    besra_map whole = besra_value_map(map->value, NULL);
    besra_chain_box box = {.step_y = chain->tiling.tile.height * map->y.scale,
                           .step_x = chain->tiling.tile.width * map->x.scale,
                           .top = map->y.before,
                           .left = map->x.before,
                           .map_height = whole.h,
                           .map_width = whole.w,
                           .last_inner_top = whole.h - placed->height,
                           .last_inner_left = whole.w - placed->width,
                           .height = placed->height,
                           .width = placed->width,
                           .address = placed->address,
                           .plane_bytes = placed->plane_bytes,
                           .line_bytes = placed->line_bytes,
                           .cell_bytes = BESRA_PIECE_BYTES};
    if (map->has_odd_columns_apart) {
        box.cell_bytes /= 2;
        box.odd_bytes = box.line_bytes / 2 - box.cell_bytes;
    }
    return box;
}

static besra_chain_load describe_load(const besra_cuda_chain *chain, int index, char *arena) {
    const besra_chain_map *map = &chain->draft.maps[index];
    besra_map source = besra_value_map(map->source, arena);
    besra_chain_box box = describe_box(chain, index);
    int pieces = map->image_stride ? 2 : map->kept.count, line_items = pieces * box.width;
    int line_step = BESRA_MIN(BESRA_MAX(chain->tiling.tile.threads / line_items, 1), box.height);
    besra_chain_load load = {
        .box = box,
        .data = arena ? (char *)source.data + (size_t)map->kept.first * BESRA_PIECE_BYTES : NULL,
        .image_bytes = (int64_t)source.h * source.w * source.pitch * 2,
        .line_bytes = source.w * source.pitch * 2,
        .pixel_bytes = source.pitch * 2,
        .upsample_shift = map->upsample_shift,
        .item_count = line_items * line_step,
        .line_step = line_step,
        .pieces = besra_divisor_of(pieces),
        .columns = besra_divisor_of(box.width)};
    if (!map->image_stride) return load;
    const besra_conv_attrs *conv = chain->draft.layers[map->last_reader].node->attrs;
    load.image_stride = map->image_stride;
    load.channel_bytes = source.c * 2;
    load.box.step_x *= map->image_stride;
    load.box.left = load.box.left * map->image_stride + conv->window.x.pad_before;
    return load;
}

static besra_chain_layer describe_layer(const besra_cuda_chain *chain, int index, char *arena) {
    const besra_draft_layer *layer = &chain->draft.layers[index];
    const besra_tiled_layer *placed = &chain->tiling.layers[index];
    const besra_chain_unit *unit = &besra_chain_units[placed->unit];
    const besra_chain_map *out = &chain->draft.maps[layer->output];
    int source = layer->input.parts[0].map;
    int cell_stride = chain->draft.maps[source].has_odd_columns_apart ? 1 : layer->window.x.stride;
    besra_map whole = besra_value_map(out->value, arena);
    besra_chain_layer described = {
        .box = describe_box(chain, layer->output),
        .unit = placed->unit,
        .unit_count = placed->unit_count,
        .patches_across = small_divisor(placed->patches_across),
        .filter_groups = small_divisor(placed->filters / unit->filters),
        .pairs = layer->pairs,
        .table = placed->table,
        .source_line_bytes = chain->tiling.maps[source].line_bytes * layer->window.y.stride,
        .source_cell_bytes = BESRA_PIECE_BYTES * cell_stride,
        .weights = placed->weights,
        .bias = placed->bias,
        .filters = placed->filters,
        .residual_table = placed->residual_table,
        .residual_line_bytes = chain->tiling.maps[layer->residual.parts[0].map].line_bytes,
        .first_kept = out->kept.first * BESRA_PIECE_CHANNELS,
        .kept_count = out->kept.count * BESRA_PIECE_CHANNELS,
        .first_stored = out->stored.first * BESRA_PIECE_CHANNELS,
        .stored_count = out->stored.count * BESRA_PIECE_CHANNELS,
        .out_line_bytes = whole.w * whole.pitch * 2,
        .out_pixel_bytes = whole.pitch * 2,
        .weight_bytes = placed->weight_bytes,
        .out = whole.data,
        .packed_weights = chain->layers[index].constants[BESRA_CONV_WEIGHTS],
        .packed_bias = chain->layers[index].constants[BESRA_CONV_BIAS]};
    if (layer->node->op == &besra_op_conv) {
        const besra_conv_attrs *conv = layer->node->attrs;
        described.activation = conv->activation;
        described.after_residual = conv->after_residual;
    }
    return described;
}

static void chain_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                       besra_cuda_launch *launch) {
    const besra_cuda_chain *chain = step->chain;
    const besra_chain_tiling *tiling = &chain->tiling;
    besra_chain_params *p = &launch->params.chain;
    *p = (besra_chain_params){.tiles_across = besra_divisor_of(tiling->tiles_across),
                              .tiles_down = besra_divisor_of(tiling->tiles_down),
                              .tile_count = tiling->tile_count,
                              .layer_count = chain->draft.layer_count,
                              .last_load_reader = tiling->last_load_reader,
                              .table_bytes = tiling->table_bytes,
                              .tables = chain->device_tables};
    for (int i = 0; i < chain->draft.map_count; i++)
        if (chain->draft.maps[i].source)
            p->loads[p->load_count++] = describe_load(chain, i, workspace->arena);
    for (int i = 0; i < p->layer_count; i++)
        p->layers[i] = describe_layer(chain, i, workspace->arena);
    launch->grid_x = tiling->blocks;
    launch->grid_y = 1;
    launch->threads = tiling->tile.threads;
    launch->shared_bytes = tiling->shared_bytes;
}

static double chain_cost(const besra_cuda_step *step) { return step->chain->tiling.time_us; }

static const besra_cuda_kernel mma_kernel = {.name = "chain_mma",
                                             .module = BESRA_MODULE_chain_mma,
                                             .family = BESRA_FAMILY_MMA,
                                             .cost = chain_cost,
                                             .emit = chain_emit};
static const besra_cuda_kernel wgmma_kernel = {.name = "chain_wgmma",
                                               .module = BESRA_MODULE_chain_wgmma,
                                               .family = BESRA_FAMILY_WGMMA,
                                               .cost = chain_cost,
                                               .emit = chain_emit};

bool besra_chain_draft_step(besra_chain_draft *draft, const besra_step *nodes) {
    *draft = (besra_chain_draft){0};
    for (int i = 0; i < nodes->node_count; i++)
        if (!besra_chain_draft_add(draft, nodes->nodes[i])) return false;
    return besra_chain_draft_finish(draft, nodes->results);
}

besra_status besra_cuda_chain_create(besra_cuda_step *step, const besra_chain_draft *draft,
                                     const besra_chain_tiling *tiling, besra_region *region,
                                     besra_error *error) {
    besra_cuda_chain *chain = BESRA_NEW(region, besra_cuda_chain, 1);
    uint16_t *tables = BESRA_NEW(region, uint16_t, (size_t)tiling->table_bytes / sizeof *tables);
    if (!chain || !tables) return BESRA_OUT_OF_MEMORY(error);
    *chain = (besra_cuda_chain){.draft = *draft, .tiling = *tiling, .tables = tables};
    step->chain = chain;
    step->node = draft->layers[draft->layer_count - 1].node;
    step->kernel = &mma_kernel;
    step->split_k = 1;
    for (int i = 0; i < draft->layer_count; i++) {
        int unit = tiling->layers[i].unit;
        chain->layers[i] = (besra_cuda_step){.device = step->device,
                                             .node = draft->layers[i].node,
                                             .kernel = &layer_kernels[unit],
                                             .split_k = 1};
        if (besra_chain_units[unit].is_wgmma) step->kernel = &wgmma_kernel;
        fill_tables(chain, i);
    }
    return BESRA_OK;
}
