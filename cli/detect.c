/* besra detect */
#include <besra/kit/formats.h>
#include <besra/kit/hub.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "cli/job.h"

/* With more inputs than this, the saved files are not named one by one. */
enum { MAX_ANNOUNCED = 20 };

typedef struct {
    cli_job job;
    besra_sources *sources;
    besra_writer *writer;
    besra_painter_options drawing;
    bool shares_terminal; /* The results and the progress bar do. */
} detection;

static void announce(void *context, const char *path) {
    (void)context;
    cli_say(EXIT_DONE, "saved %s", path);
}

static int check(besra_status status, const besra_error *error) {
    if (status == BESRA_OK) return EXIT_DONE;
    if (status == BESRA_ERR_CANCELLED) return EXIT_FAILED;
    if (status == BESRA_ERR_IO && errno == EPIPE) {
        cli_cancel_as_if_signalled(SIGPIPE);
        return EXIT_FAILED;
    }
    return cli_relay(status == BESRA_ERR_ARGUMENT ? EXIT_USAGE : EXIT_FAILED, error->message);
}

static besra_writer_options writer_options(detection *d, const cli_options *options) {
    besra_painter_options_init(&d->drawing, sizeof d->drawing);
    d->drawing.line_width = (uint32_t)options->line_width;
    d->drawing.background = options->background;
    if (options->draw_labels) /* The choices count from 1. */
        d->drawing.labels = BESRA_LABELS_FULL + options->draw_labels - 1;
    besra_writer_options writing;
    besra_writer_options_init(&writing, sizeof writing);
    writing.format = options->format;
    writing.output = options->output ? options->output : "-";
    writing.save = options->save;
    writing.save_labels = options->save_labels;
    writing.save_crops = options->save_crops;
    writing.save_maps = options->save_maps;
    writing.drawing = &d->drawing;
    writing.blur = options->blur;
    writing.classes = options->classes;
    writing.labels = options->labels;
    writing.preview = options->preview;
    writing.overwrite = options->overwrite;
    writing.resume = options->resume;
    writing.calibration_path = options->calibration;
    writing.settings = options->shaping.items;
    writing.setting_count = options->shaping.count / 2;
    writing.observer = cli_observer();
    return writing;
}

static besra_writer_info info_of(const detection *d) {
    besra_writer_info info;
    besra_writer_get_info(d->writer, &info, sizeof info);
    return info;
}

static int open_writer(detection *d, const cli_options *options) {
    besra_writer_options writing = writer_options(d, options);
    const cli_list *paths = &options->arguments;
    besra_error error;
    CLI_TRY(
        check(besra_writer_list_sources(&writing, paths->items, paths->count, &d->sources, &error),
              &error));
    besra_sources_info sources;
    besra_sources_get_info(d->sources, &sources, sizeof sources);
    if (sources.count <= MAX_ANNOUNCED && !options->quiet) writing.saved = announce;
    CLI_TRY(cli_load_model(options, &d->job.detector));
    CLI_TRY(
        check(besra_writer_open(d->job.detector.model, d->sources, &writing, &d->writer, &error),
              &error));
    besra_writer_info info = info_of(d);
    if (info.first_source)
        cli_say(EXIT_DONE, "resuming after %zu of %zu inputs, with %" PRIu64 " failures so far",
                info.first_source, sources.count, info.failures);
    d->job.first_source = info.first_source;
    d->job.needs_pixels = info.needs_pixels;
    d->shares_terminal = isatty(STDOUT_FILENO) && !options->output;
    return EXIT_DONE;
}

static int flush(void *context) {
    detection *d = context;
    besra_error error;
    if (d->shares_terminal) cli_hide_progress();
    return check(besra_writer_flush(d->writer, &error), &error);
}

static int write_items(detection *d) {
    besra_error error;
    for (const besra_item *item; (item = cli_job_next(&d->job, flush, d));) {
        if (d->shares_terminal) cli_hide_progress();
        CLI_TRY(check(besra_writer_add(d->writer, item, &error), &error));
    }
    return EXIT_DONE;
}

static int detect(detection *d, const cli_options *options) {
    CLI_TRY(open_writer(d, options));
    CLI_TRY(cli_job_open(&d->job, d->sources));
    cli_cancel_on_signals();
    bool has_failed = write_items(d) != EXIT_DONE;
    besra_error error;
    cli_hide_progress();
    has_failed |= check(besra_writer_finish(d->writer, &error), &error) != EXIT_DONE;
    has_failed |= cli_job_finish(&d->job) != EXIT_DONE;
    besra_writer_info info = info_of(d);
    if (info.is_unfinished)
        cli_say(EXIT_DONE, "to go on from here, run the same command with --resume");
    return has_failed || info.failures ? EXIT_FAILED : EXIT_DONE;
}

int cli_detect(const cli_options *given) {
    cli_options options = *given;
    if (!options.model) options.model = besra_hub_default_model();
    if (options.blur && options.max_det < 0) options.max_det = 0; /* No object may be left out. */
    detection d = {.job = {.options = &options}};
    int status = detect(&d, &options);
    besra_writer_close(d.writer);
    cli_job_close(&d.job);
    besra_sources_destroy(d.sources);
    return status;
}
