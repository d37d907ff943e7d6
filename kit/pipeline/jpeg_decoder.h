/* Whether a job uses nvJPEG, and for which of its pictures. */
#ifndef KIT_PIPELINE_JPEG_DECODER_H
#define KIT_PIPELINE_JPEG_DECODER_H

#include "pipeline/ring.h"

/* nvJPEG takes most of a second to start, so it does that while the engines are created. */
typedef struct {
    int device;
    media_gpu_jpeg *decoder;
    besra_error error; /* Why there is none. */
    bool has_thread;
    pthread_t thread;
} pipeline_nvjpeg_start;

/* `start` is zeroed, and `gpu` is -1 for the CPU. */
void pipeline_start_nvjpeg(const pipeline_ring *ring, int gpu, pipeline_nvjpeg_start *start);
/* Gives the worker its decoder, if it is to have one. */
void pipeline_await_nvjpeg(const pipeline_ring *ring, pipeline_nvjpeg_start *start,
                           pipeline_worker *worker);
/* For a slot whose file has been read, and whose worker has a decoder. */
bool pipeline_suits_nvjpeg(const pipeline_ring *ring, const pipeline_slot *slot);

#endif
