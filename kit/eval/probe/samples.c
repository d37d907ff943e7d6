#include "eval/probe/samples.h"

#include <besra/kit/video.h>
#include <stdlib.h>

#include "base/observer.h"
#include "base/portable.h"
#include "eval/selection.h"
#include "media/picture.h"

/* Larger pictures are kept smaller. Few networks see more. */
enum { MAX_SIDE = 1600 };
/* Frames of one scene would repeat one piece of evidence, and make chance look like proof. Their
 * thumbnails differ by less than this share of their own contrast. */
enum { THUMBNAIL_SIDE = 16, THUMBNAIL_BYTES = THUMBNAIL_SIDE * THUMBNAIL_SIDE * MEDIA_RGB_BYTES };
static const double LEAST_DIFFERENCE = 0.5;

static bool look_alike(const uint8_t *a, const uint8_t *b) {
    double mean = 0;
    for (size_t i = 0; i < THUMBNAIL_BYTES; i++) mean += a[i] / (double)THUMBNAIL_BYTES;
    double contrast = 0;
    double difference = 0;
    for (size_t i = 0; i < THUMBNAIL_BYTES; i++) {
        contrast += fabs(a[i] - mean);
        difference += abs(a[i] - b[i]);
    }
    return difference <= LEAST_DIFFERENCE * contrast;
}

static besra_status keep(kit_samples *samples, const besra_picture *whole, besra_error *error) {
    besra_picture *thumbnail = &samples->thumbnails[samples->count];
    BESRA_TRY(besra_picture_scale(whole, THUMBNAIL_SIDE, THUMBNAIL_SIDE, thumbnail, error));
    for (size_t i = 0; i < samples->count; i++) {
        if (!look_alike(thumbnail->pixels, samples->thumbnails[i].pixels)) continue;
        samples->repeated++;
        return BESRA_OK;
    }
    int64_t factor = besra_ceil_div(BESRA_MAX(whole->width, whole->height), MAX_SIDE);
    return besra_picture_scale(whole, (uint32_t)besra_ceil_div(whole->width, factor),
                               (uint32_t)besra_ceil_div(whole->height, factor),
                               &samples->pictures[samples->count++], error);
}

static besra_status read_picture(kit_samples *samples, const char *path,
                                 const besra_probe_options *options, besra_error *error) {
    BESRA_TRY(kit_check_cancelled(options->observer, error));
    besra_picture whole = {0};
    besra_error why;
    if (besra_picture_read(path, options->picture, &whole, &why) != BESRA_OK) {
        samples->failed++;
        kit_notice(options->observer, "%s", why.message);
        return BESRA_OK;
    }
    besra_status status = keep(samples, &whole, error);
    besra_picture_free(&whole);
    return status;
}

typedef struct {
    kit_samples *samples;
    const besra_probe_options *options;
} sample_reader;

static besra_status visit_source(void *context, const besra_source *source, besra_error *error) {
    const sample_reader *reader = context;
    if (source->kind == BESRA_SOURCE_PICTURE)
        return read_picture(reader->samples, source->path, reader->options, error);
    reader->samples->failed++;
    char shown[sizeof(besra_error)];
    besra_address_show(source->path, shown, sizeof shown);
    kit_notice(reader->options->observer, "%s: %s", shown,
               source->failure ? source->failure : "is not a picture file, so it is left out");
    return BESRA_OK;
}

besra_status kit_samples_read(kit_samples *samples, besra_sources *sources,
                              const besra_probe_options *options, besra_files *files,
                              besra_error *error) {
    besra_sources_info all;
    besra_sources_get_info(sources, &all, sizeof all);
    size_t wanted = BESRA_MIN(options->max_pictures, all.pictures);
    samples->pictures = calloc(wanted + 1, sizeof *samples->pictures);
    samples->thumbnails = calloc(wanted + 1, sizeof *samples->thumbnails);
    if (!samples->pictures || !samples->thumbnails) return BESRA_OUT_OF_MEMORY(error);
    sample_reader reader = {.samples = samples, .options = options};
    BESRA_TRY(kit_select_pictures(sources, wanted, files, visit_source, &reader, error));
    if (samples->count) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO, "there is no picture to try the model on");
}

void kit_samples_free(kit_samples *samples) {
    for (size_t i = 0; samples->pictures && samples->thumbnails && i <= samples->count; i++) {
        besra_picture_free(&samples->pictures[i]);
        besra_picture_free(&samples->thumbnails[i]);
    }
    free(samples->pictures);
    free(samples->thumbnails);
}
