/* The files made for each input: --save, --save-labels and --save-crops. */
#ifndef CLI_OUTPUT_SAVE_H
#define CLI_OUTPUT_SAVE_H

#include "cli/output/guard.h"
#include "cli/pipeline/pipeline.h"

typedef struct cli_saved_input cli_saved_input;

/* Start from zeros, and close it whether opening fails or not. */
typedef struct {
    cli_guard *guard;
    cli_classes classes;
    char *pictures, *labels, *crops; /* The folders' real paths, or NULL. */
    cli_saved_input *open;           /* Streams are open side by side. */
    size_t open_count;
    bool has_failed;
} cli_saver;

int cli_saver_open(cli_saver *saver, cli_guard *guard, cli_classes classes);
/* For an input that an earlier run has done, so that the later ones get the names that they would.
 */
void cli_saver_skip(cli_saver *saver, const char *name, bool is_video);
/* Call these in this order for every item. A full disk stops the job. */
void cli_save_before_painting(cli_saver *saver, const cli_item *item);
void cli_save_after_painting(cli_saver *saver, const cli_item *item);
/* False if anything could not be saved. */
bool cli_saver_close(cli_saver *saver);

#endif
