/* Live sources. One thread reads as fast as frames come, and another passes them on as the ring has
 * room. Frames that grow stale between the two are dropped, which bounds the lag. */
#include <math.h>
#include <time.h>
#include <unistd.h>

#include "cli/pipeline/feed.h"

enum { QUEUE_SIZE = 16 };
#define STALE_SECONDS 0.25
#define FIRST_PAUSE 0.25
#define LONGEST_PAUSE 5.0

struct cli_stream {
    cli_video_feed *feed;
    pthread_t reader;
    size_t share;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct {
        cli_work work;
        double queued_at;
    } queue[QUEUE_SIZE];
    size_t first, end, dropped;
    bool has_ended;
    atomic_bool has_enough;
};

static void drop_oldest(cli_stream *s) {
    cli_work_free(&s->queue[s->first++ % QUEUE_SIZE].work);
    s->dropped++;
}

static void enqueue(cli_stream *s, cli_work work) {
    pthread_mutex_lock(&s->lock);
    if (s->end == s->first + QUEUE_SIZE) drop_oldest(s);
    s->queue[s->end % QUEUE_SIZE].work = work;
    s->queue[s->end++ % QUEUE_SIZE].queued_at = cli_seconds();
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

static bool dequeue(cli_stream *s, cli_work *work) {
    pthread_mutex_lock(&s->lock);
    while (s->first == s->end && !s->has_ended) pthread_cond_wait(&s->changed, &s->lock);
    while (s->first + 1 < s->end &&
           cli_seconds() - s->queue[s->first % QUEUE_SIZE].queued_at > STALE_SECONDS)
        drop_oldest(s);
    bool has_one = s->first < s->end;
    if (has_one)
        *work = s->queue[s->first++ % QUEUE_SIZE].work, work->item.report.dropped = s->dropped;
    pthread_mutex_unlock(&s->lock);
    return has_one;
}

static void *pass_on(void *argument) {
    cli_stream *s = argument;
    cli_ring *ring = s->feed->ring;
    cli_work work;
    for (size_t counted = 0; !s->has_enough;) {
        /* Its part of the batch that is running, and of the next. */
        cli_ring_wait_for_share(
            ring, &s->share,
            2 * ((ring->detector->info.batch * ring->worker_count + ring->streams - 1) /
                 ring->streams));
        if (!dequeue(s, &work)) break;
        ring->dropped += work.item.report.dropped - counted;
        counted = work.item.report.dropped;
        work.share = &s->share;
        s->has_enough = !cli_video_feed_add(s->feed, work);
    }
    return NULL;
}

static bool goes_on(const cli_stream *s) { return !s->has_enough && !cli_should_stop(); }

static void sleep_until(const cli_stream *s, double time) {
    for (double left; goes_on(s) && (left = time - cli_seconds()) > 0;)
        usleep((useconds_t)(1e3 * fmin(1e3 * left, CLI_PATIENCE_MS)));
}

static bool reconnect(cli_stream *s, besra_error *error) {
    cli_video_feed *feed = s->feed;
    float patience = feed->ring->options->reconnect;
    if (patience == 0) return false;
    cli_say(EXIT_DONE, "%s: %s; reconnecting", feed->shown,
            *error->message ? error->message : "has ended");
    media_video_close(feed->video);
    feed->video = NULL;
    double lost_at = cli_seconds(), pause = FIRST_PAUSE;
    besra_error why;
    while (!feed->video && goes_on(s)) {
        sleep_until(s, cli_seconds() + pause);
        pause = fmin(2 * pause, LONGEST_PAUSE);
        feed->video = media_video_open(&feed->source, &(media_video_info){0}, &why);
        if (feed->video || !(cli_seconds() - lost_at > patience)) continue;
        snprintf(error->message, sizeof error->message, "did not come back within %g s: %.900s",
                 patience, why.message);
        return false;
    }
    if (feed->video)
        cli_say(EXIT_DONE, "%s: is back, after %.1f s", feed->shown, cli_seconds() - lost_at);
    return feed->video != NULL;
}

static double unix_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Each connection's clock starts anew, so the stream's goes on by the time that it was away. */
static void read_frames(cli_stream *s, besra_error *error) {
    double last_time = 0, last_seen = NAN, began = NAN;
    do {
        cli_work work;
        for (double offset = NAN; goes_on(s) && cli_video_feed_read(s->feed, &work, error);) {
            if (isnan(offset))
                offset = isnan(last_seen) ? 0 : last_time + cli_seconds() - last_seen;
            if (isnan(began)) began = cli_seconds();
            /* Otherwise most of each segment would be dropped, however fast the detector. */
            if (s->feed->info.is_playlist)
                sleep_until(s, fmin(began + offset + work.item.report.time, cli_seconds() + 1));
            last_time = work.item.report.time += offset, last_seen = cli_seconds();
            work.item.report.received = unix_time();
            enqueue(s, work);
        }
    } while (goes_on(s) && reconnect(s, error));
}

static void *read_stream(void *argument) {
    cli_stream *s = argument;
    if (!s->feed->video && !cli_video_feed_open(s->feed)) return NULL;
    if (!s->feed->info.is_live) return cli_video_feed_all(s->feed), NULL;
    s->feed->ring->streams++;
    pthread_t passer = cli_start_thread(pass_on, s);
    besra_error error = {""};
    read_frames(s, &error);
    pthread_mutex_lock(&s->lock);
    s->has_ended = true;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
    pthread_join(passer, NULL);
    while (s->first < s->end) drop_oldest(s);
    cli_video_feed_end(s->feed, s->has_enough ? "" : error.message);
    cli_ring_wait_for_share(s->feed->ring, &s->share, 1);
    return NULL;
}

cli_stream *cli_stream_start(cli_video_feed *feed) {
    cli_stream *s = cli_allocate(1, sizeof *s);
    *s = (cli_stream){
        .feed = feed, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    s->reader = cli_start_thread(read_stream, s);
    return s;
}

void cli_stream_finish(cli_stream *s) {
    pthread_join(s->reader, NULL);
    cli_video_feed_destroy(s->feed);
    free(s);
}
