#include "pipeline/video_decoder.h"

#include "base/portable.h"
#include "pipeline/sources.h"

/* A decoder is idle while its last frame is fetched, unless it has a second video. */
enum { FILES_FOR_A_DECODER = 2 };
enum { LEAST_CPU_THREADS = 4 };

bool pipeline_may_read_files_at_once(const pipeline_ring *ring) {
    const besra_pipeline_options *options = &ring->options;
    if (!ring->sources || options->video_decoder != BESRA_VIDEO_DECODER_NVDEC) return false;
    const besra_sources_info *sources = &ring->sources->info;
    return options->asks_for_no_pixels && !options->needs_pixels && !options->needs_sound &&
           !options->follows_camera && sources->videos > 1 &&
           sources->videos + sources->failed == sources->count;
}

static size_t count_files_at_once(const pipeline_ring *ring, int gpu) {
    if (!pipeline_may_read_files_at_once(ring)) return 1;
    size_t files = FILES_FOR_A_DECODER * (size_t)media_video_count_gpu_decoders(gpu);
    files = BESRA_MIN(files, BESRA_MIN(ring->sources->info.videos, PIPELINE_MAX_TURNS));
    return BESRA_MAX(files, 1);
}

void pipeline_choose_video_decoder(pipeline_ring *ring, int gpu) {
    media_video_extras *extras = &ring->video_extras;
    besra_video_decoder wanted = ring->options.video_decoder;
    *extras = (media_video_extras){.keeps_sound = ring->options.needs_sound,
                                   .uses_nvdec = wanted != BESRA_VIDEO_DECODER_CPU && gpu >= 0,
                                   .device = gpu,
                                   .observer = &ring->observer};
    if (wanted == BESRA_VIDEO_DECODER_NVDEC && gpu < 0)
        kit_notice(&ring->observer,
                   "video is decoded on the CPU, because NVDEC needs the model on one GPU");
    ring->files_at_once = extras->uses_nvdec ? count_files_at_once(ring, gpu) : 1;
    if (ring->files_at_once > 1)
        extras->cpu_threads =
            (int)BESRA_MAX(ring->decoder_count / ring->files_at_once, LEAST_CPU_THREADS);
    if (wanted != BESRA_VIDEO_DECODER_AUTO) return;
    /* A damaged file must be an error, and FFmpeg does not pass on what NVDEC finds of that. */
    extras->spares_files = true;
    extras->has_told_of_cpu = &ring->has_told_of_cpu;
}
