/* --preview: the latest annotated frames, served to a browser as Motion JPEG. A slow viewer misses
 * frames, and never holds the job back. */
#ifndef CLI_OUTPUT_PREVIEW_H
#define CLI_OUTPUT_PREVIEW_H

#include "cli/pipeline/pipeline.h"

typedef struct cli_preview cli_preview;

/* `address` is [HOST:]PORT. Says where to look, and returns an exit status. */
int cli_preview_open(const char *address, cli_preview **preview);
/* Whether anyone would see this item. Each live source has a view of its own; all else shares one.
 */
bool cli_preview_wants(cli_preview *preview, const cli_item *item);
void cli_preview_show(cli_preview *preview, const cli_item *item);
void cli_preview_close(cli_preview *preview); /* NULL is allowed. */

#endif
