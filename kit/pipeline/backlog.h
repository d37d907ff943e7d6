/* A GPU has several decoders, and a video uses one. So files are read side by side, and their items
 * wait here, without their pixels, until they can be given in the order of the sources. */
#ifndef KIT_PIPELINE_BACKLOG_H
#define KIT_PIPELINE_BACKLOG_H

#include "pipeline/ring.h"

typedef struct pipeline_held_item pipeline_held_item;

typedef struct {
    pipeline_held_item *first, *last;
} pipeline_held_items;

/* Start from zeros. It belongs to the caller's thread. */
typedef struct {
    pipeline_held_items *of_source; /* By tag. NULL unless files are read side by side. */
    size_t source_count;
    pipeline_held_item *given;
} pipeline_backlog;

/* Takes the item, the results and the strings of a detected slot. If it fails, it stops the job. */
void pipeline_backlog_add(pipeline_backlog *backlog, pipeline_ring *ring, pipeline_slot *slot);
bool pipeline_backlog_has_next(const pipeline_backlog *backlog, const pipeline_ring *ring);
/* Of one that has a next. The slot lasts until the next call. */
pipeline_slot *pipeline_backlog_take(pipeline_backlog *backlog, pipeline_ring *ring);
void pipeline_backlog_free(pipeline_backlog *backlog);

#endif
