/* Attention as two products of 16-bit numbers, with an FP32 softmax between them. A task packs one
 * head's keys and values into panels, and takes a few queries at a time through both. */
#include "cpu/kernels/activate.h"
#include "cpu/kernels/half/block.h"

enum { IMAGE, TOKEN, HEAD, DEPTH };
enum { ROWS = ROW_UNIT, LEAST_TASK_QUERIES = 3 * ROWS };

typedef struct {
    besra_view queries, keys, values, out;
    int64_t key_count, depth, value_depth;
    int64_t padded_keys, padded_depth, padded_value_depth; /* To whole steps and panels. */
    int64_t queries_per_task, query_blocks;
    const depth_step *depth_steps, *key_steps;
    float scale;
    float last_bias[PANEL]; /* Minus infinity for the keys past the last. */
} attention_state;

/* A worker's scratch memory. */
typedef struct {
    element *keys, *values, *queries, *shares;
    float *scores, *sums;
    size_t size;
} workspace;

static void *take(workspace *space, char *memory, int64_t count, size_t size) {
    space->size += (size_t)count * size;
    return memory ? memory + space->size - (size_t)count * size : NULL;
}

static workspace lay_out(const attention_state *s, char *memory) {
    workspace space = {0};
    space.keys = take(&space, memory, s->padded_keys * s->padded_depth, sizeof(element));
    space.values = take(&space, memory, s->padded_keys * s->padded_value_depth, sizeof(element));
    space.queries = take(&space, memory, ROWS * s->padded_depth, sizeof(element));
    space.shares = take(&space, memory, ROWS * s->padded_keys, sizeof(element));
    space.scores = take(&space, memory, ROWS * s->padded_keys, sizeof(float));
    space.sums = take(&space, memory, (int64_t)ROWS * PANEL, sizeof(float));
    return space;
}

static bool attention_supports(const besra_node *node) {
    return *(const float *)node->attrs > 0 && !node->inputs[BESRA_ATTENTION_MASK];
}

static besra_status attention_prepare(besra_cpu_layer *layer, besra_error *error) {
    besra_value *const *inputs = layer->node->inputs;
    char *arena = layer->program->arena;
    attention_state *s = BESRA_NEW(&layer->program->region, attention_state, 1);
    if (!s) return BESRA_OUT_OF_MEMORY(error);
    *s = (attention_state){.queries = besra_value_view(inputs[0], arena),
                           .keys = besra_value_view(inputs[1], arena),
                           .values = besra_value_view(inputs[2], arena),
                           .out = besra_value_view(layer->node->output, arena),
                           .key_count = inputs[1]->shape.dims[TOKEN],
                           .depth = inputs[1]->shape.dims[DEPTH],
                           .value_depth = inputs[2]->shape.dims[DEPTH],
                           .scale = *(const float *)layer->node->attrs};
    s->padded_keys = besra_round_up(s->key_count, STEP);
    for (int64_t key = s->key_count; key < s->padded_keys; key++)
        s->last_bias[key % PANEL] = -INFINITY;
    s->padded_depth = besra_round_up(s->depth, STEP);
    s->padded_value_depth = besra_round_up(s->value_depth, PANEL);
    depth_step *steps = BESRA_NEW(&layer->program->region, depth_step,
                                  (size_t)(s->padded_depth + s->padded_keys) / STEP);
    if (!steps) return BESRA_OUT_OF_MEMORY(error);
    s->depth_steps = steps;
    s->key_steps = steps = list_steps(steps, 0, s->depth, STEP);
    list_steps(steps, 0, s->key_count, STEP);

    const int64_t *dims = s->out.shape.dims, heads = dims[IMAGE] * dims[HEAD];
    int64_t share = besra_cpu_share(layer, heads * dims[TOKEN], LEAST_TASK_QUERIES);
    s->queries_per_task =
        besra_round_up(besra_ceil_div(dims[TOKEN], besra_ceil_div(dims[TOKEN], share)), ROWS);
    s->query_blocks = besra_ceil_div(dims[TOKEN], s->queries_per_task);
    layer->state = s;
    layer->task_count = heads * s->query_blocks;
    layer->scratch_size = lay_out(s, NULL).size;
    return BESRA_OK;
}

/* A head of one image. */
typedef struct {
    int64_t image, head;
} head_place;

VEC_INLINE element *token_row(const besra_view *view, head_place at, int64_t token) {
    return (element *)view->data + at.image * view->strides[IMAGE] + at.head * view->strides[HEAD] +
           token * view->strides[TOKEN];
}

/* One step of a row, with zeros past its end. */
VEC_INLINE void copy_step(element *to, const element *from, int64_t left) {
    hvec step = hvec_load_first(from, (int)BESRA_MIN(left, STEP));
    memcpy(to, &step, sizeof step);
}

/* Each key is a column. Those past the last repeat it, so that they are finite if it is. */
static void pack_keys(const attention_state *s, head_place at, element *panels) {
    for (int64_t key = 0; key < s->padded_keys; key++) {
        const element *row = token_row(&s->keys, at, BESRA_MIN(key, s->key_count - 1));
        element *panel = panels + key / PANEL * PANEL * s->padded_depth, step[STEP];
        for (int64_t d = 0; d < s->depth; d += STEP) {
            copy_step(step, row + d, s->depth - d);
            element *column = panel + weight_place(d, (int)(key % PANEL));
            UNROLLED for (int i = 0; i < STEP; i++) column[weight_place(i, 0)] = step[i];
        }
    }
}

static void pack_values(const attention_state *s, head_place at, element *panels) {
    for (int64_t key = 0; key < s->padded_keys; key += 2) {
        for (int64_t d = 0; d < s->value_depth; d += PANEL) {
            element pair[2][PANEL] = {0}, *restrict to =
                                              panels + d * s->padded_keys + weight_place(key, 0);
            for (int i = 0; i < 2 && key + i < s->key_count; i++)
                copy_step(pair[i], token_row(&s->values, at, key + i) + d, s->value_depth - d);
            UNROLLED for (int first = 0; first < PANEL; first += LANES) {
                for (int lane = 0; lane < LANES; lane++) {
                    to[weight_place(0, first) + pair_place(lane, 0)] = pair[0][first + lane];
                    to[weight_place(0, first) + pair_place(lane, 1)] = pair[1][first + lane];
                }
            }
        }
    }
}

/* e^(x * scale), for x up to 0. */
VEC_INLINE vec vec_exp_of_scaled(vec x, float scale) {
#ifdef BESRA_ISA_AVX512_BF16
    /* A cubic is within 1e-4 of 2^r for r from 0 to 1, which is ample for BF16. */
    vec power = x * (scale * (float)M_LOG2E), rest = vec_fraction(power);
    vec series = vec_fma(rest, vec_all(0.0780245f), vec_all(0.2260672f));
    series = vec_fma(series, rest, vec_all(0.6958335f));
    return vec_scale(vec_fma(series, rest, vec_all(0.9999252f)), power);
#else
    return vec_exp(x * scale);
#endif
}

static float largest_score(const attention_state *s, const float *scores) {
    vec low = vec_load(scores), high = vec_load(scores + LANES);
    for (int64_t key = STEP; key < s->padded_keys; key += STEP) {
        low = vec_max(low, vec_load(scores + key));
        high = vec_max(high, vec_load(scores + key + LANES));
    }
    return vec_largest_lane(vec_max(low, high));
}

/* Gives each key exp(score - largest), and returns the inverse of their sum. */
static float share_out(const attention_state *s, const float *scores, float largest,
                       element *shares) {
    const float scale = s->scale;
    vec sums = vec_all(0);
    for (int64_t key = 0, end = s->padded_keys; key < end; key += STEP) {
        vec low = vec_exp_of_scaled(vec_load(scores + key) - largest, scale);
        vec high = vec_exp_of_scaled(vec_load(scores + key + LANES) - largest, scale);
        hvec both = hvec_narrow(low, high);
        memcpy(shares + key, &both, sizeof both);
        sums += low + high;
    }
    return 1 / vec_sum_of_lanes(sums);
}

static void attend(const attention_state *s, const workspace *space, head_place at, int64_t first,
                   int rows) {
    static const float no_bias[PANEL];
    for (int row = 0; row < rows; row++)
        for (int64_t d = 0; d < s->depth; d += STEP)
            copy_step(space->queries + row * s->padded_depth + d,
                      token_row(&s->queries, at, first + row) + d, s->depth - d);
    block_product scoring = {.inputs = space->queries,
                             .input_stride = s->padded_depth,
                             .bias = no_bias,
                             .sum_stride = s->padded_keys,
                             .steps = s->depth_steps,
                             .step_count = s->padded_depth / STEP,
                             .rows = ROWS,
                             .columns = PANEL};
    for (int64_t key = 0; key < s->padded_keys; key += PANEL) {
        scoring.panel = space->keys + key * s->padded_depth;
        scoring.bias = key + PANEL < s->padded_keys ? no_bias : s->last_bias;
        scoring.sums = space->scores + key;
        multiply_block(&scoring, NULL, NULL);
    }
    float largest[ROWS], scales[ROWS];
    for (int row = 0; row < rows; row++)
        largest[row] = largest_score(s, space->scores + row * s->padded_keys);
    for (int row = 0; row < rows; row++)
        scales[row] = share_out(s, space->scores + row * s->padded_keys, largest[row],
                                space->shares + row * s->padded_keys);
    block_product mixing = {.inputs = space->shares,
                            .input_stride = s->padded_keys,
                            .bias = no_bias,
                            .sums = space->sums,
                            .sum_stride = PANEL,
                            .steps = s->key_steps,
                            .step_count = s->padded_keys / STEP,
                            .rows = ROWS,
                            .columns = PANEL};
    for (int64_t d = 0; d < s->value_depth; d += PANEL) {
        mixing.panel = space->values + d * s->padded_keys;
        multiply_block(&mixing, NULL, NULL);
        for (int64_t row = 0; row < rows; row++) {
            const float *sums = space->sums + row * PANEL;
            hvec_store_first(
                token_row(&s->out, at, first + row) + d,
                hvec_narrow(vec_load(sums) * scales[row], vec_load(sums + LANES) * scales[row]),
                (int)BESRA_MIN(s->value_depth - d, PANEL));
        }
    }
}

static void attention_task(const void *context, int64_t task, int worker) {
    const besra_cpu_layer *layer = context;
    const attention_state *s = layer->state;
    const int64_t *dims = s->out.shape.dims, head = task / s->query_blocks;
    const head_place at = {.image = head / dims[HEAD], .head = head % dims[HEAD]};
    const workspace space = lay_out(s, besra_cpu_scratch(layer, worker));
    if (!besra_cpu_scratch_holds(layer, worker, head)) {
        pack_keys(s, at, space.keys);
        pack_values(s, at, space.values);
    }
    int64_t first = task % s->query_blocks * s->queries_per_task;
    int64_t end = BESRA_MIN(first + s->queries_per_task, dims[TOKEN]);
    begin_blocks(STEP / 2);
    for (; first < end; first += ROWS)
        attend(s, &space, at, first, (int)BESRA_MIN(end - first, ROWS));
    end_blocks();
}

const besra_cpu_kernel ISA_SYMBOL(attention) = {.name = SET_PREFIX "attention",
                                                .op = &besra_op_attention,
                                                .type = HALF_TYPE,
                                                .supports = attention_supports,
                                                .prepare = attention_prepare,
                                                .task = attention_task};
