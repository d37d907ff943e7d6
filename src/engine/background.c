#include "engine/background.h"

#include <stdlib.h>

#include "base/threads.h"

struct besra_background {
    besra_background_task *run;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stopping;
    int capacity, oldest, unfinished;
    void *arguments[]; /* A ring. */
};

static void *run_tasks(void *argument) {
    besra_background *own = argument;
    pthread_mutex_lock(&own->lock);
    while (own->unfinished || !own->is_stopping) {
        if (!own->unfinished) {
            pthread_cond_wait(&own->changed, &own->lock);
            continue;
        }
        void *task = own->arguments[own->oldest];
        pthread_mutex_unlock(&own->lock);
        own->run(task);
        pthread_mutex_lock(&own->lock);
        own->oldest = (own->oldest + 1) % own->capacity;
        own->unfinished--;
        pthread_cond_broadcast(&own->changed);
    }
    pthread_mutex_unlock(&own->lock);
    return NULL;
}

besra_status besra_background_start(besra_background_task *run, int capacity,
                                    besra_background **out, besra_error *error) {
    besra_background *own = malloc(sizeof *own + (size_t)capacity * sizeof *own->arguments);
    if (!own) return BESRA_OUT_OF_MEMORY(error);
    *own = (besra_background){.run = run,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .capacity = capacity};
    besra_status status = besra_thread_start(&own->thread, run_tasks, own, 1, error);
    if (status == BESRA_OK)
        *out = own;
    else
        free(own);
    return status;
}

void besra_background_stop(besra_background *background) {
    if (!background) return;
    pthread_mutex_lock(&background->lock);
    background->is_stopping = true;
    pthread_cond_broadcast(&background->changed);
    pthread_mutex_unlock(&background->lock);
    pthread_join(background->thread, NULL);
    free(background);
}

void besra_background_add(besra_background *background, void *argument) {
    pthread_mutex_lock(&background->lock);
    int place = (background->oldest + background->unfinished++) % background->capacity;
    background->arguments[place] = argument;
    pthread_cond_broadcast(&background->changed);
    pthread_mutex_unlock(&background->lock);
}

bool besra_background_is_done(besra_background *background, int spared) {
    pthread_mutex_lock(&background->lock);
    bool is_done = background->unfinished <= spared;
    pthread_mutex_unlock(&background->lock);
    return is_done;
}

void besra_background_wait(besra_background *background, int spared) {
    if (!background) return;
    pthread_mutex_lock(&background->lock);
    while (background->unfinished > spared)
        pthread_cond_wait(&background->changed, &background->lock);
    pthread_mutex_unlock(&background->lock);
}
