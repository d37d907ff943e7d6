/* besra detect */
#include <sys/stat.h>

#include "cli/output/coco_ids.h"
#include "cli/output/formats.h"
#include "cli/output/painter.h"
#include "cli/output/preview.h"
#include "cli/output/resume.h"
#include "cli/output/save.h"
#include "cli/output/sink.h"
#include "cli/paths.h"
#include "cli/stop.h"
#include "hub/hub.h"

enum { FLUSH_BYTES = 1 << 18 };

typedef struct {
    cli_options options;
    cli_pipeline pipeline;
    cli_guard guard;
    cli_formatter formatter;
    cli_coco_ids coco;
    cli_sink sink;
    cli_saver saver;
    cli_painter painter;
    cli_preview *preview;
    cli_resume_file resume;
    cli_checkpoint done; /* As of the last input that ended. */
    uint64_t failures;
    double flushed_at;
} detection_job;

static void flush(void *context) {
    detection_job *job = context;
    if (cli_sink_flush(&job->sink)) cli_resume_write(&job->resume, &job->done);
    job->flushed_at = cli_seconds();
}

static void write_record(detection_job *job, const cli_item *item) {
    const cli_report *report = &item->report;
    bool needs_id = job->options.format == FORMAT_COCO && *item->name;
    if (needs_id) job->formatter.image_id = cli_coco_image_id(&job->coco, report);
    if (item->failure) {
        job->failures++;
        cli_format_failure(job->options.format, report->source, item->failure, &job->sink.pending);
    } else if (needs_id && !job->formatter.image_id) {
        job->failures++;
        cli_say(EXIT_FAILED, "%s: is not one of the images of %s, so it has no id", report->source,
                job->options.labels);
    } else if (cli_item_has_results(item)) {
        cli_format_report(&job->formatter, report, &job->sink.pending);
    }
    cli_sink_mark_end(&job->sink);
}

static void take(void *context, const cli_item *item) {
    detection_job *job = context;
    bool has_results = cli_item_has_results(item), had_failed = job->saver.has_failed;
    bool is_watched = has_results && job->preview && cli_preview_wants(job->preview, item);
    write_record(job, item);
    cli_save_before_painting(&job->saver, item);
    if (is_watched || (has_results && job->options.save))
        cli_paint(&job->painter, &item->image, &job->formatter.classes, &item->report);
    if (is_watched) cli_preview_show(job->preview, item);
    cli_save_after_painting(&job->saver, item);
    job->failures += job->saver.has_failed && !had_failed;
    /* Once the job is stopping, this input's files may be incomplete. */
    if (item->is_last && !cli_should_stop())
        job->done = (cli_checkpoint){job->done.settings,
                                     job->done.inputs + 1,
                                     cli_hash(job->done.sources, item->report.source),
                                     job->sink.written + job->sink.pending.size,
                                     job->formatter.entries,
                                     job->failures};
    if (job->sink.pending.size > FLUSH_BYTES || cli_seconds() - job->flushed_at > 0.1) flush(job);
}

static bool can_resume(const cli_inputs *inputs) {
    const size_t *kinds = inputs->of_kind;
    return kinds[INPUT_PICTURE] + kinds[INPUT_VIDEO] + kinds[INPUT_FAULT] == inputs->count;
}

static int settle_options(cli_options *options) {
    if (!options->model) options->model = HUB_DEFAULT_MODEL;
    if (options->output && strcmp(options->output, "-") == 0) options->output = NULL;
    const char *output = options->output ? options->output : "";
    if (!options->format && cli_has_extension(output, ".json"))
        return cli_say(EXIT_USAGE,
                       "%s could be in several formats; add --format coco, darknet or jsonl",
                       output);
    if (!options->format)
        options->format = cli_has_extension(output, ".jsonl.ndjson") ? FORMAT_JSONL
                          : cli_has_extension(output, ".csv")        ? FORMAT_CSV
                                                                     : FORMAT_TEXT;
    if (cli_has_extension(output, ".jpg.jpeg.png.mp4") || cli_is_folder(output))
        return cli_say(EXIT_USAGE, "--output is the file for the results as text; for pictures and "
                                   "videos, use --save DIR");
    if (options->labels && options->format != FORMAT_COCO)
        return cli_say(EXIT_USAGE, "--labels gives the ids for --format coco; to write label "
                                   "files, use --save-labels DIR");
    if (options->resume && !options->output)
        return cli_say(EXIT_USAGE, "--resume needs --output FILE");
    return EXIT_DONE;
}

static void list_inputs(detection_job *job) {
    const cli_options *options = &job->options;
    const char *folders[] = {options->save, options->save_crops};
    for (size_t i = 0; i < CLI_COUNT(folders); i++)
        if (folders[i]) cli_key_set_add(&job->pipeline.inputs.excluded, cli_file_key(folders[i]));
    cli_inputs_add_all(&job->pipeline.inputs, options->arguments.items, options->arguments.count);
    job->guard = (cli_guard){options, &job->pipeline.inputs};
}

/* Goes over the inputs that are done, to check them and to take the names and ids that they took.
 */
static int skip_done_inputs(detection_job *job) {
    cli_input_cursor cursor = {0};
    cli_input input;
    uint64_t sources = 0;
    for (uint64_t i = 0;
         i < job->done.inputs && cli_inputs_next(&job->pipeline.inputs, &cursor, &input); i++) {
        sources = cli_hash(sources, input.path);
        if (input.kind != INPUT_FAULT)
            cli_saver_skip(&job->saver, input.name, input.kind == INPUT_VIDEO);
        if (input.kind == INPUT_PICTURE && job->options.format == FORMAT_COCO)
            cli_coco_image_id(&job->coco, &(cli_report){input.path});
    }
    free(cursor.path.data);
    if (sources != job->done.sources)
        return cli_say(
            EXIT_FAILED,
            "the first %llu inputs are not those that %s holds; to start again, leave out --resume",
            (unsigned long long)job->done.inputs, job->options.output);
    job->formatter.entries = job->done.entries, job->failures = job->done.failures;
    if (job->done.inputs)
        cli_say(EXIT_DONE, "resuming after %llu of %zu inputs, with %llu failures so far",
                (unsigned long long)job->done.inputs, job->pipeline.inputs.count,
                (unsigned long long)job->failures);
    return EXIT_DONE;
}

static int open_outputs(detection_job *job) {
    const cli_options *options = &job->options;
    cli_classes classes = {.model = job->pipeline.devices->detector.model,
                           .count = job->pipeline.devices->detector.model_info.class_count};
    if (options->format == FORMAT_COCO)
        CLI_TRY(cli_coco_ids_open(&job->coco, options->labels, &classes));
    job->formatter = (cli_formatter){options->format, classes, .categories = job->coco.categories};
    CLI_TRY(cli_saver_open(&job->saver, &job->guard, classes));
    CLI_TRY(skip_done_inputs(job));
    if (options->preview) CLI_TRY(cli_preview_open(options->preview, &job->preview));
    struct stat output;
    if (options->output && (stat(options->output, &output) != 0 || S_ISREG(output.st_mode)))
        CLI_TRY(cli_resume_open(&job->resume, options, &job->done));
    CLI_TRY(cli_sink_open(&job->sink, options->output, job->done.bytes,
                          cli_format_closing(options->format)));
    if (!job->done.inputs) cli_text_add(&job->sink.pending, cli_format_opening(options->format));
    cli_sink_mark_end(&job->sink);
    return EXIT_DONE;
}

static int detect(detection_job *job) {
    const cli_options *options = &job->options;
    CLI_TRY(settle_options(&job->options));
    list_inputs(job);
    if (options->resume && !can_resume(&job->pipeline.inputs))
        return cli_say(EXIT_USAGE,
                       "--resume works on files, folders and list files, not on streams or pipes");
    if (options->output) CLI_TRY(cli_prepare_output(&job->guard, "--output", options->output));
    job->done.settings = options->signature;
    if (options->resume) CLI_TRY(cli_resume_read(options, &job->done));
    CLI_TRY(cli_pipeline_open(&job->pipeline, options));
    cli_catch_signals();
    CLI_TRY(open_outputs(job));
    cli_consumer consumer = {take, flush, job,
                             options->save || options->save_crops || options->preview,
                             job->done.inputs};
    int status = cli_pipeline_run(&job->pipeline, &consumer);
    flush(job);
    return job->failures ? EXIT_FAILED : status;
}

int cli_detect(const cli_options *options) {
    detection_job job = {.options = *options};
    int status = detect(&job);
    bool is_saved = cli_saver_close(&job.saver), is_written = cli_sink_close(&job.sink);
    bool is_unfinished =
        job.resume.is_open && can_resume(&job.pipeline.inputs) && cli_should_stop();
    if (is_unfinished) cli_say(EXIT_DONE, "to go on from here, run the same command with --resume");
    cli_resume_close(&job.resume, is_unfinished || options->resume);
    cli_preview_close(job.preview);
    cli_painter_free(&job.painter);
    cli_coco_ids_free(&job.coco);
    cli_guard_free(&job.guard);
    cli_pipeline_close(&job.pipeline);
    cli_pass_signal_on();
    return status == EXIT_DONE && !(is_saved && is_written) ? EXIT_FAILED : status;
}
