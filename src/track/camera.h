/* Estimates how the camera moved from one frame to the next. Blocks of a small grey copy are
 * matched, and a shift, turn and zoom is fitted to those that agree, which are taken for the
 * background. */
#ifndef BESRA_TRACK_CAMERA_H
#define BESRA_TRACK_CAMERA_H

#include "base/error.h"

typedef struct besra_camera besra_camera; /* Start from NULL, and release it with free(). */

/* The frame is in host memory, with its defaults filled in. `motion` is as in besra_track_step; it
 * is the identity for the first frame, after a change of size, and where too few blocks agree. */
besra_status besra_camera_follow(besra_camera **camera, const besra_frame *frame, size_t pixel_size,
                                 const besra_detection *detections, size_t count, float *motion,
                                 besra_error *error);

#endif
