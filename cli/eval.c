/* besra eval */
#include <besra/kit/eval.h>
#include <besra/kit/files.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/job.h"

enum { METRICS_PER_LINE = 6 };

typedef struct {
    cli_options options;
    cli_job job;
    besra_evaluation *evaluation;
    besra_evaluation_info info;
    besra_files *files;
} eval_command;

static int check_options(const cli_options *options) {
    if (!options->model == !options->results)
        return cli_say(EXIT_USAGE, "eval needs either -m MODEL or --results FILE");
    if (options->results && (!isnan(options->conf) || !isnan(options->iou) ||
                             options->max_det >= 0 || options->classes))
        return cli_say(
            EXIT_USAGE,
            "--results are scored as they are; --conf, --iou, --max-det and --classes need -m");
    return EXIT_DONE;
}

/* The kit finds which of --labels and --images is missing. */
static int check_usage(besra_status status, const besra_error *error) {
    if (status == BESRA_ERR_ARGUMENT) return cli_relay(EXIT_USAGE, error->message);
    return cli_check(status, error);
}

static besra_status protect_inputs(eval_command *c, besra_error *error) {
    besra_status status = besra_files_create(c->options.overwrite, &c->files, error);
    const char *path;
    for (size_t i = 0; status == BESRA_OK && (path = besra_evaluation_file(c->evaluation, i)); i++)
        status = besra_files_protect(c->files, path, error);
    if (status == BESRA_OK) status = besra_files_protect(c->files, c->options.results, error);
    if (status == BESRA_OK) status = besra_files_protect(c->files, c->options.calibration, error);
    if (status == BESRA_OK && c->job.detector.model)
        status = besra_files_protect_model(c->files, c->job.detector.model, error);
    return status;
}

static int check_report_path(eval_command *c) {
    besra_error error;
    CLI_TRY(cli_check(protect_inputs(c, &error), &error));
    return cli_check(besra_files_check(c->files, c->options.report, BESRA_PATH_GIVEN, &error),
                     &error);
}

static int keep_chosen_classes(eval_command *c) {
    cli_setup setup;
    besra_error error;
    int status = cli_setup_prepare(&c->options, &c->job.detector, &setup);
    if (status == EXIT_DONE)
        status = cli_check(besra_evaluation_keep_classes(c->evaluation, setup.detect.classes,
                                                         setup.detect.class_count, &error),
                           &error);
    cli_setup_free(&setup);
    return status;
}

static int run_model(eval_command *c) {
    besra_error error;
    const besra_sources *pictures;
    CLI_TRY(check_usage(
        besra_evaluation_begin(c->evaluation, c->job.detector.model, &pictures, &error), &error));
    if (isnan(c->options.conf)) c->options.conf = BESRA_EVALUATION_SCORE_THRESHOLD;
    CLI_TRY(keep_chosen_classes(c));
    CLI_TRY(cli_job_open(&c->job, pictures));
    for (const besra_item *item; (item = cli_job_next(&c->job, NULL, NULL));)
        CLI_TRY(cli_check(besra_evaluation_add(c->evaluation, item, &error), &error));
    cli_job_finish(&c->job); /* A picture that failed is counted among those left out. */
    return c->job.has_failed ? EXIT_FAILED : EXIT_DONE;
}

static void print_row(const besra_accuracy_info *a) {
    cli_print("%7" PRIu64 "  %6.4f  %6.4f  %9.4f  %6.4f  %6.4f  %8.6g  %s\n", a->objects,
              a->metrics[BESRA_METRIC_AP], a->metrics[BESRA_METRIC_AP50], a->precision, a->recall,
              a->f1, a->score_threshold, a->label ? a->label : "(all)");
}

static void print_table(const eval_command *c) {
    besra_accuracy_info a;
    puts("objects      AP    AP50  precision  recall      F1      conf  class");
    for (int32_t i = 0; i < (int64_t)c->info.category_count; i++) {
        besra_evaluation_get_accuracy(c->evaluation, i, &a, sizeof a, NULL);
        if (a.objects) print_row(&a);
    }
    besra_evaluation_get_accuracy(c->evaluation, BESRA_ALL_CATEGORIES, &a, sizeof a, NULL);
    print_row(&a);
    puts("\nPrecision, recall and F1 are at IoU 0.5, with the --conf that gives the best F1.");
    printf("COCO metrics on %" PRIu64 " images:\n", c->info.images);
    for (size_t i = 0; i < BESRA_METRIC_COUNT; i++) {
        if (a.metrics[i] < 0)
            printf("  %-5s   none", besra_metric_name(i));
        else
            printf("  %-5s %6.4f", besra_metric_name(i), a.metrics[i]);
        if ((i + 1) % METRICS_PER_LINE == 0) putchar('\n');
    }
}

static int present(const eval_command *c) {
    const cli_options *options = &c->options;
    besra_error error;
    const char *text;
    if (options->json) {
        CLI_TRY(cli_check(besra_evaluation_json(c->evaluation, &text, &error), &error));
        puts(text);
    } else {
        print_table(c);
    }
    if (!options->report) return EXIT_DONE;
    const char *subject = options->results ? options->results : options->model;
    CLI_TRY(cli_check(besra_evaluation_report(c->evaluation, subject, &text, &error), &error));
    CLI_TRY(cli_check(
        besra_files_write(c->files, options->report, BESRA_PATH_GIVEN, text, strlen(text), &error),
        &error));
    return cli_say(EXIT_DONE, "saved %s", options->report);
}

static int evaluate(eval_command *c) {
    const cli_options *options = &c->options;
    CLI_TRY(check_options(options));
    besra_evaluation_options opening;
    besra_evaluation_options_init(&opening, sizeof opening);
    opening.labels = options->labels;
    opening.images = options->images;
    opening.names_path = options->results ? options->names : NULL;
    opening.observer = cli_observer();
    besra_error error;
    CLI_TRY(check_usage(besra_evaluation_open(&opening, &c->evaluation, &error), &error));
    if (options->model) CLI_TRY(cli_load_model(options, &c->job.detector));
    if (options->report) CLI_TRY(check_report_path(c));
    if (options->model)
        CLI_TRY(run_model(c));
    else
        CLI_TRY(cli_check(besra_evaluation_read_results(c->evaluation, options->results, &error),
                          &error));
    CLI_TRY(
        cli_check(besra_evaluation_score(c->evaluation, &c->info, sizeof c->info, &error), &error));
    CLI_TRY(present(c));
    if (!c->info.images_left_out) return EXIT_DONE;
    return cli_say(EXIT_FAILED,
                   "these figures leave out the %" PRIu64 " of %" PRIu64
                   " images that could not be used",
                   c->info.images_left_out, c->info.images + c->info.images_left_out);
}

int cli_eval(const cli_options *options) {
    eval_command c = {.options = *options};
    c.job = (cli_job){.options = &c.options, .expects_truncation = true};
    int status = evaluate(&c);
    cli_job_close(&c.job);
    besra_files_destroy(c.files);
    besra_evaluation_close(c.evaluation);
    return status;
}
