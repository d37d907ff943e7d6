/* Each step predicts every track, pairs tracks with the frame's boxes, and starts tracks from the
 * boxes that are left. docs/tracking.md has the method. */
#ifndef BESRA_TRACK_TRACKER_H
#define BESRA_TRACK_TRACKER_H

#include "track/state.h"

/* Its arguments have been checked, and its frame is not looked at. */
besra_status besra_tracker_step(besra_tracker *tracker, const besra_track_step *step,
                                const besra_detection *detections, size_t count,
                                besra_error *error);
besra_status besra_tracker_end_tracks(besra_tracker *tracker, besra_error *error);
void besra_tracker_release(besra_tracker *tracker);

#endif
