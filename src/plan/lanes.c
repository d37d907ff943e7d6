#include "plan/lanes.h"

enum { MOST_STEPS = 2048, UNPLACED = -1 };

/* Maps in one buffer are apart if their channels are. Any other views are taken to meet. */
static bool reads_from(const besra_node *reader, const besra_node *writer) {
    for (int i = 0; i < reader->input_count; i++)
        if (reader->inputs[i] && besra_values_meet(reader->inputs[i], writer->output)) return true;
    return false;
}

typedef struct {
    const besra_plan *plan;
    int count;
    bool *follows; /* [later][earlier] */
    bool *is_needed;
    besra_turn *turns;
} ordering;

/* Roughly, in microseconds on a large GPU. */
static double duration_of(const besra_node *node) {
    return 3 + (node->op->flops ? (double)node->op->flops(node) / 4e8 : 0);
}

/* Marks the unplaced steps that `last` needs, itself too, and returns how long they take. */
static double mark_needed(const ordering *o, int last) {
    double total = 0;
    memset(o->is_needed, 0, (size_t)o->count);
    o->is_needed[last] = true;
    for (int step = last; step >= 0; step--) {
        if (!o->is_needed[step]) continue;
        total += duration_of(o->plan->steps[step]);
        for (int earlier = 0; earlier < step; earlier++)
            o->is_needed[earlier] |=
                o->follows[step * o->count + earlier] && o->turns[earlier].lane == UNPLACED;
    }
    return total;
}

static bool is_an_end(const ordering *o, int step) {
    for (int later = step + 1; later < o->count; later++)
        if (o->follows[later * o->count + step]) return false;
    return o->turns[step].lane == UNPLACED;
}

/* The end that needs the most of what is left, or -1. */
static int longest_end(const ordering *o) {
    int best = -1;
    double most = 0;
    for (int step = 0; step < o->count; step++) {
        double duration = is_an_end(o, step) ? mark_needed(o, step) : 0;
        if (duration > most) best = step, most = duration;
    }
    return best;
}

static void note_dependencies(const ordering *o, int step) {
    besra_turn *turn = &o->turns[step];
    for (int lane = 0; lane < BESRA_MOST_LANES; lane++) turn->after[lane] = -1;
    for (int earlier = 0; earlier < step; earlier++) {
        const besra_turn *other = &o->turns[earlier];
        if (!o->follows[step * o->count + earlier] && other->lane != turn->lane) continue;
        for (int lane = 0; lane < BESRA_MOST_LANES; lane++)
            turn->after[lane] =
                lane == other->lane ? earlier : BESRA_MAX(turn->after[lane], other->after[lane]);
    }
}

besra_status besra_plan_lanes(besra_region *region, besra_plan *plan, besra_error *error) {
    enum { MOST_ENDS = 32 };
    int count = plan->detect_step_count, ends = 0;
    if (count < 2 || count > MOST_STEPS) return BESRA_OK;
    ordering o = {plan, count, BESRA_NEW(region, bool, (size_t)count *(size_t)count),
                  BESRA_NEW(region, bool, (size_t)count),
                  BESRA_NEW(region, besra_turn, (size_t)count)};
    if (!o.follows || !o.is_needed || !o.turns) return BESRA_OUT_OF_MEMORY(error);
    for (int step = 0; step < count; step++) {
        const besra_node *node = plan->steps[step];
        o.turns[step].lane = UNPLACED;
        for (int earlier = 0; earlier < step; earlier++)
            o.follows[step * count + earlier] =
                reads_from(node, plan->steps[earlier]) || reads_from(plan->steps[earlier], node) ||
                besra_values_meet(node->output, plan->steps[earlier]->output);
    }
    for (int step = 0; step < count; step++) ends += is_an_end(&o, step);
    if (ends < 2 || ends > MOST_ENDS) return BESRA_OK;
    for (int i = 0; i < ends; i++) {
        mark_needed(&o, longest_end(&o));
        for (int step = 0; step < count; step++)
            if (o.is_needed[step]) o.turns[step].lane = BESRA_MIN(i, BESRA_MOST_LANES - 1);
    }
    for (int step = 0; step < count; step++) note_dependencies(&o, step);
    plan->turns = o.turns, plan->lane_count = BESRA_MIN(ends, BESRA_MOST_LANES);
    return BESRA_OK;
}
