/* A pool of threads that share out numbered tasks. They spin between the layers of a frame and
 * sleep between frames. */
#ifndef BESRA_BASE_THREADS_H
#define BESRA_BASE_THREADS_H

#include <pthread.h>

#include "base/error.h"

typedef struct besra_threads besra_threads;
/* `worker` is below besra_threads_count, and no two running tasks share it. */
typedef void besra_thread_task(const void *context, int64_t task, int worker);

enum { BESRA_MAX_THREADS = 1024 };

/* Starts one of `count` threads, which take no signals: those belong to the program's own. */
besra_status besra_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, int count,
                                besra_error *error);

besra_status besra_threads_create(int count, besra_threads **out, besra_error *error);
void besra_threads_destroy(besra_threads *threads);
int besra_threads_count(const besra_threads *threads);
/* Runs tasks 0 to count - 1 with denormals flushed, on the caller and the pool. Each thread
 * starts on the same share of the numbers in every run, so data that is divided alike from run to
 * run stays in its core's cache. */
void besra_threads_run(besra_threads *threads, int64_t count, besra_thread_task *task,
                       const void *context);

#endif
