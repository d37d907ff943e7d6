#include "track/tentative.h"

#include "track/association.h"

static besra_status add(besra_tracker *tracker, besra_track track, int32_t class_id,
                        besra_error *error) {
    BESRA_TRY(BESRA_RESERVE(tracker->tentative, tracker->tentative.count + 1, error));
    track.id = 0;
    track.class_id = class_id;
    tracker->tentative.items[tracker->tentative.count++] = track;
    return BESRA_OK;
}

static bool is_recent(const besra_tracker *tracker, const besra_vote *vote) {
    return vote->was_reported && tracker->time - vote->reported_at <= tracker->lost_seconds;
}

/* They lie oldest first. Their number is bounded even if the time stands still. */
void besra_tentative_expire(besra_tracker *tracker) {
    size_t count = tracker->tentative.count - tracker->passing_count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        besra_track track = tracker->tentative.items[i];
        track.detection = -1;
        if (tracker->time - track.last_seen <= tracker->lost_seconds &&
            count - i <= BESRA_TRACK_MAX_BOXES)
            tracker->tentative.items[kept++] = track;
    }
    tracker->tentative.count = kept;
    tracker->passing_count = 0;
}

besra_status besra_tentative_keep_track(besra_tracker *tracker, const besra_track_state *track,
                                        besra_error *error) {
    besra_track still = track->shown;
    still.velocity_x = 0;
    still.velocity_y = 0;
    for (const besra_vote *vote = track->votes; vote < track->votes + BESRA_VOTED_CLASSES; vote++)
        if (is_recent(tracker, vote)) BESRA_TRY(add(tracker, still, vote->class_id, error));
    return BESRA_OK;
}

/* Whether one of this step's duplicates has taken the place of a box that was seen only once. */
static bool is_replaced(const besra_tracker *tracker, const besra_track *track) {
    if (track->first_seen != track->last_seen) return false;
    const besra_overlap_rule plain = {.measure = BESRA_OVERLAP_IOU};
    besra_box box = besra_box_of(track->x1, track->y1, track->x2, track->y2);
    int32_t near[BESRA_MAX_NEIGHBOURS];
    int count = besra_tree_find(tracker->nodes.items, tracker->sightings.count, box,
                                BESRA_MAX(box.x2 - box.x1, box.y2 - box.y1), near);
    for (int i = 0; i < count; i++) {
        const besra_sighting *sighting = &tracker->sightings.items[near[i]];
        if (sighting->is_duplicate && sighting->class_id == track->class_id &&
            besra_iou(&plain, box, sighting->box) > BESRA_DUPLICATE_OVERLAP)
            return true;
    }
    return false;
}

besra_status besra_tentative_keep_duplicates(besra_tracker *tracker, besra_error *error) {
    if (!tracker->keeps_classes) return BESRA_OK;
    size_t kept = 0;
    for (size_t i = 0; i < tracker->tentative.count; i++)
        if (!is_replaced(tracker, &tracker->tentative.items[i]))
            tracker->tentative.items[kept++] = tracker->tentative.items[i];
    tracker->tentative.count = kept;
    for (size_t i = 0; i < tracker->sightings.count; i++) {
        const besra_sighting *sighting = &tracker->sightings.items[i];
        if (!sighting->is_duplicate) continue;
        besra_track still = {.x1 = sighting->box.x1,
                             .y1 = sighting->box.y1,
                             .x2 = sighting->box.x2,
                             .y2 = sighting->box.y2,
                             .score = sighting->score,
                             .detection = sighting->row,
                             .first_seen = tracker->time,
                             .last_seen = tracker->time};
        BESRA_TRY(add(tracker, still, sighting->class_id, error));
    }
    return BESRA_OK;
}

besra_status besra_tentative_show_classes(besra_tracker *tracker, const besra_track_state *track,
                                          besra_error *error) {
    const besra_track *shown = &track->shown;
    if (!tracker->keeps_classes || (!shown->id && track->misses)) return BESRA_OK;
    for (const besra_vote *vote = track->votes; vote < track->votes + BESRA_VOTED_CLASSES; vote++) {
        bool is_held = shown->id && vote->class_id == shown->class_id;
        bool is_reported_now = vote->reported_at == tracker->time;
        if (is_held || is_reported_now || !is_recent(tracker, vote)) continue;
        BESRA_TRY(add(tracker, *shown, vote->class_id, error));
        tracker->passing_count++;
    }
    return BESRA_OK;
}
