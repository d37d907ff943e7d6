#include "plan/plan.h"

#include <stdlib.h>

#include "plan/lanes.h"

/* Memory that is in use from one step to another, both included. */
typedef struct {
    besra_value *value, *root;
    int64_t start; /* Of the value in its root, in elements. */
    int first, last;
    size_t size;
    bool is_overwritten;
} lifetime;

static lifetime begin(besra_value *value, int step) {
    lifetime life = {.value = value, .first = step, .last = step};
    life.root = besra_value_root(value, &life.start);
    life.size = (size_t)besra_shape_count(&value->shape) * besra_type_size(value->type);
    return life;
}

static void note_read(lifetime *tensors, int count, besra_value *value, int step) {
    if (!value || value->constant) return;
    const besra_value *root = besra_value_root(value, NULL);
    for (int i = 0; i < count; i++)
        if (!tensors[i].is_overwritten && tensors[i].root == root &&
            besra_values_meet(tensors[i].value, value))
            tensors[i].last = BESRA_MAX(tensors[i].last, step);
}

static void note_write(lifetime *tensors, int *count, besra_value *value, int first, int last) {
    lifetime written = begin(value, first);
    written.last = last;
    for (int i = 0; i < *count; i++)
        tensors[i].is_overwritten |=
            tensors[i].root == written.root && tensors[i].start == written.start;
    tensors[(*count)++] = written;
}

/* One lifetime for each input, then for each tensor that a step writes. Returns how many. */
static int trace_tensors(const besra_plan *plan, lifetime *tensors) {
    const besra_graph *graph = plan->graph;
    int count = 0;
    for (int i = 0; i < graph->input_count; i++)
        tensors[count++] = begin(graph->inputs[i].value, -1);
    for (int step = 0; step < plan->step_count; step++) {
        const besra_node *node = plan->steps[step];
        /* In another lane than the first, a step may run at any time after what it depends on. */
        bool is_aside = plan->turns && step < plan->detect_step_count && plan->turns[step].lane > 0;
        int earliest = is_aside ? plan->turns[step].after[0] + 1 : step,
            latest = is_aside ? plan->detect_step_count - 1 : step;
        int chain_end = step;
        while (!plan->turns && plan->steps[chain_end]->flows_on) chain_end++;
        for (int i = 0; i < node->input_count; i++) {
            bool flows_in = i == 0 && step > 0 && plan->steps[step - 1]->flows_on;
            note_read(tensors, count, node->inputs[i],
                      flows_in ? latest : BESRA_MAX(latest, chain_end));
        }
        note_write(tensors, &count, node->halves[0] ? node->halves[0] : node->output, earliest,
                   latest);
        if (node->halves[1]) note_write(tensors, &count, node->halves[1], earliest, latest);
    }
    for (int i = 0; i < graph->output_count; i++)
        note_read(tensors, count, graph->outputs[i].value, plan->step_count);
    return count;
}

static size_t peak_size(const lifetime *lives, int count) {
    size_t peak = 0;
    for (int i = 0; i < count; i++) {
        size_t alive = 0;
        for (int j = 0; j < count; j++)
            if (lives[j].first <= lives[i].first && lives[i].first <= lives[j].last)
                alive += lives[j].size;
        peak = BESRA_MAX(peak, alive);
    }
    return peak;
}

/* Merges the tensors of each buffer, in place. Returns how many buffers there are. */
static int merge_into_buffers(lifetime *lives, int count) {
    int buffers = 0;
    for (int i = 0; i < count; i++) {
        int at = 0;
        while (at < buffers && lives[at].root != lives[i].root) at++;
        if (at == buffers) lives[buffers++] = lives[i];
        lives[at].first = BESRA_MIN(lives[at].first, lives[i].first);
        lives[at].last = BESRA_MAX(lives[at].last, lives[i].last);
        const besra_value *root = lives[at].root;
        lives[at].size = (size_t)besra_round_up(
            besra_value_extent(root) * (int64_t)besra_type_size(root->type), BESRA_ARENA_ALIGNMENT);
    }
    return buffers;
}

static int by_first_step(const void *left, const void *right) {
    return ((const lifetime *)left)->first - ((const lifetime *)right)->first;
}

static int largest_first(const void *left, const void *right) {
    size_t a = ((const lifetime *)left)->size, b = ((const lifetime *)right)->size;
    return a != b ? (a < b ? 1 : -1) : by_first_step(left, right);
}

/* Gives each buffer in turn the lowest offset that is free for its whole life. `placed` is
 * scratch, kept sorted by offset. Returns the arena's size, and which buffer set it. */
static size_t place_in_order(const lifetime *buffers, int count, const lifetime **placed,
                             int *highest) {
    size_t size = 0;
    for (int i = 0; i < count; i++) {
        const lifetime *buffer = &buffers[i];
        size_t offset = 0;
        for (int j = 0; j < i && placed[j]->root->arena_offset < offset + buffer->size; j++)
            if (placed[j]->first <= buffer->last && buffer->first <= placed[j]->last)
                offset = BESRA_MAX(offset, placed[j]->root->arena_offset + placed[j]->size);
        buffer->root->arena_offset = offset;
        int at = i;
        for (; at > 0 && placed[at - 1]->root->arena_offset > offset; at--)
            placed[at] = placed[at - 1];
        placed[at] = buffer;
        if (offset + buffer->size <= size) continue;
        size = offset + buffer->size;
        *highest = i;
    }
    return size;
}

/* Largest first is usually tight. Where it is not, the buffer that sticks out goes first, a few
 * times over, and the best order is kept. */
static size_t place_buffers(lifetime *buffers, int count, lifetime *best, const lifetime **placed) {
    enum { ATTEMPTS = 16 };
    size_t least = peak_size(buffers, count), best_size = SIZE_MAX;
    int highest = 0;
    qsort(buffers, (size_t)count, sizeof *buffers, largest_first);
    for (int attempt = 0; attempt < ATTEMPTS && best_size > least; attempt++) {
        size_t size = place_in_order(buffers, count, placed, &highest);
        if (size < best_size) memcpy(best, buffers, (size_t)count * sizeof *best);
        best_size = BESRA_MIN(best_size, size);
        lifetime culprit = buffers[highest];
        memmove(buffers + 1, buffers, (size_t)highest * sizeof *buffers);
        buffers[0] = culprit;
    }
    return place_in_order(best, count, placed, &highest);
}

static besra_status resolve_views(besra_graph *graph, besra_error *error) {
    for (besra_value *value = graph->values; value; value = value->next) {
        int64_t start;
        const besra_value *root = besra_value_root(value, &start);
        value->arena_offset = root->arena_offset + (size_t)start * besra_type_size(value->type);
        if (root == value && besra_value_extent(value) > BESRA_MAX_ELEMENTS)
            return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                              "%s, of %s, is over the limit of %d elements once its channels are "
                              "padded; use a smaller batch or input size",
                              value->name, besra_shape_format(&value->shape).text,
                              BESRA_MAX_ELEMENTS);
    }
    return BESRA_OK;
}

besra_status besra_plan_create(besra_graph *graph, bool with_lanes, besra_plan *plan,
                               besra_error *error) {
    *plan = (besra_plan){.graph = graph};
    BESRA_EACH_NODE (node, graph) plan->step_count++;
    int count = graph->input_count + 2 * plan->step_count, step = 0;
    plan->steps = BESRA_NEW(&graph->region, const besra_node *, (size_t)plan->step_count);
    lifetime *lives = BESRA_NEW(&graph->region, lifetime, 2 * (size_t)count);
    const lifetime **placed = BESRA_NEW(&graph->region, const lifetime *, (size_t)count);
    if (!plan->steps || !lives || !placed) return BESRA_OUT_OF_MEMORY(error);
    BESRA_EACH_NODE (node, graph) {
        plan->steps[step++] = node;
        if (!node->only_for_tensors) plan->detect_step_count = step;
    }

    plan->nodes = plan->steps;
    plan->node_count = plan->step_count;
    plan->detect_node_count = plan->detect_step_count;
    if (with_lanes) BESRA_TRY(besra_plan_lanes(&graph->region, plan, error));
    count = trace_tensors(plan, lives);
    plan->live_size = peak_size(lives, count);
    plan->arena_size =
        place_buffers(lives, merge_into_buffers(lives, count), lives + count, placed);
    return resolve_views(graph, error);
}

besra_status besra_plan_for(besra_graph *graph, const besra_target *target, besra_plan *plan,
                            besra_error *error) {
    return besra_plan_create(graph, target->has_lanes, plan, error);
}
