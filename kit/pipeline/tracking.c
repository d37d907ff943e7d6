#include "pipeline/tracking.h"

#include <math.h>

#include "base/array.h"
#include "base/sized.h"
#include "pipeline/stages.h"

/* A track outlasts at least this many intervals between frames, however long they are. */
#define LEAST_LOST_FRAMES 2.5

besra_status pipeline_tracking_open(pipeline_tracking *tracking, pipeline_ring *ring,
                                    besra_error *error) {
    if (!ring->options.tracking) return BESRA_OK;
    besra_tracker_options *options = &tracking->options;
    besra_tracker_options_init(options, sizeof *options);
    BESRA_TRY(besra_sized_read(options, sizeof *options, ring->options.tracking,
                               "besra_tracker_options", error));
    besra_engine_info engine;
    besra_engine_get_info(ring->workers->engine, &engine, sizeof engine);
    options->struct_size = sizeof *options;
    options->score_threshold = engine.score_threshold;
    BESRA_TRY(besra_tracker_create(options, &tracking->pattern, error));
    besra_tracker_info pattern;
    besra_tracker_get_info(tracking->pattern, &pattern, sizeof pattern);
    options->places = pattern.places;
    float low_score = fmaxf(BESRA_TRACK_LOW_SCORE, engine.least_score_threshold);
    if (low_score < engine.score_threshold) ring->video_score_threshold = low_score;
    ring->video_firm_score = engine.score_threshold;
    return BESRA_OK;
}

static void free_video(pipeline_tracked_video *video) {
    besra_tracker_destroy(video->tracker);
    free((char *)video->end.source);
    free((char *)video->end.name);
}

void pipeline_tracking_close(pipeline_tracking *tracking) {
    for (size_t i = 0; i < tracking->video_count; i++) free_video(&tracking->videos[i]);
    free(tracking->videos);
    free_video(&tracking->ended);
    besra_tracker_destroy(tracking->pattern);
}

static pipeline_tracked_video *find_video(const pipeline_tracking *tracking, uint64_t tag) {
    for (size_t i = 0; i < tracking->video_count; i++)
        if (tracking->videos[i].end.tag == tag) return &tracking->videos[i];
    return NULL;
}

static besra_status add_video(pipeline_tracking *tracking, const besra_item *item,
                              besra_error *error) {
    besra_tracker_options options = tracking->options;
    options.lost_seconds = fmax(options.lost_seconds, LEAST_LOST_FRAMES / item->rate);
    pipeline_tracked_video video = {.end = {.source = strdup(item->source),
                                            .name = strdup(item->name),
                                            .tag = item->tag,
                                            .is_video = true,
                                            .is_live = item->is_live,
                                            .is_last = true}};
    besra_status status = besra_tracker_create(&options, &video.tracker, error);
    video.end.tracker = video.tracker;
    if (!video.end.source || !video.end.name) status = BESRA_OUT_OF_MEMORY(error);
    if (status == BESRA_OK)
        status = KIT_APPEND(tracking->videos, tracking->video_count, video, error);
    if (status != BESRA_OK) free_video(&video);
    return status;
}

static besra_status end_video(pipeline_tracking *tracking, pipeline_tracked_video *video,
                              besra_error *error) {
    free_video(&tracking->ended);
    tracking->ended = *video;
    *video = tracking->videos[--tracking->video_count];
    return besra_tracker_finish(tracking->ended.tracker, error);
}

const besra_item *pipeline_tracking_end_one(pipeline_tracking *tracking) {
    if (!tracking->video_count || end_video(tracking, tracking->videos, NULL) != BESRA_OK)
        return NULL;
    return &tracking->ended.end;
}

static besra_status track_frame(pipeline_tracking *tracking, const pipeline_ring *ring,
                                pipeline_slot *slot, media_converter **converter,
                                besra_error *error) {
    besra_item *item = &slot->work.item;
    if (!find_video(tracking, item->tag)) BESRA_TRY(add_video(tracking, item, error));
    besra_tracker *tracker = find_video(tracking, item->tag)->tracker;
    besra_track_step step = {.struct_size = sizeof step,
                             .time = item->time,
                             .width = item->width,
                             .height = item->height};
    besra_frame frame = slot->work.frame;
    if (ring->options.follows_camera) step.frame = &frame;
    if (step.frame && frame.memory != BESRA_MEMORY_HOST) {
        BESRA_TRY(pipeline_make_pixels(ring, slot, converter, error));
        besra_picture_get_frame(&slot->picture, &frame, sizeof frame);
    }
    BESRA_TRY(besra_tracker_update_results(tracker, &step, slot->results, 0, error));
    item->tracker = tracker;
    return BESRA_OK;
}

void pipeline_track(pipeline_tracking *tracking, pipeline_ring *ring, pipeline_slot *slot,
                    media_converter **converter) {
    besra_item *item = &slot->work.item;
    if (!tracking->pattern || !item->is_video) return;
    besra_error error;
    besra_status status = BESRA_OK;
    if (item->results) status = track_frame(tracking, ring, slot, converter, &error);
    pipeline_tracked_video *ending = item->is_last ? find_video(tracking, item->tag) : NULL;
    if (ending) {
        item->tracker = ending->tracker;
        status = end_video(tracking, ending, &error);
    }
    if (status == BESRA_OK || item->failure) return;
    item->results = NULL;
    pipeline_work_fail(ring, &slot->work, status, error.message);
}
