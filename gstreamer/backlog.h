/* The frames in flight. The streaming thread adds them, and a thread of the backlog's own starts
 * each at once and finishes them in order. So a frame never waits for a later one to arrive. */
#ifndef GSTREAMER_BACKLOG_H
#define GSTREAMER_BACKLOG_H

#include <gst/gst.h>

/* A frame is known by its slot, from 0 to the depth. */
typedef struct {
    void (*start)(void *context, guint slot);
    /* A frame is not wanted after one that failed, or met a flush. */
    GstFlowReturn (*finish)(void *context, guint slot, gboolean is_wanted);
    void *context;
} element_steps;

typedef struct element_backlog element_backlog;

element_backlog *element_backlog_create(guint depth, element_steps steps);
/* It first finishes the frames in flight. */
void element_backlog_destroy(element_backlog *backlog);

/* The slot to fill next, which is free. */
guint element_backlog_next_slot(const element_backlog *backlog);
/* Hands that slot over, and waits until another is free. Gives the first flow that was not OK. */
GstFlowReturn element_backlog_add(element_backlog *backlog);
/* Waits until every frame is finished. */
void element_backlog_drain(element_backlog *backlog);
/* After draining: gives the flow that has not been told yet, and forgets it. */
GstFlowReturn element_backlog_take_flow(element_backlog *backlog);

#endif
