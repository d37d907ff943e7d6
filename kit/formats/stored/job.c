#include "formats/stored/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/observer.h"
#include "base/text.h"

besra_status kit_stored_locate(const kit_stored_job *job, besra_status status, besra_error *error) {
    if (status == BESRA_OK) return status;
    besra_error_prefix(error, "%s:%zu", job->path, job->line_number);
    return status == BESRA_ERR_ARGUMENT ? BESRA_ERR_MALFORMED : status;
}

besra_status kit_stored_next_line(kit_stored_job *job, besra_error *error) {
    job->line = NULL;
    for (ssize_t length; (length = getline(&job->buffer, &job->buffer_size, job->file)) >= 0;) {
        job->line_number++;
        BESRA_TRY(kit_check_cancelled(job->options.observer, error));
        if (strlen(job->buffer) != (size_t)length)
            return BESRA_FAIL(
                error, BESRA_ERR_MALFORMED,
                "%s:%zu: has zero bytes, as UTF-16 and compressed files do; expected text in UTF-8",
                job->path, job->line_number);
        char *end = job->buffer + strcspn(job->buffer, "\r\n");
        if (end[strspn(end, "\r\n")])
            return BESRA_FAIL(
                error, BESRA_ERR_MALFORMED,
                "%s:%zu: has a carriage return inside; expected lines that end in a line feed",
                job->path, job->line_number);
        *end = '\0';
        job->line = besra_text_trim(job->buffer);
        if (*job->line) return BESRA_OK;
    }
    job->line = NULL;
    if (feof(job->file)) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO, "%s: %s", job->path, strerror(errno));
}

besra_status kit_stored_track(kit_stored_job *job, besra_tracker *tracker, besra_record *record,
                              besra_detection *detections, besra_error *error) {
    int64_t *ids = reallocarray(job->ids, record->count + 1, sizeof *ids);
    if (!ids) return BESRA_OUT_OF_MEMORY(error);
    job->ids = ids;
    besra_track_step step = {.struct_size = sizeof step,
                             .time = record->time,
                             .width = record->width,
                             .height = record->height};
    BESRA_TRY(besra_tracker_update(tracker, &step, detections, record->count, ids, error));
    record->detections = detections;
    record->track_ids = ids;
    besra_record_set_tracker(record, tracker);
    for (const besra_track *track = record->tracks; track < record->tracks + record->track_count;
         track++)
        if (track->detection >= 0 && !job->keeps_classes)
            detections[track->detection].class_id = track->class_id;
    job->has_detections |= record->count > 0;
    job->has_tracks |= record->track_count > 0;
    return BESRA_OK;
}

besra_status kit_stored_write(const kit_stored_job *job, const besra_record *record,
                              besra_error *error) {
    char *text;
    BESRA_TRY(besra_record_format(record, job->options.format, &text, error));
    besra_status status = job->options.write(job->options.context, text, error);
    free(text);
    return status;
}

besra_status kit_stored_end_video(const kit_stored_job *job, besra_tracker *tracker,
                                  besra_record record, besra_error *error) {
    BESRA_TRY(besra_tracker_finish(tracker, error));
    record.is_end = true;
    besra_record_set_tracker(&record, tracker);
    BESRA_TRY(kit_stored_write(job, &record, error));
    if (job->options.video_ended) job->options.video_ended(job->options.context, &record);
    return BESRA_OK;
}
