#include "pipeline/jpeg_decoder.h"

#include "pipeline/share.h"
#include "pipeline/sources.h"

enum { PICTURES_WHILE_STARTING = 256 }; /* That a core decodes while nvJPEG starts. */

static void *open_nvjpeg(void *argument) {
    pipeline_nvjpeg_start *start = argument;
    start->decoder = media_gpu_jpeg_open(start->device, &start->error);
    return NULL;
}

static bool is_automatic(const pipeline_ring *ring) {
    return ring->options.jpeg_decoder == BESRA_JPEG_DECODER_AUTO;
}

static bool wants_nvjpeg(const pipeline_ring *ring) {
    if (!is_automatic(ring)) return ring->options.jpeg_decoder == BESRA_JPEG_DECODER_NVJPEG;
    if (!ring->sources) return ring->options.pushed_batch > 1;
    return ring->sources->info.pictures >= PICTURES_WHILE_STARTING * ring->decoder_count;
}

void pipeline_start_nvjpeg(const pipeline_ring *ring, int gpu, pipeline_nvjpeg_start *start) {
    if (!wants_nvjpeg(ring)) return;
    besra_error_write(&start->error, "the device is not a GPU");
    if (gpu < 0) return;
    start->device = gpu;
    start->has_thread = pthread_create(&start->thread, NULL, open_nvjpeg, start) == 0;
    if (!start->has_thread) open_nvjpeg(start);
}

/* Pushed pictures come in small batches. Without a hardware decoder, nvJPEG reads the Huffman codes
 * of those on the calling thread, which would leave the other cores idle. */
void pipeline_await_nvjpeg(const pipeline_ring *ring, pipeline_nvjpeg_start *start,
                           pipeline_worker *worker) {
    if (start->has_thread) pthread_join(start->thread, NULL);
    if (!start->decoder) return;
    bool needs_hardware = is_automatic(ring) && !ring->sources;
    if (worker->info.fallback || (needs_hardware && !media_gpu_jpeg_is_hardware(start->decoder)))
        media_gpu_jpeg_close(start->decoder);
    else
        worker->gpu_jpeg = start->decoder;
}

bool pipeline_suits_nvjpeg(const pipeline_ring *ring, const pipeline_slot *slot) {
    if (!is_automatic(ring)) return true;
    if (!ring->sources) return slot->came_when_busy;
    double core_seconds = ring->seconds_per_frame * (double)ring->decoder_count;
    return !pipeline_suits_cpu(slot->work.item.source, slot->work.encoded.size, core_seconds);
}
