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

VEC_INLINE vec load_residual(bool is_fp32, const void *data, int64_t at) {
    return is_fp32 ? vec_load((const float *)data + at) : map_load((const element *)data + at);
}

VEC_INLINE void store_pixel(int vectors, bool is_fp32, void *data, int64_t at, const vec *values,
                            int channels) {
    if (is_fp32) {
        if (vectors == 2) vec_store((float *)data + at, values[0]);
        int last = (vectors - 1) * LANES;
        vec_store_within((float *)data + at + last, values[vectors - 1], channels - last);
    } else if (vectors == 2) {
        hvec_store_first((element *)data + at, hvec_narrow(values[0], values[1]), channels);
    } else {
        vec_store_narrow((element *)data + at, values[0], channels);
    }
}

/* For one activation of a known kind, and a residual with all the channels or none. */
VEC_INLINE void finish_simply(int32_t kind, int vectors, const finisher *with,
                              const besra_conv_shape *conv, const float *sums, int64_t pixel,
                              int count, int channel) {
    const gate_vectors gate = load_gate(&with->gate);
    const float a = with->activation.a, b = with->activation.b;
    const bool adds_before = with->adds_before, adds_after = with->adds_after;
    const bool is_output_fp32 = with->is_output_fp32, is_residual_fp32 = with->is_residual_fp32;
    const int channels = BESRA_MIN(conv->out.c - channel, PANEL);
    const besra_map out = conv->out, residual = conv->residual;
    const int64_t size = is_output_fp32 ? sizeof(float) : sizeof(element);
    const int64_t ahead = (int64_t)BLOCK_ROWS * out.pitch; /* The next block's outputs. */
    int64_t to = pixel * out.pitch + channel, from = pixel * residual.pitch + channel;
    for (; count > 0; count--, sums += PANEL, to += out.pitch, from += residual.pitch) {
        vec values[2];
        __builtin_prefetch((char *)out.data + (to + ahead) * size, 1);
        UNROLLED for (int64_t v = 0; v < vectors; v++) values[v] = vec_load(sums + v * LANES);
        if (adds_before)
            UNROLLED for (int64_t v = 0; v < vectors; v++) values[v] +=
                load_residual(is_residual_fp32, residual.data, from + v * LANES);
        UNROLLED for (int v = 0; v < vectors; v++) {
            if (kind == GATED) values[v] = vec_gated(&gate, values[v]);
            if (kind == BESRA_ACT_LEAKY) values[v] = vec_max(values[v], values[v] * a);
            if (kind == BESRA_ACT_CLAMP)
                values[v] = vec_min(vec_all(b), vec_max(vec_all(a), values[v]));
        }
        if (adds_after)
            UNROLLED for (int64_t v = 0; v < vectors; v++) values[v] +=
                load_residual(is_residual_fp32, residual.data, from + v * LANES);
        store_pixel(vectors, is_output_fp32, out.data, to, values, channels);
    }
}

#define FINISH_AS(name, kind, vectors)                                                             \
    static void name(const finisher *with, const besra_conv_shape *conv, const float *sums,        \
                     int64_t pixel, int count, int channel) {                                      \
        finish_simply(kind, vectors, with, conv, sums, pixel, count, channel);                     \
    }
FINISH_AS(linear_1, BESRA_ACT_NONE, 1)
FINISH_AS(linear_2, BESRA_ACT_NONE, 2)
FINISH_AS(leaky_1, BESRA_ACT_LEAKY, 1)
FINISH_AS(leaky_2, BESRA_ACT_LEAKY, 2)
FINISH_AS(clamp_1, BESRA_ACT_CLAMP, 1)
FINISH_AS(clamp_2, BESRA_ACT_CLAMP, 2)
FINISH_AS(gated_1, GATED, 1)
FINISH_AS(gated_2, GATED, 2)

static void finish_anyhow(const finisher *with, const besra_conv_shape *conv, const float *sums,
                          int64_t pixel, int count, int channel) {
    const besra_map *residual = &conv->residual;
    const int end = BESRA_MIN(channel + PANEL, conv->out.c);
    for (; count > 0; count--, pixel++, sums += PANEL) {
        for (int c = channel; c < end; c += LANES) {
            vec value = vec_load(sums + c - channel);
            vec_activate(conv->activation, &value, 1);
            int64_t from = pixel * residual->pitch + c;
            if (c < residual->c && with->is_residual_fp32)
                value += vec_load_within((const float *)residual->data + from, residual->c - c);
            else if (c < residual->c)
                value += map_load_within((const element *)residual->data + from, residual->c - c);
            vec_activate(conv->after_residual, &value, 1);
            if (conv->slopes)
                value =
                    vec_fma(vec_min(vec_all(0), value), vec_load_within(conv->slopes + c, end - c),
                            vec_max(vec_all(0), value));
            store_pixel(1, with->is_output_fp32, conv->out.data, pixel * conv->out.pitch + c,
                        &value, BESRA_MIN(end - c, LANES));
        }
    }
}

static void choose_functions(finisher *with, finish_function *narrow, finish_function *wide) {
    with->by_vectors[0] = narrow;
    with->by_vectors[1] = wide;
}

void plan_finish(finisher *with, const besra_node *node) {
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    const besra_value *residual = node->inputs[BESRA_CONV_RESIDUAL];
    bool activates_last = conv.after_residual.kind != BESRA_ACT_NONE;
    besra_activation f = activates_last ? conv.after_residual : conv.activation;
    *with = (finisher){.by_vectors = {finish_anyhow, finish_anyhow},
                       .activation = f,
                       .adds_before = residual && activates_last,
                       .adds_after = residual && !activates_last,
                       .is_output_fp32 = node->output->type == BESRA_F32,
                       .is_residual_fp32 = residual && residual->type == BESRA_F32};
    bool has_two = activates_last && conv.activation.kind != BESRA_ACT_NONE;
    if (has_two || conv.slopes || (residual && conv.residual.c < conv.out.c)) return;
    if (f.kind == BESRA_ACT_NONE) choose_functions(with, linear_1, linear_2);
    if (f.kind == BESRA_ACT_LEAKY) choose_functions(with, leaky_1, leaky_2);
    if (f.kind == BESRA_ACT_CLAMP) choose_functions(with, clamp_1, clamp_2);
    if (gate_reach(f.kind) == 0) return;
    fit_gate(f, &with->gate);
    choose_functions(with, gated_1, gated_2);
}
