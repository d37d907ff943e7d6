#ifndef KIT_EVAL_PROBE_VERDICTS_H
#define KIT_EVAL_PROBE_VERDICTS_H

#include "eval/probe/trial.h"

/* Gives each trial its verdict, and sorts them. Returns besra_probe_info.doubt. */
const char *kit_judge_trials(kit_trial *trials, size_t count, size_t picture_count);

#endif
