/* The bilinear resize, and perhaps the ArgMax, that end a semantic network. The engine can sample
 * the small scores for each pixel of the picture instead, so that the large ones are never written.
 */
#ifndef BESRA_HEADS_ENLARGEMENT_H
#define BESRA_HEADS_ENLARGEMENT_H

#include "graph/graph.h"

typedef struct {
    besra_value *scores; /* Before the resize, as [B, classes, h, w]. NULL if there is none. */
    bool aligns_corners;
} besra_enlargement;

/* The map has this height and width, after its channels. It holds scores, or else class ids. */
besra_enlargement besra_find_enlargement(besra_value *map, int64_t height, int64_t width,
                                         bool holds_ids);

#endif
