#include "cpu/workers.h"

#include <stdlib.h>

#include "base/portable.h"
#include "base/threads.h"

struct besra_cpu_workers {
    besra_cpu_workers_options options;
    pthread_t *threads;
    int thread_count; /* That have started. */

    pthread_mutex_t lock; /* Guards the rest. */
    pthread_cond_t has_work, has_finished;
    int *queue; /* A ring of the slots that wait for a thread. */
    int oldest, waiting;
    bool *is_busy; /* For each slot. */
    bool is_stopping;
};

static void *work(void *argument) {
    besra_cpu_workers *workers = argument;
    pthread_mutex_lock(&workers->lock);
    while (!workers->is_stopping) {
        if (!workers->waiting) {
            pthread_cond_wait(&workers->has_work, &workers->lock);
            continue;
        }
        int slot = workers->queue[workers->oldest];
        workers->oldest = (workers->oldest + 1) % workers->options.slot_count;
        workers->waiting--;
        pthread_mutex_unlock(&workers->lock);
        workers->options.run(workers->options.context, slot);
        pthread_mutex_lock(&workers->lock);
        workers->is_busy[slot] = false;
        pthread_cond_signal(&workers->has_finished);
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static besra_status start_threads(besra_cpu_workers *workers, besra_error *error) {
    const besra_cpu_workers_options *options = &workers->options;
    workers->threads = calloc((size_t)options->thread_count, sizeof *workers->threads);
    workers->queue = calloc((size_t)options->slot_count, sizeof *workers->queue);
    workers->is_busy = calloc((size_t)options->slot_count, sizeof *workers->is_busy);
    if (!workers->threads || !workers->queue || !workers->is_busy)
        return BESRA_OUT_OF_MEMORY(error);
    for (; workers->thread_count < options->thread_count; workers->thread_count++)
        BESRA_TRY(besra_thread_start(&workers->threads[workers->thread_count], work, workers,
                                     options->thread_count, error));
    return BESRA_OK;
}

besra_status besra_cpu_workers_create(besra_cpu_workers_options options, besra_cpu_workers **out,
                                      besra_error *error) {
    besra_cpu_workers *workers = malloc(sizeof *workers);
    if (!workers) return BESRA_OUT_OF_MEMORY(error);
    *workers = (besra_cpu_workers){.options = options,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .has_work = PTHREAD_COND_INITIALIZER,
                                   .has_finished = PTHREAD_COND_INITIALIZER};
    besra_status status = start_threads(workers, error);
    if (status == BESRA_OK)
        *out = workers;
    else
        besra_cpu_workers_destroy(workers);
    return status;
}

void besra_cpu_workers_destroy(besra_cpu_workers *workers) {
    if (!workers) return;
    pthread_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    pthread_cond_broadcast(&workers->has_work);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->thread_count; i++) pthread_join(workers->threads[i], NULL);
    free(workers->threads);
    free(workers->queue);
    free(workers->is_busy);
    free(workers);
}

void besra_cpu_workers_start(besra_cpu_workers *workers, int slot) {
    pthread_mutex_lock(&workers->lock);
    workers->is_busy[slot] = true;
    workers->queue[(workers->oldest + workers->waiting++) % workers->options.slot_count] = slot;
    pthread_cond_signal(&workers->has_work);
    pthread_mutex_unlock(&workers->lock);
}

bool besra_cpu_workers_are_done(besra_cpu_workers *workers, int slot) {
    pthread_mutex_lock(&workers->lock);
    bool is_busy = workers->is_busy[slot];
    pthread_mutex_unlock(&workers->lock);
    return !is_busy;
}

void besra_cpu_workers_wait(besra_cpu_workers *workers, int slot) {
    pthread_mutex_lock(&workers->lock);
    while (workers->is_busy[slot]) pthread_cond_wait(&workers->has_finished, &workers->lock);
    pthread_mutex_unlock(&workers->lock);
}
