#include "track/tracker.h"

#include "track/association.h"
#include "track/tentative.h"

/* Each box adds its confidence to the fourth power, or at least WEAK_EVIDENCE. So two strong boxes
 * in a row confirm a track, and five of any that pass the threshold. */
#define ENOUGH_EVIDENCE 1.25f
#define WEAK_EVIDENCE 0.25f
/* In the first frame nothing can have been seen before, so boxes above this are believed. */
#define FIRST_FRAME_CONFIDENCE 0.5f
/* Tracks must end even if the time stands still. */
enum { MOST_MISSES = 10000 };

/* The weakest class gives way to a new one, as in the Space-Saving algorithm. */
static int32_t vote(const besra_tracker *tracker, besra_vote *votes,
                    const besra_sighting *sighting) {
    besra_vote *own = NULL, *weakest = votes, *best = votes;
    for (besra_vote *v = votes; v < votes + BESRA_VOTED_CLASSES; v++) {
        if (!own && v->class_id == sighting->class_id) own = v;
        if (v->weight < weakest->weight) weakest = v;
        if (v->weight > best->weight) best = v;
    }
    if (!own) {
        own = weakest;
        *own = (besra_vote){.class_id = sighting->class_id, .weight = own->weight};
    }
    own->weight += sighting->score;
    if (sighting->score > tracker->score_threshold) {
        own->was_reported = true;
        own->reported_at = tracker->time;
    }
    return own->weight > best->weight ? own->class_id : best->class_id;
}

static void show_box(besra_track *shown, besra_box box) {
    shown->x1 = box.x1;
    shown->y1 = box.y1;
    shown->x2 = box.x2;
    shown->y2 = box.y2;
}

static besra_status record(besra_tracker *tracker, besra_track_state *track,
                           const besra_sighting *sighting, besra_error *error) {
    besra_track *shown = &track->shown;
    show_box(shown, sighting->box);
    shown->score = sighting->score;
    shown->class_id = vote(tracker, track->votes, sighting);
    shown->detection = sighting->row;
    shown->last_seen = tracker->time;
    track->confidence = sighting->confidence;
    track->misses = 0;
    if (tracker->motions) track->motion = tracker->motions[sighting->row];
    track->visitor.class_id = shown->class_id;
    if (!shown->id) {
        float squared = sighting->confidence * sighting->confidence;
        if (sighting->score > tracker->score_threshold)
            track->evidence += BESRA_MAX(squared * squared, WEAK_EVIDENCE);
        if (track->evidence < ENOUGH_EVIDENCE) return BESRA_OK;
        shown->id = ++tracker->last_id;
        track->visitor.track_id = shown->id;
        BESRA_TRY(besra_counter_see(&tracker->counter, &track->visitor, track->first_box,
                                    shown->first_seen, error));
    }
    return besra_counter_see(&tracker->counter, &track->visitor, sighting->box, tracker->time,
                             error);
}

static besra_status continue_tracks(besra_tracker *tracker, besra_error *error) {
    for (size_t i = 0; i < tracker->tracks.count; i++) {
        besra_track_state *track = &tracker->tracks.items[i];
        int32_t column = tracker->rows.items[i].column;
        if (column == BESRA_UNPAIRED) {
            track->misses++;
            track->shown.detection = -1;
            if (!track->shown.id) BESRA_TRY(besra_tentative_keep_track(tracker, track, error));
            show_box(&track->shown, besra_kalman_box(&track->filter));
            continue;
        }
        const besra_sighting *sighting = &tracker->sightings.items[column];
        bool is_steady = track->shown.id && !track->misses;
        besra_kalman_correct(&track->filter, sighting->box, sighting->confidence,
                             is_steady ? &tracker->agility : NULL);
        BESRA_TRY(record(tracker, track, sighting, error));
    }
    return BESRA_OK;
}

static besra_status start_tracks(besra_tracker *tracker, besra_error *error) {
    for (size_t i = 0; i < tracker->sightings.count; i++) {
        besra_sighting *sighting = &tracker->sightings.items[i];
        if (tracker->columns.items[i].row != BESRA_UNPAIRED ||
            sighting->score <= tracker->score_threshold)
            continue;
        sighting->is_duplicate = sighting->overlap > BESRA_DUPLICATE_OVERLAP && !tracker->motions;
        if (sighting->is_duplicate) continue;
        BESRA_TRY(BESRA_RESERVE(tracker->tracks, tracker->tracks.count + 1, error));
        besra_track_state *track = &tracker->tracks.items[tracker->tracks.count++];
        *track =
            (besra_track_state){.shown.first_seen = tracker->time,
                                .filter = besra_kalman_start(sighting->box, sighting->confidence),
                                .first_box = sighting->box};
        if (tracker->motions ||
            (!tracker->has_begun && sighting->confidence > FIRST_FRAME_CONFIDENCE))
            track->evidence = ENOUGH_EVIDENCE;
        BESRA_TRY(record(tracker, track, sighting, error));
    }
    return BESRA_OK;
}

/* CenterTrack never takes up a track that was missed. Only blurring has a use for it. */
static bool is_over(const besra_tracker *tracker, const besra_track_state *track) {
    bool may_be_missed = track->shown.id && (!tracker->motions || tracker->keeps_classes);
    return tracker->time - track->shown.last_seen > tracker->lost_seconds ||
           track->misses > (may_be_missed ? MOST_MISSES : 0);
}

static besra_status end_tracks(besra_tracker *tracker, bool ends_all, besra_error *error) {
    besra_status status = BESRA_OK;
    size_t kept = 0;
    for (size_t i = 0; i < tracker->tracks.count; i++) {
        besra_track_state *track = &tracker->tracks.items[i];
        bool ends = ends_all || is_over(tracker, track);
        bool is_lost = ends || (tracker->motions && track->misses);
        if (is_lost && besra_counter_lose(&tracker->counter, &track->visitor, error) != BESRA_OK)
            status = BESRA_ERR_MEMORY;
        if (!ends) tracker->tracks.items[kept++] = *track;
    }
    tracker->tracks.count = kept;
    return status;
}

static void move_tentative(besra_track *track, const float *t) {
    float x = (track->x1 + track->x2) / 2;
    float y = (track->y1 + track->y2) / 2;
    float moved_x = t[0] * x + t[1] * y + t[2];
    float moved_y = t[3] * x + t[4] * y + t[5];
    float across = (track->x2 - x) * hypotf(t[0], t[3]);
    float down = (track->y2 - y) * hypotf(t[1], t[4]);
    show_box(track,
             besra_box_of(moved_x - across, moved_y - down, moved_x + across, moved_y + down));
}

static void move_tracks(besra_tracker *tracker, const float *transform) {
    for (size_t i = 0; i < tracker->tracks.count; i++)
        besra_kalman_move(&tracker->tracks.items[i].filter, transform);
    for (size_t i = 0; i < tracker->tentative.count; i++)
        move_tentative(&tracker->tentative.items[i], transform);
}

static void follow_size(besra_tracker *tracker, uint32_t width, uint32_t height) {
    if (!width) return;
    if (tracker->width && (width != tracker->width || height != tracker->height)) {
        float x = (float)width / (float)tracker->width;
        float y = (float)height / (float)tracker->height;
        move_tracks(tracker, (const float[]){x, 0, 0, 0, y, 0});
        besra_counter_scale(&tracker->counter, x, y);
        for (size_t i = 0; i < tracker->tracks.count; i++) {
            besra_track_state *track = &tracker->tracks.items[i];
            besra_box first = track->first_box;
            track->first_box = besra_box_of(first.x1 * x, first.y1 * y, first.x2 * x, first.y2 * y);
            track->motion.x *= x;
            track->motion.y *= y;
            track->motion.width *= x;
            track->motion.height *= y;
            track->visitor.x *= x;
            track->visitor.y *= y;
        }
    }
    tracker->width = width;
    tracker->height = height;
}

static int compare_ids(const void *first, const void *second) {
    const besra_track *a = first, *b = second;
    return (a->id > b->id) - (a->id < b->id);
}

static besra_status show_tracks(besra_tracker *tracker, besra_error *error) {
    BESRA_TRY(BESRA_RESERVE(tracker->shown, tracker->tracks.count, error));
    for (size_t i = 0; i < tracker->tracks.count; i++) {
        besra_track_state *track = &tracker->tracks.items[i];
        track->shown.velocity_x = (float)track->filter.axes[BESRA_AXIS_X].velocity;
        track->shown.velocity_y = (float)track->filter.axes[BESRA_AXIS_Y].velocity;
        if (track->shown.id) tracker->shown.items[tracker->shown.count++] = track->shown;
        BESRA_TRY(besra_tentative_show_classes(tracker, track, error));
    }
    qsort(tracker->shown.items, tracker->shown.count, sizeof(besra_track), compare_ids);
    return BESRA_OK;
}

static void forget_step(besra_tracker *tracker) {
    tracker->counter.events.count = 0;
    tracker->shown.count = 0;
}

besra_status besra_tracker_step(besra_tracker *tracker, const besra_track_step *step,
                                const besra_detection *detections, size_t count,
                                besra_error *error) {
    double seconds = step->time - tracker->time;
    tracker->time = step->time;
    forget_step(tracker);
    BESRA_TRY(end_tracks(tracker, false, error));
    besra_tentative_expire(tracker);
    follow_size(tracker, step->width, step->height);
    if (step->camera_motion) move_tracks(tracker, step->camera_motion);
    for (size_t i = 0; i < tracker->tracks.count; i++)
        besra_kalman_predict(&tracker->tracks.items[i].filter, seconds, &tracker->agility);
    BESRA_TRY(besra_associate(tracker, detections, count, error));
    BESRA_TRY(continue_tracks(tracker, error));
    BESRA_TRY(start_tracks(tracker, error));
    BESRA_TRY(besra_tentative_keep_duplicates(tracker, error));
    tracker->has_begun = true;
    return show_tracks(tracker, error);
}

besra_status besra_tracker_end_tracks(besra_tracker *tracker, besra_error *error) {
    forget_step(tracker);
    tracker->tentative.count = 0;
    tracker->passing_count = 0;
    return end_tracks(tracker, true, error);
}

void besra_tracker_release(besra_tracker *tracker) {
    for (size_t i = 0; i < tracker->tracks.count; i++)
        free(tracker->tracks.items[i].visitor.visits);
    besra_counter_release(&tracker->counter);
    free(tracker->camera);
    free(tracker->tracks.items);
    free(tracker->shown.items);
    free(tracker->tentative.items);
    free(tracker->sightings.items);
    free(tracker->nodes.items);
    free(tracker->rows.items);
    free(tracker->columns.items);
}
