/* besra calibrate */
#include <besra/kit/files.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/job.h"
#include "cli/json.h"

enum { DEFAULT_MAX_PICTURES = 500 };
#define MAX_KEPT_BYTES ((size_t)1 << 30)

typedef struct {
    char *path;
    besra_picture decoded;
} sample;

typedef struct {
    const cli_options *options;
    cli_detector detector;
    besra_sources *sources;
    besra_files *files;
    besra_draft *draft;
    sample *samples;
    size_t count, kept_bytes;
    besra_picture *passing; /* The last one read, if there was no space to keep it. */
} calibration_job;

static besra_status read_frame(void *context, size_t index, besra_frame *frame,
                               besra_error *error) {
    calibration_job *job = context;
    besra_picture *picture = &job->samples[index].decoded;
    besra_picture_free(job->passing);
    job->passing = NULL;
    if (!picture->pixels) {
        besra_picture_options reading = cli_picture_options(job->options);
        besra_status status =
            besra_picture_read(job->samples[index].path, &reading, picture, error);
        if (status != BESRA_OK) return status;
        size_t size = (size_t)picture->width * picture->height * 3;
        if (job->kept_bytes + size > MAX_KEPT_BYTES)
            job->passing = picture;
        else
            job->kept_bytes += size;
    }
    besra_picture_get_frame(picture, frame, sizeof *frame);
    return BESRA_OK;
}

static void show_progress(void *context, const char *stage, size_t done, size_t total) {
    (void)context;
    cli_show_progress((double)done / (double)total, "%s", stage);
}

/* Takes pictures evenly from all over the list, and protects every file in it. */
static int choose_pictures(calibration_job *job) {
    const cli_options *options = job->options;
    besra_error error;
    CLI_TRY(cli_check(besra_sources_create(NULL, &job->sources, &error), &error));
    CLI_TRY(cli_check(besra_sources_add(job->sources, &options->images, 1, &error), &error));
    besra_sources_info all;
    besra_sources_get_info(job->sources, &all, sizeof all);
    for (size_t i = 0; i < all.list_file_count; i++)
        CLI_TRY(cli_check(besra_files_protect(job->files, all.list_files[i], &error), &error));
    size_t wanted = options->max_images ? (size_t)options->max_images : DEFAULT_MAX_PICTURES;
    if (wanted > all.pictures) wanted = all.pictures;
    job->samples = calloc(wanted + 1, sizeof *job->samples);
    if (!job->samples) return cli_say(EXIT_FAILED, "out of memory");
    int status = EXIT_DONE;
    size_t seen = 0;
    for (size_t i = 0; i < all.count; i++) {
        besra_source source;
        CLI_TRY(
            cli_check(besra_sources_get(job->sources, i, &source, sizeof source, &error), &error));
        CLI_TRY(cli_check(besra_files_protect(job->files, source.path, &error), &error));
        if (source.failure) status = cli_say(EXIT_FAILED, "%s: %s", source.path, source.failure);
        if (source.kind != BESRA_SOURCE_PICTURE) continue;
        bool is_due = seen++ * wanted >= job->count * all.pictures;
        if (!is_due || job->count == wanted) continue;
        job->samples[job->count].path = strdup(source.path);
        if (!job->samples[job->count++].path) return cli_say(EXIT_FAILED, "out of memory");
    }
    return status;
}

static int report(const cli_options *options, const besra_calibration_info *info, size_t count) {
    if (options->json)
        return cli_print_json(
            json_pack("{sf sf si si sI si si}", "agreement", info->agreement, "int8_share",
                      info->int8_share, "layers", (int)info->layer_count, "int8_layers",
                      (int)info->int8_layer_count, "images", (json_int_t)count, "held_out",
                      (int)info->held_out_count, "objects", (int)info->object_count));
    cli_print("pictures   %zu, of which %u were held out, with %u objects\n", count,
              info->held_out_count, info->object_count);
    cli_print("agreement  %.3f with FP32 on those\n", info->agreement);
    cli_print("in INT8    %.1f%% of the multiplies; %u of the %u layers that can be\n",
              100 * info->int8_share, info->int8_layer_count, info->layer_count);
    cli_print("use it as  --precision int8 --calibration %s\n", options->output);
    return EXIT_DONE;
}

/* The core replaces whatever path it is given, so it gets one that is nobody's. */
static int name_scratch_file(char path[PATH_MAX]) {
    const char *folder = getenv("TMPDIR");
    snprintf(path, PATH_MAX, "%s/besra-XXXXXX", folder && *folder ? folder : P_tmpdir);
    int file = mkstemp(path);
    if (file < 0)
        return cli_say(EXIT_FAILED, "%s: cannot be written: %s; set TMPDIR to another folder", path,
                       strerror(errno));
    close(file);
    unlink(path);
    return EXIT_DONE;
}

static int move_to_output(const char *scratch, besra_draft *draft) {
    FILE *file = fopen(scratch, "re");
    if (!file) return cli_say(EXIT_FAILED, "%s: cannot be read: %s", scratch, strerror(errno));
    unlink(scratch);
    besra_error error = {.message = "the new calibration could not be read back"};
    besra_status status = BESRA_OK;
    char block[BUFSIZ];
    for (size_t size; status == BESRA_OK && (size = fread(block, 1, sizeof block, file));)
        status = besra_draft_write(draft, block, size, &error);
    if (ferror(file)) status = BESRA_ERR_IO;
    fclose(file);
    return cli_check(status == BESRA_OK ? besra_draft_commit(draft, &error) : status, &error);
}

static int measure(calibration_job *job, const char *path, besra_calibration_info *info) {
    const cli_options *options = job->options;
    besra_error error;
    if (strcmp(options->device, "auto") == 0 && besra_cuda_check(&error) != BESRA_OK)
        cli_say(EXIT_DONE, "using the CPU, because %s", error.message);
    besra_calibrate_options asked;
    besra_calibrate_options_init(&asked, sizeof asked);
    asked.width = options->size.width;
    asked.height = options->size.height;
    asked.threads = (uint32_t)options->threads;
    if (!isnan(options->agreement)) asked.least_agreement = options->agreement;
    asked.frame_count = job->count;
    asked.read_frame = read_frame;
    asked.show_progress = show_progress;
    asked.context = job;
    besra_status status = besra_calibrate(job->detector.model, options->device, &asked, path, info,
                                          sizeof *info, &error);
    cli_hide_progress();
    return cli_check(status, &error);
}

static int calibrate(calibration_job *job, const cli_options *options) {
    if (!options->images || !options->output)
        return cli_say(EXIT_USAGE,
                       "%s is missing; usage: besra calibrate -m MODEL --images DIR -o FILE",
                       options->images ? "-o" : "--images");
    besra_error error;
    CLI_TRY(cli_check(besra_files_create(options->overwrite, &job->files, &error), &error));
    CLI_TRY(choose_pictures(job));
    CLI_TRY(cli_load_model(options, &job->detector));
    CLI_TRY(cli_check(besra_files_protect_model(job->files, job->detector.model, &error), &error));
    CLI_TRY(cli_check(
        besra_draft_create(job->files, options->output, BESRA_PATH_GIVEN, &job->draft, &error),
        &error));
    char scratch[PATH_MAX];
    besra_calibration_info info;
    CLI_TRY(name_scratch_file(scratch));
    CLI_TRY(measure(job, scratch, &info));
    CLI_TRY(move_to_output(scratch, job->draft));
    return report(options, &info, job->count);
}

int cli_calibrate(const cli_options *options) {
    calibration_job job = {.options = options};
    int status = calibrate(&job, options);
    for (size_t i = 0; i < job.count; i++) {
        free(job.samples[i].path);
        besra_picture_free(&job.samples[i].decoded);
    }
    free(job.samples);
    besra_draft_destroy(job.draft);
    besra_files_destroy(job.files);
    besra_sources_destroy(job.sources);
    cli_close_detector(&job.detector);
    return status;
}
