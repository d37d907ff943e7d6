/* The scores, for people and for programs. */
#ifndef CLI_EVAL_PRESENT_H
#define CLI_EVAL_PRESENT_H

#include "cli/classes.h"
#include "cli/eval/score.h"

/* Its name, or "class 7", which is written to `room`. */
const char *eval_category_label(const eval_category *category, cli_label_room *room);

void eval_add_table(const eval_dataset *dataset, const eval_scores *scores, cli_text *text);
void eval_add_json(const eval_dataset *dataset, const eval_scores *scores, cli_text *text);
/* A page that needs no other file. `subject` is the model or the results file. */
void eval_add_html(const eval_dataset *dataset, const eval_scores *scores, const char *subject,
                   cli_text *text);

#endif
