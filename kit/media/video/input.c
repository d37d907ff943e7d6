#include "media/video/input.h"

#include <fcntl.h>
#include <libavutil/opt.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/observer.h"
#include "media/picture.h"

enum { BLOCK_BYTES = 1 << 16 };

static besra_status create(media_session *session, int file, media_input **out,
                           besra_error *error) {
    if (!(*out = calloc(1, sizeof **out))) return BESRA_OUT_OF_MEMORY(error);
    (*out)->session = session;
    (*out)->file = file;
    (*out)->info.size = -1;
    return BESRA_OK;
}

static besra_status fail_with_errno(const char *words, besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_IO, "%s%s", words, strerror(errno));
}

besra_status media_input_open_file(media_session *session, const char *path, media_input **out,
                                   besra_error *error) {
    BESRA_TRY(create(session, -1, out, error));
    media_input *input = *out;
    /* Without O_NONBLOCK, a named pipe with no writer could not be cancelled. */
    input->file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (input->file < 0) return fail_with_errno("", error);
    input->owns_file = true;
    input->info.can_seek = lseek(input->file, 0, SEEK_CUR) == 0;
    return BESRA_OK;
}

static besra_status reserve(media_input *input, size_t capacity, besra_error *error) {
    if (capacity <= input->start_capacity) return BESRA_OK;
    capacity = FFMAX(capacity, 2 * input->start_capacity);
    uint8_t *larger = realloc(input->start, capacity);
    if (!larger) return BESRA_OUT_OF_MEMORY(error);
    input->start = larger;
    input->start_capacity = capacity;
    return BESRA_OK;
}

besra_status media_input_open_pipe(media_session *session, int pipe, besra_bytes start,
                                   media_input **out, besra_error *error) {
    BESRA_TRY(create(session, pipe, out, error));
    BESRA_TRY(reserve(*out, start.size + 1, error));
    if (start.size) memcpy((*out)->start, start.data, start.size);
    (*out)->start_size = start.size;
    return BESRA_OK;
}

besra_status media_input_open_http(media_session *session, const char *address, int64_t first,
                                   int64_t end, media_input **out, besra_error *error) {
    BESRA_TRY(create(session, -1, out, error));
    return media_http_open(session, address, first, end, &(*out)->http, &(*out)->info, error);
}

void media_input_close(media_input *input) {
    if (!input) return;
    media_ffmpeg_free_io(&input->io);
    media_http_close(input->http);
    if (input->owns_file) close(input->file);
    media_continuity_free(&input->continuity);
    free(input->start);
    free(input);
}

static besra_status read_file(media_input *input, int64_t position, uint8_t *to, size_t *size,
                              besra_error *error) {
    for (;;) {
        BESRA_TRY(media_session_check(input->session, error));
        struct pollfd readable = {.fd = input->file, .events = POLLIN};
        if (!input->info.can_seek && poll(&readable, 1, KIT_CANCEL_POLL_MS) <= 0) continue;
        ssize_t count = input->info.can_seek ? pread(input->file, to, *size, position)
                                             : read(input->file, to, *size);
        if (count >= 0) {
            *size = (size_t)count;
            return BESRA_OK;
        }
        if (errno != EINTR && errno != EAGAIN) return fail_with_errno("", error);
    }
}

/* *size is the capacity, and then the number of bytes read: 0 at the end. */
static besra_status read_at(media_input *input, int64_t position, uint8_t *to, size_t *size,
                            besra_error *error) {
    static const char playlist[] = "#EXTM3U";
    if (position < (int64_t)input->start_size) {
        *size = FFMIN(*size, input->start_size - (size_t)position);
        memcpy(to, input->start + position, *size);
        return BESRA_OK;
    }
    if (input->start_is_all) {
        *size = 0;
        return BESRA_OK;
    }
    BESRA_TRY(input->file < 0 ? media_http_read(input->http, position, to, size, error)
                              : read_file(input, position, to, size, error));
    /* A playlist that is served again and again without new segments has stalled too. */
    if (position == 0)
        input->is_playlist = *size >= strlen(playlist) && !memcmp(to, playlist, strlen(playlist));
    if (!input->is_playlist) media_session_reset_timeout(input->session);
    return BESRA_OK;
}

besra_status media_input_peek(media_input *input, size_t size, besra_error *error) {
    while (input->start_size < size && !input->start_is_all) {
        if (input->start_size >= MEDIA_MAX_FILE_BYTES)
            return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "it is over the limit of %zu bytes",
                              MEDIA_MAX_FILE_BYTES);
        size_t count = BLOCK_BYTES;
        BESRA_TRY(reserve(input, input->start_size + count, error));
        BESRA_TRY(read_at(input, (int64_t)input->start_size, input->start + input->start_size,
                          &count, error));
        input->start_size += count;
        input->start_is_all = count == 0;
    }
    return BESRA_OK;
}

besra_bytes media_input_start(const media_input *input) {
    return (besra_bytes){.data = input->start, .size = input->start_size};
}

static besra_status copy_to(media_input *input, int file, besra_error *error) {
    uint8_t block[BLOCK_BYTES];
    for (int64_t position = 0;;) {
        size_t size = sizeof block;
        BESRA_TRY(read_at(input, position, block, &size, error));
        if (!size) return BESRA_OK;
        errno = ENOSPC; /* What a short write means. */
        if (write(file, block, size) != (ssize_t)size)
            return fail_with_errno("its temporary copy cannot be written; check TMPDIR: ", error);
        position += (int64_t)size;
    }
}

besra_status media_input_make_seekable(media_input *input, besra_error *error) {
    if (input->info.can_seek) return BESRA_OK;
    const char *folder = getenv("TMPDIR");
    char path[FILENAME_MAX];
    snprintf(path, sizeof path, "%s/besra-XXXXXX", folder && *folder ? folder : P_tmpdir);
    int copy = mkostemp(path, O_CLOEXEC);
    if (copy < 0)
        return fail_with_errno("its temporary copy cannot be made; check TMPDIR: ", error);
    unlink(path);
    besra_status status = copy_to(input, copy, error);
    if (input->owns_file) close(input->file);
    input->file = copy;
    input->owns_file = true;
    input->info.can_seek = true;
    return status;
}

static int read_for_ffmpeg(void *context, uint8_t *to, int capacity) {
    media_input *input = context;
    besra_error error;
    size_t size = (size_t)capacity;
    besra_status status = read_at(input, input->position, to, &size, &error);
    if (status == BESRA_OK)
        status = media_continuity_scan(&input->continuity, input->position,
                                       (besra_bytes){.data = to, .size = size}, &error);
    media_session_note(input->session, status, &error);
    if (status != BESRA_OK) return AVERROR(EIO);
    input->position += (int64_t)size;
    return size ? (int)size : AVERROR_EOF;
}

static int64_t size_of(const media_input *input) {
    struct stat found;
    if (input->file >= 0 && input->info.can_seek && fstat(input->file, &found) == 0)
        return found.st_size;
    return input->info.size >= 0 ? input->info.size : AVERROR(ENOSYS);
}

/* FFmpeg makes every other kind of seek into one of these two. */
static int64_t seek_for_ffmpeg(void *context, int64_t offset, int whence) {
    media_input *input = context;
    if (whence & AVSEEK_SIZE) return size_of(input);
    if (!input->info.can_seek || (whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0)
        return AVERROR(ESPIPE);
    input->position = offset;
    return offset;
}

static void *next_child(void *io, void *previous) {
    return previous ? NULL : ((AVIOContext *)io)->opaque;
}

static const char *name_item(void *item) { return (*(const AVClass **)item)->class_name; }

/* What FFmpeg's demuxers ask of its own HTTP protocol. */
static const AVOption input_options[] = {
    {.name = "location",
     .offset = offsetof(media_input, info.location),
     .type = AV_OPT_TYPE_STRING},
    {.name = "mime_type",
     .offset = offsetof(media_input, info.mime_type),
     .type = AV_OPT_TYPE_STRING},
    {0},
};
static const AVClass input_class = {.class_name = "besra input",
                                    .item_name = name_item,
                                    .option = input_options,
                                    .version = LIBAVUTIL_VERSION_INT};
static const AVClass io_class = {.class_name = "besra I/O",
                                 .item_name = name_item,
                                 .version = LIBAVUTIL_VERSION_INT,
                                 .child_next = next_child};

besra_status media_input_create_io(media_input *input, besra_error *error) {
    uint8_t *buffer = ffmpeg.av_malloc(BLOCK_BYTES);
    if (buffer)
        input->io = ffmpeg.avio_alloc_context(buffer, BLOCK_BYTES, 0, input, read_for_ffmpeg, NULL,
                                              seek_for_ffmpeg);
    if (!input->io) {
        ffmpeg.av_freep(&buffer);
        return BESRA_OUT_OF_MEMORY(error);
    }
    input->io->seekable = input->info.can_seek ? AVIO_SEEKABLE_NORMAL : 0;
    if (input->http) {
        input->av_class = &input_class;
        input->io->av_class = &io_class;
    }
    return BESRA_OK;
}

media_input *media_input_of_io(const AVIOContext *io) {
    return io && io->read_packet == read_for_ffmpeg ? io->opaque : NULL;
}
