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

static void repeat_pixels(const besra_cpu_layer *layer, int64_t task, besra_upsample_attrs factor) {
    besra_map in = besra_value_map(layer->node->inputs[0], layer->program->arena);
    besra_map out = besra_value_map(layer->node->output, layer->program->arena);
    row_range rows = rows_of(layer, &out, task);
    int64_t size = (int64_t)besra_type_size(layer->node->output->type);
    for (int64_t row = rows.first; row < rows.end; row++)
        for (int x = 0; x < out.w; x++)
            memcpy((char *)out.data + (row * out.w + x) * out.pitch * size,
                   (const char *)in.data + (row / factor.y * in.w + x / factor.x) * in.pitch * size,
                   (size_t)(out.c * size));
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

const besra_cpu_kernel ISA_SYMBOL(int8_upsample) = {.name = "int8_upsample",
                                                    .op = &besra_op_upsample,
                                                    .supports = any_node,
                                                    .cost = NULL,
                                                    .prepare = prepare_rows,
                                                    .task = upsample_task,
                                                    .takes_int8 = true};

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

static void resample_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_layer *layer = context;
    besra_value *const *inputs = layer->node->inputs;
    besra_map in = besra_value_map(inputs[0], layer->program->arena);
    besra_map out = besra_value_map(layer->node->output, layer->program->arena);
    int64_t height = inputs[1]->shape.dims[1], width = inputs[2]->shape.dims[1];
    row_range rows = rows_of(layer, &out, task);
    for (int64_t pixel = rows.first * out.w; pixel < rows.end * out.w; pixel++) {
        int64_t row = pixel / out.w;
        const besra_tap *down = (const besra_tap *)inputs[1]->constant + row % out.h * height;
        const besra_tap *across = (const besra_tap *)inputs[2]->constant + pixel % out.w * width;
        for (int c = 0; c < out.c; c += LANES) {
            vec sum = vec_all(0);
            for (int64_t i = 0; i < height; i++) {
                const element *line = (const element *)in.data +
                                      (row / out.h * in.h + down[i].position) * in.w * in.pitch + c;
                for (int64_t j = 0; j < width; j++)
                    if (down[i].weight * across[j].weight != 0)
                        sum += map_load(line + (int64_t)across[j].position * in.pitch) *
                               (down[i].weight * across[j].weight);
            }
            map_store_within((element *)out.data + pixel * out.pitch + c, sum, out.c - c);
        }
    }
}

const besra_cpu_kernel ISA_SYMBOL(resample) = {.name = "resample",
                                               .op = &besra_op_resample,
                                               .type = ELEMENT_TYPE,
                                               .supports = is_between_maps,
                                               .cost = NULL,
                                               .prepare = prepare_rows,
                                               .task = resample_task};
