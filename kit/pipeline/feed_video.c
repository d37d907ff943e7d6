#include "pipeline/feed_video.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "pipeline/turns.h"

void pipeline_video_feed_destroy(pipeline_video_feed *feed) {
    if (!feed) return;
    besra_video_close(feed->video);
    media_video_frame_free(&feed->latest);
    free(feed->path);
    free(feed->label);
    free(feed->name);
    free(feed);
}

static besra_item item_of(const pipeline_video_feed *feed) {
    return (besra_item){.source = feed->label,
                        .name = feed->name,
                        .tag = feed->tag,
                        .frame = feed->frames_read,
                        .rate = feed->info.frame_rate / feed->ring->options.every,
                        .duration = feed->info.duration,
                        .is_video = true,
                        .is_live = feed->info.is_live};
}

void pipeline_video_feed_end(pipeline_video_feed *feed, besra_status status,
                             const besra_error *error) {
    pipeline_work work = {.item = item_of(feed)};
    work.item.is_first = feed->frames_fed == 0;
    work.item.is_last = true;
    if (feed->frames_fed && !feed->info.is_live) {
        bool is_cut_short = feed->frames_fed == feed->ring->options.max_frames;
        double end = is_cut_short ? feed->sound_end : INFINITY;
        work.samples = media_video_take_sound(feed->video, end);
    }
    if (status != BESRA_OK) pipeline_work_fail(feed->ring, &work, status, error->message);
    pipeline_add(feed->ring, &work);
}

static bool feed_still_picture(pipeline_video_feed *feed) {
    pipeline_work work = {.item = {.source = feed->label,
                                   .name = feed->name,
                                   .tag = feed->tag,
                                   .is_first = true,
                                   .is_last = true}};
    if (!media_video_take_picture(feed->video, &work.owned_bytes, &work.encoded.size)) return false;
    work.encoded.data = work.owned_bytes;
    pipeline_add(feed->ring, &work);
    return true;
}

static bool finish_opening(pipeline_video_feed *feed, besra_status status, besra_error *error) {
    media_video_extras extras = feed->ring->video_extras;
    extras.label = feed->label;
    if (status == BESRA_OK) status = media_video_set_extras(feed->video, extras, error);
    if (status != BESRA_OK) {
        pipeline_video_feed_end(feed, status, error);
        return false;
    }
    besra_video_get_info(feed->video, &feed->info, sizeof feed->info);
    return !feed_still_picture(feed);
}

static besra_status open_video(pipeline_video_feed *feed, besra_error *error) {
    besra_status status =
        besra_video_open(feed->path, &feed->ring->video_options, &feed->video, error);
    besra_video_get_info(feed->video, &feed->info, sizeof feed->info);
    return status;
}

/* A file that was opened early would keep its connection idle, and may have failed only because its
 * server was busy with the source before. So it is opened again in its turn. */
static besra_status open_in_turn(pipeline_video_feed *feed, besra_error *error) {
    pipeline_ring *ring = feed->ring;
    bool is_early = !pipeline_turn_has_come(ring, feed->tag);
    besra_status status = open_video(feed, error);
    if (is_early && !feed->info.is_live) {
        if (status == BESRA_OK) pipeline_turn_confirm(ring, feed->tag);
        if (status != BESRA_OK || !media_video_is_picture(feed->video)) {
            besra_video_close(feed->video);
            feed->video = NULL;
        }
        pipeline_turn_wait(ring, feed->tag);
        if (!feed->video) status = open_video(feed, error);
    }
    if (feed->info.is_live)
        pipeline_turn_give_up(ring, feed->tag);
    else
        pipeline_turn_confirm(ring, feed->tag);
    return status;
}

bool pipeline_video_feed_open(pipeline_video_feed *feed) {
    besra_error error;
    besra_status status = feed->may_be_file ? open_in_turn(feed, &error) : open_video(feed, &error);
    return finish_opening(feed, status, &error);
}

bool pipeline_video_feed_open_pipe(pipeline_video_feed *feed, int file, besra_bytes start) {
    besra_error error;
    besra_status status =
        media_video_open_pipe(file, start, &feed->ring->video_options, &feed->video, &error);
    return finish_opening(feed, status, &error);
}

/* The decoder reads ahead by a frame for each core, and that sound must not outlast the frames. */
static double sound_end_after(const pipeline_video_feed *feed, const besra_item *item) {
    uint64_t max_frames = feed->ring->options.max_frames;
    if (!max_frames || feed->info.is_live || !(item->rate > 0)) return INFINITY;
    return item->time + (double)(max_frames - feed->frames_fed) / item->rate;
}

bool pipeline_video_feed_read(pipeline_video_feed *feed, pipeline_work *work, besra_status *status,
                              besra_error *error) {
    double start = besra_clock_seconds();
    *work = (pipeline_work){.score_threshold = feed->ring->video_score_threshold,
                            .firm_score = feed->ring->video_firm_score};
    do {
        media_video_frame_free(&work->video_frame);
        work->item = item_of(feed);
        *status = media_video_decode(feed->video, &work->video_frame, error);
        if (*status != BESRA_OK || media_video_frame_is_empty(&work->video_frame)) return false;
    } while (feed->frames_read++ % feed->ring->options.every);
    work->item.time = work->video_frame.time;
    feed->sound_end = sound_end_after(feed, &work->item);
    work->samples = media_video_take_sound(feed->video, feed->sound_end);
    /* A live source's time is mostly spent waiting for it. */
    if (!feed->info.is_live) pipeline_spend(feed->ring, STAGE_DECODE, start);
    return true;
}

bool pipeline_video_feed_add(pipeline_video_feed *feed, pipeline_work *work) {
    work->item.is_first = feed->frames_fed == 0;
    if (work->item.is_first)
        media_video_frame_shown_size(&work->video_frame, &feed->first_width, &feed->first_height);
    work->first_width = feed->first_width;
    work->first_height = feed->first_height;
    if (feed->ring->workers->info.takes_previous_frame) {
        work->previous_frame = feed->latest;
        if (!media_video_frame_share(&work->video_frame, &feed->latest))
            pipeline_stop_for_memory(feed->ring);
    }
    feed->frames_fed++;
    return pipeline_add(feed->ring, work) && feed->frames_fed != feed->ring->options.max_frames;
}

void pipeline_video_feed_all(pipeline_video_feed *feed) {
    pipeline_work work;
    besra_status status;
    besra_error error;
    while (pipeline_video_feed_read(feed, &work, &status, &error))
        if (!pipeline_video_feed_add(feed, &work)) break;
    if (status == BESRA_OK && feed->frames_fed &&
        feed->frames_fed == feed->ring->options.max_frames)
        status = media_video_check_so_far(feed->video, &error);
    pipeline_video_feed_end(feed, status, &error);
}
