/* A kind of head: how it is told from the others, and how it is read. */
#ifndef BESRA_HEADS_FAMILY_H
#define BESRA_HEADS_FAMILY_H

#include "graph/trace.h"
#include "heads/planes.h"
#include "heads/rows.h"

typedef struct {
    besra_builder *b;
    const besra_hints *hints;
    const besra_settings *settings;
    besra_head *head;
} besra_reading;

/* A kind that is named may have any outputs that it can read. Without a name, it must fit. */
typedef enum { BESRA_MISFIT, BESRA_READABLE, BESRA_FITS } besra_fit;

typedef struct {
    const char *name, *description;
    besra_fit (*fit)(const besra_reading *r);
    void (*read)(const besra_reading *r); /* The head has the defaults below, and is in pixels. */
    const char *preprocessings;           /* As in besra_head. */
    float score_threshold, iou_threshold;
    bool best_class;
} besra_family;

/* Lists that each end with a NULL name. */
extern const besra_family besra_grid_families[], besra_prior_families[], besra_tail_families[],
    besra_query_families[];

/* The output, if it holds real numbers and has this rank; otherwise NULL. */
besra_value *besra_output_of_rank(const besra_hints *hints, int index, int rank);
/* The finest stride of the pyramid that has so many cells, from 2 to 6 levels; or 0. */
int64_t besra_pyramid_of(const besra_hints *hints, int64_t cells, int *levels);
besra_value *besra_without_class(besra_builder *b, besra_value *scores, int64_t class_id);
/* Whether it is a transformer, whose outputs only look like those of other kinds. */
bool besra_has_queries(const besra_reading *r);
void besra_in_fractions(besra_head *head);

#endif
