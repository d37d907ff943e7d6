/* Keeps outputs off the job's inputs, and off each other. */
#ifndef CLI_OUTPUT_GUARD_H
#define CLI_OUTPUT_GUARD_H

#include "cli/input/inputs.h"
#include "cli/options.h"

/* Fill in the first two. */
typedef struct {
    const cli_options *options;
    const cli_inputs *inputs;
    cli_key_set files; /* The inputs, gathered when an output first turns out to exist. */
    cli_key_set claimed;
    bool has_files;
} cli_guard;

/* A list on a pipe may yet name any picture or video that exists, so with one they all may be. */
bool cli_may_be_input(cli_guard *guard, const char *path);
/* For a path that the user chose: refuses an input, and makes its folder. Returns an exit status.
 */
int cli_prepare_output(cli_guard *guard, const char *option, const char *path);
/* FOLDER/STEM.ENDING, or with -2, -3... if that is an input or was claimed before. Free it. */
char *cli_claim_path(cli_guard *guard, const char *folder, const char *stem, size_t stem_length,
                     const char *ending);
void cli_guard_free(cli_guard *guard);

#endif
