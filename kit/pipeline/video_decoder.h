/* Whether NVDEC or the CPU decodes a job's videos, and how many files at a time. */
#ifndef KIT_PIPELINE_VIDEO_DECODER_H
#define KIT_PIPELINE_VIDEO_DECODER_H

#include "pipeline/ring.h"

/* If the device is a GPU that has decoders. */
bool pipeline_may_read_files_at_once(const pipeline_ring *ring);
/* Sets the ring's video_extras and files_at_once. gpu is CUDA's number of the job's one device, or
 * -1. */
void pipeline_choose_video_decoder(pipeline_ring *ring, int gpu);

#endif
