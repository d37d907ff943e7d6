/* The latest drawn frames, served to a browser as a grid of sources, and to players as Motion JPEG.
 * A slow viewer misses frames, and never holds the job back. */
#ifndef KIT_FORMATS_PREVIEW_H
#define KIT_FORMATS_PREVIEW_H

#include <besra/kit/http.h>
#include <besra/kit/picture.h>
#include <besra/kit/pipeline.h>
#include <stdbool.h>

typedef struct kit_preview kit_preview;

/* `address` is [HOST:]PORT, and `access` may be NULL. The observer is told where to look. */
besra_status kit_preview_create(const char *address, const besra_access *access,
                                const besra_observer *observer, kit_preview **out,
                                besra_error *error);
/* Counts a frame, and returns whether anyone would see it. Each live source has a view; all else
 * shares one. */
bool kit_preview_count(kit_preview *preview, const besra_item *item, const besra_record *record);
/* For an item that would be seen. */
besra_status kit_preview_show(kit_preview *preview, const besra_item *item,
                              const besra_picture *picture, besra_error *error);
void kit_preview_close(kit_preview *preview); /* NULL is allowed. */

#endif
