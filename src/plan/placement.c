/* Largest first, each at the lowest offset that is free for its whole life: "greedy by size" in
 * Pisarchyk and Lee, Efficient Memory Management for Deep Neural Net Inference (2020).
 *
 * That takes time for each conflict, which is a pair of buffers that are alive together. A graph so
 * wide that it has too many gets free lists by size instead, in one sweep over time. */
#include "plan/placement.h"

#include <stdlib.h>

#include "base/portable.h"

enum {
    SPARE_CONFLICTS = 1 << 16, /* Allowed in any graph, besides those for each buffer. */
    CONFLICTS_PER_BUFFER = 16,
    MOST_ATTEMPTS = 16,
    MOST_CONFLICT_VISITS = 1 << 21, /* In the attempts after the first. */
    CLASSES_PER_OCTAVE = 8,
    CLASS_COUNT = 64 * CLASSES_PER_OCTAVE
};
#define UNPLACED SIZE_MAX

typedef struct slot {
    const besra_arena_buffer *buffer;
    size_t offset;
    struct slot **conflicts;
    int conflict_count;
    struct slot *next_free;
} slot;

typedef struct {
    size_t start, end;
} byte_range;

typedef struct {
    slot **by_start, **by_end, **order;
    byte_range *taken; /* For lowest_gap. */
    int count;
} placer;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static const besra_arena_buffer *buffer_of(const void *entry) {
    return (*(slot *const *)entry)->buffer;
}

/* Ties keep the caller's order, so that a plan does not depend on the C library's qsort. */
static int earliest_start(const void *left, const void *right) {
    const besra_arena_buffer *a = buffer_of(left), *b = buffer_of(right);
    return a->life.first != b->life.first ? COMPARE(a->life.first, b->life.first) : COMPARE(a, b);
}

static int earliest_end(const void *left, const void *right) {
    const besra_arena_buffer *a = buffer_of(left), *b = buffer_of(right);
    return a->life.last != b->life.last ? COMPARE(a->life.last, b->life.last) : COMPARE(a, b);
}

static int largest_first(const void *left, const void *right) {
    const besra_arena_buffer *a = buffer_of(left), *b = buffer_of(right);
    return a->size != b->size ? COMPARE(b->size, a->size) : earliest_start(left, right);
}

static int lowest_first(const void *left, const void *right) {
    return COMPARE(((const byte_range *)left)->start, ((const byte_range *)right)->start);
}

static bool has_ended(const slot *earlier, const slot *later) {
    return earlier->buffer->life.last < later->buffer->life.first;
}

/* Counts the conflicts, and gives the most bytes that are alive at once. */
static int64_t count_conflicts(const placer *p, size_t *peak) {
    int64_t conflicts = 0;
    size_t alive = 0;
    *peak = 0;
    for (int started = 0, ended = 0; started < p->count; started++) {
        while (has_ended(p->by_end[ended], p->by_start[started]))
            alive -= p->by_end[ended++]->buffer->size;
        conflicts += started - ended;
        alive += p->by_start[started]->buffer->size;
        *peak = BESRA_MAX(*peak, alive);
    }
    return conflicts;
}

/* It only counts for the slots that have no list yet. */
static void note_conflicts(const placer *p) {
    for (int i = 0; i < p->count; i++) {
        slot *a = p->by_start[i];
        for (int j = i + 1; j < p->count && !has_ended(a, p->by_start[j]); j++) {
            slot *b = p->by_start[j];
            if (a->conflicts) a->conflicts[a->conflict_count] = b;
            if (b->conflicts) b->conflicts[b->conflict_count] = a;
            a->conflict_count++;
            b->conflict_count++;
        }
    }
}

static void list_conflicts(const placer *p, slot **lists) {
    note_conflicts(p);
    for (int i = 0; i < p->count; i++) {
        p->by_start[i]->conflicts = lists;
        lists += p->by_start[i]->conflict_count;
        p->by_start[i]->conflict_count = 0;
    }
    note_conflicts(p);
}

static size_t lowest_gap(const slot *placing, byte_range *taken) {
    size_t count = 0, offset = 0;
    for (int i = 0; i < placing->conflict_count; i++) {
        const slot *other = placing->conflicts[i];
        if (other->offset == UNPLACED) continue;
        taken[count++] =
            (byte_range){.start = other->offset, .end = other->offset + other->buffer->size};
    }
    qsort(taken, count, sizeof *taken, lowest_first);
    for (size_t i = 0; i < count && taken[i].start < offset + placing->buffer->size; i++)
        offset = BESRA_MAX(offset, taken[i].end);
    return offset;
}

/* Returns the arena's size, and gives the place in the order of the buffer that set it. */
static size_t place_in_order(const placer *p, int *highest) {
    size_t size = 0;
    for (int i = 0; i < p->count; i++) p->order[i]->offset = UNPLACED;
    for (int i = 0; i < p->count; i++) {
        slot *placing = p->order[i];
        placing->offset = lowest_gap(placing, p->taken);
        if (placing->offset + placing->buffer->size <= size) continue;
        size = placing->offset + placing->buffer->size;
        *highest = i;
    }
    return size;
}

/* Largest first is usually tight. Where it is not, the buffer that sticks out goes first, a few
 * times over, and the best outcome is kept. */
static size_t place_by_size(const placer *p, int64_t conflicts, size_t peak) {
    int64_t attempts = BESRA_MIN(1 + MOST_CONFLICT_VISITS / (conflicts + p->count), MOST_ATTEMPTS);
    size_t best = SIZE_MAX;
    qsort(p->order, (size_t)p->count, sizeof(slot *), largest_first);
    for (; attempts > 0 && best > peak; attempts--) {
        int highest = 0;
        size_t size = place_in_order(p, &highest);
        for (int i = 0; i < p->count && size < best; i++)
            *p->order[i]->buffer->offset = p->order[i]->offset;
        best = BESRA_MIN(best, size);
        slot *culprit = p->order[highest];
        memmove(p->order + 1, p->order, (size_t)highest * sizeof(slot *));
        p->order[0] = culprit;
    }
    return best;
}

/* Rounds the size up by at most an eighth, to that of its class. */
static int size_class(size_t *size) {
    size_t units = *size / BESRA_ARENA_ALIGNMENT;
    int octave = 0;
    for (; units >= (size_t)2 * CLASSES_PER_OCTAVE; octave++) units = (units + 1) / 2;
    *size = (units << octave) * BESRA_ARENA_ALIGNMENT;
    return octave * CLASSES_PER_OCTAVE + (int)units;
}

static size_t place_by_free_lists(const placer *p) {
    slot *free_lists[CLASS_COUNT] = {0};
    size_t arena_size = 0;
    for (int started = 0, ended = 0; started < p->count; started++) {
        slot *placing = p->by_start[started];
        for (; has_ended(p->by_end[ended], placing); ended++) {
            size_t freed_size = p->by_end[ended]->buffer->size;
            slot **list = &free_lists[size_class(&freed_size)];
            p->by_end[ended]->next_free = *list;
            *list = p->by_end[ended];
        }
        size_t size = placing->buffer->size;
        slot **list = &free_lists[size_class(&size)];
        if (*list) {
            placing->offset = (*list)->offset;
            *list = (*list)->next_free;
        } else {
            placing->offset = arena_size;
            arena_size += size;
        }
        *placing->buffer->offset = placing->offset;
    }
    return arena_size;
}

besra_status besra_place_buffers(besra_region *scratch, const besra_arena_buffer *buffers,
                                 int count, size_t *arena_size, besra_error *error) {
    *arena_size = 0;
    if (count == 0) return BESRA_OK;
    slot *slots = BESRA_NEW(scratch, slot, (size_t)count);
    placer p = {.by_start = BESRA_NEW(scratch, slot *, (size_t)count),
                .by_end = BESRA_NEW(scratch, slot *, (size_t)count),
                .order = BESRA_NEW(scratch, slot *, (size_t)count),
                .taken = BESRA_NEW(scratch, byte_range, (size_t)count),
                .count = count};
    if (!slots || !p.by_start || !p.by_end || !p.order || !p.taken)
        return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) {
        slots[i].buffer = &buffers[i];
        p.by_start[i] = p.by_end[i] = p.order[i] = &slots[i];
    }
    qsort(p.by_start, (size_t)count, sizeof(slot *), earliest_start);
    qsort(p.by_end, (size_t)count, sizeof(slot *), earliest_end);

    size_t peak;
    int64_t conflicts = count_conflicts(&p, &peak);
    if (conflicts > SPARE_CONFLICTS + (int64_t)CONFLICTS_PER_BUFFER * count) {
        *arena_size = place_by_free_lists(&p);
        return BESRA_OK;
    }
    slot **lists = BESRA_NEW(scratch, slot *, 2 * (size_t)conflicts);
    if (!lists) return BESRA_OUT_OF_MEMORY(error);
    list_conflicts(&p, lists);
    *arena_size = place_by_size(&p, conflicts, peak);
    return BESRA_OK;
}
