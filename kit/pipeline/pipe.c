#include "pipeline/pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pipeline/recognise.h"

enum { BLOCK_BYTES = 1 << 16 };

static bool end_with(pipeline_pipe *in, int fault) {
    in->has_ended = true;
    in->fault = fault;
    return false;
}

/* False at its end, or when the job stops. */
static bool read_more(pipeline_pipe *in) {
    if (in->has_ended) return false;
    if (in->capacity - in->size <= BLOCK_BYTES) {
        size_t capacity = in->size + in->size / 2 + BLOCK_BYTES + 1;
        char *larger = realloc(in->bytes, capacity);
        if (!larger) return end_with(in, ENOMEM);
        in->bytes = larger;
        in->capacity = capacity;
        in->bytes[in->size] = '\0';
    }
    struct pollfd waiting = {.fd = in->file, .events = POLLIN};
    while (!pipeline_is_stopping(in->ring)) {
        if (poll(&waiting, 1, KIT_CANCEL_POLL_MS) <= 0) continue;
        ssize_t size = read(in->file, in->bytes + in->size, BLOCK_BYTES);
        if (size < 0 && (errno == EINTR || errno == EAGAIN)) continue;
        if (size <= 0) return end_with(in, size < 0 ? errno : 0);
        in->size += (size_t)size;
        in->bytes[in->size] = '\0';
        return true;
    }
    return end_with(in, 0);
}

static bool is_animation(const pipeline_pipe *in) {
    return besra_picture_recognise(in->bytes, in->size) == BESRA_CONTENT_ANIMATION;
}

/* Pictures back to back may never end, so it looks each time that an eighth more has come. */
static pipeline_pipe_content read_picture(pipeline_pipe *in) {
    size_t looked_at = 0;
    do {
        if (in->size < looked_at + looked_at / 8) continue;
        if (is_animation(in)) return PIPE_VIDEO;
        looked_at = in->size;
    } while (in->size < MEDIA_MAX_FILE_BYTES && read_more(in));
    return is_animation(in) ? PIPE_VIDEO : PIPE_PICTURE;
}

static bool has_line_of_text(const pipeline_pipe *in) {
    return in->size && pipeline_is_text(pipeline_pipe_bytes(in)) && strchr(in->bytes, '\n');
}

pipeline_pipe_content pipeline_pipe_open(pipeline_pipe *in, const pipeline_ring *ring,
                                         const char *path) {
    *in = (pipeline_pipe){.ring = ring, .file = STDIN_FILENO, .is_standard = !strcmp(path, "-")};
    /* Without O_NONBLOCK, a named pipe with no writer would hold out against a cancellation. */
    if (!in->is_standard) in->file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (in->file < 0) end_with(in, errno);
    while (in->size < BESRA_PICTURE_SIGNATURE_BYTES && !has_line_of_text(in) && read_more(in))
        continue;
    if (!in->size) return PIPE_EMPTY;
    if (pipeline_is_text(pipeline_pipe_bytes(in))) return PIPE_LIST;
    if (besra_picture_recognise(in->bytes, in->size) == BESRA_CONTENT_OTHER) return PIPE_VIDEO;
    return read_picture(in);
}

void pipeline_pipe_close(pipeline_pipe *in) {
    if (in->file >= 0 && !in->is_standard) close(in->file);
    free(in->bytes);
}

static size_t whole_lines_length(const pipeline_pipe *in, size_t searched) {
    for (size_t length = in->size; length > searched; length--)
        if (in->bytes[length - 1] == '\n' || in->bytes[length - 1] == '\r') return length;
    return 0;
}

char *pipeline_pipe_take_lines(pipeline_pipe *in) {
    size_t length = whole_lines_length(in, 0);
    while (!length) {
        size_t searched = in->size;
        if (!read_more(in)) break;
        length = whole_lines_length(in, searched);
    }
    if (!length) length = in->size;
    if (!length) return NULL;
    if (memchr(in->bytes, '\0', length)) {
        end_with(in, EILSEQ);
        return NULL;
    }
    char *lines = strndup(in->bytes, length);
    if (!lines) end_with(in, ENOMEM);
    in->size -= length;
    memmove(in->bytes, in->bytes + length, in->size + 1);
    return lines;
}
