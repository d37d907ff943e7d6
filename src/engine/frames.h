/* Checking a caller's frames. */
#ifndef BESRA_ENGINE_FRAMES_H
#define BESRA_ENGINE_FRAMES_H

#include "backend/backend.h"

/* Copies an item of the caller's array, checks it, and fills in its defaults but for the
 * thresholds. Its region is then never empty, and its orientation from 1 to 8. */
besra_status besra_frame_read(const besra_frame *frames, size_t index, besra_frame *frame,
                              besra_error *error);
/* The same for a checked frame's previous one, to whose copy it then points. */
besra_status besra_frame_read_previous(besra_frame *frame, size_t index, besra_frame *previous,
                                       besra_error *error);

/* Whether any is written on CUDA's per-thread stream, whose handle means another one to each
 * thread. */
bool besra_frames_are_tied_to_thread(const besra_frame *frames, int count);

/* EXIF's orientations 5 to 8 make the stored rows the upright picture's columns. */
static inline bool besra_frame_is_transposed(const besra_frame *frame) {
    return frame->orientation >= 5;
}

static inline uint32_t besra_frame_upright_width(const besra_frame *frame) {
    return besra_frame_is_transposed(frame) ? frame->height : frame->width;
}

static inline uint32_t besra_frame_upright_height(const besra_frame *frame) {
    return besra_frame_is_transposed(frame) ? frame->width : frame->height;
}

#endif
