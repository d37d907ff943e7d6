/* besra compare */
#include <math.h>

#include "cli/compare/boxes.h"
#include "cli/compare/layers.h"
#include "cli/output/values.h"
#include "cli/pipeline/pipeline.h"
#include "cli/stop.h"

#define FP32_TOLERANCE 1e-4
#define FP16_TOLERANCE 1e-2
#define INT8_TOLERANCE 0.2

typedef struct {
    cli_options options;
    cli_pipeline pipeline;
    const cli_detector *tested; /* The pipeline's. */
    cli_detector reference;
    size_t pictures, failures;
    compare_difference total;
    /* The picture on which the two differ most. */
    double worst_badness;
    char *worst_source;
    media_image worst;
    double tolerance;
    compare_layer_findings layers;
} compare_job;

static void keep_if_worst(compare_job *job, const cli_item *item, double badness) {
    if (job->worst_source && badness <= job->worst_badness) return;
    media_image_free(&job->worst), free(job->worst_source);
    job->worst_source = item->report.is_video
                            ? cli_format("%s, frame %zu", item->report.source, item->report.frame)
                            : cli_format("%s", item->report.source);
    job->worst_badness = badness;
    besra_error error;
    besra_detection whole = {0, 0, (float)item->image.width, (float)item->image.height};
    if (!media_image_crop(&item->image, &whole, &job->worst, &error))
        cli_say(EXIT_FAILED, "%s", error.message), cli_stop();
}

/* A picture that one side fails on, as by overflow, is the most telling of all. */
static void take(void *context, const cli_item *item) {
    compare_job *job = context;
    if (!item->image.pixels) return;
    besra_frame frame = media_image_frame(&item->image);
    besra_error error;
    bool has_failed = item->failure;
    if (!has_failed && besra_engine_detect(job->reference.engine, &frame, 1, job->reference.results,
                                           &error) != BESRA_OK)
        has_failed = cli_say(EXIT_FAILED, "%s: the reference failed: %s", item->report.source,
                             error.message);
    if (has_failed) {
        job->failures++;
        keep_if_worst(job, item, INFINITY);
        return;
    }
    size_t count;
    const besra_detection *expected = besra_results_detections(job->reference.results, 0, &count);
    float threshold =
        isnan(job->options.conf) ? job->tested->model_info.score_threshold : job->options.conf;
    compare_difference one =
        compare_boxes(item->report.detections, item->report.count, expected, count, threshold);
    compare_add(&job->total, &one);
    job->pictures++;
    keep_if_worst(job, item, compare_badness(&one));
}

static const char *precision_of(const cli_detector *side) {
    return cli_precision_name(side->info.precision);
}

static double mean_score_difference(const compare_difference *d) {
    return d->paired ? d->score_sum / (double)d->paired : 0;
}

static void print_text(const compare_job *job) {
    const compare_difference *d = &job->total;
    const compare_layer_findings *layers = &job->layers;
    printf("tested         %s, %s, %s kernels\n", job->tested->info.device,
           precision_of(job->tested), job->tested->info.kernels);
    printf("reference      %s, %s, %s kernels\n", job->reference.info.device,
           precision_of(&job->reference), job->reference.info.kernels);
    printf("pictures       %zu, and %zu on which one side failed\n", job->pictures, job->failures);
    printf("detections     %zu paired, %zu only tested, %zu only in the reference; %zu of those "
           "near --conf\n",
           d->paired, d->only_tested, d->only_reference, d->near_threshold);
    printf("scores         differ by %.2g on average, and %.2g at most\n", mean_score_difference(d),
           d->most_score);
    printf("boxes          corners differ by %.2g px at most; the lowest IoU is %.4f\n",
           d->most_corner, d->least_iou);
    printf("worst picture  %s\n", job->worst_source);
    if (!layers->compared)
        printf("layers         none could be compared\n");
    else if (!layers->first.name)
        printf("layers         none of %zu diverges by more than %g; the most is %.2g, at %s\n",
               layers->compared, job->tolerance, layers->worst_error, layers->worst.name);
    else if (isinf(layers->first_error))
        printf("layers         the first to diverge is %s (%s), which gives an infinity or a NaN\n",
               layers->first.name, layers->first.op);
    else
        printf("layers         the first to diverge is %s (%s), by %.2g; the tolerance is %g\n",
               layers->first.name, layers->first.op, layers->first_error, job->tolerance);
}

static void add_layer(cli_text *text, const char *key, const besra_layer_info *layer,
                      double error) {
    cli_text_printf(text, ",\"%s\":", key);
    if (!layer->name) {
        cli_text_add(text, "null");
        return;
    }
    cli_add_json_string(text, "{\"name\":", layer->name);
    cli_add_json_string(text, ",\"op\":", layer->op);
    cli_add_float(text, ",\"error\":", (float)error);
    cli_text_add(text, "}");
}

static void print_json(const compare_job *job) {
    const compare_difference *d = &job->total;
    cli_text text = {0};
    cli_text_printf(&text,
                    "{\"device\":\"%s\",\"precision\":\"%s\",\"reference_device\":\"%s\","
                    "\"reference_precision\":\"%s\"",
                    job->tested->info.device, precision_of(job->tested), job->reference.info.device,
                    precision_of(&job->reference));
    cli_text_printf(&text,
                    ",\"images\":%zu,\"failed\":%zu,\"paired\":%zu,\"only_tested\":%zu,\"only_"
                    "reference\":%zu,\"near_threshold\":%zu",
                    job->pictures, job->failures, d->paired, d->only_tested, d->only_reference,
                    d->near_threshold);
    cli_text_printf(&text,
                    ",\"mean_score_difference\":%.6g,\"max_score_difference\":%.6g,\"max_corner_"
                    "difference\":%.6g,\"min_iou\":%.6g",
                    mean_score_difference(d), d->most_score, d->most_corner, d->least_iou);
    cli_add_json_string(&text, ",\"worst_image\":", job->worst_source);
    cli_text_printf(&text, ",\"layers_compared\":%zu,\"tolerance\":%g", job->layers.compared,
                    job->tolerance);
    add_layer(&text, "first_diverging_layer", &job->layers.first, job->layers.first_error);
    printf("%s}\n", text.data);
    free(text.data);
}

static int open_reference(compare_job *job) {
    const cli_options *given = &job->options;
    cli_options options = *given;
    options.device = given->reference_device ? given->reference_device : "cpu";
    options.precision =
        given->reference_precision ? given->reference_precision : BESRA_PRECISION_FP32;
    options.batch = 0, options.calibration = NULL;
    if (given->reference_model) options.model = given->reference_model, options.weights = NULL;
    CLI_TRY(cli_open_detector(&options, 1, &job->reference));
    const besra_engine_info *a = &job->tested->info, *b = &job->reference.info;
    if (strcmp(a->device, b->device) == 0 && a->precision == b->precision &&
        !given->reference_model)
        cli_say(EXIT_DONE,
                "warning: both sides are %s in %s; change --device, --precision or a --reference- "
                "option",
                a->device, precision_of(job->tested));
    bool has_half = a->precision == BESRA_PRECISION_FP16 || b->precision == BESRA_PRECISION_FP16;
    job->tolerance = !isnan(given->tolerance)               ? given->tolerance
                     : a->precision == BESRA_PRECISION_INT8 ? INT8_TOLERANCE
                     : has_half                             ? FP16_TOLERANCE
                                                            : FP32_TOLERANCE;
    return EXIT_DONE;
}

static int compare(compare_job *job) {
    cli_inputs_add_all(&job->pipeline.inputs, job->options.arguments.items,
                       job->options.arguments.count);
    CLI_TRY(cli_pipeline_open(&job->pipeline, &job->options));
    job->tested = &job->pipeline.devices->detector;
    CLI_TRY(open_reference(job));
    int status = cli_pipeline_run(&job->pipeline,
                                  &(cli_consumer){take, .context = job, .needs_pixels = true});
    if (!job->worst.pixels || cli_should_stop()) return EXIT_FAILED;
    CLI_TRY(
        compare_layers(job->tested, &job->reference, &job->worst, job->tolerance, &job->layers));
    (job->options.json ? print_json : print_text)(job);
    return job->failures ? EXIT_FAILED : status;
}

int cli_compare(const cli_options *options) {
    compare_job job = {.options = *options, .total = COMPARE_NO_DIFFERENCE};
    int status = compare(&job);
    media_image_free(&job.worst), free(job.worst_source);
    cli_pipeline_close(&job.pipeline), cli_close_detector(&job.reference);
    return status;
}
