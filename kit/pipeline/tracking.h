/* A tracker for each video. Frames are detected in any order, so they are tracked last, on the
 * caller's side, as each item is given. */
#ifndef KIT_PIPELINE_TRACKING_H
#define KIT_PIPELINE_TRACKING_H

#include "pipeline/ring.h"

typedef struct {
    besra_item end; /* It owns its source and name. */
    besra_tracker *tracker;
} pipeline_tracked_video;

/* A zeroed one tracks nothing. */
typedef struct {
    besra_tracker_options options;
    besra_tracker
        *pattern; /* It is never stepped, but has checked the options and holds the places. */
    pipeline_tracked_video *videos;
    size_t video_count;
    pipeline_tracked_video ended; /* The latest to do so. */
} pipeline_tracking;

/* The engines have their detect options. Close it either way. */
besra_status pipeline_tracking_open(pipeline_tracking *tracking, pipeline_ring *ring,
                                    besra_error *error);
void pipeline_tracking_close(pipeline_tracking *tracking);
/* A failure becomes the item's. */
void pipeline_track(pipeline_tracking *tracking, pipeline_ring *ring, pipeline_slot *slot,
                    media_converter **converter);

/* The end of one of the videos that are left, or NULL. */
const besra_item *pipeline_tracking_end_one(pipeline_tracking *tracking);

#endif
