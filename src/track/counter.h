/* Counts tracks at lines and in zones. Each has a band around its boundary which a track must
 * clear, so that a box that jitters there counts once. */
#ifndef BESRA_TRACK_COUNTER_H
#define BESRA_TRACK_COUNTER_H

#include <besra/track.h>

#include "base/region.h"
#include "post/box.h"
#include "track/array.h"

typedef struct {
    besra_region memory;
    besra_place *places;
    size_t place_count;
    besra_anchor anchor;
    BESRA_ARRAY(besra_event) events;
    BESRA_ARRAY(besra_count) counts;
} besra_counter;

/* What the counter knows of one track. A zeroed one has not been seen. */
typedef struct {
    int64_t track_id;
    int32_t class_id;
    double x, y, time;          /* Of its latest anchor. */
    struct besra_visit *visits; /* One for each place. */
} besra_visitor;

/* Checks and copies the places. Release the counter whether it fails or not. */
besra_status besra_counter_init(besra_counter *counter, const besra_tracker_options *options,
                                besra_error *error);
void besra_counter_release(besra_counter *counter);
void besra_counter_scale(besra_counter *counter, float x_scale, float y_scale);

/* These two add to the events and the counts. The second frees what the visitor holds. */
besra_status besra_counter_see(besra_counter *counter, besra_visitor *visitor, besra_box box,
                               double time, besra_error *error);
besra_status besra_counter_lose(besra_counter *counter, besra_visitor *visitor, besra_error *error);

#endif
