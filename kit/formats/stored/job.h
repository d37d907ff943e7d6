/* What the readers of stored detections share: the file's lines, and a tracker for each video. */
#ifndef KIT_FORMATS_STORED_JOB_H
#define KIT_FORMATS_STORED_JOB_H

#include <besra/kit/tracking.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

typedef struct {
    besra_track_file_options options;
    const char *path;
    FILE *file;
    char *buffer;
    size_t buffer_size;
    char *line; /* The present one, trimmed; NULL at the end. */
    size_t line_number;
    int64_t *ids;
    double lost_seconds;
    bool keeps_classes, has_tracks, has_detections;
} kit_stored_job;

/* Moves to the next line that is not blank. */
besra_status kit_stored_next_line(kit_stored_job *job, besra_error *error);
/* Puts the file and the present line in front of a failure's message. */
besra_status kit_stored_locate(const kit_stored_job *job, besra_status status, besra_error *error);

/* Steps the tracker by a record, whose detections are `detections` and get their voted classes. The
 * record gets the ids and the tracker's state. */
besra_status kit_stored_track(kit_stored_job *job, besra_tracker *tracker, besra_record *record,
                              besra_detection *detections, besra_error *error);
besra_status kit_stored_write(const kit_stored_job *job, const besra_record *record,
                              besra_error *error);
/* Finishes the tracker, and gives its totals. The record has the source and the class names. */
besra_status kit_stored_end_video(const kit_stored_job *job, besra_tracker *tracker,
                                  besra_record record, besra_error *error);

#endif
