/* The scores as text: JSON for programs, and a page for people. Free the text. */
#ifndef KIT_EVAL_REPORT_H
#define KIT_EVAL_REPORT_H

#include "eval/score.h"

/* These give NULL if memory ran out. */
char *kit_report_json(const kit_dataset *dataset, const kit_scores *scores,
                      const besra_evaluation_info *info);
char *kit_report_html(const kit_dataset *dataset, const kit_scores *scores,
                      const besra_evaluation_info *info, const char *subject);

#endif
