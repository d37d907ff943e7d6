/* What a tracker holds. */
#ifndef BESRA_TRACK_STATE_H
#define BESRA_TRACK_STATE_H

#include "track/assignment.h"
#include "track/camera.h"
#include "track/counter.h"
#include "track/kalman.h"

enum { BESRA_VOTED_CLASSES = 4 };

typedef struct {
    int32_t class_id;
    double weight;
    bool was_reported;  /* A box of this class was above the threshold. */
    double reported_at; /* The latest such. */
} besra_vote;

/* A row of BESRA_FIELD_MOTIONS. */
typedef struct {
    float x, y, previous_x, previous_y, width, height;
} besra_motion;

typedef struct {
    besra_track shown; /* Its id is 0 until it is confirmed. */
    besra_kalman filter;
    besra_box first_box;
    besra_motion motion; /* Of its latest box, if the model gives one. */
    float confidence;    /* Of its latest box. */
    float evidence;      /* That it is an object. */
    int32_t misses;      /* Steps since its latest box. */
    besra_vote votes[BESRA_VOTED_CLASSES];
    besra_visitor visitor;
} besra_track_state;

/* A detection that the tracker looks at. */
typedef struct {
    besra_box box;
    int32_t row, class_id;
    float score;
    float confidence;  /* The score, as a share of the best that its video usually has. */
    float overlap;     /* The greatest IoU with a stronger box that may be the same object. */
    float prior;       /* The log of the odds that it is an object of its own, up to a constant. */
    bool is_duplicate; /* It is above the threshold, but that overlap kept it from any track. */
} besra_sighting;

struct besra_tracker {
    float score_threshold;
    double lost_seconds;
    bool keeps_classes, has_begun;
    double time;
    uint32_t width, height;
    int64_t last_id;
    float best_score; /* It rises at once, and falls slowly. */
    besra_agility agility;
    besra_counter counter;
    besra_camera *camera; /* NULL until a frame is given. */
    BESRA_ARRAY(besra_track_state) tracks;
    BESRA_ARRAY(besra_track) shown;
    BESRA_ARRAY(besra_track) tentative; /* As in besra_tracker_info. None is taken up again. */
    size_t passing_count;               /* The last of them, which hold for one step. */

    /* Of one step. There is a row for each track, and a node and a column for each sighting. */
    const besra_motion *motions; /* Of the detections. NULL unless the model gives them. */
    BESRA_ARRAY(besra_sighting) sightings;
    BESRA_ARRAY(besra_tree_node) nodes;
    BESRA_ARRAY(besra_assignment_row) rows;
    BESRA_ARRAY(besra_assignment_column) columns;
};

#endif
