/* Where results go: standard output or a file, in whole records even when the disk fills. */
#ifndef CLI_OUTPUT_SINK_H
#define CLI_OUTPUT_SINK_H

#include <stdbool.h>
#include <stdint.h>

#include "cli/memory.h"

typedef struct {
    const char *path, *closing; /* NULL is standard output. */
    int file;
    bool is_open, is_terminal, is_own_file, has_failed;
    uint64_t written; /* Without the closing. */
    cli_text pending; /* Add a record here, then mark its end. */
    size_t *ends, end_count;
} cli_sink;

/* Keeps the first `kept` bytes of the file. Returns an exit status. */
int cli_sink_open(cli_sink *sink, const char *path, uint64_t kept, const char *closing);
void cli_sink_mark_end(cli_sink *sink);
/* If it fails, it says so and stops the job. */
bool cli_sink_flush(cli_sink *sink);
bool cli_sink_close(cli_sink *sink);

#endif
