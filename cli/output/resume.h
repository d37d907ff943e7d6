/* How far a job with --output has come, kept beside that file as FILE.resume. */
#ifndef CLI_OUTPUT_RESUME_H
#define CLI_OUTPUT_RESUME_H

#include "cli/options.h"

typedef struct {
    uint64_t settings;        /* A hash of the options that shape the results. */
    uint64_t inputs, sources; /* How many are done, and a hash of their paths. */
    uint64_t bytes, entries, failures;
} cli_checkpoint;

/* Start from zeros. */
typedef struct {
    char *path;
    int file;
    bool is_open;
} cli_resume_file;

/* For --resume. A job that has not begun gives zeros. Returns an exit status. */
int cli_resume_read(const cli_options *options, cli_checkpoint *checkpoint);
/* Where the file cannot be made, the job runs without, unless --resume asks for it. */
int cli_resume_open(cli_resume_file *file, const cli_options *options,
                    const cli_checkpoint *checkpoint);
bool cli_resume_write(const cli_resume_file *file, const cli_checkpoint *checkpoint);
void cli_resume_close(cli_resume_file *file, bool keeps);

#endif
