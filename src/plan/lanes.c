#include "plan/lanes.h"

enum {
    /* What another lane writes stays in the arena to the end, which a longer plan cannot afford. */
    MOST_STEPS = 2048,
    MOST_ENDS = 32,
    COMPARISONS_PER_STEP = 64, /* On average. A plan that needs more keeps one lane. */
    UNPLACED = -1
};
/* Roughly, on a large GPU. They only rank the branches. */
#define LAUNCH_US 3
#define FLOPS_PER_US 4e8

typedef struct access {
    const besra_value *value;
    int step;
    struct access *earlier; /* Of the same kind, to the same buffer. */
} access;

typedef struct {
    access *reads, *writes;
} buffer_accesses;

typedef struct {
    /* The earlier steps that it must follow are edges[first_edge] to edges[end_edge - 1]. */
    int first_edge, end_edge;
    bool is_followed, is_needed;
    double duration;
} step_facts;

typedef struct {
    const besra_plan *plan;
    int count;
    step_facts *steps;
    besra_step_order *order;
    buffer_accesses *buffers; /* By the id of the buffer's value. */
    access *next_access;
    int *edges, edge_count, comparisons_left;
} ordering;

static void follow(ordering *o, int step, const besra_value *value, const access *earlier) {
    for (; earlier && o->comparisons_left > 0; earlier = earlier->earlier) {
        o->comparisons_left--;
        if (earlier->step == step || !besra_values_meet(earlier->value, value)) continue;
        o->edges[o->edge_count++] = earlier->step;
        o->steps[earlier->step].is_followed = true;
    }
}

/* A read follows the earlier writes that it meets, and a write the earlier reads too. */
static void note_access(ordering *o, int step, besra_value *value, bool writes) {
    if (!value || value->constant) return;
    buffer_accesses *buffer = &o->buffers[besra_value_root(value)->id];
    follow(o, step, value, buffer->writes);
    if (writes) follow(o, step, value, buffer->reads);
    access **list = writes ? &buffer->writes : &buffer->reads;
    *o->next_access = (access){.value = value, .step = step, .earlier = *list};
    *list = o->next_access++;
}

static void find_edges(ordering *o, int index) {
    const besra_step *step = &o->plan->steps[index];
    step_facts *facts = &o->steps[index];
    facts->first_edge = o->edge_count;
    facts->duration = LAUNCH_US;
    for (int n = 0; n < step->node_count; n++) {
        const besra_node *node = step->nodes[n];
        for (int i = 0; i < node->input_count; i++) note_access(o, index, node->inputs[i], false);
        if (node->op->flops) facts->duration += (double)node->op->flops(node) / FLOPS_PER_US;
    }
    for (int n = 0; n < step->node_count; n++) {
        if (!besra_step_stores(step, n, 0) && !besra_step_stores(step, n, 1)) continue;
        for (int i = 0; i <= step->nodes[n]->more_output_count; i++)
            note_access(o, index, besra_node_output(step->nodes[n], i), true);
    }
    facts->end_edge = o->edge_count;
    o->order[index].lane = UNPLACED;
}

/* Marks the unplaced steps that `last` needs, itself too, and returns how long they take. */
static double mark_needed(const ordering *o, int last) {
    double total = 0;
    for (int step = 0; step < o->count; step++) o->steps[step].is_needed = step == last;
    for (int step = last; step >= 0; step--) {
        const step_facts *facts = &o->steps[step];
        if (!facts->is_needed) continue;
        total += facts->duration;
        for (int edge = facts->first_edge; edge < facts->end_edge; edge++)
            if (o->order[o->edges[edge]].lane == UNPLACED)
                o->steps[o->edges[edge]].is_needed = true;
    }
    return total;
}

/* Of the unplaced steps that nothing follows, the one that needs the most of what is left. */
static int longest_end(const ordering *o) {
    int best = -1;
    double most = 0;
    for (int step = 0; step < o->count; step++) {
        if (o->steps[step].is_followed || o->order[step].lane != UNPLACED) continue;
        double duration = mark_needed(o, step);
        if (duration <= most) continue;
        best = step;
        most = duration;
    }
    return best;
}

static void come_after(const ordering *o, besra_step_order *order, int earlier) {
    const besra_step_order *other = &o->order[earlier];
    for (int lane = 0; lane < BESRA_MOST_LANES; lane++)
        order->after[lane] = BESRA_MAX(order->after[lane], other->after[lane]);
    order->after[other->lane] = BESRA_MAX(order->after[other->lane], earlier);
}

static void note_dependencies(const ordering *o) {
    int latest[BESRA_MOST_LANES];
    for (int lane = 0; lane < BESRA_MOST_LANES; lane++) latest[lane] = -1;
    for (int step = 0; step < o->count; step++) {
        besra_step_order *order = &o->order[step];
        for (int lane = 0; lane < BESRA_MOST_LANES; lane++) order->after[lane] = -1;
        for (int edge = o->steps[step].first_edge; edge < o->steps[step].end_edge; edge++)
            come_after(o, order, o->edges[edge]);
        if (latest[order->lane] >= 0) come_after(o, order, latest[order->lane]);
        latest[order->lane] = step;
    }
}

besra_status besra_plan_lanes(besra_region *scratch, besra_region *kept, besra_plan *plan,
                              besra_error *error) {
    int count = plan->detect_step_count;
    if (count < 2 || count > MOST_STEPS) return BESRA_OK;
    size_t accesses = (size_t)plan->detect_node_count;
    for (int i = 0; i < plan->detect_node_count; i++)
        accesses += (size_t)(plan->nodes[i]->input_count + plan->nodes[i]->more_output_count);
    ordering o = {.plan = plan,
                  .count = count,
                  .steps = BESRA_NEW(scratch, step_facts, (size_t)count),
                  .order = BESRA_NEW(kept, besra_step_order, (size_t)count),
                  .buffers = BESRA_NEW(scratch, buffer_accesses, (size_t)plan->graph->value_count),
                  .next_access = BESRA_NEW(scratch, access, accesses),
                  .edges = BESRA_NEW(scratch, int, (size_t)count *COMPARISONS_PER_STEP),
                  .comparisons_left = count * COMPARISONS_PER_STEP};
    if (!o.steps || !o.order || !o.buffers || !o.next_access || !o.edges)
        return BESRA_OUT_OF_MEMORY(error);
    for (int step = 0; step < count; step++) find_edges(&o, step);
    int ends = 0;
    for (int step = 0; step < count; step++) ends += !o.steps[step].is_followed;
    if (o.comparisons_left == 0 || ends < 2 || ends > MOST_ENDS) return BESRA_OK;

    for (int i = 0; i < ends; i++) {
        mark_needed(&o, longest_end(&o));
        for (int step = 0; step < count; step++)
            if (o.steps[step].is_needed) o.order[step].lane = BESRA_MIN(i, BESRA_MOST_LANES - 1);
    }
    note_dependencies(&o);
    plan->order = o.order;
    plan->lane_count = BESRA_MIN(ends, BESRA_MOST_LANES);
    return BESRA_OK;
}
