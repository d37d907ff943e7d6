#include "cli/output/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/options.h"
#include "cli/stop.h"

int cli_sink_open(cli_sink *sink, const char *path, uint64_t kept, const char *closing) {
    *sink = (cli_sink){path, closing,
                       path ? open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : STDOUT_FILENO,
                       .written = kept};
    struct stat found = {0};
    sink->is_own_file = path && fstat(sink->file, &found) == 0 && S_ISREG(found.st_mode);
    /* Truncating a new file too would make ext4 write it out at closing, for seconds. */
    if (sink->file < 0 ||
        (sink->is_own_file && found.st_size > 0 &&
         (ftruncate(sink->file, (off_t)kept) != 0 || lseek(sink->file, 0, SEEK_END) < 0)))
        return cli_say(EXIT_FAILED, "%s: cannot be written: %s", path, strerror(errno));
    sink->is_open = true, sink->is_terminal = isatty(sink->file);
    return EXIT_DONE;
}

void cli_sink_mark_end(cli_sink *sink) {
    CLI_PUSH(sink->ends, sink->end_count, sink->pending.size);
}

/* Returns how much was written. */
static size_t write_all(int file, const char *data, size_t size) {
    size_t done = 0;
    while (done < size) {
        ssize_t more = write(file, data + done, size - done);
        if (more < 0 && errno == EAGAIN)
            poll(&(struct pollfd){file, POLLOUT}, 1, -1);
        else if (more < 0 && errno != EINTR)
            break;
        if (more > 0) done += (size_t)more;
    }
    return done;
}

/* Takes back the record that was cut, and as many more as the closing needs room for. */
static void give_up(cli_sink *sink, size_t done) {
    int fault = errno;
    size_t whole = 0, closing = strlen(sink->closing);
    for (size_t i = 0; i < sink->end_count && sink->ends[i] + closing <= done; i++)
        whole = sink->ends[i];
    off_t end = lseek(sink->file, -(off_t)(done - whole), SEEK_CUR);
    if (done + sink->written > 0 && end >= 0 && (done || sink->is_own_file) &&
        ftruncate(sink->file, end) == 0 && end > 0)
        write_all(sink->file, sink->closing, closing);
    sink->has_failed = true;
    if (fault == EPIPE)
        cli_stop_as_if_signalled(SIGPIPE);
    else
        cli_say(EXIT_FAILED, "the results could not be written%s%s: %s", sink->path ? " to " : "",
                sink->path ? sink->path : "", strerror(fault));
    cli_stop();
}

/* A file of our own is closed after every write, to be valid even if the process is killed. */
static bool flush(cli_sink *sink, bool is_last) {
    size_t size = sink->pending.size;
    if (sink->has_failed || (!size && !is_last)) return !sink->has_failed;
    cli_text_add(&sink->pending, is_last || sink->is_own_file ? sink->closing : "");
    if (sink->is_terminal) cli_hide_progress();
    size_t done = write_all(sink->file, sink->pending.data, sink->pending.size);
    if (done < sink->pending.size) return give_up(sink, done), false;
    if (sink->is_own_file && done > size) lseek(sink->file, -(off_t)(done - size), SEEK_CUR);
    sink->written += size;
    sink->pending.size = sink->end_count = 0;
    return true;
}

bool cli_sink_flush(cli_sink *sink) { return flush(sink, false); }

bool cli_sink_close(cli_sink *sink) {
    bool done = !sink->is_open || flush(sink, true);
    if (sink->is_open && sink->path && close(sink->file) != 0 && done)
        done = !cli_say(EXIT_FAILED, "%s: cannot be written: %s", sink->path, strerror(errno));
    free(sink->pending.data), free(sink->ends);
    return done;
}
