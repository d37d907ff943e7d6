/* besra compare */
#include <besra/kit/eval.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/job.h"
#include "cli/json.h"

typedef struct {
    besra_sources *sources;
    cli_job job;
    cli_detector reference;
    besra_comparison *comparison;
} compare_command;

static void print_side(const char *role, const besra_engine_info *engine) {
    printf("%-14s %s, %s, %s kernels\n", role, engine->device,
           cli_precision_name(engine->precision), engine->kernels);
}

static void print_layers(const besra_comparison_info *f) {
    if (!f->layers_compared)
        puts("layers         none could be compared");
    else if (!f->diverging_layer)
        cli_print("layers         none of %" PRIu64
                  " diverges by more than %g; the most is %.2g, at %s\n",
                  f->layers_compared, f->tolerance, f->worst_error, f->worst_layer);
    else if (isinf(f->diverging_error))
        cli_print(
            "layers         the first to diverge is %s (%s), which gives an infinity or a NaN\n",
            f->diverging_layer, f->diverging_op);
    else
        cli_print("layers         the first to diverge is %s (%s), by %.2g; the tolerance is %g\n",
                  f->diverging_layer, f->diverging_op, f->diverging_error, f->tolerance);
}

typedef struct {
    const char *key;             /* In the JSON. */
    const char *subject, *words; /* In the text, before the value. */
    double value;
} figure;

enum { MAX_TASK_FIGURES = 3 };

static size_t list_task_figures(besra_task task, const besra_agreement *a, figure *figures) {
    double least_overlap = 1 - a->max_shape_difference;
    double same_class = a->classified ? (double)a->classified_alike / (double)a->classified : 0;
    const struct {
        besra_task task;
        figure figure;
    } rows[] = {
        {BESRA_TASK_SEGMENT, {"min_mask_iou", "masks", "the lowest IoU is", least_overlap}},
        {BESRA_TASK_OBB, {"min_probiou", "oriented boxes", "the lowest ProbIoU is", least_overlap}},
        {BESRA_TASK_POSE,
         {"max_keypoint_distance", "keypoints", "the most pixels apart is", a->max_point_distance}},
        {BESRA_TASK_BOX_3D,
         {"max_corner_3d_distance", "3D corners", "the most pixels apart is",
          a->max_point_distance}},
        {BESRA_TASK_CLASSIFY,
         {"same_class", "best class", "the share of pictures with the same is", same_class}},
        {BESRA_TASK_CLASSIFY,
         {"max_score_difference", "scores", "the largest difference is", a->max_value_difference}},
        {BESRA_TASK_SEMANTIC,
         {"same_class", "class maps", "the share of equal pixels is", same_class}},
        {BESRA_TASK_DEPTH,
         {"max_map_difference", "depth", "the largest difference is", a->max_value_difference}},
        {BESRA_TASK_MATTE,
         {"max_map_difference", "alpha", "the largest difference is", a->max_value_difference}},
    };
    size_t count = 0;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (rows[i].task == task) figures[count++] = rows[i].figure;
    double agreement = a->total > 0 ? a->shared / a->total : 1;
    figures[count++] = (figure){"agreement", "agreement", "as calibrate measures it,", agreement};
    return count;
}

static void print_detections(const besra_comparison_info *f) {
    printf("detections     %" PRIu64 " paired, %" PRIu64 " only tested, %" PRIu64
           " only in the reference; %" PRIu64 " of those near --conf\n",
           f->paired, f->only_tested, f->only_reference, f->near_threshold);
    printf("scores         differ by %.2g on average, and %.2g at most\n", f->mean_score_difference,
           f->max_score_difference);
    printf("boxes          corners differ by %.2g px at most; the lowest IoU is %.4f\n",
           f->max_corner_difference, f->min_iou);
}

static void print_text(const compare_command *c, const besra_comparison_info *f) {
    print_side("tested", &c->job.detector.info);
    print_side("reference", &c->reference.info);
    printf("pictures       %" PRIu64 ", and %" PRIu64 " on which one side failed\n", f->images,
           f->failed);
    besra_task task = c->job.detector.model_info.task;
    if (task < BESRA_TASK_CLASSIFY) print_detections(f);
    figure figures[MAX_TASK_FIGURES];
    for (size_t i = 0, count = list_task_figures(task, &f->agreement, figures); i < count; i++)
        printf("%-14s %s %.6g\n", figures[i].subject, figures[i].words, figures[i].value);
    cli_print("worst picture  %s\n", f->worst_image);
    print_layers(f);
}

static json_t *diverging_layer_json(const besra_comparison_info *f) {
    if (!f->diverging_layer) return json_null();
    json_t *error = isfinite(f->diverging_error) ? json_real(f->diverging_error) : json_null();
    return json_pack("{so so so}", "name", cli_json_name(f->diverging_layer), "op",
                     cli_json_name(f->diverging_op), "error", error);
}

static int print_json(const compare_command *c, const besra_comparison_info *f) {
    const besra_engine_info *tested = &c->job.detector.info, *reference = &c->reference.info;
    // clang-format off
    json_t *all = json_pack("{ss ss ss ss sI sI sI sI sI sI sf sf sf sf so sI sf so}",
        "device", tested->device,
        "precision", cli_precision_name(tested->precision),
        "reference_device", reference->device,
        "reference_precision", cli_precision_name(reference->precision),
        "images", (json_int_t)f->images,
        "failed", (json_int_t)f->failed,
        "paired", (json_int_t)f->paired,
        "only_tested", (json_int_t)f->only_tested,
        "only_reference", (json_int_t)f->only_reference,
        "near_threshold", (json_int_t)f->near_threshold,
        "mean_score_difference", f->mean_score_difference,
        "max_score_difference", f->max_score_difference,
        "max_corner_difference", f->max_corner_difference,
        "min_iou", f->min_iou,
        "worst_image", cli_json_name(f->worst_image),
        "layers_compared", (json_int_t)f->layers_compared,
        "tolerance", f->tolerance,
        "first_diverging_layer", diverging_layer_json(f));
    // clang-format on
    figure figures[MAX_TASK_FIGURES];
    size_t count = list_task_figures(c->job.detector.model_info.task, &f->agreement, figures);
    for (size_t i = 0; i < count; i++) {
        if (json_object_set_new(all, figures[i].key, json_real(figures[i].value)) == 0) continue;
        json_decref(all);
        return cli_say(EXIT_FAILED, "out of memory");
    }
    return cli_print_json(all);
}

static int open_reference(const cli_options *given, compare_command *c) {
    cli_options options = *given;
    options.device = given->reference_device ? given->reference_device : "cpu";
    options.precision =
        given->reference_precision ? given->reference_precision : BESRA_PRECISION_FP32;
    options.batch = 0;
    options.calibration = NULL;
    if (given->reference_model) {
        options.model = given->reference_model;
        options.weights = NULL;
    }
    CLI_TRY(cli_open_detector(&options, 1, &c->reference));
    const besra_engine_info *tested = &c->job.detector.info, *reference = &c->reference.info;
    if (strcmp(tested->device, reference->device) == 0 &&
        tested->precision == reference->precision && !given->reference_model)
        cli_say(EXIT_DONE,
                "warning: both sides are %s in %s; change --device, --precision or a --reference- "
                "option",
                tested->device, cli_precision_name(tested->precision));
    return EXIT_DONE;
}

static int open_comparison(const cli_options *options, compare_command *c) {
    besra_comparison_options opening;
    besra_comparison_options_init(&opening, sizeof opening);
    opening.tested_model = c->job.detector.model;
    opening.tested = besra_pipeline_engine(c->job.pipeline, 0);
    opening.calibration_path = options->calibration;
    opening.reference_model = c->reference.model;
    opening.reference = c->reference.engine;
    opening.observer = cli_observer();
    if (!isnan(options->conf)) opening.score_threshold = options->conf;
    if (!isnan(options->tolerance)) opening.tolerance = options->tolerance;
    besra_error error;
    return cli_check(besra_comparison_open(&opening, &c->comparison, &error), &error);
}

static int compare(const cli_options *options, compare_command *c) {
    CLI_TRY(cli_list_sources(options, &c->sources));
    CLI_TRY(cli_job_open(&c->job, c->sources));
    CLI_TRY(open_reference(options, c));
    CLI_TRY(open_comparison(options, c));
    besra_error error;
    for (const besra_item *item; (item = cli_job_next(&c->job, NULL, NULL));)
        CLI_TRY(cli_check(besra_comparison_add(c->comparison, item, &error), &error));
    int status = cli_job_finish(&c->job);
    if (c->job.has_failed) return EXIT_FAILED;
    besra_comparison_info findings;
    CLI_TRY(cli_check(besra_comparison_finish(c->comparison, &findings, sizeof findings, &error),
                      &error));
    if (options->json)
        CLI_TRY(print_json(c, &findings));
    else
        print_text(c, &findings);
    return findings.failed ? EXIT_FAILED : status;
}

int cli_compare(const cli_options *options) {
    compare_command c = {.job = {.options = options, .needs_pixels = true}};
    int status = compare(options, &c);
    besra_comparison_close(c.comparison);
    cli_close_detector(&c.reference);
    cli_job_close(&c.job);
    besra_sources_destroy(c.sources);
    return status;
}
