/* Each frame's own array, which holds its map or its masks: its size, and its place on the device.
 */
#ifndef BESRA_ENGINE_FRAME_ARRAYS_H
#define BESRA_ENGINE_FRAME_ARRAYS_H

#include "engine/buffer.h"
#include "engine/task.h"

/* What the task wrote for one image of a finished batch. A task without an array gives no rank. */
besra_frame_array besra_frame_array_of(const besra_task_plan *task, const besra_frame_job *frame,
                                       int image);

/* Whether a finished batch lacked the space for some frame's masks. */
bool besra_frame_arrays_overflowed(const besra_task_plan *task, const besra_frame_job *frames,
                                   int count);
/* Points each frame into the buffer. The size of masks is not known until they are made, so it is
 * estimated, unless the batch is being repeated after an overflow. */
besra_status besra_frame_arrays_assign(const besra_task_plan *task, besra_growing_buffer *buffer,
                                       besra_frame_job *frames, int count, bool is_repeated,
                                       besra_error *error);

#endif
