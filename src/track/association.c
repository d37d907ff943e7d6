/* A pair's gain is the log of the odds that the box is the track's: the filter's likelihood, and
 * the terms below. As in ByteTrack (Zhang et al., 2022), weak boxes continue tracks; as in
 * Hybrid-SORT (Yang et al., 2024), a steady score tells apart objects that hide each other. */
#include "track/association.h"

#define BASE_GAIN 4.0
#define CONFIDENCE_WEIGHT 8.0f /* On its log. */
#define OVERLAP_WEIGHT 2.0f
#define CONFIDENCE_CHANGE_WEIGHT 3.0
#define MISSED_COST 1.0 /* And the log of the number of misses. */
#define UNCONFIRMED_COST 3.0
#define OTHER_CLASS_COST 2.0

/* However weak a spare box is, a track takes it if it fits this well and stands clear of stronger
 * ones. After a miss, it must also have a share of the confidence that the track had. */
#define EVIDENT_OVERLAP 0.5f
#define CLEAR_OVERLAP 0.1f
#define FADED_SHARE 0.5f
#define EVIDENT_GAIN 0.1f
/* A box above the threshold that stands clear counts as at least this confident, however much
 * stronger another object in the video is. */
#define CLEAR_CONFIDENCE 0.5f
/* Boxes of two classes are one object only from here: a van as car and truck, not a rider and a
 * bicycle. */
#define OTHER_CLASS_OVERLAP 0.7f
#define BEST_SCORE_DECAY 0.01f /* For each frame. */

static float iou(besra_box a, besra_box b) {
    const besra_overlap_rule plain = {.measure = BESRA_OVERLAP_IOU};
    return besra_iou(&plain, a, b);
}

static void take_sightings(besra_tracker *tracker, const besra_detection *detections,
                           size_t count) {
    float least_score = fminf(BESRA_TRACK_LOW_SCORE, tracker->score_threshold);
    float best = 0;
    size_t taken = 0;
    for (size_t row = 0; row < count; row++) {
        const besra_detection *d = &detections[row];
        if (d->score <= least_score || d->x2 <= d->x1 || d->y2 <= d->y1) continue;
        besra_box box = besra_box_of(d->x1, d->y1, d->x2, d->y2);
        tracker->nodes.items[taken] = besra_tree_node_of(box, (int32_t)taken);
        tracker->sightings.items[taken++] = (besra_sighting){
            .box = box, .row = (int32_t)row, .class_id = d->class_id, .score = d->score};
        best = BESRA_MAX(best, d->score);
    }
    tracker->sightings.count = taken;
    besra_tree_build(tracker->nodes.items, taken);
    if (best > tracker->score_threshold)
        tracker->best_score += BEST_SCORE_DECAY * (best - tracker->best_score);
    tracker->best_score = BESRA_MAX(tracker->best_score, best);
}

static int find_near(const besra_tracker *tracker, besra_box box, float reach, int32_t *indices) {
    return besra_tree_find(tracker->nodes.items, tracker->sightings.count, box, reach, indices);
}

static void weigh_sighting(const besra_tracker *tracker, besra_sighting *sighting) {
    besra_box box = sighting->box;
    int32_t near[BESRA_MAX_NEIGHBOURS];
    int count = find_near(tracker, box, BESRA_MAX(box.x2 - box.x1, box.y2 - box.y1), near);
    for (int i = 0; i < count; i++) {
        const besra_sighting *other = &tracker->sightings.items[near[i]];
        bool is_stronger =
            other->score != sighting->score ? other->score > sighting->score : other < sighting;
        float overlap = is_stronger ? iou(box, other->box) : 0;
        if (other->class_id == sighting->class_id || overlap > OTHER_CLASS_OVERLAP)
            sighting->overlap = BESRA_MAX(sighting->overlap, overlap);
    }
    sighting->confidence = sighting->score / tracker->best_score;
    bool stands_clear =
        sighting->score > tracker->score_threshold && sighting->overlap <= CLEAR_OVERLAP;
    float trust = fmaxf(sighting->confidence, stands_clear ? CLEAR_CONFIDENCE : 0);
    sighting->prior = CONFIDENCE_WEIGHT * logf(trust) - OVERLAP_WEIGHT * sighting->overlap;
}

static float gain_of(const besra_track_state *track, besra_box predicted,
                     const besra_sighting *sighting) {
    double gain = BASE_GAIN + sighting->prior;
    gain += besra_kalman_log_likelihood(&track->filter, sighting->box, sighting->confidence);
    gain -= CONFIDENCE_CHANGE_WEIGHT * fabsf(sighting->confidence - track->confidence);
    if (!track->shown.id) gain -= UNCONFIRMED_COST;
    if (sighting->class_id != track->shown.class_id) gain -= OTHER_CLASS_COST;
    if (track->misses) gain -= MISSED_COST + logf((float)track->misses);
    bool is_faded = track->misses && sighting->confidence < FADED_SHARE * track->confidence;
    if (gain > EVIDENT_GAIN || is_faded || sighting->overlap > CLEAR_OVERLAP) return (float)gain;
    float overlap = iou(predicted, sighting->box);
    return overlap > EVIDENT_OVERLAP ? EVIDENT_GAIN * overlap : (float)gain;
}

static void list_choices(const besra_tracker *tracker, const besra_track_state *track,
                         besra_assignment_row *row) {
    besra_box predicted = besra_kalman_box(&track->filter);
    int32_t near[BESRA_MAX_NEIGHBOURS];
    int count = find_near(tracker, predicted, besra_kalman_reach(&track->filter), near);
    row->choice_count = 0;
    for (int i = 0; i < count; i++) {
        float gain = gain_of(track, predicted, &tracker->sightings.items[near[i]]);
        if (!(gain > 0)) continue;
        row->columns[row->choice_count] = near[i];
        row->gains[row->choice_count++] = gain;
    }
}

/* CenterTrack's own rule. By falling score, each box takes the free track of its class that is
 * nearest to where it was, unless the squared distance is more than either box's area. */
static void follow_motions(besra_tracker *tracker) {
    besra_assignment_row *rows = tracker->rows.items;
    for (size_t i = 0; i < tracker->tracks.count; i++) rows[i].column = BESRA_UNPAIRED;
    for (size_t column = 0; column < tracker->sightings.count; column++) {
        const besra_sighting *sighting = &tracker->sightings.items[column];
        const besra_motion *own = &tracker->motions[sighting->row];
        int32_t nearest = BESRA_UNPAIRED;
        float least = INFINITY;
        for (size_t i = 0; i < tracker->tracks.count; i++) {
            const besra_track_state *track = &tracker->tracks.items[i];
            if (track->misses || rows[i].column != BESRA_UNPAIRED ||
                track->shown.class_id != sighting->class_id)
                continue;
            float across = own->previous_x - track->motion.x;
            float down = own->previous_y - track->motion.y;
            float squared = across * across + down * down;
            if (squared >= least || squared > own->width * own->height ||
                squared > track->motion.width * track->motion.height)
                continue;
            least = squared;
            nearest = (int32_t)i;
        }
        tracker->columns.items[column].row = nearest;
        if (nearest != BESRA_UNPAIRED) rows[nearest].column = (int32_t)column;
    }
}

besra_status besra_associate(besra_tracker *tracker, const besra_detection *detections,
                             size_t count, besra_error *error) {
    BESRA_TRY(BESRA_RESERVE(tracker->sightings, count, error));
    BESRA_TRY(BESRA_RESERVE(tracker->nodes, count, error));
    BESRA_TRY(BESRA_RESERVE(tracker->columns, count, error));
    BESRA_TRY(BESRA_RESERVE(tracker->rows, tracker->tracks.count, error));
    take_sightings(tracker, detections, count);
    for (size_t i = 0; i < tracker->sightings.count; i++)
        weigh_sighting(tracker, &tracker->sightings.items[i]);
    if (tracker->motions) {
        follow_motions(tracker);
        return BESRA_OK;
    }
    for (size_t i = 0; i < tracker->tracks.count; i++)
        list_choices(tracker, &tracker->tracks.items[i], &tracker->rows.items[i]);
    besra_assign(tracker->rows.items, tracker->tracks.count, tracker->columns.items,
                 tracker->sightings.count);
    return BESRA_OK;
}
