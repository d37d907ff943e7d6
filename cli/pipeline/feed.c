/* Takes the inputs in turn. A pipe may hold a picture, a video or a list. */
#include "cli/pipeline/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "cli/input/text_file.h"

enum { PIPE_BLOCK = 1 << 16, TEXT_SAMPLE = 512 };

typedef struct {
    cli_ring *ring;
    size_t next_input;
    cli_stream **streams;
    size_t stream_count;
} feeder;

typedef struct {
    int file, fault;
    cli_text bytes;
} input_pipe;

static void feed_inputs(feeder *f, const cli_inputs *inputs, size_t to_skip);

static cli_work single(feeder *f, const cli_input *input) {
    return (cli_work){{.report.source = input->path,
                       .name = input->name,
                       .input = f->next_input++,
                       .is_first = true,
                       .is_last = true}};
}

static void feed_fault(feeder *f, const cli_input *input, const char *fault) {
    cli_work work = single(f, input);
    work.item.name = "";
    work.item.failure = cli_format("%s: %s", input->path, fault);
    cli_ring_add(f->ring, work);
}

/* False at its end, or when the job stops. */
static bool read_more(input_pipe *in) {
    while (poll(&(struct pollfd){in->file, POLLIN}, 1, CLI_PATIENCE_MS) <= 0)
        if (cli_should_stop()) return false;
    ssize_t size = read(in->file, cli_text_reserve(&in->bytes, PIPE_BLOCK), PIPE_BLOCK);
    if (size < 0) in->fault = errno;
    if (size > 0) in->bytes.size += (size_t)size;
    in->bytes.data[in->bytes.size] = '\0';
    return size > 0;
}

static media_bytes bytes_of(const input_pipe *in) {
    return (media_bytes){(const uint8_t *)in->bytes.data, in->bytes.size};
}

static bool ends_line(char c) { return c == '\r' || c == '\n'; }

static bool is_text(const cli_text *bytes) {
    for (size_t i = 0; i < CLI_MIN(bytes->size, TEXT_SAMPLE); i++)
        if ((uint8_t)bytes->data[i] < ' ' && bytes->data[i] != '\t' && !ends_line(bytes->data[i]))
            return false;
    return bytes->size && strncmp(bytes->data, "YUV4MPEG", 8) != 0 &&
           !media_is_picture((media_bytes){(const uint8_t *)bytes->data, bytes->size});
}

static bool is_utf16(const cli_text *bytes) {
    return bytes->size >= 2 &&
           (memcmp(bytes->data, "\xff\xfe", 2) == 0 || memcmp(bytes->data, "\xfe\xff", 2) == 0);
}

/* Each line is fed as it comes, so that another program can ask and wait for the answer. */
static void feed_lines(feeder *f, input_pipe *in) {
    for (bool is_open = true; !cli_should_stop(); is_open = read_more(in)) {
        size_t whole = in->bytes.size;
        while (is_open && whole && !ends_line(in->bytes.data[whole - 1])) whole--;
        char *lines = cli_format("%.*s", (int)whole, in->bytes.data);
        memmove(in->bytes.data, in->bytes.data + whole, (in->bytes.size -= whole) + 1);
        cli_inputs inputs = {0};
        for (char *cursor = lines, *line; (line = cli_next_line(&cursor));)
            cli_inputs_add_line(&inputs, line, NULL);
        feed_inputs(f, &inputs, 0);
        cli_inputs_free(&inputs);
        free(lines);
        if (!is_open) break;
    }
}

static void feed_piped_video(feeder *f, const cli_input *input, const input_pipe *in) {
    cli_video_feed *feed = cli_video_feed_create(f->ring, input, f->next_input++);
    feed->source.kind = MEDIA_FROM_PIPE, feed->source.pipe = in->file,
    feed->source.pipe_start = bytes_of(in);
    if (cli_video_feed_open(feed)) cli_video_feed_all(feed);
    cli_video_feed_destroy(feed);
}

/* Reads a picture to its end, unless more pictures follow it. */
static bool read_single_picture(input_pipe *in) {
    size_t looked_at = 0;
    do {
        if (in->bytes.size < looked_at + looked_at / 8) continue;
        if (media_is_picture_sequence(bytes_of(in))) return false;
        looked_at = in->bytes.size;
    } while (in->bytes.size < MEDIA_MAX_FILE_BYTES && read_more(in));
    return !media_is_picture_sequence(bytes_of(in));
}

static void feed_open_pipe(feeder *f, const cli_input *input, input_pipe *in) {
    while (in->bytes.size < MEDIA_SIGNATURE_BYTES &&
           !(is_text(&in->bytes) && strchr(in->bytes.data, '\n')) && read_more(in))
        continue;
    if (is_utf16(&in->bytes)) {
        while (read_more(in)) continue;
        cli_text_decode(&in->bytes);
    }
    if (!in->bytes.size) {
        if (!in->fault)
            feed_fault(f, input, "is empty; expected a picture, a video or a list of paths");
    } else if (is_text(&in->bytes)) {
        feed_lines(f, in);
    } else if (media_is_picture(bytes_of(in)) && read_single_picture(in)) {
        cli_work work = single(f, input);
        work.file = (uint8_t *)in->bytes.data, work.file_size = in->bytes.size;
        in->bytes = (cli_text){0};
        cli_ring_add(f->ring, work);
    } else {
        feed_piped_video(f, input, in);
    }
}

static void feed_pipe(feeder *f, cli_input input) {
    bool is_standard = strcmp(input.path, "-") == 0;
    if (is_standard) input.name = "stdin";
    /* Without O_NONBLOCK, a named pipe with no writer would hold out against Ctrl-C. */
    input_pipe in = {is_standard ? STDIN_FILENO
                                 : open(input.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (in.file < 0) in.fault = errno;
    if (in.file >= 0) feed_open_pipe(f, &input, &in);
    if (in.fault) feed_fault(f, &input, strerror(in.fault));
    if (in.file >= 0 && !is_standard) close(in.file);
    free(in.bytes.data);
}

/* Files are read here, to keep their order. Streams are opened side by side. */
static void feed_video(feeder *f, const cli_input *input) {
    cli_video_feed *feed = cli_video_feed_create(f->ring, input, f->next_input++);
    if (input->kind == INPUT_STREAM || input->kind == INPUT_CAMERA ||
        (cli_video_feed_open(feed) && feed->info.is_live)) {
        f->streams = cli_grow(f->streams, f->stream_count, sizeof(cli_stream *));
        f->streams[f->stream_count++] = cli_stream_start(feed);
        return;
    }
    if (feed->video) cli_video_feed_all(feed);
    cli_video_feed_destroy(feed);
}

static void feed_inputs(feeder *f, const cli_inputs *inputs, size_t to_skip) {
    cli_input_cursor cursor = {0};
    for (cli_input input; !cli_should_stop() && cli_inputs_next(inputs, &cursor, &input);) {
        if (to_skip)
            to_skip--;
        else if (input.kind == INPUT_PICTURE)
            cli_ring_add(f->ring, single(f, &input));
        else if (input.kind == INPUT_FAULT)
            feed_fault(f, &input, input.fault);
        else if (input.kind == INPUT_PIPE)
            feed_pipe(f, input);
        else
            feed_video(f, &input);
    }
    free(cursor.path.data);
}

void *cli_feed(void *argument) {
    cli_ring *ring = argument;
    feeder f = {ring};
    feed_inputs(&f, ring->inputs, ring->consumer->inputs_to_skip);
    for (size_t i = 0; i < f.stream_count; i++) cli_stream_finish(f.streams[i]);
    free(f.streams);
    pthread_mutex_lock(&ring->lock);
    ring->has_all_inputs = true;
    pthread_cond_broadcast(&ring->for_decoders);
    cli_ring_wake_workers(ring);
    pthread_mutex_unlock(&ring->lock);
    return NULL;
}
