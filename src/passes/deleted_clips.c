/* There are two kinds of evidence. A file may record the shapes of its deleted activations. And a
 * range may show one: it starts at 0, has a round span, or leaves out what the ranges before it say
 * that the calibration saw. */
#include "passes/deleted_clips.h"

#include "passes/match.h"

#define CLIP_UNIT 0.5f /* The bounds of a Clip are such round numbers. */
#define WIDEST_CLIP 4096.0f
#define CLIP_TOLERANCE 5e-7f  /* Relative: what rounding the scale to a float can do. */
#define RANGE_TOLERANCE 0.03f /* Of a span: how far rounding can move two ranges apart. */

static const besra_bounds nothing_seen = {.least = NAN, .most = NAN};

besra_bounds besra_range_of(besra_quantisation stated) {
    return (besra_bounds){.least = besra_dequantise(INT8_MIN, stated),
                          .most = besra_dequantise(INT8_MAX, stated)};
}

bool besra_is_quantiser(const besra_node *node) {
    if (node->op != &besra_op_activation || !node->output->stated.scale) return false;
    const besra_activation *f = node->attrs;
    besra_bounds range = besra_range_of(node->output->stated);
    return f->kind == BESRA_ACT_CLAMP && f->a == range.least && f->b == range.most;
}

bool besra_quantiser_is_needless(const besra_node *quantiser, besra_bounds input) {
    besra_bounds range = besra_range_of(quantiser->output->stated);
    float scale = quantiser->output->stated.scale;
    return input.least >= range.least - scale && input.most <= range.most + scale;
}

static bool rectifies(besra_quantisation stated, besra_bounds input) {
    return stated.zero_point == INT8_MIN && input.least < -stated.scale;
}

static bool has_round_span(besra_quantisation stated) {
    besra_bounds range = besra_range_of(stated);
    float span = range.most - range.least;
    return span <= WIDEST_CLIP && fabsf(remainderf(span, CLIP_UNIT)) <= CLIP_TOLERANCE * span;
}

/* To within the rounding of its zero point, so that a coarse range has one by chance. */
static bool has_round_start(besra_quantisation stated) {
    float least = besra_range_of(stated).least;
    return least < -CLIP_UNIT / 2 && fabsf(remainderf(least, CLIP_UNIT)) <= stated.scale / 2;
}

static bool leaves_out(besra_quantisation stated, besra_bounds seen) {
    besra_bounds range = besra_range_of(stated);
    float tolerance = RANGE_TOLERANCE * (range.most - range.least);
    return seen.least < range.least - tolerance || seen.most > range.most + tolerance;
}

besra_clip_evidence besra_gather_clip_evidence(besra_builder *b) {
    const besra_graph *graph = b->graph;
    besra_bounds *seen = BESRA_BUILD_NEW(b, besra_bounds, graph->value_count);
    besra_bounds *bounds = BESRA_BUILD_NEW(b, besra_bounds, graph->value_count);
    int32_t last_shape = 0;
    for (const besra_value *value = graph->values; value; value = value->next) {
        seen[value->id] = nothing_seen;
        bounds[value->id] = besra_no_bounds;
        last_shape = BESRA_MAX(last_shape, value->deletions.shape);
    }
    int32_t *explained = BESRA_BUILD_NEW(b, int32_t, last_shape + 1);
    BESRA_EACH_NODE (node, graph) {
        bounds[node->output->id] = besra_bounds_of(node, bounds);
        if (!besra_is_quantiser(node)) continue;
        besra_quantisation stated = node->output->stated;
        besra_bounds input = bounds[node->inputs[0]->id];
        if (rectifies(stated, input) ||
            (has_round_span(stated) && !besra_quantiser_is_needless(node, input)))
            explained[node->output->deletions.shape]++;
    }
    return (besra_clip_evidence){.seen = seen, .explained = explained};
}

/* Rounding the zero point moves both ends, and a range is stretched to hold 0. */
static besra_bounds seen_by(besra_quantisation stated) {
    besra_bounds range = besra_range_of(stated);
    besra_bounds seen = {.least = range.least + stated.scale, .most = range.most - stated.scale};
    if (stated.zero_point == INT8_MIN) seen.least = seen.most;
    if (stated.zero_point == INT8_MAX) seen.most = seen.least;
    return seen;
}

/* The one map that a node is a function of, number by number; or NULL. */
static const besra_value *argument_of(const besra_node *node) {
    besra_activation f;
    const besra_value *gated = besra_gated_input(node, &f);
    if (gated) return gated;
    if (node->op == &besra_op_activation) return node->inputs[0];
    for (int side = 0; side < 2 && node->op == &besra_op_binary; side++)
        if (is_single(node->inputs[side])) return node->inputs[1 - side];
    return NULL;
}

static besra_bounds seen_after(const besra_node *node, const besra_bounds *seen) {
    const besra_value *argument = argument_of(node);
    bool keeps_extremes = besra_only_moves_numbers(node) && node->op != &besra_op_slice &&
                          node->op != &besra_op_gather;
    if (argument ? isnan(seen[argument->id].most) : !keeps_extremes) return nothing_seen;
    besra_bounds found = besra_bounds_of(node, seen);
    return found.least <= found.most && found.most < besra_no_bounds.most ? found : nothing_seen;
}

void besra_trace_seen(besra_clip_evidence *evidence, const besra_node *node) {
    besra_bounds *own = &evidence->seen[node->output->id];
    *own = seen_after(node, evidence->seen);
    if (!besra_is_quantiser(node)) return;
    /* The result of a move is given its input's range, whatever part of that it has. */
    const besra_node *producer = node->inputs[0]->producer;
    if (!producer || !besra_only_moves_numbers(producer)) *own = seen_by(node->output->stated);
}

bool besra_may_be_deleted_clip(const besra_clip_evidence *evidence, const besra_node *quantiser,
                               besra_bounds input, besra_quantiser_place place) {
    besra_quantisation stated = quantiser->output->stated;
    besra_deletions deletions = quantiser->output->deletions;
    besra_bounds seen = evidence->seen[quantiser->inputs[0]->id];
    /* Some deletion left no mark on its range, or some mark is a chance: it could be any of this
     * shape. */
    if (deletions.count && deletions.count != evidence->explained[deletions.shape]) return true;
    if (has_round_span(stated) || (deletions.count && has_round_start(stated))) return true;
    /* A range from 0 also fits what is never negative, such as a box's size. */
    if (place == BESRA_IN_DECODE && !deletions.count) return false;
    bool records_none = deletions.shape && !deletions.count;
    if (!records_none) return rectifies(stated, input) || leaves_out(stated, seen);
    /* A later tool may have pruned the record, so where networks have ReLUs the range counts. */
    besra_activation f;
    const besra_node *producer = quantiser->inputs[0]->producer;
    bool never_dipped = producer && besra_gated_input(producer, &f) && seen.least >= 0;
    return place == BESRA_AMONG_LAYERS && rectifies(stated, input) && !never_dipped;
}
