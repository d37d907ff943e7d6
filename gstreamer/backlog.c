#include "gstreamer/backlog.h"

struct element_backlog {
    element_steps steps;
    guint depth;
    GThread *thread;
    GMutex lock; /* For all that follows. */
    GCond changed;
    guint64 added, started, finished;
    GstFlowReturn flow;
    gboolean is_closing;
};

static void start_next(element_backlog *backlog) {
    guint slot = (guint)(backlog->started++ % backlog->depth);
    g_mutex_unlock(&backlog->lock);
    backlog->steps.start(backlog->steps.context, slot);
    g_mutex_lock(&backlog->lock);
}

static void finish_next(element_backlog *backlog) {
    guint slot = (guint)(backlog->finished % backlog->depth);
    gboolean is_wanted = backlog->flow == GST_FLOW_OK || backlog->flow == GST_FLOW_NOT_LINKED;
    g_mutex_unlock(&backlog->lock);
    GstFlowReturn flow = backlog->steps.finish(backlog->steps.context, slot, is_wanted);
    g_mutex_lock(&backlog->lock);
    if (is_wanted) backlog->flow = flow;
    backlog->finished++;
    g_cond_broadcast(&backlog->changed);
}

static void *work(void *argument) {
    element_backlog *backlog = argument;
    g_mutex_lock(&backlog->lock);
    while (backlog->finished < backlog->added || !backlog->is_closing) {
        if (backlog->started < backlog->added)
            start_next(backlog);
        else if (backlog->finished < backlog->started)
            finish_next(backlog);
        else
            g_cond_wait(&backlog->changed, &backlog->lock);
    }
    g_mutex_unlock(&backlog->lock);
    return NULL;
}

element_backlog *element_backlog_create(guint depth, element_steps steps) {
    element_backlog *backlog = g_new0(element_backlog, 1);
    backlog->steps = steps;
    backlog->depth = depth;
    g_mutex_init(&backlog->lock);
    g_cond_init(&backlog->changed);
    backlog->thread = g_thread_new("besradetect", work, backlog);
    return backlog;
}

void element_backlog_destroy(element_backlog *backlog) {
    g_mutex_lock(&backlog->lock);
    backlog->is_closing = TRUE;
    g_cond_broadcast(&backlog->changed);
    g_mutex_unlock(&backlog->lock);
    g_thread_join(backlog->thread);
    g_cond_clear(&backlog->changed);
    g_mutex_clear(&backlog->lock);
    g_free(backlog);
}

guint element_backlog_next_slot(const element_backlog *backlog) {
    return (guint)(backlog->added % backlog->depth);
}

static void wait_for_at_most(element_backlog *backlog, guint in_flight) {
    while (backlog->added - backlog->finished > in_flight)
        g_cond_wait(&backlog->changed, &backlog->lock);
}

GstFlowReturn element_backlog_add(element_backlog *backlog) {
    g_mutex_lock(&backlog->lock);
    backlog->added++;
    g_cond_broadcast(&backlog->changed);
    wait_for_at_most(backlog, backlog->depth - 1);
    if (backlog->flow != GST_FLOW_OK) wait_for_at_most(backlog, 0);
    GstFlowReturn flow = element_backlog_take_flow(backlog);
    g_mutex_unlock(&backlog->lock);
    return flow;
}

void element_backlog_drain(element_backlog *backlog) {
    g_mutex_lock(&backlog->lock);
    wait_for_at_most(backlog, 0);
    g_mutex_unlock(&backlog->lock);
}

GstFlowReturn element_backlog_take_flow(element_backlog *backlog) {
    GstFlowReturn flow = backlog->flow;
    backlog->flow = GST_FLOW_OK;
    return flow;
}
