/* One way of taking pixels, tried on every picture. */
#ifndef KIT_EVAL_PROBE_TRIAL_H
#define KIT_EVAL_PROBE_TRIAL_H

#include <besra/kit/probe.h>
#include <stdbool.h>

typedef struct {
    besra_trial shown;
    double *confirmed; /* For each picture. */
    double found;      /* What would be confirmed in all, if every box were. */
    bool has_failed;   /* The network overflowed, or the model refuses these settings. */
    besra_picture sheet;
} kit_trial;

/* What all trials share. */
typedef struct {
    const char *model_path;
    besra_model_options loading;
    besra_engine_options compiling;
    const char *device;
    const besra_observer *observer;
    besra_painter *painter;
    besra_picture *pictures;
    size_t picture_count, trial_count;
} kit_trial_setup;

/* The options with the trial's preprocessing, which they point to. */
besra_model_options kit_trial_options(const kit_trial_setup *setup, const besra_trial *trial);
/* Fills in all but the verdict. `number` is for the progress. */
besra_status kit_trial_run(const kit_trial_setup *setup, size_t number, kit_trial *trial,
                           besra_error *error);

#endif
