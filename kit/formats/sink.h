/* Where results go, in whole records even when the disk fills. A stream gets them as they come. A
 * file begins as a draft; once it is put in place it grows there, valid after every write, so that
 * a job which is killed keeps what it has done. */
#ifndef KIT_FORMATS_SINK_H
#define KIT_FORMATS_SINK_H

#include <besra/kit/job.h>
#include <stdio.h>

#include "base/files.h"
#include "base/fingerprint.h"

/* Start from zeros but for the observer, and close it whether opening fails or not. It must not
 * move. */
typedef struct {
    const besra_observer *observer;
    const char *path, *closing;
    besra_draft *draft; /* NULL for a file that is being resumed. */
    int file;
    bool is_open, is_stream, is_in_place, has_failed;
    bool may_stall;      /* It is a pipe, a socket or a terminal. */
    bool has_old_tail;   /* An earlier run wrote beyond what is kept. */
    uint64_t written;    /* Without the closing. */
    besra_hasher hasher; /* Of all records, written or pending. */
    FILE *pending;       /* Print a record here, then end it. */
    char *buffer;
    size_t buffer_size;
    size_t *ends, end_count; /* Of the pending records. */
} kit_sink;

/* "-" is standard output. The strings must outlive the sink. */
besra_status kit_sink_create(kit_sink *sink, besra_files *files, const char *path,
                             const char *closing, besra_error *error);
/* Goes on after the first `kept` bytes of a file. Nothing changes until the first flush. */
besra_status kit_sink_reopen(kit_sink *sink, const char *path, const char *closing, uint64_t kept,
                             besra_error *error);
besra_status kit_sink_end_record(kit_sink *sink, besra_error *error);
size_t kit_sink_pending_size(const kit_sink *sink);
/* After a failure it holds whole records and its closing, and takes no more. */
besra_status kit_sink_flush(kit_sink *sink, bool is_last, besra_error *error);
/* Replaces the earlier results by what has been flushed. */
besra_status kit_sink_put_in_place(kit_sink *sink, besra_error *error);
void kit_sink_close(kit_sink *sink);

#endif
