/* Live sources. One thread reads as fast as frames come, and another passes them on as the ring has
 * free slots. Frames that grow stale between the two are dropped, which bounds the lag. */
#include "pipeline/stream.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "pipeline/turns.h"

enum { QUEUE_SIZE = 16 };
#define STALE_SECONDS 0.25
/* Frames pile up while a connection and its decoder start, and then come in a burst. None is
 * dropped until this many times as long has passed again, but not for longer than the limit. */
#define CATCHING_UP_FACTOR 2.0
#define LONGEST_CATCHING_UP_SECONDS 10.0
#define FIRST_PAUSE_SECONDS 0.25
#define LONGEST_PAUSE_SECONDS 5.0
#define LONGEST_PACING_SECONDS 1.0

struct pipeline_stream {
    pipeline_stream *next;
    pipeline_video_feed *feed;
    pthread_t reader;
    size_t share;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct {
        pipeline_work work;
        double queued_at;
    } queue[QUEUE_SIZE];
    size_t first, end, dropped;
    double opened_at, caught_up_at; /* The first is the reader's own. */
    bool has_ended;
    atomic_bool has_enough, is_done;
};

/* Its sound goes on to the next frame. */
static void drop_oldest(pipeline_stream *s) {
    pipeline_work *oldest = &s->queue[s->first++ % QUEUE_SIZE].work;
    if (s->first < s->end)
        media_samples_join(&oldest->samples, &s->queue[s->first % QUEUE_SIZE].work.samples);
    pipeline_work_free(oldest);
    s->dropped++;
}

static bool goes_on(const pipeline_stream *s) {
    return !s->has_enough && !pipeline_is_stopping(s->feed->ring);
}

/* NVDEC's decoders start one at a time, and the driver holds up the others' frames meanwhile. So at
 * the start of such a job, all streams catch up for as long as the last one does. */
static void start_catching_up(pipeline_stream *s, double now, bool is_first_connection) {
    pipeline_ring *ring = s->feed->ring;
    double end = now + fmin(CATCHING_UP_FACTOR * (now - s->opened_at), LONGEST_CATCHING_UP_SECONDS);
    pthread_mutex_lock(&s->lock);
    s->caught_up_at = end;
    pthread_mutex_unlock(&s->lock);
    if (is_first_connection && ring->video_extras.uses_nvdec) ring->all_caught_up_at = end;
}

/* With its lock held. */
static bool is_catching_up(const pipeline_stream *s, double now) {
    return now < s->caught_up_at || now < s->feed->ring->all_caught_up_at;
}

static void enqueue(pipeline_stream *s, const pipeline_work *work) {
    enum { POLL_MICROSECONDS = 2000 };
    pthread_mutex_lock(&s->lock);
    while (s->end == s->first + QUEUE_SIZE && is_catching_up(s, besra_clock_seconds()) &&
           goes_on(s)) {
        pthread_mutex_unlock(&s->lock);
        usleep(POLL_MICROSECONDS);
        pthread_mutex_lock(&s->lock);
    }
    if (s->end == s->first + QUEUE_SIZE) drop_oldest(s);
    s->queue[s->end % QUEUE_SIZE].work = *work;
    s->queue[s->end % QUEUE_SIZE].queued_at = besra_clock_seconds();
    s->end++;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

static bool dequeue(pipeline_stream *s, pipeline_work *work) {
    pthread_mutex_lock(&s->lock);
    while (s->first == s->end && !s->has_ended) pthread_cond_wait(&s->changed, &s->lock);
    double now = besra_clock_seconds();
    while (s->first + 1 < s->end && !is_catching_up(s, now) &&
           now - s->queue[s->first % QUEUE_SIZE].queued_at > STALE_SECONDS)
        drop_oldest(s);
    bool has_one = s->first < s->end;
    if (has_one) {
        *work = s->queue[s->first++ % QUEUE_SIZE].work;
        work->item.dropped = s->dropped;
    }
    pthread_mutex_unlock(&s->lock);
    return has_one;
}

/* A source's part of the batches that are running, and of the next. */
static size_t fair_share(const pipeline_ring *ring) {
    size_t frames = ring->workers->info.batch * ring->worker_count, sources = ring->live_sources;
    return 2 * ((frames + sources - 1) / sources);
}

static void *pass_on(void *argument) {
    pipeline_stream *s = argument;
    pipeline_ring *ring = s->feed->ring;
    size_t counted = 0;
    while (!s->has_enough) {
        pipeline_wait_for_share(ring, &s->share, fair_share(ring));
        pipeline_work work;
        if (!dequeue(s, &work)) break;
        ring->dropped += work.item.dropped - counted;
        counted = work.item.dropped;
        work.share = &s->share;
        s->has_enough = !pipeline_video_feed_add(s->feed, &work);
    }
    return NULL;
}

static void sleep_until(const pipeline_stream *s, double time) {
    for (double left; goes_on(s) && (left = time - besra_clock_seconds()) > 0;)
        usleep((useconds_t)(1e3 * fmin(1e3 * left, KIT_CANCEL_POLL_MS)));
}

/* Whether there is more to read. *status and the error come in with the reason why the source was
 * lost, and leave with how it has ended. */
static bool reconnect(pipeline_stream *s, besra_status *status, besra_error *error) {
    pipeline_video_feed *feed = s->feed;
    const besra_observer *observer = &feed->ring->observer;
    double patience = feed->ring->options.reconnect_seconds;
    if (patience == 0) return false;
    kit_notice(observer, "%s: %s; reconnecting", feed->label,
               *status == BESRA_OK ? "has ended" : error->message);
    double lost_at = besra_clock_seconds(), pause = FIRST_PAUSE_SECONDS;
    for (;;) {
        sleep_until(s, besra_clock_seconds() + pause);
        if (!goes_on(s)) return false;
        besra_error why;
        s->opened_at = besra_clock_seconds();
        besra_status outcome = media_video_reconnect(feed->video, &why);
        if (outcome == BESRA_OK) break;
        if (patience > 0 && besra_clock_seconds() - lost_at > patience) {
            *status = BESRA_FAIL(error, outcome, "did not come back within %ld s: %s",
                                 lround(ceil(patience)), why.message);
            return false;
        }
        pause = fmin(2 * pause, LONGEST_PAUSE_SECONDS);
    }
    besra_video_info info;
    besra_video_get_info(feed->video, &info, sizeof info);
    if (info.is_live)
        kit_notice(observer, "%s: is back, after %ld s", feed->label,
                   lround(ceil(besra_clock_seconds() - lost_at)));
    return info.is_live;
}

static double unix_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Each connection's clock starts anew, so the stream's goes on by the time that it was away. */
static besra_status read_frames(pipeline_stream *s, besra_error *error) {
    double began = NAN, last_time = 0, last_seen = NAN;
    besra_status status = BESRA_OK;
    do {
        double offset = NAN;
        pipeline_work work;
        while (goes_on(s) && pipeline_video_feed_read(s->feed, &work, &status, error)) {
            double now = besra_clock_seconds();
            if (isnan(began)) began = now;
            if (isnan(offset)) start_catching_up(s, now, isnan(last_seen));
            if (isnan(offset)) offset = isnan(last_seen) ? 0 : last_time + now - last_seen;
            work.item.time += offset;
            work.samples.time += offset;
            /* Otherwise most of each segment would be dropped, however fast the detector. */
            if (s->feed->info.is_playlist)
                sleep_until(s, fmin(began + work.item.time, now + LONGEST_PACING_SECONDS));
            last_time = work.item.time;
            last_seen = besra_clock_seconds();
            work.item.received = unix_time();
            enqueue(s, &work);
        }
    } while (goes_on(s) && reconnect(s, &status, error));
    return status;
}

static void read_live(pipeline_stream *s) {
    pipeline_ring *ring = s->feed->ring;
    ring->live_sources++;
    pthread_t passer;
    if (!pipeline_start_thread(ring, &passer, pass_on, s)) return;
    besra_error error;
    besra_status status = read_frames(s, &error);
    pthread_mutex_lock(&s->lock);
    s->has_ended = true;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
    pthread_join(passer, NULL);
    while (s->first < s->end) drop_oldest(s);
    pipeline_video_feed_end(s->feed, s->has_enough ? BESRA_OK : status, &error);
    pipeline_wait_for_share(ring, &s->share, 1);
}

static void *read_stream(void *argument) {
    pipeline_stream *s = argument;
    pipeline_video_feed *feed = s->feed;
    s->opened_at = besra_clock_seconds();
    bool has_frames = pipeline_video_feed_open(feed);
    if (has_frames && feed->info.is_live)
        read_live(s);
    else if (has_frames)
        pipeline_video_feed_all(feed);
    pipeline_ring *ring = feed->ring;
    uint64_t tag = feed->tag;
    pipeline_video_feed_destroy(feed);
    pipeline_turn_give_up(ring, tag);
    s->is_done = true;
    return NULL;
}

static void finish_first(pipeline_stream **list) {
    pipeline_stream *s = *list;
    *list = s->next;
    pthread_join(s->reader, NULL);
    free(s);
}

static void finish_those_done(pipeline_stream **list) {
    while (*list) {
        if ((*list)->is_done)
            finish_first(list);
        else
            list = &(*list)->next;
    }
}

void pipeline_stream_start(pipeline_video_feed *feed, pipeline_stream **list) {
    finish_those_done(list);
    pipeline_stream *s = malloc(sizeof *s);
    if (s)
        *s = (pipeline_stream){.next = *list,
                               .feed = feed,
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .changed = PTHREAD_COND_INITIALIZER};
    else
        pipeline_stop_for_memory(feed->ring);
    if (s && pipeline_start_thread(feed->ring, &s->reader, read_stream, s)) {
        *list = s;
        return;
    }
    pipeline_video_feed_destroy(feed);
    free(s);
}

void pipeline_streams_finish(pipeline_stream *list) {
    while (list) finish_first(&list);
}
