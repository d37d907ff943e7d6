/* The scores as text: JSON for programs, and a page for people. Free the text. */
#ifndef KIT_EVAL_REPORT_REPORT_H
#define KIT_EVAL_REPORT_REPORT_H

#include "eval/scores/scores.h"

typedef struct {
    const kit_dataset *dataset;
    const kit_scores *scores; /* For each measure. */
    size_t measure_count;
    const besra_evaluation_info *info;
} kit_report;

/* These give NULL if memory ran out. */
char *kit_report_json(kit_report report);
char *kit_report_html(kit_report report, const char *subject);

/* Whether a category has figures to show. A class map's may be predicted and never labelled. */
static inline bool kit_is_reported(const kit_figures *figures) {
    return figures->accuracy.objects || figures->iou >= 0;
}

#endif
