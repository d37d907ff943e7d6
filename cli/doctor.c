/* besra doctor */
#include <math.h>
#include <string.h>

#include "cli/load.h"
#include "cli/timing.h"

/* The first layer takes each cell's mean brightness, and the second makes objectness of it, so a
 * white cell is found as a box of exactly its size. */
static const char cfg[] = "[net]\nwidth=32\nheight=32\nchannels=3\n"
                          "[convolutional]\nfilters=16\nsize=8\nstride=8\nactivation=leaky\n"
                          "[convolutional]\nfilters=6\nsize=1\nactivation=linear\n"
                          "[yolo]\nclasses=1\nnum=1\nanchors=8,8\n";
enum {
    SIDE = 32,
    CELL = 8,
    FILTERS = 16,
    TAPS = 3 * CELL * CELL,
    FIELDS = 6,
    OBJECTNESS = 4,
    CLASS = 5,
    MINOR_VERSION = 1,
    LEFT = 16,
    TOP = 8
};
#define PIXEL_TOLERANCE 0.1f
#define SCORE_TOLERANCE 0.01f

/* As Darknet saves it. */
typedef struct {
    int32_t header[5];
    float mean_bias[FILTERS], mean[FILTERS][TAPS], head_bias[FIELDS], head[FIELDS][FILTERS];
} weights_file;

static besra_status load_model(besra_model **model, besra_error *error) {
    weights_file weights = {.header = {[MINOR_VERSION] = 2},
                            .head_bias = {[OBJECTNESS] = -10, [CLASS] = 20}};
    for (int filter = 0; filter < FILTERS; filter++) {
        for (int tap = 0; tap < TAPS; tap++) weights.mean[filter][tap] = 1.0f / TAPS;
        weights.head[OBJECTNESS][filter] = 11.0f / FILTERS;
    }
    besra_model_options options;
    besra_model_options_init(&options, sizeof options);
    options.weights = &weights;
    options.weights_size = sizeof weights;
    return besra_model_load_memory(cfg, sizeof cfg - 1, &options, model, error);
}

static bool is_right(const besra_results *results, besra_error *error) {
    size_t count;
    const besra_detection *d = besra_results_detections(results, 0, &count);
    float score = 1 / (1 + expf(-1)); /* The objectness logit is 11 - 10. */
    if (count == 1) {
        float corner_error = fabsf(d->x1 - LEFT) + fabsf(d->y1 - TOP) +
                             fabsf(d->x2 - (LEFT + CELL)) + fabsf(d->y2 - (TOP + CELL));
        if (corner_error < PIXEL_TOLERANCE && fabsf(d->score - score) < SCORE_TOLERANCE)
            return true;
    }
    snprintf(error->message, sizeof error->message,
             "found %zu boxes, the best scoring %.3f; expected one, at (%d, %d), scoring %.3f. Do "
             "not trust this device with this build",
             count, count ? d->score : 0, LEFT, TOP, score);
    return false;
}

static bool passes(const char *device, besra_precision precision) {
    uint8_t pixels[SIDE][SIDE] = {0};
    for (int y = TOP; y < TOP + CELL; y++) memset(&pixels[y][LEFT], 255, CELL);
    besra_frame frame = {.struct_size = sizeof frame,
                         .format = BESRA_PIXELS_GREY,
                         .width = SIDE,
                         .height = SIDE,
                         .data = pixels,
                         .size = sizeof pixels};
    besra_engine_options options;
    besra_engine_options_init(&options, sizeof options);
    options.precision = precision;
    cli_detector d = {0};
    besra_error error;
    bool passed = load_model(&d.model, &error) == BESRA_OK &&
                  besra_results_create(&d.results, &error) == BESRA_OK &&
                  besra_engine_create(d.model, device, &options, &d.engine, &error) == BESRA_OK &&
                  besra_engine_detect(d.engine, &frame, 1, d.results, &error) == BESRA_OK &&
                  is_right(d.results, &error);
    besra_engine_info info;
    if (passed) besra_engine_get_info(d.engine, &info, sizeof info);
    printf("  known-answer test in %s: ", cli_precision_name(precision));
    if (passed)
        printf("passed, on the %s kernels\n", info.kernels);
    else
        printf("FAILED: %s\n", error.message);
    cli_close_detector(&d);
    return passed;
}

/* Tests the device's 16-bit arithmetic, and says what a CPU could gain over its default. */
static bool passes_other_precisions(const besra_device_info *info, bool is_cpu) {
    if (!is_cpu) return passes(info->id, BESRA_PRECISION_FP16);
    besra_precision half = cli_half_precision(info);
    bool has_int8 = info->fast_precisions >> BESRA_PRECISION_INT8 & 1;
    bool passed = !half || passes(info->id, half);
    if (half)
        printf("  could be faster with --precision %s; `besra bench -m MODEL` times both\n",
               cli_precision_name(half));
    else
        puts("  no 16-bit arithmetic: bf16 needs AVX-512 BF16, and fp16 needs Arm's FHM");
    if (has_int8)
        puts("  could be faster with --precision int8, given a calibration or a quantised file");
    return passed;
}

static bool is_chosen(const char *asked, const char *id) {
    return !strcmp(asked, "auto") || !strcmp(asked, id) ||
           (!strcmp(asked, "cuda") && strcmp(id, "cpu") != 0);
}

int cli_doctor(const cli_options *options) {
    const char *code = besra_cuda_architectures();
    printf("besra %s\nGPU code built in: %s\n", besra_version(), *code ? code : "none");
    besra_error error;
    bool healthy = true, found = false;
    for (size_t i = 0; i < besra_device_count(); i++) {
        besra_device_info info;
        CLI_TRY(cli_check(besra_device_get_info(i, &info, sizeof info, &error), &error));
        if (!is_chosen(options->device, info.id)) continue;
        found = true;
        printf("%s: %s, %s, %.1f GiB\n  kernels: %s\n", info.id, info.name, info.architecture,
               (double)info.memory_bytes / (1 << 30), info.kernels);
        healthy &= passes(info.id, BESRA_PRECISION_FP32);
        healthy &= passes_other_precisions(&info, i == 0);
    }
    if (besra_cuda_check(&error) != BESRA_OK) printf("No GPU: %s\n", error.message);
    if (!found) return cli_say(EXIT_FAILED, "there is no device %s", options->device);
    return healthy ? EXIT_DONE : EXIT_FAILED;
}
