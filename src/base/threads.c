#include "base/threads.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/portable.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#define SPIN_MS 0.5
#define ONE_LEFT (1LL << 32)

/* A thread and its share of a job, on a cache line of their own. A thread reads the job only after
 * it has claimed a task, and a job is not over until its tasks are, so no job waits for a thread
 * that is asleep. */
typedef struct {
    /* How many are left, times ONE_LEFT, plus how many have gone from the front. */
    _Alignas(64) atomic_llong claims;
    atomic_uint jobs_given;
    int index;
    int64_t first;
    besra_thread_task *task;
    const void *context;
    besra_threads *pool;
    pthread_t thread;
} worker_slot;

struct besra_threads {
    _Alignas(64) atomic_llong unfinished;
    unsigned job_count;
    _Alignas(64) atomic_bool stopping;
    atomic_int sleepers;
    int count;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    worker_slot workers[];
};

static void relax(void) {
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static uint64_t float_mode(void) {
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr();
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
#endif
    return mode;
}

static void set_float_mode(uint64_t mode) {
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#else
    (void)mode;
#endif
}

/* Denormals are a hundred times slower on some processors, and too small to move a result.
 * Returns the mode to go back to. */
static uint64_t flush_denormals(void) {
    uint64_t mode = float_mode();
#if defined(__x86_64__)
    set_float_mode(mode | 0x8040);
#elif defined(__aarch64__)
    set_float_mode(mode | 1 << 24);
#endif
    return mode;
}

/* Its own share first, then what the others have not begun, from their far end. */
static void run_tasks(besra_threads *pool, int worker) {
    for (int i = 0, count = pool->count, at = worker; i < count;
         i++, at = at + 1 == count ? 0 : at + 1) {
        worker_slot *share = &pool->workers[at];
        long long claims;
        long long finished = 0;
        while (atomic_load_explicit(&share->claims, memory_order_relaxed) >= ONE_LEFT &&
               (claims = atomic_fetch_add(&share->claims, (i == 0) - ONE_LEFT)) >= ONE_LEFT) {
            int64_t task = share->first + claims % ONE_LEFT + (i == 0 ? 0 : claims / ONE_LEFT - 1);
            share->task(share->context, task, worker);
            finished++;
        }
        if (finished) atomic_fetch_sub(&pool->unfinished, finished);
    }
}

static bool has_news(worker_slot *slot, unsigned jobs_seen) {
    return atomic_load(&slot->jobs_given) != jobs_seen || atomic_load(&slot->pool->stopping);
}

static void await_news(worker_slot *slot, unsigned jobs_seen) {
    besra_threads *pool = slot->pool;
    for (double start = besra_clock_ms(); besra_clock_ms() - start < SPIN_MS;) {
        for (int i = 0; i < 64; i++) {
            if (has_news(slot, jobs_seen)) return;
            relax();
        }
    }
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    while (!has_news(slot, jobs_seen)) pthread_cond_wait(&pool->wake, &pool->mutex);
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
    worker_slot *slot = argument;
    flush_denormals();
    for (unsigned jobs_seen = 0;;) {
        await_news(slot, jobs_seen);
        if (atomic_load(&slot->pool->stopping)) return NULL;
        jobs_seen = atomic_load(&slot->jobs_given);
        run_tasks(slot->pool, slot->index);
    }
}

besra_status besra_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, int count,
                                besra_error *error) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!failure) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MEMORY, "cannot start %d threads: %s; ask for fewer", count,
                      strerror(failure));
}

besra_status besra_threads_create(int count, besra_threads **out, besra_error *error) {
    size_t size = sizeof(besra_threads) + (size_t)count * sizeof(worker_slot);
    besra_threads *pool = aligned_alloc(64, (size_t)besra_round_up((int64_t)size, 64));
    if (!pool) return BESRA_OUT_OF_MEMORY(error);
    memset(pool, 0, size);
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->wake, NULL);
    for (pool->count = 1; pool->count < count; pool->count++) {
        worker_slot *slot = &pool->workers[pool->count];
        *slot = (worker_slot){.pool = pool, .index = pool->count};
        besra_status status = besra_thread_start(&slot->thread, work, slot, count, error);
        if (status == BESRA_OK) continue;
        besra_threads_destroy(pool);
        return status;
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

static void share_out(besra_threads *pool, int64_t count, besra_thread_task *task,
                      const void *context) {
    atomic_store_explicit(&pool->unfinished, count, memory_order_relaxed);
    unsigned job = ++pool->job_count;
    for (int64_t i = 0, first = 0; i < pool->count; i++) {
        worker_slot *share = &pool->workers[i];
        int64_t end = besra_ceil_div(count * (i + 1), pool->count);
        share->task = task;
        share->context = context;
        share->first = first;
        atomic_store_explicit(&share->claims, (end - first) * ONE_LEFT, memory_order_release);
        atomic_store_explicit(&share->jobs_given, job, memory_order_release);
        first = end;
    }
    atomic_thread_fence(memory_order_seq_cst);
    wake_sleepers(pool);
}

void besra_threads_run(besra_threads *threads, int64_t count, besra_thread_task *task,
                       const void *context) {
    uint64_t mode = flush_denormals();
    if (count == 1 || threads->count == 1) {
        for (int64_t i = 0; i < count; i++) task(context, i, 0);
    } else {
        share_out(threads, count, task, context);
        run_tasks(threads, 0);
        /* Yielding lets the last task finish when there are more threads than cores. */
        for (unsigned spins = 1; atomic_load(&threads->unfinished) > 0; spins++)
            spins % 1024 ? relax() : (void)sched_yield();
    }
    set_float_mode(mode);
}
