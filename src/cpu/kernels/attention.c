/* Attention as two matrix products. A task packs one head's keys and values into panels, and takes
 * a few queries at a time through both, so that their scores never leave the cache. */
#include "cpu/kernels/activate.h"
#include "cpu/kernels/tile.h"

enum { IMAGE, TOKEN, HEAD, DEPTH };
enum { WIDTH = 2 * LANES, ROWS = TILE_ROWS(2), LEAST_TASK_QUERIES = 16 * ROWS };

typedef struct {
    besra_view queries, keys, values, out;
    int64_t key_count, padded_keys, depth, value_depth, padded_value_depth;
    int64_t queries_per_task, query_blocks;
} attention_state;

static besra_status attention_prepare(besra_cpu_layer *layer, besra_error *error) {
    attention_state *s = BESRA_NEW(&layer->program->region, attention_state, 1);
    if (!s) return BESRA_OUT_OF_MEMORY(error);
    besra_view *views[] = {&s->queries, &s->keys, &s->values};
    for (int i = 0; i < 3; i++)
        *views[i] = besra_value_view(layer->node->inputs[i], layer->program->arena);
    s->out = besra_value_view(layer->node->output, layer->program->arena);
    const int64_t *dims = s->out.shape.dims, heads = dims[IMAGE] * dims[HEAD];
    s->key_count = s->keys.shape.dims[TOKEN];
    s->padded_keys = besra_round_up(s->key_count, WIDTH);
    s->depth = s->keys.shape.dims[DEPTH];
    s->value_depth = dims[DEPTH];
    s->padded_value_depth = besra_round_up(s->value_depth, WIDTH);
    int64_t blocks = besra_ceil_div(
        dims[TOKEN], besra_cpu_share(layer, heads * dims[TOKEN], LEAST_TASK_QUERIES));
    s->queries_per_task = besra_round_up(besra_ceil_div(dims[TOKEN], blocks), ROWS);
    s->query_blocks = besra_ceil_div(dims[TOKEN], s->queries_per_task);
    layer->state = s;
    layer->task_count = heads * s->query_blocks;
    layer->scratch_size =
        (size_t)(s->padded_keys * (s->depth + s->padded_value_depth + ROWS)) * sizeof(float);
    return BESRA_OK;
}

static float *row_of(const besra_view *view, int64_t head, int64_t token) {
    int64_t heads = view->shape.dims[HEAD];
    return (float *)view->data + head / heads * view->strides[IMAGE] +
           head % heads * view->strides[HEAD] + token * view->strides[TOKEN];
}

/* Keys past the last repeat it, so that they do not change the largest score. */
static void pack_head(const attention_state *s, int64_t head, float scale, float *keys,
                      float *values) {
    for (int64_t key = 0; key < s->padded_keys; key++) {
        const float *row = row_of(&s->keys, head, BESRA_MIN(key, s->key_count - 1));
        float *column = keys + key / WIDTH * WIDTH * s->depth + key % WIDTH;
        for (int64_t d = 0; d < s->depth; d++) column[d * WIDTH] = row[d] * scale;
    }
    for (int64_t key = 0; key < s->key_count; key++) {
        const float *row = row_of(&s->values, head, key);
        for (int64_t d = 0; d < s->padded_value_depth; d += LANES)
            vec_store(values + (d / WIDTH * s->key_count + key) * WIDTH + d % WIDTH,
                      vec_load_within(row + d, s->value_depth - d));
    }
}

/* Turns scores into exp(score - largest), and returns their sum. */
static float exponentiate(const attention_state *s, float *scores, vec most) {
    float largest = most[0];
    for (int lane = 1; lane < LANES; lane++) largest = BESRA_MAX(largest, most[lane]);
    const int64_t count = s->key_count, padded = s->padded_keys;
    vec sums = vec_all(0);
    for (int64_t key = 0; key < padded; key += WIDTH) {
        vec pair[2];
        EACH_VECTOR(i, 2) {
            /* The floor keeps the products with the values clear of denormals, which are slow. */
            vec exponent = vec_max(vec_all(-60), vec_load(scores + key + i * LANES) - largest);
            vec_exponential e = vec_split_exp(exponent, 1);
            pair[i] = e.power * e.factor;
            vec_store(scores + key + i * LANES, pair[i]);
        }
        if (key + WIDTH > count) {
            EACH_VECTOR(i, 2)
            pair[i] = (vec)((ivec)pair[i] & lanes_below((int)(count - key - i * LANES)));
        }
        sums += pair[0] + pair[1];
    }
    return vec_total(sums);
}

static void attention_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    const attention_state *s = layer->state;
    int64_t head = task / s->query_blocks, first = task % s->query_blocks * s->queries_per_task;
    int64_t end = BESRA_MIN(first + s->queries_per_task, s->out.shape.dims[TOKEN]);
    float *keys = besra_cpu_scratch(layer, worker);
    float *values = keys + s->padded_keys * s->depth;
    float *scores = values + s->padded_keys * s->padded_value_depth;
    if (!besra_cpu_scratch_holds(layer, worker, head))
        pack_head(s, head, *(const float *)layer->node->attrs, keys, values);
    for (; first < end; first += ROWS) {
        const float *rows[ROWS];
        float shares[ROWS];
        vec most[ROWS];
        for (int row = 0; row < ROWS; row++) most[row] = vec_all(-INFINITY);
        for (int row = 0; row < ROWS; row++)
            rows[row] = row_of(&s->queries, head, BESRA_MIN(first + row, end - 1));
        for (int64_t key = 0; key < s->padded_keys; key += WIDTH) {
            vec sums[2 * ROWS] = {0};
            multiply_tile(sums, ROWS, 2, rows, 0, keys + key * s->depth, s->depth);
            UNROLLED for (int64_t i = 0; i < (int64_t)2 * ROWS; i++)
                vec_store(scores + i / 2 * s->padded_keys + key + i % 2 * LANES, sums[i]);
            EACH_VECTOR(row, ROWS)
            most[row] = vec_max(most[row], vec_max(sums[2 * row], sums[2 * row + 1]));
        }
        for (int row = 0; row < ROWS; row++) {
            rows[row] = scores + row * s->padded_keys;
            shares[row] = 1 / exponentiate(s, scores + row * s->padded_keys, most[row]);
        }
        for (int64_t d = 0; d < s->value_depth; d += WIDTH) {
            vec sums[2 * ROWS] = {0};
            multiply_tile(sums, ROWS, 2, rows, 0, values + d * s->key_count, s->key_count);
            UNROLLED for (int64_t i = 0; i < (int64_t)2 * ROWS; i++) {
                int64_t at = d + i % 2 * LANES;
                if (first + i / 2 < end)
                    vec_store_within(row_of(&s->out, head, first + i / 2) + at,
                                     sums[i] * shares[i / 2], (int)(s->value_depth - at));
            }
        }
    }
}

const besra_cpu_kernel ISA_SYMBOL(attention) = {.name = "attention",
                                                .op = &besra_op_attention,
                                                .supports = any_node,
                                                .cost = NULL,
                                                .prepare = attention_prepare,
                                                .task = attention_task};
