#include "pipeline/backlog.h"

#include <stdlib.h>

enum { RESULTS_OVERHEAD = 1024 }; /* In bytes: the struct and its allocations. */

struct pipeline_held_item {
    pipeline_held_item *next;
    pipeline_slot slot;
};

static size_t frame_bytes(const besra_results *results, size_t frame) {
    size_t count;
    besra_results_detections(results, frame, &count);
    size_t bytes = count * sizeof(besra_detection);
    for (besra_field field = 0; field <= BESRA_FIELD_ALPHA; field++) {
        besra_field_view view;
        if (besra_results_field(results, frame, field, &view, sizeof view)) bytes += view.size;
    }
    for (size_t i = 0, second_frame; i < count; i++) {
        const besra_results *second = besra_results_second(results, frame, i, &second_frame);
        if (second) bytes += frame_bytes(second, second_frame);
    }
    return bytes;
}

static void free_item(pipeline_held_item *held) {
    if (!held) return;
    pipeline_slot_free(&held->slot);
    free(held);
}

void pipeline_backlog_add(pipeline_backlog *backlog, pipeline_ring *ring, pipeline_slot *slot) {
    pipeline_held_item *held = malloc(sizeof *held);
    if (!held) {
        pipeline_stop_for_memory(ring);
        return;
    }
    size_t bytes = sizeof *held + slot->strings_capacity + RESULTS_OVERHEAD;
    if (slot->work.item.results) bytes += frame_bytes(slot->results, 0);
    *held = (pipeline_held_item){.slot = {.work.item = slot->work.item,
                                          .strings = slot->strings,
                                          .results = slot->results,
                                          .held_bytes = bytes}};
    slot->work.item.failure = NULL;
    slot->strings = NULL;
    slot->strings_capacity = 0;
    slot->results = NULL;
    pipeline_held_items *items = &backlog->of_source[held->slot.work.item.tag];
    *(items->first ? &items->last->next : &items->first) = held;
    items->last = held;
    ring->backlog_bytes += bytes;
}

bool pipeline_backlog_has_next(const pipeline_backlog *backlog, const pipeline_ring *ring) {
    uint64_t tag = ring->tag_in_turn;
    return tag < backlog->source_count && backlog->of_source[tag].first;
}

pipeline_slot *pipeline_backlog_take(pipeline_backlog *backlog, pipeline_ring *ring) {
    pipeline_held_items *items = &backlog->of_source[ring->tag_in_turn];
    free_item(backlog->given);
    backlog->given = items->first;
    items->first = items->first->next;
    pipeline_slot *slot = &backlog->given->slot;
    ring->backlog_bytes -= slot->held_bytes;
    ring->tag_in_turn += slot->work.item.is_last;
    return slot;
}

void pipeline_backlog_free(pipeline_backlog *backlog) {
    free_item(backlog->given);
    for (size_t tag = 0; tag < backlog->source_count; tag++) {
        for (pipeline_held_item *held = backlog->of_source[tag].first, *next; held; held = next) {
            next = held->next;
            free_item(held);
        }
    }
}
