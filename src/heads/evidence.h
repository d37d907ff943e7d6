/* All that tracing shows of a model's outputs, before any family is considered. */
#ifndef BESRA_HEADS_EVIDENCE_H
#define BESRA_HEADS_EVIDENCE_H

#include "heads/blocks.h"
#include "heads/selection.h"

typedef struct {
    besra_formula *formula;
    besra_tables all_tables; /* Of the outputs. */
    besra_tables tables;     /* The same, without the prototypes below. */
    const char *problem;     /* Why no family can read boxes that are decoded or picked; or NULL. */

    /* Boxes that the graph decodes: one for each table that has them, and NULL with a problem. */
    const besra_decoded *decoded;
    int decoded_count;
    int box_output_count; /* The outputs that a row's box and scores are spread over. */
    bool has_auxiliary;   /* A second head, which served training and is left out. */

    /* With a tail that picks among them, `decoded` has the candidates; or on the host the picked.
     */
    bool picks, picks_on_host, decodes_after_picking;
    besra_selection_rule rule;
    besra_final_rows final_rows;
    int64_t final_class_count;

    /* Otherwise: one for each table. */
    const besra_blocks *blocks;
    const besra_table *prototypes; /* Of masks; or NULL. */
    int decoded_keypoint_width;    /* Not 0 if the graph decodes those, though not its boxes. */
    int level_count;               /* 0 unless every table goes through whole maps. */
    int64_t anchors;               /* For each cell; 0 if the levels differ. */
} besra_evidence;

/* Where the outputs are flat lists, `row_count` says how to fold them; otherwise it is 0. */
besra_evidence besra_gather_evidence(besra_builder *b, const besra_hints *hints, int64_t row_count);

#endif
