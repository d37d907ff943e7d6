/* Tracking and counting. */
#include "base/sized.h"
#include "engine/frames.h"
#include "engine/results.h"
#include "track/tracker.h"

enum { MOST_MOTIONS = 4096 }; /* Their association compares all pairs. */
#define MOST_COORDINATE 1e9f  /* Squared distances must fit a float. */

static const besra_tracker_options default_options = {.score_threshold = 0.25f, .lost_seconds = 2};

void besra_tracker_options_init(besra_tracker_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

besra_status besra_tracker_create(const besra_tracker_options *given, besra_tracker **out,
                                  besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    besra_tracker_options options = default_options;
    if (given) BESRA_TRY(besra_sized_read(&options, sizeof options, given, "options", error));
    BESRA_REQUIRE(error, options.score_threshold >= 0 && options.score_threshold <= 1,
                  "score_threshold is %g; expected 0 to 1", options.score_threshold);
    BESRA_REQUIRE(error, options.lost_seconds > 0 && isfinite(options.lost_seconds),
                  "`lost_seconds` is %g; expected more than 0", options.lost_seconds);
    besra_tracker *tracker = malloc(sizeof *tracker);
    if (!tracker) return BESRA_OUT_OF_MEMORY(error);
    *tracker = (besra_tracker){.score_threshold = options.score_threshold,
                               .lost_seconds = options.lost_seconds,
                               .keeps_classes = options.keeps_classes,
                               .agility = BESRA_USUAL_AGILITY};
    besra_status status = besra_counter_init(&tracker->counter, &options, error);
    if (status == BESRA_OK)
        *out = tracker;
    else
        besra_tracker_destroy(tracker);
    return status;
}

void besra_tracker_destroy(besra_tracker *tracker) {
    if (!tracker) return;
    besra_tracker_release(tracker);
    free(tracker);
}

static bool are_coordinates(const float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(values[i]) <= MOST_COORDINATE)) return false;
    return true;
}

static besra_status check_detections(const besra_detection *detections, size_t count,
                                     besra_error *error) {
    BESRA_REQUIRE(error, count <= BESRA_TRACK_MAX_BOXES,
                  "a frame has %zu boxes; expected at most %d to track", count,
                  BESRA_TRACK_MAX_BOXES);
    BESRA_REQUIRE(error, detections || !count, "detections is NULL, but count is %zu", count);
    for (size_t i = 0; i < count; i++) {
        const besra_detection *d = &detections[i];
        const float values[] = {d->x1, d->y1, d->x2, d->y2, d->score};
        BESRA_REQUIRE(
            error, are_coordinates(values, BESRA_COUNT(values)),
            "detection %zu is %g, %g, %g, %g with the score %g; expected finite numbers up to %g",
            i, d->x1, d->y1, d->x2, d->y2, d->score, MOST_COORDINATE);
    }
    return BESRA_OK;
}

/* The step's frame then points to `frame`. */
static besra_status read_step(const besra_tracker *tracker, const besra_track_step *given,
                              besra_track_step *step, besra_frame *frame, besra_error *error) {
    *step = (besra_track_step){0};
    BESRA_TRY(besra_sized_read(step, sizeof *step, given, "step", error));
    BESRA_REQUIRE(error, !step->reserved, "reserved is %u; expected 0", step->reserved);
    BESRA_REQUIRE(error, isfinite(step->time), "the time is %g; expected seconds", step->time);
    BESRA_REQUIRE(error, !tracker->has_begun || step->time >= tracker->time,
                  "the time is %.9g, after a frame at %.9g; expected frames in their order",
                  step->time, tracker->time);
    BESRA_REQUIRE(error, !step->width == !step->height,
                  "width and height are %u and %u; expected both or neither", step->width,
                  step->height);
    const float *t = step->camera_motion;
    BESRA_REQUIRE(error, !t || (are_coordinates(t, 6) && t[0] * t[4] != t[1] * t[3]),
                  "camera_motion is not finite or has no inverse; no motion is 1, 0, 0, 0, 1, 0");
    if (!step->frame) return BESRA_OK;
    BESRA_REQUIRE(error, !t, "both camera_motion and a frame are given; expected one of them");
    BESRA_TRY(besra_frame_read(step->frame, 0, frame, error));
    BESRA_REQUIRE(error, frame->memory == BESRA_MEMORY_HOST,
                  "the frame is in device memory; camera motion is estimated on the host");
    step->frame = frame;
    return BESRA_OK;
}

besra_status besra_tracker_update(besra_tracker *tracker, const besra_track_step *step,
                                  const besra_detection *detections, size_t count, int64_t *ids,
                                  besra_error *error) {
    BESRA_REQUIRE_POINTER(error, tracker);
    BESRA_REQUIRE_POINTER(error, step);
    besra_track_step checked;
    besra_frame frame;
    BESRA_TRY(read_step(tracker, step, &checked, &frame, error));
    BESRA_TRY(check_detections(detections, count, error));
    float motion[6];
    if (checked.frame) {
        size_t pixel_size = (size_t)besra_pixel_size(frame.format);
        BESRA_TRY(besra_camera_follow(&tracker->camera, &frame, pixel_size, detections, count,
                                      motion, error));
        checked.camera_motion = motion;
    }
    BESRA_TRY(besra_tracker_step(tracker, &checked, detections, count, error));
    if (!ids) return BESRA_OK;
    memset(ids, 0, count * sizeof *ids);
    for (size_t i = 0; i < tracker->shown.count; i++) {
        const besra_track *track = &tracker->shown.items[i];
        if (track->detection >= 0) ids[track->detection] = track->id;
    }
    return BESRA_OK;
}

/* Detections come by falling score, so the weak ones are the last. */
static void remove_weak(besra_tracker *tracker, besra_frame_result *frame,
                        besra_detection *detections) {
    while (frame->row_count && detections[frame->row_count - 1].score <= tracker->score_threshold) {
        frame->row_count--;
        frame->truncated = false;
    }
    for (size_t i = 0; i < tracker->shown.count; i++) {
        besra_track *track = &tracker->shown.items[i];
        if (track->detection >= (int64_t)frame->row_count) track->detection = -1;
        if (track->detection >= 0 && !tracker->keeps_classes)
            detections[track->detection].class_id = track->class_id;
    }
}

besra_status besra_tracker_update_results(besra_tracker *tracker, const besra_track_step *step,
                                          besra_results *results, size_t frame,
                                          besra_error *error) {
    BESRA_REQUIRE_POINTER(error, tracker);
    BESRA_REQUIRE(error, frame < besra_results_frame_count(results),
                  "frame is %zu; expected less than the %zu frames of the results", frame,
                  besra_results_frame_count(results));
    besra_row_format id = {.size = sizeof(int64_t), .type = BESRA_I64};
    if (!results->columns[BESRA_FIELD_TRACK_IDS].row.size)
        BESRA_TRY(besra_results_add_column(results, BESRA_FIELD_TRACK_IDS, id, error));
    besra_detection *detections = besra_results_rows(results, frame, BESRA_COLUMN_DETECTIONS);
    size_t count = results->frames[frame].row_count;
    if (results->columns[BESRA_FIELD_MOTIONS].row.size) {
        static const besra_motion none;
        BESRA_REQUIRE(error, count <= MOST_MOTIONS,
                      "a frame has %zu of CenterTrack's boxes; expected at most %d to track. Set "
                      "`max_detections`",
                      count, MOST_MOTIONS);
        tracker->motions = count ? besra_results_rows(results, frame, BESRA_FIELD_MOTIONS) : &none;
    }
    besra_status status =
        besra_tracker_update(tracker, step, detections, count,
                             besra_results_rows(results, frame, BESRA_FIELD_TRACK_IDS), error);
    tracker->motions = NULL;
    BESRA_TRY(status);
    remove_weak(tracker, &results->frames[frame], detections);
    return BESRA_OK;
}

besra_status besra_tracker_finish(besra_tracker *tracker, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, tracker);
    return besra_tracker_end_tracks(tracker, error);
}

const char *besra_event_name(besra_event_kind kind) {
    static const char *const names[] = {"in", "out", "enter", "exit"};
    return kind >= 0 && kind <= BESRA_EVENT_EXIT ? names[kind] : NULL;
}

void besra_tracker_get_info(const besra_tracker *tracker, besra_tracker_info *info, size_t size) {
    besra_tracker_info ours = {0};
    if (tracker) {
        const besra_counter *counter = &tracker->counter;
        ours = (besra_tracker_info){.tracks = tracker->shown.items,
                                    .track_count = tracker->shown.count,
                                    .events = counter->events.items,
                                    .event_count = counter->events.count,
                                    .counts = counter->counts.items,
                                    .count_count = counter->counts.count,
                                    .places = counter->places,
                                    .place_count = counter->place_count,
                                    .last_id = tracker->last_id,
                                    .time = tracker->time,
                                    .anchor = counter->anchor,
                                    .tentative = tracker->tentative.items,
                                    .tentative_count = tracker->tentative.count};
    }
    besra_sized_write(info, size, &ours, sizeof ours);
}
