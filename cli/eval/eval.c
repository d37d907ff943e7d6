/* besra eval */
#include <math.h>
#include <unistd.h>

#include "cli/eval/categories.h"
#include "cli/eval/present.h"
#include "cli/output/formats.h"
#include "cli/output/guard.h"
#include "cli/paths.h"
#include "cli/pipeline/pipeline.h"
#include "cli/stop.h"

#define LOWEST_SCORE 0.001f /* AP counts the doubtful detections too. */

typedef struct {
    cli_options options;
    cli_inputs listed; /* What --images holds. */
    uint32_t *images;  /* Each input's place in the dataset. */
    eval_dataset dataset;
    cli_pipeline pipeline;
    int32_t *categories;
    eval_scores scores;
} eval_job;

/* file_name often holds the folders of the machine on which the labels were made. */
static void locate_images(eval_job *job) {
    eval_dataset *d = &job->dataset;
    for (eval_image *image = d->images; image < d->images + d->image_count; image++) {
        char *path = cli_format("%s/%s", job->options.images, image->file);
        if (*image->file && access(path, F_OK) == 0)
            image->path = path;
        else
            free(path);
    }
    cli_input_cursor cursor = {0};
    cli_key_set ambiguous = {0}, by_name = {0};
    for (cli_input input; cli_inputs_next(&job->listed, &cursor, &input);) {
        eval_image *image = input.kind == INPUT_PICTURE ? eval_find_file(d, input.path) : NULL;
        uint64_t key = image ? cli_hash((uint64_t)(image - d->images), "") : 0;
        if (image && !image->path && cli_key_set_add(&by_name, key)) {
            image->path = cli_format("%s", input.path);
        } else if (image && cli_key_set_has(&by_name, key) && cli_key_set_add(&ambiguous, key)) {
            cli_say(EXIT_DONE, "%s is ambiguous: it could be %s or %s", image->file, image->path,
                    input.path);
            free(image->path), image->path = NULL;
        }
    }
    free(cursor.path.data), free(ambiguous.keys), free(by_name.keys);
}

static int read_labels(eval_job *job) {
    const cli_options *options = &job->options;
    bool is_yolo = cli_is_folder(options->labels);
    if (!options->images && (is_yolo || !options->results))
        return cli_say(
            EXIT_USAGE,
            "--images DIR is missing; only --results with COCO annotations can do without");
    if (options->images) cli_inputs_add(&job->listed, options->images);
    if (is_yolo)
        return eval_read_yolo(options->labels, &job->listed,
                              options->results ? options->names : NULL, &job->dataset);
    CLI_TRY(eval_read_coco(options->labels, &job->dataset));
    if (options->images) locate_images(job);
    return EXIT_DONE;
}

static void take(void *context, const cli_item *item) {
    eval_job *job = context;
    eval_dataset *d = &job->dataset;
    eval_image *image = &d->images[job->images[item->input]];
    const cli_report *report = &item->report;
    if (item->failure) return;
    if (image->width && image->height &&
        (image->width != report->width || image->height != report->height)) {
        cli_say(EXIT_FAILED, "%s: is %u x %u; its labels are for %u x %u. %s", report->source,
                report->width, report->height, image->width, image->height,
                image->width == report->height && image->height == report->width
                    ? "Were they drawn without its EXIF rotation?"
                    : "Was it resized?");
        return;
    }
    image->width = report->width, image->height = report->height, image->is_left_out = false;
    for (const besra_detection *found = report->detections;
         found < report->detections + report->count; found++) {
        if (found->class_id >= EVAL_MOST_CLASSES || job->categories[found->class_id] < 0) continue;
        eval_box box = {job->images[item->input], (uint32_t)job->categories[found->class_id],
                        .score = found->score};
        cli_coco_box(found, box.box);
        box.area = box.box[2] * box.box[3];
        CLI_PUSH(d->detections, d->detection_count, box);
    }
}

static int queue_images(eval_job *job) {
    eval_dataset *d = &job->dataset;
    const eval_image *missing = NULL;
    job->images = cli_allocate(d->image_count, sizeof *job->images);
    for (uint32_t i = 0; i < d->image_count; i++) {
        d->images[i].is_left_out = true; /* Until it has been run. */
        if (d->images[i].path)
            job->images[job->pipeline.inputs.count] = i,
            cli_inputs_add_picture(&job->pipeline.inputs, d->images[i].path);
        else if (!missing)
            missing = &d->images[i];
    }
    if (missing)
        cli_say(EXIT_FAILED, "%s lacks %zu of the %zu images in %s, such as `%s`",
                job->options.images, d->image_count - job->pipeline.inputs.count, d->image_count,
                d->path, missing->file);
    return job->pipeline.inputs.count ? EXIT_DONE : EXIT_FAILED;
}

static int run_model(eval_job *job) {
    if (isnan(job->options.conf)) job->options.conf = LOWEST_SCORE;
    CLI_TRY(queue_images(job));
    CLI_TRY(cli_pipeline_open(&job->pipeline, &job->options));
    cli_classes classes = {.model = job->pipeline.devices->detector.model,
                           .count = job->pipeline.devices->detector.model_info.class_count};
    CLI_TRY(eval_map_classes(&job->dataset, &classes, &job->categories));
    cli_pipeline_run(&job->pipeline, &(cli_consumer){take, .context = job});
    return cli_should_stop() ? EXIT_FAILED
                             : EXIT_DONE; /* Otherwise the images that failed are counted. */
}

static int read_results(eval_job *job) {
    eval_dataset *d = &job->dataset;
    for (eval_image *image = d->images; d->is_yolo && image < d->images + d->image_count; image++) {
        besra_error error;
        image->is_left_out =
            !media_image_measure(image->path, &image->width, &image->height, &error);
        if (image->is_left_out) cli_say(EXIT_FAILED, "%s", error.message);
    }
    return eval_read_results(job->options.results, d);
}

static int present(eval_job *job) {
    const cli_options *options = &job->options;
    cli_text text = {0};
    (options->json ? eval_add_json : eval_add_table)(&job->dataset, &job->scores, &text);
    fputs(text.data, stdout);
    int status = EXIT_DONE;
    if (options->report) {
        text.size = 0;
        eval_add_html(&job->dataset, &job->scores,
                      options->results ? options->results : options->model, &text);
        besra_error error;
        status = media_file_write(options->report,
                                  (media_bytes){(const uint8_t *)text.data, text.size}, &error)
                     ? cli_say(EXIT_DONE, "saved %s", options->report)
                     : cli_say(EXIT_FAILED, "%s", error.message);
    }
    free(text.data);
    return status;
}

static int check_report_path(eval_job *job) {
    cli_guard guard = {&job->options, &job->listed};
    int status =
        cli_has_extension(job->options.report, ".txt")
            ? cli_say(EXIT_USAGE, "--report writes a web page; expected a name such as report.html")
            : cli_prepare_output(&guard, "--report", job->options.report);
    cli_guard_free(&guard);
    return status;
}

static int evaluate(eval_job *job) {
    const cli_options *options = &job->options;
    if (!options->labels)
        return cli_say(EXIT_USAGE,
                       "--labels is missing: a COCO .json file, or a folder of YOLO .txt files");
    if (!options->model == !options->results)
        return cli_say(EXIT_USAGE, "eval needs either -m MODEL or --results FILE");
    if (options->results && (!isnan(options->conf) || !isnan(options->iou) ||
                             options->max_det >= 0 || options->classes))
        return cli_say(
            EXIT_USAGE,
            "--results are scored as they are; --conf, --iou, --max-det and --classes need -m");
    CLI_TRY(read_labels(job));
    eval_dataset *d = &job->dataset;
    if (!d->object_count)
        return cli_say(EXIT_FAILED, "%s: marks no objects, so there is nothing to score", d->path);
    if (options->report) CLI_TRY(check_report_path(job));
    CLI_TRY(options->results ? read_results(job) : run_model(job));
    if (d->is_yolo) eval_scale_yolo_boxes(d);
    eval_score(d, &job->scores);
    if (!job->scores.images) return cli_say(EXIT_FAILED, "no image could be used");
    CLI_TRY(present(job));
    if (job->scores.images == d->image_count) return EXIT_DONE;
    return cli_say(EXIT_FAILED,
                   "these figures leave out the %zu of %zu images that could not be used",
                   d->image_count - job->scores.images, d->image_count);
}

int cli_eval(const cli_options *options) {
    eval_job job = {.options = *options};
    int status = evaluate(&job);
    eval_scores_free(&job.scores);
    eval_dataset_free(&job.dataset);
    cli_inputs_free(&job.listed);
    free(job.images), free(job.categories);
    cli_pipeline_close(&job.pipeline);
    return status;
}
