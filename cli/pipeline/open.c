/* Chooses the batch and the JPEG decoder, and opens both. */
#include <sched.h>

#include "cli/pipeline/ring.h"

enum {
    MANY_PICTURES = 256, /* That repay a batch; and that a core decodes while nvJPEG starts. */
    MOST_BATCH = 32,
    BATCH_PIXELS = 32 * 640 * 640,
    MOST_DECODERS = 32
};

size_t cli_count_decoders(const cli_options *options) {
    cpu_set_t cores;
    int count = options->threads                                  ? options->threads
                : sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                                  : 1;
    return (size_t)CLI_MIN(count, MOST_DECODERS);
}

static uint32_t suitable_batch(const cli_inputs *inputs, const besra_model_info *model) {
    const size_t *kinds = inputs->of_kind;
    size_t area = (size_t)model->width * model->height,
           streams = kinds[INPUT_WEB] + kinds[INPUT_STREAM] + kinds[INPUT_CAMERA];
    size_t most = area ? CLI_MIN(CLI_MAX(BATCH_PIXELS / area, 1), MOST_BATCH) : 1;
    return (uint32_t)(kinds[INPUT_PICTURE] >= MANY_PICTURES ? most : CLI_MIN(streams, most));
}

static int open_detector(cli_pipeline *p, bool has_gpu) {
    CLI_TRY(cli_load_model(p->options, &p->detector));
    bool is_single = p->inputs.count == 1 && p->inputs.of_kind[INPUT_PICTURE];
    if (has_gpu) p->detector.preferred_batch = suitable_batch(&p->inputs, &p->detector.model_info);
    CLI_TRY(cli_open_detector(p->options, has_gpu && !is_single ? CLI_MOST_IN_FLIGHT : 1,
                              &p->detector));
    if (p->options->random_weights)
        cli_say(EXIT_DONE, "warning: with --random-weights, the boxes mean nothing");
    return EXIT_DONE;
}

typedef struct {
    int device;
    media_gpu_jpeg *decoder;
    besra_error error;
} nvjpeg_start;

static void *start_nvjpeg(void *argument) {
    nvjpeg_start *start = argument;
    start->decoder = media_gpu_jpeg_open(start->device, &start->error);
    return NULL;
}

int cli_pipeline_open(cli_pipeline *p, const cli_options *options) {
    p->options = options;
    bool has_gpu = strcmp(options->device, "cpu") != 0 && besra_cuda_check(NULL) == BESRA_OK;
    bool is_demanded = options->jpeg_decoder == JPEG_DECODER_NVJPEG;
    bool is_worth_it =
        options->jpeg_decoder != JPEG_DECODER_CPU &&
        p->inputs.of_kind[INPUT_PICTURE] >= MANY_PICTURES * cli_count_decoders(options);
    const char *colon = strchr(options->device, ':');
    nvjpeg_start start = {
        colon ? (int)strtol(colon + 1, NULL, 10) : 0, NULL, {"the device is not a GPU"}};
    bool is_starting = has_gpu && (is_demanded || is_worth_it);
    pthread_t starter = is_starting ? cli_start_thread(start_nvjpeg, &start) : pthread_self();
    int status = open_detector(p, has_gpu);
    if (is_starting) pthread_join(starter, NULL);
    if (status == EXIT_DONE && !p->detector.info.fallback)
        p->gpu_jpeg = start.decoder;
    else
        media_gpu_jpeg_close(start.decoder);
    if (status != EXIT_DONE || !is_demanded || p->gpu_jpeg) return status;
    return cli_say(EXIT_FAILED, "nvJPEG cannot be used, because %s", start.error.message);
}

void cli_pipeline_close(cli_pipeline *p) {
    cli_close_detector(&p->detector);
    cli_inputs_free(&p->inputs);
}
