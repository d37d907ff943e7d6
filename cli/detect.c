/* besra detect */
#include <besra/kit/formats.h>
#include <besra/kit/hub.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

#include "cli/access.h"
#include "cli/job.h"
#include "cli/tracking.h"

/* With more inputs than this, the saved files are not named one by one. */
enum { MAX_ANNOUNCED = 20 };

typedef struct {
    cli_job job;
    besra_sources *sources;
    besra_writer *writer;
    cli_tracking tracking;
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
    writing.save_dataset = options->save_dataset;
    if (options->dataset_format) writing.dataset_format = (uint64_t)options->dataset_format - 1;
    writing.drawing = &d->drawing;
    writing.blur = options->blur;
    writing.no_draw = options->no_draw;
    writing.classes = options->classes;
    writing.second_classes = options->second_classes;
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

static bool asks_for_tracks(const cli_options *options) {
    bool has_places = options->lines.count || options->zones.count || options->places_file;
    return options->track || options->camera_motion || has_places || options->anchor ||
           !isnan(options->lost_seconds) || options->format == BESRA_FORMAT_MOT;
}

/* Blurring needs tracks too, for the frames in which an object is missed. */
static int choose_tracking(detection *d, const cli_options *options,
                           const besra_sources_info *sources) {
    besra_task task = d->job.detector.model_info.task;
    bool has_boxes = task < BESRA_TASK_CLASSIFY;
    if (asks_for_tracks(options) && !has_boxes)
        return cli_say(EXIT_USAGE, "the model's task is %s, which gives no boxes to track",
                       besra_task_name(task));
    bool may_have_video = sources->pictures + sources->failed < sources->count;
    if (asks_for_tracks(options) && sources->pictures && !may_have_video)
        return cli_say(
            EXIT_USAGE,
            "only videos are tracked, and the inputs are pictures; if they are a video's frames, "
            "write jsonl and give it to `besra track --fps N`");
    if (asks_for_tracks(options) || (options->blur && may_have_video && has_boxes))
        d->job.tracking = &d->tracking.options;
    /* A vote must not take a detection out of the classes that are hidden. */
    d->tracking.options.keeps_classes = options->blur != NULL;
    return EXIT_DONE;
}

static int open_writer(detection *d, const cli_options *options) {
    CLI_TRY(cli_tracking_prepare(options, &d->tracking));
    besra_writer_options writing = writer_options(d, options);
    if (asks_for_tracks(options)) writing.tracker = &d->tracking.options;
    besra_access access = cli_access(options);
    writing.preview_access = &access;
    const char *other_inputs[] = {options->tls_trust, options->places_file, options->api_key_file,
                                  options->tls_cert, options->tls_key};
    writing.other_inputs = other_inputs;
    writing.other_input_count = sizeof other_inputs / sizeof *other_inputs;
    const cli_list *paths = &options->arguments;
    besra_error error;
    CLI_TRY(
        check(besra_writer_list_sources(&writing, paths->items, paths->count, &d->sources, &error),
              &error));
    besra_sources_info sources;
    besra_sources_get_info(d->sources, &sources, sizeof sources);
    if (sources.count <= MAX_ANNOUNCED && !options->quiet) writing.saved = announce;
    CLI_TRY(cli_load_model(options, &d->job.detector));
    CLI_TRY(choose_tracking(d, options, &sources));
    writing.tracker = d->job.tracking;
    writing.second_model = d->job.detector.second_model;
    CLI_TRY(
        check(besra_writer_open(d->job.detector.model, d->sources, &writing, &d->writer, &error),
              &error));
    besra_writer_info info = info_of(d);
    if (info.first_source)
        cli_say(EXIT_DONE, "resuming after %zu of %zu inputs, with %" PRIu64 " failures so far",
                info.first_source, sources.count, info.failures);
    d->job.first_source = info.first_source;
    d->job.needs_pixels = info.needs_pixels;
    d->job.needs_sound = options->save != NULL;
    d->shares_terminal = isatty(STDOUT_FILENO) && !options->output;
    return EXIT_DONE;
}

static int flush(void *context) {
    detection *d = context;
    besra_error error;
    if (d->shares_terminal) cli_hide_progress();
    return check(besra_writer_flush(d->writer, &error), &error);
}

static int write_item(detection *d, const besra_item *item) {
    const cli_options *options = d->job.options;
    besra_error error;
    if (d->shares_terminal) cli_hide_progress();
    CLI_TRY(check(besra_writer_add(d->writer, item, &error), &error));
    if (item->is_last && item->tracker && !options->quiet) {
        besra_record end;
        besra_record_from_item(d->job.detector.model, item, &end, sizeof end);
        cli_tell_of_totals(&end);
    }
    return EXIT_DONE;
}

static int write_items(detection *d) {
    const besra_item *item;
    while ((item = cli_job_next(&d->job, flush, d))) CLI_TRY(write_item(d, item));
    if (!besra_cancel_is_requested(cli_observer()->cancel)) return EXIT_DONE;
    while ((item = besra_pipeline_end_tracking(d->job.pipeline))) CLI_TRY(write_item(d, item));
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
    if (options.blur && options.max_det > 0)
        return cli_say(EXIT_USAGE, "--blur would not hide the objects that --max-det leaves out; "
                                   "leave out --max-det");
    if (options.blur) options.max_det = 0;
    detection d = {.job = {.options = &options}};
    int status = detect(&d, &options);
    besra_writer_close(d.writer);
    cli_job_close(&d.job);
    besra_sources_destroy(d.sources);
    besra_places_destroy(d.tracking.places);
    return status;
}
