/* Feeds picture files to besra_calibrate, and stores what it finds. */
#include <besra/kit/calibrate.h>
#include <besra/kit/video.h>
#include <stdlib.h>
#include <string.h>

#include "base/observer.h"
#include "base/portable.h"
#include "base/region.h"
#include "base/sized.h"
#include "eval/selection.h"
#include "media/picture.h"

/* Calibration reads each picture many times, so this much of their pixels is kept. */
#define MAX_KEPT_BYTES ((size_t)1 << 30)

typedef struct {
    const char *path;
    besra_picture decoded;
} sample;

typedef struct {
    besra_calibrate_files_options options;
    besra_region region;
    besra_sources *sources;
    besra_files *files;
    besra_draft *draft;
    sample *samples;
    size_t count, kept_bytes;
    besra_picture *transient; /* The last one read, if there was no space to keep it. */
} calibration_job;

static const besra_calibrate_files_options default_options = {.max_pictures = 500};

void besra_calibrate_files_options_init(besra_calibrate_files_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

static besra_status add_sample(void *context, const besra_source *source, besra_error *error) {
    calibration_job *job = context;
    if (source->failure) {
        char shown[sizeof error->message];
        besra_address_show(source->path, shown, sizeof shown);
        return BESRA_FAIL(error, BESRA_ERR_IO, "%s: %s", shown, source->failure);
    }
    if (source->kind != BESRA_SOURCE_PICTURE) return BESRA_OK;
    const char *path = besra_region_copy(&job->region, source->path, strlen(source->path));
    if (!path) return BESRA_OUT_OF_MEMORY(error);
    job->samples[job->count++].path = path;
    return BESRA_OK;
}

static besra_status choose_samples(calibration_job *job, besra_error *error) {
    BESRA_TRY(besra_sources_create(NULL, &job->sources, error));
    BESRA_TRY(besra_sources_add(job->sources, &job->options.images, 1, error));
    besra_sources_info all;
    besra_sources_get_info(job->sources, &all, sizeof all);
    size_t count = BESRA_MIN(job->options.max_pictures, all.pictures);
    job->samples = BESRA_NEW(&job->region, sample, count);
    if (!job->samples) return BESRA_OUT_OF_MEMORY(error);
    return kit_select_pictures(job->sources, count, job->files, add_sample, job, error);
}

static besra_status read_frame(void *context, size_t index, besra_frame *frame,
                               besra_error *error) {
    calibration_job *job = context;
    BESRA_TRY(kit_check_cancelled(job->options.observer, error));
    besra_picture_free(job->transient);
    job->transient = NULL;
    besra_picture *picture = &job->samples[index].decoded;
    if (!picture->pixels) {
        const char *path = job->samples[index].path;
        BESRA_TRY(besra_picture_read(path, job->options.picture, picture, error));
        size_t size = (size_t)picture->width * picture->height * MEDIA_RGB_BYTES;
        if (job->kept_bytes + size > MAX_KEPT_BYTES)
            job->transient = picture;
        else
            job->kept_bytes += size;
    }
    besra_picture_get_frame(picture, frame, sizeof *frame);
    return BESRA_OK;
}

static void show_progress(void *context, const char *stage, size_t done, size_t total) {
    const calibration_job *job = context;
    kit_progress(job->options.observer, stage, done, total);
}

static besra_status store_text(void *context, const char *text, besra_error *error) {
    const calibration_job *job = context;
    BESRA_TRY(besra_draft_write(job->draft, text, strlen(text), error));
    return besra_draft_commit(job->draft, error);
}

static besra_status calibrate(calibration_job *job, const besra_model *model,
                              besra_calibration_info *info, size_t info_size, besra_error *error) {
    const besra_calibrate_files_options *given = &job->options;
    besra_calibrate_options options;
    besra_calibrate_options_init(&options, sizeof options);
    if (given->calibrate)
        BESRA_TRY(besra_sized_read(&options, sizeof options, given->calibrate, "calibrate", error));
    BESRA_TRY(besra_files_create(given->overwrite != 0, &job->files, error));
    BESRA_TRY(besra_files_protect_model(job->files, model, error));
    BESRA_TRY(choose_samples(job, error));
    BESRA_TRY(besra_draft_create(job->files, given->output, BESRA_PATH_GIVEN, &job->draft, error));
    options.struct_size = sizeof options;
    options.frame_count = job->count;
    options.read_frame = read_frame;
    options.show_progress = show_progress;
    options.store_text = store_text;
    options.context = job;
    return besra_calibrate(model, given->device, &options, given->output, info, info_size, error);
}

besra_status besra_calibrate_files(const besra_model *model,
                                   const besra_calibrate_files_options *options,
                                   besra_calibration_info *info, size_t info_size,
                                   besra_error *error) {
    BESRA_REQUIRE_POINTER(error, model);
    BESRA_REQUIRE_POINTER(error, options);
    calibration_job job = {.options = default_options};
    BESRA_TRY(besra_sized_read(&job.options, sizeof job.options, options, "options", error));
    BESRA_REQUIRE_POINTER(error, job.options.images);
    besra_status status = calibrate(&job, model, info, info_size, error);
    for (size_t i = 0; i < job.count; i++) besra_picture_free(&job.samples[i].decoded);
    besra_draft_destroy(job.draft);
    besra_files_destroy(job.files);
    besra_sources_destroy(job.sources);
    besra_region_free(&job.region);
    return status;
}
