/* Chooses the batch and the JPEG decoder, and opens both on each device. */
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

static uint32_t suitable_batch(const cli_inputs *inputs, const besra_model_info *model,
                               size_t devices) {
    const size_t *kinds = inputs->of_kind;
    size_t area = (size_t)model->width * model->height,
           streams = kinds[INPUT_WEB] + kinds[INPUT_STREAM] + kinds[INPUT_CAMERA];
    size_t most = area ? CLI_MIN(CLI_MAX(BATCH_PIXELS / area, 1), MOST_BATCH) : 1;
    return (uint32_t)(kinds[INPUT_PICTURE] >= MANY_PICTURES
                          ? most
                          : CLI_MIN((streams + devices - 1) / devices, most));
}

static int open_detector(cli_pipeline *p, cli_options options, bool has_gpu,
                         cli_detector *detector) {
    const cli_detector *first = &p->devices->detector;
    if (detector == first) {
        CLI_TRY(cli_load_model(&options, detector));
        if (has_gpu)
            detector->preferred_batch =
                suitable_batch(&p->inputs, &detector->model_info, p->device_count);
    } else {
        *detector = (cli_detector){first->model, first->model_info};
        options.batch = (int)first->info.batch;
    }
    bool is_single = p->inputs.count == 1 && p->inputs.of_kind[INPUT_PICTURE];
    return cli_open_detector(&options, has_gpu && !is_single ? CLI_MOST_IN_FLIGHT : 1, detector);
}

typedef struct {
    int device;
    media_gpu_jpeg *decoder;
    besra_error error;
    bool has_thread;
    pthread_t thread;
} nvjpeg_start;

static void *start_nvjpeg(void *argument) {
    nvjpeg_start *start = argument;
    start->decoder = media_gpu_jpeg_open(start->device, &start->error);
    return NULL;
}

static int open_devices(cli_pipeline *p, char *names, nvjpeg_start *starts) {
    cli_options options = *p->options;
    bool has_gpu = strncmp(names, "cpu", 3) != 0 && besra_cuda_check(NULL) == BESRA_OK;
    bool is_worth_it =
        options.jpeg_decoder != JPEG_DECODER_CPU &&
        p->inputs.of_kind[INPUT_PICTURE] >= MANY_PICTURES * cli_count_decoders(&options);
    bool wants_nvjpeg = has_gpu && (options.jpeg_decoder == JPEG_DECODER_NVJPEG || is_worth_it);
    int status = EXIT_DONE;
    for (size_t i = 0; i < p->device_count && status == EXIT_DONE; i++) {
        options.device = strsep(&names, ",");
        const char *colon = strchr(options.device, ':');
        starts[i] = (nvjpeg_start){colon ? (int)strtol(colon + 1, NULL, 10) : 0,
                                   NULL,
                                   {"the device is not a GPU"},
                                   wants_nvjpeg};
        if (wants_nvjpeg) starts[i].thread = cli_start_thread(start_nvjpeg, &starts[i]);
        status = open_detector(p, options, has_gpu, &p->devices[i].detector);
    }
    return status;
}

int cli_pipeline_open(cli_pipeline *p, const cli_options *options) {
    p->options = options;
    p->device_count = 1;
    for (const char *at = options->device; *at; at++) p->device_count += *at == ',';
    p->devices = cli_allocate(p->device_count, sizeof *p->devices);
    nvjpeg_start *starts = cli_allocate(p->device_count, sizeof *starts);
    char *names = cli_format("%s", options->device);
    int status = open_devices(p, names, starts);
    for (size_t i = 0; i < p->device_count; i++) {
        cli_device *device = &p->devices[i];
        if (starts[i].has_thread) pthread_join(starts[i].thread, NULL);
        if (status == EXIT_DONE && !device->detector.info.fallback)
            device->gpu_jpeg = starts[i].decoder;
        else
            media_gpu_jpeg_close(starts[i].decoder);
        if (status == EXIT_DONE && options->jpeg_decoder == JPEG_DECODER_NVJPEG &&
            !device->gpu_jpeg)
            status =
                cli_say(EXIT_FAILED, "nvJPEG cannot be used, because %s", starts[i].error.message);
    }
    free(names), free(starts);
    if (status == EXIT_DONE && options->random_weights)
        cli_say(EXIT_DONE, "warning: with --random-weights, the boxes mean nothing");
    return status;
}

void cli_pipeline_close(cli_pipeline *p) {
    for (size_t i = p->device_count; i-- > 0;) {
        if (i > 0) p->devices[i].detector.model = NULL;
        cli_close_detector(&p->devices[i].detector);
    }
    free(p->devices);
    cli_inputs_free(&p->inputs);
}
