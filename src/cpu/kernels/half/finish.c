#include "cpu/kernels/half/finish.h"

#include "cpu/kernels/activate.h"

enum { GATED = -1 }; /* In the place of an activation's kind. */
enum { MIDDLE_PIECE = GATE_PIECES / 2, PIECES_A_SIDE = MIDDLE_PIECE - 1 };

/* Past this the gate is taken as 0 or 1. It is 0 for an activation without a gate. */
static float gate_reach(int32_t kind) {
    if (2 * LANES != GATE_PIECES) return 0; /* The table must fit in two vectors. */
    switch (kind) {
    case BESRA_ACT_SWISH:
    case BESRA_ACT_MISH: return 9.5f;
    case BESRA_ACT_GELU:
    case BESRA_ACT_GELU_TANH: return 4.5f;
    case BESRA_ACT_HARD_SWISH: return 3;
    default: return 0;
    }
}

/* Each parabola goes through the gate near Chebyshev's three nodes, of which none may be 0. */
static void fit_gate(besra_activation f, gate_table *gate) {
    static const double nodes[GATE_TERMS] = {-0.433, 0.01, 0.433};
    *gate = (gate_table){.pieces_per_unit = (PIECES_A_SIDE - 0.5f) / gate_reach(f.kind)};
    gate->terms[0][MIDDLE_PIECE + PIECES_A_SIDE] = 1;
    for (int piece = 1 - PIECES_A_SIDE; piece < PIECES_A_SIDE; piece++) {
        double x[GATE_TERMS], y[GATE_TERMS];
        for (int i = 0; i < GATE_TERMS; i++) {
            x[i] = (piece + nodes[i]) / gate->pieces_per_unit;
            y[i] = besra_activate(f, (float)x[i]) / x[i];
        }
        double slope = (y[1] - y[0]) / (x[1] - x[0]);
        double bend = ((y[2] - y[1]) / (x[2] - x[1]) - slope) / (x[2] - x[0]);
        gate->terms[0][MIDDLE_PIECE + piece] = (float)(y[0] - x[0] * (slope - bend * x[1]));
        gate->terms[1][MIDDLE_PIECE + piece] = (float)(slope - bend * (x[0] + x[1]));
        gate->terms[2][MIDDLE_PIECE + piece] = (float)bend;
    }
    gate->limit = PIECES_A_SIDE / gate->pieces_per_unit;
}

/* A gate_table in registers. */
typedef struct {
    vec terms[GATE_TERMS][2];
    vec pieces_per_unit, limit;
} gate_vectors;

VEC_INLINE gate_vectors load_gate(const gate_table *table) {
    gate_vectors gate = {.pieces_per_unit = vec_all(table->pieces_per_unit),
                         .limit = vec_all(table->limit)};
    UNROLLED for (int i = 0; i < GATE_TERMS; i++) {
        gate.terms[i][0] = vec_load(table->terms[i]);
        gate.terms[i][1] = vec_load(table->terms[i] + LANES);
    }
    return gate;
}

VEC_INLINE vec vec_gated(const gate_vectors *gate, vec x) {
#ifdef BESRA_ISA_AVX512_BF16
    vec near = vec_limit(x, gate->limit);
    /* The sum's last bits are the nearest integer. */
    ivec piece = (ivec)vec_fma(near, gate->pieces_per_unit, vec_all(0x1.8p23f + MIDDLE_PIECE));
    vec sum = vec_look_up(gate->terms[2][0], gate->terms[2][1], piece);
    sum = vec_fma(sum, near, vec_look_up(gate->terms[1][0], gate->terms[1][1], piece));
    return x * vec_fma(sum, near, vec_look_up(gate->terms[0][0], gate->terms[0][1], piece));
#else
    (void)gate;
    return x;
#endif
}

VEC_INLINE void add_residual(int vectors, bool is_fp32, const char *from, vec *values) {
    UNROLLED for (int64_t v = 0; v < vectors; v++) values[v] +=
        is_fp32 ? vec_load((const float *)from + v * LANES)
                : map_load((const element *)from + v * LANES);
}

VEC_INLINE void store_pixel(int vectors, bool is_fp32, char *to, const vec *values, int channels) {
    if (is_fp32) {
        if (vectors == 2) vec_store((float *)to, values[0]);
        int last = (vectors - 1) * LANES;
        vec_store_within((float *)to + last, values[vectors - 1], channels - last);
    } else if (vectors == 2) {
        hvec_store_first((element *)to, hvec_narrow(values[0], values[1]), channels);
    } else {
        vec_store_narrow((element *)to, values[0], channels);
    }
}

VEC_INLINE void advance(pixel_run *run, int64_t count) {
    run->sums += count * PANEL;
    run->out += count * run->out_stride;
    if (run->residual) run->residual += count * run->residual_stride;
}

/* For one activation of a known kind, and a residual with all the channels or none. The plain form
 * has no residual, and a 16-bit output. */
VEC_INLINE void finish_simply(int32_t kind, bool is_plain, int vectors, const finisher *with,
                              pixel_run *run, int count) {
    const gate_vectors gate = load_gate(&with->gate);
    const pixel_run own = *run;
    const bool adds_first = !is_plain && with->after.kind != BESRA_ACT_NONE;
    const bool adds_last = !is_plain && own.residual && !adds_first;
    const bool is_output_fp32 = !is_plain && with->out_size == sizeof(float);
    const bool is_residual_fp32 = with->residual_size == sizeof(float);
    const besra_activation f = adds_first ? with->after : with->before;
    advance(run, count);
    for (int64_t i = 0; i < count; i++) {
        char *out = own.out + i * own.out_stride;
        vec values[2];
        __builtin_prefetch(out + BLOCK_ROWS * own.out_stride, 1); /* The next block's. */
        UNROLLED for (int64_t v = 0; v < vectors; v++) values[v] =
            vec_load(own.sums + i * PANEL + v * LANES);
        if (adds_first)
            add_residual(vectors, is_residual_fp32, own.residual + i * own.residual_stride, values);
        UNROLLED for (int v = 0; v < vectors; v++) {
            if (kind == GATED) values[v] = vec_gated(&gate, values[v]);
            if (kind == BESRA_ACT_LEAKY) values[v] = vec_max(values[v], values[v] * f.a);
            if (kind == BESRA_ACT_CLAMP)
                values[v] = vec_min(vec_all(f.b), vec_max(vec_all(f.a), values[v]));
        }
        if (adds_last)
            add_residual(vectors, is_residual_fp32, own.residual + i * own.residual_stride, values);
        store_pixel(vectors, is_output_fp32, out, values, own.channel_count);
    }
}

#define FINISH_AS(name, ...)                                                                       \
    static void name(const finisher *with, pixel_run *run, int count) {                            \
        finish_simply(__VA_ARGS__, with, run, count);                                              \
    }
/* The table is [is plain][vectors - 1]. */
#define FINISHES(name, kind)                                                                       \
    FINISH_AS(name##_1, kind, false, 1)                                                            \
    FINISH_AS(name##_2, kind, false, 2)                                                            \
    FINISH_AS(plain_##name##_1, kind, true, 1)                                                     \
    FINISH_AS(plain_##name##_2, kind, true, 2)                                                     \
    static finish_function *const name[2][2] = {{name##_1, name##_2},                              \
                                                {plain_##name##_1, plain_##name##_2}};
FINISHES(linear, BESRA_ACT_NONE)
FINISHES(leaky, BESRA_ACT_LEAKY)
FINISHES(clamped, BESRA_ACT_CLAMP)
FINISHES(gated, GATED)

static void finish_anyhow(const finisher *with, pixel_run *run, int count) {
    for (; count > 0; count--, advance(run, 1)) {
        for (int c = 0; c < run->channel_count; c += LANES) {
            int left = run->channel_count - c,
                residual_left = with->residual_channels - run->channel - c;
            vec value = vec_load(run->sums + c);
            vec_activate(with->before, &value, 1);
            if (residual_left > 0 && with->residual_size == sizeof(float))
                value += vec_load_within((const float *)run->residual + c, residual_left);
            else if (residual_left > 0)
                value += map_load_within((const element *)run->residual + c, residual_left);
            vec_activate(with->after, &value, 1);
            if (with->slopes)
                value = vec_fma(vec_min(vec_all(0), value),
                                vec_load_within(with->slopes + run->channel + c, left),
                                vec_max(vec_all(0), value));
            store_pixel(1, with->out_size == sizeof(float), run->out + c * with->out_size, &value,
                        BESRA_MIN(left, LANES));
        }
    }
}

void plan_finish(finisher *with, const besra_node *node) {
    static finish_function *const anyhow[] = {finish_anyhow, finish_anyhow};
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    const besra_value *residual = node->inputs[BESRA_CONV_RESIDUAL];
    *with = (finisher){.by_vectors = anyhow,
                       .before = conv.activation,
                       .after = conv.after_residual,
                       .slopes = conv.slopes,
                       .residual_channels = conv.residual.c,
                       .out_size = (int64_t)besra_type_size(node->output->type),
                       .residual_size = residual ? (int64_t)besra_type_size(residual->type) : 0};
    bool activates_last = with->after.kind != BESRA_ACT_NONE;
    if (activates_last && (!residual || with->before.kind != BESRA_ACT_NONE)) return;
    if (conv.slopes || (residual && conv.residual.c < conv.out.c)) return;
    besra_activation f = activates_last ? with->after : with->before;
    bool is_plain = !residual && node->output->type == HALF_TYPE;
    if (f.kind == BESRA_ACT_NONE) with->by_vectors = linear[is_plain];
    if (f.kind == BESRA_ACT_LEAKY) with->by_vectors = leaky[is_plain];
    if (f.kind == BESRA_ACT_CLAMP) with->by_vectors = clamped[is_plain];
    if (gate_reach(f.kind) == 0) return;
    fit_gate(f, &with->gate);
    with->by_vectors = gated[is_plain];
}
