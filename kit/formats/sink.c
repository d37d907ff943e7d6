#include "formats/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/ownership.h"
#include "base/portable.h"

/* How long a cancelled job waits for a reader that takes nothing. */
enum { STALL_MS = 500 };

static besra_status start(kit_sink *sink, int file, const char *path, const char *closing,
                          besra_error *error) {
    sink->file = file;
    sink->path = path;
    sink->closing = closing;
    sink->is_open = true;
    struct stat found;
    sink->may_stall = fstat(file, &found) == 0 && !S_ISREG(found.st_mode);
    sink->hasher = besra_hasher_start();
    sink->pending = open_memstream(&sink->buffer, &sink->buffer_size);
    return sink->pending ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status kit_sink_create(kit_sink *sink, besra_files *files, const char *path,
                             const char *closing, besra_error *error) {
    bool is_standard_output = strcmp(path, "-") == 0;
    sink->is_stream = is_standard_output || besra_path_is_stream(path);
    sink->is_in_place = sink->is_stream;
    if (is_standard_output) return start(sink, STDOUT_FILENO, NULL, closing, error);
    BESRA_TRY(besra_draft_create(files, path, BESRA_PATH_GIVEN, &sink->draft, error));
    return start(sink, besra_draft_descriptor(sink->draft), path, closing, error);
}

besra_status kit_sink_reopen(kit_sink *sink, const char *path, const char *closing, uint64_t kept,
                             besra_error *error) {
    int file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0) return besra_cannot_write(path, error);
    BESRA_TRY(start(sink, file, path, closing, error));
    sink->is_in_place = true;
    sink->has_old_tail = true;
    sink->written = kept;
    if (besra_hasher_add_file(&sink->hasher, file, kept)) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO, "%s: cannot be read: %s", path, strerror(errno));
}

size_t kit_sink_pending_size(const kit_sink *sink) {
    return sink->end_count ? sink->ends[sink->end_count - 1] : 0;
}

besra_status kit_sink_end_record(kit_sink *sink, besra_error *error) {
    if (fflush(sink->pending) != 0) return BESRA_OUT_OF_MEMORY(error);
    size_t begin = kit_sink_pending_size(sink);
    if (sink->buffer_size == begin) return BESRA_OK;
    BESRA_TRY(KIT_APPEND(sink->ends, sink->end_count, sink->buffer_size, error));
    if (!sink->is_stream)
        besra_hasher_add(&sink->hasher, sink->buffer + begin, sink->buffer_size - begin);
    return BESRA_OK;
}

static bool wait_for_reader(const kit_sink *sink) {
    struct pollfd wait = {.fd = sink->file, .events = POLLOUT};
    int cancelled_ms = 0;
    while (poll(&wait, 1, KIT_CANCEL_POLL_MS) <= 0) {
        if (kit_is_cancelled(sink->observer)) cancelled_ms += KIT_CANCEL_POLL_MS;
        if (cancelled_ms >= STALL_MS) return false;
    }
    return true;
}

/* A pipe that is ready takes PIPE_BUF bytes whole and at once. So a reader that has stalled cannot
 * keep a cancelled job alive, and finds no record of up to that size cut. */
static size_t write_in_pieces(const kit_sink *sink, size_t size) {
    size_t done = 0, record = 0;
    while (done < size) {
        size_t limit = BESRA_MIN(done + PIPE_BUF, size);
        size_t end = limit;
        for (; record < sink->end_count && sink->ends[record] <= limit; record++)
            if (limit < size) end = sink->ends[record];
        if (!wait_for_reader(sink)) {
            errno = ECANCELED;
            break;
        }
        done += besra_write_all(sink->file, sink->buffer + done, end - done);
        if (done < end) break;
    }
    return done;
}

/* Takes back the record that was cut, and as many more as the closing needs space for. */
static void cut_to_whole_records(kit_sink *sink, size_t done) {
    size_t closing = strlen(sink->closing);
    size_t whole = 0;
    for (size_t i = 0; i < sink->end_count && sink->ends[i] + closing <= done; i++)
        whole = sink->ends[i];
    /* What lies beyond our place in a stream may be another program's. */
    if (sink->is_stream && !done) return;
    off_t end = lseek(sink->file, -(off_t)(done - whole), SEEK_CUR);
    if (end < 0 || ftruncate(sink->file, end) != 0) return;
    sink->written += whole;
    if (sink->written) besra_write_all(sink->file, sink->closing, closing);
}

static besra_status give_up(kit_sink *sink, size_t done, besra_error *error) {
    int cause = errno;
    sink->has_failed = true;
    cut_to_whole_records(sink, done);
    besra_fingerprint content;
    if (!sink->is_stream && sink->is_in_place && besra_fingerprint_file(sink->file, &content))
        besra_ownership_record(sink->file, sink->path, content);
    besra_error_write(error, "the results could not be written%s%s: %s", sink->path ? " to " : "",
                      sink->path ? sink->path : "", strerror(cause));
    errno = cause;
    return cause == ECANCELED ? BESRA_ERR_CANCELLED : BESRA_ERR_IO;
}

besra_status kit_sink_flush(kit_sink *sink, bool is_last, besra_error *error) {
    size_t records = kit_sink_pending_size(sink);
    if (sink->has_failed || (!records && !is_last)) return BESRA_OK;
    const char *closing = is_last || !sink->is_stream ? sink->closing : "";
    if (fseek(sink->pending, (long)records, SEEK_SET) != 0 || fputs(closing, sink->pending) < 0 ||
        fflush(sink->pending) != 0)
        return BESRA_OUT_OF_MEMORY(error);
    size_t size = records + strlen(closing);
    if (!sink->is_stream) lseek(sink->file, (off_t)sink->written, SEEK_SET);
    size_t done = sink->may_stall ? write_in_pieces(sink, size)
                                  : besra_write_all(sink->file, sink->buffer, size);
    if (done < size) return give_up(sink, done, error);
    if (sink->has_old_tail && ftruncate(sink->file, (off_t)(sink->written + size)) != 0)
        return give_up(sink, done, error);
    sink->has_old_tail = false;
    sink->written += records;
    sink->end_count = 0;
    rewind(sink->pending);
    if (sink->is_stream || !sink->is_in_place) return BESRA_OK;
    besra_hasher whole = sink->hasher;
    besra_hasher_add(&whole, closing, strlen(closing));
    besra_ownership_record(sink->file, sink->path, besra_hasher_read(&whole));
    if (is_last && !besra_was_written(sink->file)) return besra_cannot_write(sink->path, error);
    return BESRA_OK;
}

besra_status kit_sink_put_in_place(kit_sink *sink, besra_error *error) {
    besra_status status = besra_draft_commit(sink->draft, error);
    sink->is_in_place = status == BESRA_OK;
    if (status != BESRA_OK) sink->has_failed = true;
    return status;
}

void kit_sink_close(kit_sink *sink) {
    if (sink->is_open && !sink->draft && !sink->is_stream) close(sink->file);
    besra_draft_destroy(sink->draft);
    if (sink->pending) fclose(sink->pending);

    free(sink->buffer);
    free(sink->ends);
}
