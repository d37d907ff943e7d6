/* Masks as COCO has them: runs of pixels down the columns of a picture. */
#ifndef KIT_FORMATS_LABELS_RUNS_H
#define KIT_FORMATS_LABELS_RUNS_H

#include "base/error.h"
#include "base/region.h"

typedef struct {
    uint32_t width, height; /* Of the picture. */
    /* Where each run of set pixels begins and ends, rising. A pixel's place is x * height + y. */
    const uint32_t *edges;
    size_t edge_count;
    uint64_t area;
} kit_runs;

/* Lists of x and y, one after another. */
typedef struct {
    const double *numbers;
    const size_t *ends; /* Of each polygon, in `numbers`. */
    size_t count;
} kit_polygons;

/* These complete `runs`, which has its width and height. Its edges go to the region. */

/* The lengths of the runs, with clear pixels first. */
besra_status kit_runs_from_counts(besra_region *region, const double *counts, size_t count,
                                  kit_runs *runs, besra_error *error);
/* The same, in COCO's compressed text. */
besra_status kit_runs_from_text(besra_region *region, const char *text, kit_runs *runs,
                                besra_error *error);
/* Their union, with exactly the pixels that pycocotools fills. */
besra_status kit_runs_from_polygons(besra_region *region, kit_polygons polygons, kit_runs *runs,
                                    besra_error *error);

/* How many pixels are set in both. */
uint64_t kit_runs_intersection(const kit_runs *a, const kit_runs *b);
/* x, y, width and height. */
void kit_runs_box(const kit_runs *runs, double box[4]);

#endif
