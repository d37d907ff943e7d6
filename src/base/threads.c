#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/portable.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#define SPIN_MS 0.5

typedef struct {
    besra_threads *pool;
    pthread_t thread;
    int index;
} worker_slot;

struct besra_threads {
    /* Tasks not yet claimed; negative once all are. A worker reads the job only after it has
     * claimed a task, and a job is not over until its tasks are, so no job waits for a worker
     * that is asleep. */
    _Alignas(64) atomic_llong unclaimed;
    _Alignas(64) atomic_llong unfinished;
    _Alignas(64) besra_task *task;
    const void *context;
    int64_t task_count;
    atomic_bool stopping;
    atomic_int sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    int count;
    worker_slot workers[];
};

static void relax(void) {
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Denormals are a hundred times slower on some processors, and too small to move a result. */
static unsigned flush_denormals(void) {
#if defined(__x86_64__)
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
#else
    return 0;
#endif
}

static void restore_denormals(unsigned mode) {
#if defined(__x86_64__)
    _mm_setcsr(mode);
#else
    (void)mode;
#endif
}

static void run_tasks(besra_threads *pool, int worker) {
    long long left, finished = 0;
    while ((left = atomic_fetch_sub(&pool->unclaimed, 1)) > 0) {
        pool->task(pool->context, pool->task_count - left, worker);
        finished++;
    }
    if (finished) atomic_fetch_sub(&pool->unfinished, finished);
}

static bool has_news(besra_threads *pool) {
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->stopping);
}

static void await_news(besra_threads *pool) {
    for (double start = besra_clock_ms(); besra_clock_ms() - start < SPIN_MS;) {
        for (int i = 0; i < 64; i++) {
            if (has_news(pool)) return;
            relax();
        }
    }
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    if (!has_news(pool)) pthread_cond_wait(&pool->wake, &pool->mutex);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
}

static void wake_sleepers(besra_threads *pool) {
    if (atomic_load(&pool->sleepers) == 0) return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->wake);
    pthread_mutex_unlock(&pool->mutex);
}

static void *work(void *argument) {
    const worker_slot *slot = argument;
    flush_denormals();
    while (!atomic_load(&slot->pool->stopping)) {
        run_tasks(slot->pool, slot->index);
        await_news(slot->pool);
    }
    return NULL;
}

static int read_integers(const char *path, long long values[2]) {
    char line[64] = "", *at = line;
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    bool read = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    int count = 0;
    while (read && count < 2 && (values[count] = strtoll(at, &at, 10)) > 0) count++;
    return count;
}

static int quota_cores(void) {
    long long quota[2], period[2];
    if (read_integers("/sys/fs/cgroup/cpu.max", quota) == 2)
        return (int)BESRA_MIN(besra_ceil_div(quota[0], quota[1]), BESRA_MAX_THREADS);
    if (read_integers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota) &&
        read_integers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period))
        return (int)BESRA_MIN(besra_ceil_div(quota[0], period[0]), BESRA_MAX_THREADS);
    return BESRA_MAX_THREADS;
}

int besra_available_cores(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    int quota = quota_cores();
    return BESRA_MIN(cores, quota);
}

besra_status besra_threads_create(int count, besra_threads **out, besra_error *error) {
    size_t size = sizeof(besra_threads) + (size_t)count * sizeof(worker_slot);
    besra_threads *pool = aligned_alloc(64, (size_t)besra_round_up((int64_t)size, 64));
    if (!pool) return BESRA_OUT_OF_MEMORY(error);
    memset(pool, 0, size);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->wake, NULL);

    /* Signals belong to the program's own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = 0;
    for (pool->count = 1; pool->count < count; pool->count++) {
        worker_slot *slot = &pool->workers[pool->count];
        *slot = (worker_slot){.pool = pool, .index = pool->count};
        failure = pthread_create(&slot->thread, NULL, work, slot);
        if (failure) break;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        besra_threads_destroy(pool);
        return BESRA_FAIL(error, BESRA_ERR_MEMORY, "cannot start %d threads: %s; ask for fewer",
                          count, strerror(failure));
    }
    *out = pool;
    return BESRA_OK;
}

void besra_threads_destroy(besra_threads *threads) {
    if (!threads) return;
    atomic_store(&threads->stopping, true);
    wake_sleepers(threads);
    for (int i = 1; i < threads->count; i++) pthread_join(threads->workers[i].thread, NULL);
    pthread_cond_destroy(&threads->wake);
    pthread_mutex_destroy(&threads->mutex);
    free(threads);
}

int besra_threads_count(const besra_threads *threads) { return threads->count; }

void besra_threads_run(besra_threads *threads, int64_t count, besra_task *task,
                       const void *context) {
    unsigned mode = flush_denormals();
    if (count == 1 || threads->count == 1) {
        for (int64_t i = 0; i < count; i++) task(context, i, 0);
    } else {
        threads->task = task;
        threads->context = context;
        threads->task_count = count;
        atomic_store(&threads->unfinished, count);
        atomic_store(&threads->unclaimed, count);
        wake_sleepers(threads);
        run_tasks(threads, 0);
        /* Yielding lets the last task finish when there are more threads than cores. */
        for (unsigned spins = 1; atomic_load(&threads->unfinished) > 0; spins++)
            spins % 1024 ? relax() : (void)sched_yield();
    }
    restore_denormals(mode);
}
