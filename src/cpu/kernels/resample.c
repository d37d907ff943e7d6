/* Pooling, upsampling and resampling. */
#include "cpu/kernels/rows.h"

static vec pool_window(const besra_map *in, const element *corner, int height, int width,
                       bool is_max) {
    vec largest = vec_all(-INFINITY), sum = vec_all(0);
    for (int64_t y = 0; y < height; y++) {
        for (int64_t x = 0; x < width; x++) {
            vec value = map_load(corner + (y * in->w + x) * in->pitch);
            largest = vec_max(largest, value);
            sum += value;
        }
    }
    /* The maximum can lose a NaN, which the sum keeps; where it has one, all bits are set. */
    // NOLINTNEXTLINE(misc-redundant-expression)
    return is_max ? (vec)((ivec)largest | (sum != sum)) : sum / ((float)height * (float)width);
}

static void pool_strip(const besra_cpu_layer *layer, besra_cpu_strip strip) {
    const besra_pool_attrs pool = *(const besra_pool_attrs *)layer->node->attrs;
    const besra_map in = strip.in, out = strip.out;
    for (int64_t row = strip.first; row < strip.end; row++) {
        tap_range down = taps_inside(&pool.window.y, row % out.h, in.h);
        for (int x = 0; x < out.w; x++) {
            tap_range across = taps_inside(&pool.window.x, x, in.w);
            const element *corner =
                (const element *)in.data +
                ((row / out.h * in.h + down.position) * in.w + across.position) * in.pitch;
            element *to = (element *)out.data + (row * out.w + x) * out.pitch;
            for (int c = 0; c < out.c; c += LANES)
                map_store_within(to + c,
                                 pool_window(&in, corner + c, down.end - down.first,
                                             across.end - across.first,
                                             pool.kind == BESRA_POOL_MAX),
                                 out.c - c);
        }
    }
}

const besra_cpu_kernel ISA_SYMBOL(pool) = {.name = "pool",
                                           .op = &besra_op_pool,
                                           .type = ELEMENT_TYPE,
                                           .supports = any_node,
                                           .cost = NULL,
                                           .prepare = prepare_rows,
                                           .task = strip_task,
                                           .strip = pool_strip};

/* For a pixel, a call of memcpy would take longer than the copy. */
VEC_INLINE void copy_bytes(char *to, const char *from, int64_t size) {
    const int64_t last = size - (int64_t)sizeof(vec);
    if (last < 0) {
        memcpy(to, from, (size_t)size);
        return;
    }
    for (int64_t at = 0; at < last; at += sizeof(vec)) memcpy(to + at, from + at, sizeof(vec));
    memcpy(to + last, from + last, sizeof(vec));
}

static void repeat_pixels(const besra_cpu_layer *layer, int64_t task, besra_upsample_attrs factor) {
    besra_map in = besra_value_map(layer->node->inputs[0], layer->program->arena);
    besra_map out = besra_value_map(layer->node->output, layer->program->arena);
    row_range rows = rows_of(layer, &out, task);
    int64_t size = (int64_t)besra_type_size(layer->node->output->type);
    for (int64_t row = rows.first; row < rows.end; row++) {
        const char *from = (const char *)in.data + row / factor.y * in.w * in.pitch * size;
        char *to = (char *)out.data + row * out.w * out.pitch * size;
        for (int x = 0; x < in.w; x++, from += in.pitch * size)
            for (int i = 0; i < factor.x; i++, to += out.pitch * size)
                copy_bytes(to, from, out.c * size);
    }
}

static void upsample_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_layer *layer = context;
    repeat_pixels(layer, task, *(const besra_upsample_attrs *)layer->node->attrs);
}

const besra_cpu_kernel ISA_SYMBOL(upsample) = {.name = "upsample",
                                               .op = &besra_op_upsample,
                                               .type = ELEMENT_TYPE,
                                               .supports = any_node,
                                               .cost = NULL,
                                               .prepare = prepare_rows,
                                               .task = upsample_task};

static bool is_between_maps(const besra_node *node) {
    return besra_value_is_map(node->inputs[0]) && besra_value_is_map(node->output);
}

static void copy_task(const void *context, int64_t task, int worker) {
    (void)worker;
    repeat_pixels(context, task, (besra_upsample_attrs){.y = 1, .x = 1});
}

const besra_cpu_kernel ISA_SYMBOL(copy) = {.name = "copy",
                                           .op = &besra_op_copy,
                                           .type = ELEMENT_TYPE,
                                           .supports = is_between_maps,
                                           .cost = NULL,
                                           .prepare = prepare_rows,
                                           .task = copy_task};

static besra_status resample_prepare(besra_cpu_layer *layer, besra_error *error) {
    besra_map in = besra_value_map(layer->node->inputs[0], NULL);
    layer->scratch_size = (size_t)(in.w * besra_ceil_div(in.c, LANES)) * sizeof(vec);
    return prepare_rows(layer, error);
}

/* Here and below, a weight of 0 hides whatever lies under it, as padding must. */
static void blend_rows(const besra_map *in, int64_t image, const besra_tap *taps, int64_t count,
                       vec *blended) {
    const int64_t vectors = besra_ceil_div(in->c, LANES), width = in->w, pitch = in->pitch;
    memset(blended, 0, (size_t)(width * vectors) * sizeof(vec));
    for (const besra_tap *tap = taps; tap < taps + count; tap++) {
        if (tap->weight == 0) continue;
        const vec weight = vec_all(tap->weight);
        const element *from =
            (const element *)in->data + (image * in->h + tap->position) * width * pitch;
        vec *sum = blended;
        for (int64_t x = 0; x < width; x++, from += pitch)
            for (int64_t v = 0; v < vectors; v++, sum++)
                *sum = vec_fma(map_load(from + v * LANES), weight, *sum);
    }
}

VEC_INLINE void blend_columns(const vec *blended, const besra_tap *taps, int64_t count,
                              besra_map out, int64_t row) {
    const int64_t vectors = besra_ceil_div(out.c, LANES);
    element *to = (element *)out.data + row * out.w * out.pitch;
    for (int x = 0; x < out.w; x++, taps += count, to += out.pitch) {
        for (int64_t v = 0; v < vectors; v++) {
            vec sum = vec_all(0);
            for (int64_t i = 0; i < count; i++)
                if (taps[i].weight != 0)
                    sum = vec_fma(blended[taps[i].position * vectors + v], vec_all(taps[i].weight),
                                  sum);
            map_store_within(to + v * LANES, sum, out.c - (int)v * LANES);
        }
    }
}

static void resample_task(const void *context, int64_t task, int worker) {
    enum { LINEAR_TAPS = 2 };
    const besra_cpu_layer *layer = context;
    besra_value *const *inputs = layer->node->inputs;
    besra_map in = besra_value_map(inputs[0], layer->program->arena);
    besra_map out = besra_value_map(layer->node->output, layer->program->arena);
    const besra_tap *down = inputs[1]->constant, *across = inputs[2]->constant;
    int64_t height = inputs[1]->shape.dims[1], width = inputs[2]->shape.dims[1];
    vec *blended = besra_cpu_scratch(layer, worker);
    row_range rows = rows_of(layer, &out, task);
    for (int64_t row = rows.first; row < rows.end; row++) {
        blend_rows(&in, row / out.h, down + row % out.h * height, height, blended);
        if (width == LINEAR_TAPS)
            blend_columns(blended, across, LINEAR_TAPS, out, row);
        else
            blend_columns(blended, across, width, out, row);
    }
}

const besra_cpu_kernel ISA_SYMBOL(resample) = {.name = "resample",
                                               .op = &besra_op_resample,
                                               .type = ELEMENT_TYPE,
                                               .supports = is_between_maps,
                                               .cost = NULL,
                                               .prepare = resample_prepare,
                                               .task = resample_task};
