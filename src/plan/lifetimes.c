#include "plan/lifetimes.h"

/* The tensors of a buffer are compared with each access to it. Past so many, it counts as one. */
enum { MOST_PARTS = 64 };

/* What one node writes: a whole buffer, or a part of a concat's. */
typedef struct tensor {
    const besra_value *value;
    besra_lifetime life;
    bool is_overwritten;
    struct tensor *earlier; /* In the same buffer. */
} tensor;

typedef struct {
    besra_arena_buffer *buffer;
    tensor *latest;
    int count;
} buffer_parts;

typedef struct {
    buffer_parts *parts; /* By the id of the buffer's value. */
    besra_arena_buffer *buffers;
    tensor *tensors;
    int buffer_count, tensor_count;
} tracer;

static void note_read(tracer *t, besra_value *value, int time) {
    if (!value || value->constant) return;
    const buffer_parts *parts = &t->parts[besra_value_root(value)->id];
    if (!parts->buffer) return;
    parts->buffer->life.last = BESRA_MAX(parts->buffer->life.last, time);
    if (parts->count > MOST_PARTS) return;
    for (tensor *part = parts->latest; part; part = part->earlier)
        if (!part->is_overwritten && besra_values_meet(part->value, value))
            part->life.last = BESRA_MAX(part->life.last, time);
}

static size_t dense_size(const besra_value *value) {
    return (size_t)besra_shape_count(&value->shape) * besra_type_size(value->type);
}

static void note_write(tracer *t, besra_value *value, besra_lifetime life) {
    besra_value *root = besra_value_root(value);
    buffer_parts *parts = &t->parts[root->id];
    if (!parts->buffer) {
        int64_t bytes = besra_value_extent(root) * (int64_t)besra_type_size(root->type);
        parts->buffer = &t->buffers[t->buffer_count++];
        *parts->buffer =
            (besra_arena_buffer){.offset = &root->arena_offset,
                                 .life = life,
                                 .size = (size_t)besra_round_up(bytes, BESRA_ARENA_ALIGNMENT)};
    }
    parts->buffer->life.first = BESRA_MIN(parts->buffer->life.first, life.first);
    parts->buffer->life.last = BESRA_MAX(parts->buffer->life.last, life.last);
    if (++parts->count > MOST_PARTS) return;
    for (tensor *part = parts->latest; part; part = part->earlier)
        part->is_overwritten |= part->value->offset == value->offset;
    tensor *written = &t->tensors[t->tensor_count++];
    *written = (tensor){.value = value, .life = life, .earlier = parts->latest};
    parts->latest = written;
}

/* Time 0 is before the first step. In another lane than the first, a step may run at any time
 * after what it depends on. */
static besra_lifetime time_of_step(const besra_plan *plan, int step) {
    if (plan->order && step < plan->detect_step_count && plan->order[step].lane > 0)
        return (besra_lifetime){.first = plan->order[step].after[0] + 2,
                                .last = plan->detect_step_count};
    return (besra_lifetime){.first = step + 1, .last = step + 1};
}

static void trace_step(tracer *t, const besra_step *step, besra_lifetime time) {
    for (int n = 0; n < step->node_count; n++)
        for (int i = 0; i < step->nodes[n]->input_count; i++)
            note_read(t, step->nodes[n]->inputs[i], time.last);
    for (int n = 0; n < step->node_count; n++) {
        const besra_node *node = step->nodes[n];
        if (!node->halves[0] && besra_step_stores(step, n, 0)) note_write(t, node->output, time);
        for (int i = 0; i < node->more_output_count; i++)
            note_write(t, node->more_outputs[i], time);
        for (int i = 0; i < 2 && node->halves[i]; i++)
            if (besra_step_stores(step, n, i)) note_write(t, node->halves[i], time);
    }
}

/* `changes` has the bytes that come alive at each time, less those that have just died. */
static size_t peak_live_size(const tracer *t, const besra_graph *graph, int64_t *changes, int end) {
    for (const besra_value *root = graph->values; root; root = root->next) {
        const buffer_parts *parts = &t->parts[root->id];
        const tensor entire = {.value = root,
                               .life = parts->buffer ? parts->buffer->life : (besra_lifetime){0}};
        for (const tensor *part = parts->count > MOST_PARTS ? &entire : parts->latest; part;
             part = part->earlier) {
            changes[part->life.first] += (int64_t)dense_size(part->value);
            changes[part->life.last + 1] -= (int64_t)dense_size(part->value);
        }
    }
    int64_t alive = 0, peak = 0;
    for (int time = 0; time <= end; time++) {
        alive += changes[time];
        peak = BESRA_MAX(peak, alive);
    }
    return (size_t)peak;
}

static besra_status trace(besra_region *scratch, const besra_plan *plan, tracer *t,
                          besra_error *error) {
    const besra_graph *graph = plan->graph;
    size_t most = (size_t)graph->input_count + 2 * (size_t)plan->node_count;
    for (int i = 0; i < plan->node_count; i++) most += (size_t)plan->nodes[i]->more_output_count;
    *t = (tracer){.parts = BESRA_NEW(scratch, buffer_parts, (size_t)graph->value_count),
                  .buffers = BESRA_NEW(scratch, besra_arena_buffer, most),
                  .tensors = BESRA_NEW(scratch, tensor, most)};
    if (!t->parts || !t->buffers || !t->tensors) return BESRA_OUT_OF_MEMORY(error);

    for (int i = 0; i < graph->input_count; i++)
        note_write(t, graph->inputs[i].value, (besra_lifetime){0});
    for (int step = 0; step < plan->step_count; step++)
        trace_step(t, &plan->steps[step], time_of_step(plan, step));
    for (int i = 0; i < graph->output_count; i++)
        note_read(t, graph->outputs[i].value, plan->step_count + 1);
    return BESRA_OK;
}

besra_status besra_trace_lifetimes(besra_region *scratch, besra_plan *plan,
                                   besra_arena_buffer **buffers, int *count, besra_error *error) {
    int end = plan->step_count + 1;
    int64_t *changes = BESRA_NEW(scratch, int64_t, (size_t)end + 2);
    if (!changes) return BESRA_OUT_OF_MEMORY(error);
    tracer t;
    BESRA_TRY(trace(scratch, plan, &t, error));
    plan->live_size = peak_live_size(&t, plan->graph, changes, end);
    *buffers = t.buffers;
    *count = t.buffer_count;
    return BESRA_OK;
}

static int last_time_of(const tracer *t, besra_value *value) {
    const buffer_parts *parts = &t->parts[besra_value_root(value)->id];
    for (const tensor *part = parts->latest; part && parts->count <= MOST_PARTS;
         part = part->earlier)
        if (part->value == value) return part->life.last;
    return parts->buffer->life.last;
}

besra_status besra_trace_last_readers(besra_region *scratch, const besra_plan *plan,
                                      besra_last_readers *found, besra_error *error) {
    tracer t;
    BESRA_TRY(trace(scratch, plan, &t, error));
    for (int i = 0; i < plan->node_count; i++) {
        const besra_node *node = plan->nodes[i];
        for (int half = 0; half < 2; half++)
            found[i].of_half[half] =
                last_time_of(&t, node->halves[half] ? node->halves[half] : node->output) - 1;
    }
    return BESRA_OK;
}
