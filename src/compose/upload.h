/* Frames that are looked at several times go to a GPU once. */
#ifndef BESRA_COMPOSE_UPLOAD_H
#define BESRA_COMPOSE_UPLOAD_H

#include "engine/buffer.h"

/* Moves the pixels of checked frames that are on the host into the buffer, which is in the device's
 * memory, and points the frames there. On the CPU it does nothing. The runner is idle. */
besra_status besra_upload_frames(besra_runner *runner, besra_growing_buffer *buffer,
                                 besra_frame *frames, int count, besra_error *error);

#endif
