/* The latest drawn frames, served to a browser as Motion JPEG. A slow viewer misses frames, and
 * never holds the job back. */
#ifndef KIT_FORMATS_PREVIEW_H
#define KIT_FORMATS_PREVIEW_H

#include <besra/kit/picture.h>
#include <besra/kit/pipeline.h>
#include <stdbool.h>

typedef struct kit_preview kit_preview;

/* `address` is [HOST:]PORT. The observer is told where to look. */
besra_status kit_preview_open(const char *address, const besra_observer *observer,
                              kit_preview **out, besra_error *error);
/* Whether anyone would see this item. Each live source has a view; all else shares one. */
bool kit_preview_wants(kit_preview *preview, const besra_item *item);
/* For an item that is wanted. */
besra_status kit_preview_show(kit_preview *preview, const besra_item *item,
                              const besra_picture *picture, besra_error *error);
void kit_preview_close(kit_preview *preview); /* NULL is allowed. */

#endif
