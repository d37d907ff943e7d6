/* The parts of the HTML page. */
#ifndef KIT_EVAL_REPORT_PARTS_H
#define KIT_EVAL_REPORT_PARTS_H

#include <besra/kit/files.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "eval/report/report.h"

typedef struct {
    const kit_dataset *dataset;
    const kit_scores *scores; /* Of the measure that is being written. */
    FILE *out;
    besra_region memory;
    bool is_out_of_memory;
} kit_page;

static inline void kit_put_text(kit_page *p, const char *markup_before, const char *text) {
    fputs(markup_before, p->out);
    char *valid = besra_escape(text, BESRA_ESCAPE_LINE);
    p->is_out_of_memory |= !valid;
    for (const char *at = valid; at && *at; at++) {
        if (strchr("<>&\"'", *at))
            fprintf(p->out, "&#%d;", *at);
        else
            fputc(*at, p->out);
    }
    free(valid);
}

/* Zeroed, or NULL, which the page notes. */
static inline void *kit_page_alloc(kit_page *p, size_t count, size_t size) {
    void *items = besra_region_alloc(&p->memory, count, size);
    p->is_out_of_memory |= !items;
    return items;
}

static inline const char *kit_page_label(const kit_page *p, size_t category) {
    return p->scores->categories[category].accuracy.label;
}

/* What a detection and an object are compared by. */
static inline const char *kit_overlap_name(const kit_page *p) {
    if (p->scores->measure == BESRA_MEASURE_KEYPOINTS) return "OKS";
    return p->scores->measure == BESRA_MEASURE_ORIENTED_BOXES ? "ProbIoU" : "IoU";
}

void kit_put_precision_chart(kit_page *p);
void kit_put_small_precision_chart(kit_page *p, const kit_figures *figures);
void kit_put_confidence_chart(kit_page *p);
void kit_put_mistakes(kit_page *p);
void kit_put_confusion(kit_page *p);
void kit_put_worst_images(kit_page *p);
void kit_put_misclassified_images(kit_page *p);

#endif
