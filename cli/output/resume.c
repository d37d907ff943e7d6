#include "cli/output/resume.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/memory.h"

#define HEADING "besra-resume 1\n"
#define START_AGAIN "; to start again, leave out --resume"

/* The heading, then each field as a line of 16 hex digits. Being always the same size, it can be
 * written over in place, which needs no space on a full disk. */
enum {
    FIELDS = sizeof(cli_checkpoint) / sizeof(uint64_t),
    LINE = 17,
    SIZE = sizeof HEADING - 1 + (size_t)FIELDS * LINE
};

static bool parse(const char *text, cli_checkpoint *checkpoint) {
    uint64_t fields[FIELDS];
    if (strlen(text) != SIZE || strncmp(text, HEADING, strlen(HEADING)) != 0) return false;
    for (size_t i = 0; i < FIELDS; i++) {
        const char *line = text + strlen(HEADING) + i * LINE;
        if (strspn(line, "0123456789abcdef") != LINE - 1) return false;
        fields[i] = strtoull(line, NULL, 16);
    }
    memcpy(checkpoint, fields, sizeof fields);
    return true;
}

static int read_checkpoint(const cli_options *options, const char *path,
                           cli_checkpoint *checkpoint) {
    struct stat output = {0};
    stat(options->output, &output);
    FILE *file = fopen(path, "re");
    if (!file && !output.st_size) return EXIT_DONE;
    if (!file)
        return cli_say(EXIT_FAILED,
                       "%s has results, but there is no %s to resume from, so its job probably "
                       "ended" START_AGAIN,
                       options->output, path);
    char text[SIZE + 2];
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    if (!parse(text, checkpoint))
        return cli_say(EXIT_FAILED, "%s: is damaged, or from another version of Besra" START_AGAIN,
                       path);
    if (checkpoint->settings != options->signature)
        return cli_say(EXIT_FAILED,
                       "%s was begun with other options; give the same ones" START_AGAIN,
                       options->output);
    if ((uint64_t)output.st_size < checkpoint->bytes)
        return cli_say(EXIT_FAILED,
                       "%s has %lld bytes; expected the %" PRIu64 " that were written" START_AGAIN,
                       options->output, (long long)output.st_size, checkpoint->bytes);
    return EXIT_DONE;
}

int cli_resume_read(const cli_options *options, cli_checkpoint *checkpoint) {
    char *path = cli_format("%s.resume", options->output);
    int status = read_checkpoint(options, path, checkpoint);
    free(path);
    return status;
}

int cli_resume_open(cli_resume_file *file, const cli_options *options,
                    const cli_checkpoint *checkpoint) {
    file->path = cli_format("%s.resume", options->output);
    file->file = open(file->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (file->file >= 0 && flock(file->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(file->file);
        return cli_say(EXIT_FAILED, "%s is being written by another job", options->output);
    }
    file->is_open = file->file >= 0;
    if (file->is_open && cli_resume_write(file, checkpoint) && ftruncate(file->file, SIZE) == 0)
        return EXIT_DONE;
    int status = options->resume ? cli_say(EXIT_FAILED, "%s: cannot be written: %s", file->path,
                                           strerror(errno))
                                 : EXIT_DONE;
    cli_resume_close(file, checkpoint->inputs > 0);
    return status;
}

bool cli_resume_write(const cli_resume_file *file, const cli_checkpoint *checkpoint) {
    uint64_t fields[FIELDS];
    char text[SIZE + 1] = HEADING;
    memcpy(fields, checkpoint, sizeof fields);
    for (size_t i = 0; i < FIELDS; i++)
        snprintf(text + strlen(HEADING) + i * LINE, LINE + 1, "%016" PRIx64 "\n", fields[i]);
    return file->is_open && pwrite(file->file, text, SIZE, 0) == SIZE;
}

void cli_resume_close(cli_resume_file *file, bool keeps) {
    if (file->is_open && !keeps) unlink(file->path);
    if (file->is_open) close(file->file);
    free(file->path);
    *file = (cli_resume_file){0};
}
