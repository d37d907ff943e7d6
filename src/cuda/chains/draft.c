#include "cuda/chains/draft.h"

#include "cuda/ops/ops.h"

/* They keep every size within an int. */
enum { MOST_SCALE = 8, MOST_REACH = 16, MOST_CHANNELS = 2048, MOST_LINE_ELEMENTS = 1 << 28 };

static int count_pieces(const besra_value *value) {
    return (int)besra_ceil_div(value->shape.dims[BESRA_AXIS_C], BESRA_PIECE_CHANNELS);
}

static bool has_pieces(const besra_value *value) {
    return besra_cuda_is_aligned_map(value, BESRA_F16) &&
           value->shape.dims[BESRA_AXIS_C] <= MOST_CHANNELS &&
           value->strides[BESRA_AXIS_H] <= MOST_LINE_ELEMENTS;
}

static bool has_whole_pieces(const besra_value *value) {
    return has_pieces(value) && value->shape.dims[BESRA_AXIS_C] % BESRA_PIECE_CHANNELS == 0;
}

/* Whether they are channels of the same pixels, in one buffer. */
static bool lie_side_by_side(const besra_value *a, const besra_value *b) {
    besra_map x = besra_value_map(a, NULL), y = besra_value_map(b, NULL);
    return (a->base ? a->base : a) == (b->base ? b->base : b) && x.n == y.n && x.h == y.h &&
           x.w == y.w && x.pitch == y.pitch && a->offset + x.c <= x.pitch &&
           b->offset + y.c <= y.pitch;
}

/* Which piece of `other` lies where this one of `value` does. They are side by side. */
static int piece_in(const besra_value *other, const besra_value *value, int piece) {
    return piece + (int)((value->offset - other->offset) / BESRA_PIECE_CHANNELS);
}

static bool contains(besra_piece_range range, int piece) {
    return piece >= range.first && piece < range.first + range.count;
}

static besra_piece_range enclosing(besra_piece_range a, besra_piece_range b) {
    if (!a.count) return b;
    int first = BESRA_MIN(a.first, b.first);
    return (besra_piece_range){first, BESRA_MAX(a.first + a.count, b.first + b.count) - first};
}

static bool is_computed(const besra_chain_map *map) { return map->source != map->value; }

/* The latest map that has this piece, or -1. */
static int find_map(const besra_chain_draft *draft, const besra_value *value, int piece) {
    for (int i = draft->map_count - 1; i >= 0; i--) {
        const besra_chain_map *map = &draft->maps[i];
        if (map->image_stride) continue;
        if ((map->value == value || lie_side_by_side(map->value, value)) &&
            contains(map->pieces, piece_in(map->value, value, piece)))
            return i;
    }
    return -1;
}

static besra_chain_map *add_map(besra_chain_draft *draft, const besra_value *value,
                                const besra_value *source) {
    if (source && draft->load_count++ == BESRA_CHAIN_LOADS) return NULL;
    besra_chain_map *map = &draft->maps[draft->map_count];
    *map = (besra_chain_map){.value = value,
                             .source = source,
                             .pieces = {0, count_pieces(value)},
                             .writer = source ? BESRA_NO_LAYER : draft->layer_count,
                             .last_reader = BESRA_NO_LAYER,
                             .line_group = draft->map_count++};
    return map;
}

static void join_lines(besra_chain_draft *draft, int group, int other) {
    for (int i = 0; i < draft->map_count; i++)
        if (draft->maps[i].line_group == other) draft->maps[i].line_group = group;
}

static bool add_part(besra_chain_draft *draft, besra_chain_operand *operand, int index,
                     besra_piece_range pieces) {
    if (operand->part_count == BESRA_OPERAND_PARTS) return false;
    besra_chain_map *map = &draft->maps[index];
    operand->parts[operand->part_count].map = index;
    operand->parts[operand->part_count++].pieces = pieces;
    map->kept = enclosing(map->kept, pieces);
    map->last_reader = draft->layer_count;
    map->reader_count++;
    join_lines(draft, draft->maps[operand->parts[0].map].line_group, map->line_group);
    return true;
}

/* What the chain has not got yet becomes a load. */
static bool read_operand(besra_chain_draft *draft, const besra_value *value,
                         besra_chain_operand *operand) {
    if (!has_whole_pieces(value)) return false;
    for (const besra_chain_map *map = draft->maps; map < draft->maps + draft->map_count; map++)
        if (is_computed(map) && map->value != value && besra_values_meet(map->value, value) &&
            !lie_side_by_side(map->value, value))
            return false;
    for (int first = 0, end = 0; first < count_pieces(value); first = end) {
        int index = find_map(draft, value, first);
        while (end < count_pieces(value) && find_map(draft, value, end) == index) end++;
        if (index < 0) {
            index = draft->map_count;
            if (!add_map(draft, value, value)) return false;
            draft->maps[index].pieces = (besra_piece_range){first, end - first};
        }
        besra_piece_range pieces = {piece_in(draft->maps[index].value, value, first), end - first};
        if (!add_part(draft, operand, index, pieces)) return false;
    }
    return true;
}

static bool meets_computed(const besra_chain_draft *draft, const besra_value *value) {
    for (const besra_chain_map *map = draft->maps; map < draft->maps + draft->map_count; map++)
        if (is_computed(map) && besra_values_meet(map->value, value)) return true;
    return false;
}

/* Two of an image's pixels make a piece, so the window takes its taps in pairs. */
static bool read_image(besra_chain_draft *draft, besra_draft_layer *layer) {
    const besra_value *image = layer->node->inputs[BESRA_CONV_INPUT];
    besra_window_axis pixels = layer->window.x;
    if (image->type != BESRA_F16 || image->constant || image->base || pixels.stride > 2 ||
        pixels.dilation != 1 || meets_computed(draft, image))
        return false;
    besra_chain_map *map = add_map(draft, image, image);
    if (!map) return false;
    map->image_stride = pixels.stride;
    layer->window.x = (besra_window_axis){
        .size = (pixels.size + 1) / 2, .stride = 1, .dilation = 2 / pixels.stride};
    return add_part(draft, &layer->input, draft->map_count - 1, map->pieces);
}

static bool is_small(const besra_window_axis *axis) {
    return axis->stride <= MOST_SCALE && axis->size <= MOST_REACH && axis->dilation <= MOST_REACH &&
           axis->pad_before >= 0 && axis->pad_before <= MOST_REACH;
}

static bool read_conv(besra_chain_draft *draft, besra_draft_layer *layer) {
    const besra_node *node = layer->node;
    const besra_value *residual = node->inputs[BESRA_CONV_RESIDUAL];
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    layer->window = conv.window;
    layer->kind = conv.groups == 1 ? BESRA_CHAIN_DENSE : BESRA_CHAIN_DEPTHWISE;
    if (besra_is_int8_conv(node) || !is_small(&conv.window.y) || !is_small(&conv.window.x) ||
        (conv.groups > 1 && !besra_conv_is_depthwise(&conv)))
        return false;
    bool is_image = conv.groups == 1 && conv.in.pitch == BESRA_IMAGE_PITCH;
    if (is_image ? !read_image(draft, layer)
                 : !read_operand(draft, node->inputs[BESRA_CONV_INPUT], &layer->input))
        return false;
    layer->pairs = layer->window.y.size * layer->window.x.size;
    if (conv.groups == 1) layer->pairs = (layer->pairs * count_pieces(node->inputs[0]) + 1) / 2;
    draft->least_weight_bytes += (int64_t)2 * conv.taps * conv.group_channels * conv.out.c;
    return !residual || read_operand(draft, residual, &layer->residual);
}

static bool stays_inside(const besra_window_axis *axis, int in, int out) {
    return is_small(axis) && axis->pad_before == 0 &&
           besra_window_position(axis, out - 1, axis->size - 1) < in;
}

static bool read_pool(besra_chain_draft *draft, besra_draft_layer *layer) {
    const besra_pool_attrs *pool = layer->node->attrs;
    besra_map in = besra_value_map(layer->node->inputs[0], NULL);
    besra_map out = besra_value_map(layer->node->output, NULL);
    if (pool->kind != BESRA_POOL_MAX || !stays_inside(&pool->window.y, in.h, out.h) ||
        !stays_inside(&pool->window.x, in.w, out.w))
        return false;
    layer->kind = BESRA_CHAIN_MAX_POOL;
    layer->window = pool->window;
    layer->pairs = pool->window.y.size * pool->window.x.size;
    return read_operand(draft, layer->node->inputs[0], &layer->input);
}

/* It is done as its input is loaded. */
static bool add_upsample(besra_chain_draft *draft, const besra_node *node, int position) {
    const besra_upsample_attrs *factors = node->attrs;
    if (factors->y != 2 || factors->x != 2 || !has_whole_pieces(node->inputs[0]) ||
        meets_computed(draft, node->inputs[0]))
        return false;
    besra_chain_map *map = add_map(draft, node->output, node->inputs[0]);
    if (map) map->upsample_shift = 1;
    draft->upsamples |= 3u << 2 * position;
    return map != NULL;
}

bool besra_chain_draft_add(besra_chain_draft *draft, const besra_node *node) {
    /* Nothing else lives in the padding of a whole buffer. */
    bool fills_pieces =
        node->output->base ? has_whole_pieces(node->output) : has_pieces(node->output);
    if (!fills_pieces || draft->node_count == BESRA_MOST_STEP_NODES ||
        draft->layer_count == BESRA_CHAIN_LAYERS)
        return false;
    int position = draft->node_count++;
    if (node->op == &besra_op_upsample) return add_upsample(draft, node, position);
    besra_draft_layer *layer = &draft->layers[draft->layer_count];
    *layer = (besra_draft_layer){.node = node, .position = position};
    bool is_read = (node->op == &besra_op_conv && read_conv(draft, layer)) ||
                   (node->op == &besra_op_pool && read_pool(draft, layer));
    if (!is_read) return false;
    layer->output = draft->map_count;
    add_map(draft, node->output, NULL);
    draft->layer_count++;
    return true;
}

static besra_piece_range stored_pieces(const besra_node *node, uint32_t halves) {
    if (!node->halves[0]) return (besra_piece_range){0, halves ? count_pieces(node->output) : 0};
    besra_piece_range stored = {0};
    for (int half = 0; half < 2; half++) {
        const besra_value *value = node->halves[half];
        int first = piece_in(node->output, value, 0);
        int64_t end = value->offset - node->output->offset + value->shape.dims[BESRA_AXIS_C];
        int count = (int)besra_ceil_div(end, BESRA_PIECE_CHANNELS) - first;
        if (halves >> half & 1) stored = enclosing(stored, (besra_piece_range){first, count});
    }
    return stored;
}

/* False if the map is already read at another scale. */
static bool widen(besra_chain_reach *reach, besra_chain_reach needed) {
    if (!reach->scale) *reach = needed;
    reach->before = BESRA_MAX(reach->before, needed.before);
    reach->after = BESRA_MAX(reach->after, needed.after);
    return reach->scale == needed.scale && needed.scale <= MOST_SCALE;
}

static besra_chain_reach through(besra_chain_reach out, const besra_window_axis *axis) {
    int last = (out.after - 1) * axis->stride - axis->pad_before + besra_window_reach(axis);
    return (besra_chain_reach){.scale = out.scale * axis->stride,
                               .before = out.before * axis->stride + axis->pad_before,
                               .after = last + 1};
}

static bool widen_parts(besra_chain_draft *draft, const besra_chain_operand *operand,
                        besra_chain_reach y, besra_chain_reach x) {
    for (int i = 0; i < operand->part_count; i++) {
        besra_chain_map *map = &draft->maps[operand->parts[i].map];
        if (!widen(&map->y, y) || !widen(&map->x, x)) return false;
    }
    return true;
}

/* From the last layer backwards. Every map must lead to it. */
static bool trace_reaches(besra_chain_draft *draft) {
    for (int i = 0; i < draft->map_count; i++)
        draft->maps[i].y = draft->maps[i].x = (besra_chain_reach){0};
    for (int i = draft->layer_count - 1; i >= 0; i--) {
        const besra_draft_layer *layer = &draft->layers[i];
        besra_chain_map *out = &draft->maps[layer->output];
        if (i == draft->layer_count - 1) out->y.scale = out->x.scale = 1;
        if (!out->y.scale) return false;
        if (out->stored.count) {
            widen(&out->y, (besra_chain_reach){.scale = out->y.scale});
            widen(&out->x, (besra_chain_reach){.scale = out->x.scale});
        }
        if (!widen_parts(draft, &layer->residual, out->y, out->x) ||
            !widen_parts(draft, &layer->input, through(out->y, &layer->window.y),
                         through(out->x, &layer->window.x)))
            return false;
    }
    for (int i = 0; i < draft->map_count; i++)
        if (!draft->maps[i].y.scale) return false;
    return true;
}

/* Another block may still have to load it. */
static bool overwrites(const besra_chain_map *out, const besra_chain_map *load) {
    if (!out->stored.count || !load->source || !besra_values_meet(out->value, load->source))
        return false;
    if (!lie_side_by_side(out->value, load->source)) return true;
    int first = piece_in(out->value, load->source, load->pieces.first);
    return first < out->stored.first + out->stored.count &&
           out->stored.first < first + load->pieces.count;
}

bool besra_chain_draft_finish(besra_chain_draft *draft, uint32_t results) {
    if (draft->node_count < 2 || !draft->layer_count || results & draft->upsamples) return false;
    for (int i = 0; i < draft->layer_count; i++) {
        const besra_draft_layer *layer = &draft->layers[i];
        uint32_t halves = i + 1 == draft->layer_count ? 3 : results >> 2 * layer->position & 3;
        draft->maps[layer->output].stored = stored_pieces(layer->node, halves);
        for (int part = 0; part < layer->input.part_count; part++) {
            besra_chain_map *map = &draft->maps[layer->input.parts[part].map];
            map->has_odd_columns_apart = layer->window.x.stride == 2 &&
                                         layer->input.part_count == 1 && map->reader_count == 1;
        }
    }
    for (int out = 0; out < draft->map_count; out++)
        for (int load = 0; load < draft->map_count; load++)
            if (overwrites(&draft->maps[out], &draft->maps[load])) return false;
    return trace_reaches(draft);
}
