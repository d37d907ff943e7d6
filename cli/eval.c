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
    if (!options->data && !options->labels && !options->images)
        return cli_say(EXIT_USAGE, "eval needs --data, or --images and --labels");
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
        status = check_usage(besra_evaluation_keep_classes(c->evaluation, setup.detect.classes,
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

typedef struct {
    const char *name;
    int width;
} column;

static const column *columns_of(besra_measure measure) {
    static const column objects[] = {{"objects", 7}, {"AP", 6}, {"AP50", 6}, {"precision", 9},
                                     {"recall", 6},  {"F1", 6}, {"conf", 8}, {0}};
    static const column classes[] = {{"images", 7}, {"top1", 6}, {"top5", 6}, {0}};
    static const column maps[] = {{"pixels", 12}, {"IoU", 6}, {"pixel_accuracy", 14}, {0}};
    if (measure == BESRA_MEASURE_CLASSES) return classes;
    return measure == BESRA_MEASURE_CLASS_MAPS ? maps : objects;
}

static double figure(const eval_command *c, besra_measure measure, int32_t category,
                     const char *name) {
    bool is_mean = category == BESRA_ALL_CATEGORIES && strcmp(name, "IoU") == 0;
    return besra_evaluation_get_figure(c->evaluation, measure, category, is_mean ? "mIoU" : name);
}

static void print_row(const eval_command *c, besra_measure measure, int32_t category) {
    const column *columns = columns_of(measure);
    if (figure(c, measure, category, columns[1].name) < 0) return;
    for (const column *at = columns; at->name; at++) {
        double value = figure(c, measure, category, at->name);
        if (value < 0)
            printf("%*s  ", at->width, "none");
        else if (strcmp(at->name, "conf") == 0)
            printf("%*.6g  ", at->width, value);
        else
            printf("%*.*f  ", at->width, at == columns ? 0 : 4, value);
    }
    besra_accuracy_info a;
    besra_evaluation_get_accuracy(c->evaluation, category, &a, sizeof a, NULL);
    cli_print("%s\n", a.label ? a.label : "(all)");
}

static void print_mistakes(const eval_command *c, besra_measure measure) {
    static const char *const kinds[] = {"found", "missed", "misplaced", "misclassified", "false"};
    if (figure(c, measure, BESRA_ALL_CATEGORIES, kinds[0]) < 0) return;
    puts("Precision, recall and F1 are at an overlap of 0.5, with the --conf that gives the best "
         "F1.");
    printf("At --conf %g", figure(c, measure, BESRA_ALL_CATEGORIES, "conf"));
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        printf("%s %.0f %s", i ? "," : ":", figure(c, measure, BESRA_ALL_CATEGORIES, kinds[i]),
               kinds[i]);
    puts(".");
}

static void print_measure(const eval_command *c, besra_measure measure) {
    for (const column *at = columns_of(measure); at->name; at++)
        printf("%*s  ", at->width, at->name);
    puts("class");
    for (int32_t i = 0; i < (int64_t)c->info.category_count; i++) print_row(c, measure, i);
    print_row(c, measure, BESRA_ALL_CATEGORIES);
    putchar('\n');
    print_mistakes(c, measure);
    printf("Figures for %s, on %" PRIu64 " image%s:", besra_measure_name(measure), c->info.images,
           c->info.images == 1 ? "" : "s");
    const char *name;
    for (size_t i = 0; (name = besra_measure_figure(measure, i)); i++) {
        if (i % METRICS_PER_LINE == 0) putchar('\n');
        double value = figure(c, measure, BESRA_ALL_CATEGORIES, name);
        if (value < 0)
            printf("  %-5s   none", name);
        else
            printf("  %-5s %6.4f", name, value);
    }
    putchar('\n');
}

static void print_table(const eval_command *c) {
    for (besra_measure measure = 0; besra_measure_name(measure); measure++) {
        if (!(c->info.measures >> measure & 1)) continue;
        print_measure(c, measure);
        if (c->info.measures >> measure > 1) putchar('\n');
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
    if (options->model) CLI_TRY(cli_load_model(options, &c->job.detector));
    besra_evaluation_options opening;
    besra_evaluation_options_init(&opening, sizeof opening);
    opening.labels = options->labels;
    opening.images = options->images;
    opening.data = options->data;
    opening.split = options->split;
    opening.ignore_label = options->ignore_label;
    opening.task =
        options->model ? besra_task_name(c->job.detector.model_info.task) : options->task;
    opening.names_path = options->results ? options->names : NULL;
    opening.observer = cli_observer();
    besra_error error;
    CLI_TRY(check_usage(besra_evaluation_open(&opening, &c->evaluation, &error), &error));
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
