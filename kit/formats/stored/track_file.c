/* Opens a file of stored detections, and gives it to its reader. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/observer.h"
#include "base/sized.h"
#include "formats/stored/readers.h"

void besra_track_file_options_init(besra_track_file_options *options, size_t size) {
    besra_track_file_options defaults = {0};
    besra_sized_init(options, size, &defaults, sizeof defaults);
}

static besra_status read_options(const besra_track_file_options *given,
                                 besra_track_file_options *options, besra_error *error) {
    BESRA_TRY(besra_sized_read(options, sizeof *options, given, "options", error));
    BESRA_REQUIRE_POINTER(error, options->write);
    if (options->format == BESRA_FORMAT_AUTO) options->format = BESRA_FORMAT_JSONL;
    BESRA_REQUIRE(error,
                  options->format == BESRA_FORMAT_JSONL || options->format == BESRA_FORMAT_MOT,
                  "`format` is %d; expected jsonl or mot", options->format);
    BESRA_REQUIRE(error, options->frame_rate >= 0 && isfinite(options->frame_rate),
                  "`frame_rate` is %g; expected frames a second", options->frame_rate);
    return BESRA_OK;
}

static besra_status track(kit_stored_job *job, besra_error *error) {
    BESRA_TRY(kit_stored_next_line(job, error));
    if (!job->line) return BESRA_OK;
    BESRA_TRY(*job->line == '{' ? kit_track_jsonl(job, error) : kit_track_mot(job, error));
    if (job->has_detections && !job->has_tracks)
        kit_notice(job->options.observer,
                   "%s: no track was confirmed; are the scores above `score_threshold`, "
                   "and the frames less than `lost_seconds` apart?",
                   job->path);
    return BESRA_OK;
}

besra_status besra_track_file(const char *path, const besra_track_file_options *options,
                              besra_error *error) {
    BESRA_REQUIRE_POINTER(error, path);
    BESRA_REQUIRE_POINTER(error, options);
    kit_stored_job job = {.path = path};
    BESRA_TRY(read_options(options, &job.options, error));
    besra_tracker_options tracker;
    besra_tracker_options_init(&tracker, sizeof tracker);
    if (job.options.tracker)
        BESRA_TRY(besra_sized_read(&tracker, sizeof tracker, job.options.tracker,
                                   "besra_tracker_options", error));
    job.lost_seconds = tracker.lost_seconds;
    job.keeps_classes = tracker.keeps_classes;
    job.file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!job.file) return BESRA_FAIL(error, BESRA_ERR_IO, "%s: %s", path, strerror(errno));
    besra_status status = track(&job, error);
    if (job.file != stdin) fclose(job.file);
    free(job.buffer);
    free(job.ids);
    return status;
}
