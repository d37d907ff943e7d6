/* Which layers to keep out of INT8, so that the results agree with FP32's as well as was asked. */
#ifndef BESRA_INT8_LAYER_SEARCH_H
#define BESRA_INT8_LAYER_SEARCH_H

#include "int8/survey.h"

typedef struct {
    const besra_survey *survey;
    besra_calibration *calibration;
    besra_int8_scheme scheme; /* That is being chosen for. */
    const besra_calibrate_options *options;
    /* The agreement of the calibration as it stands. The probes are a few other pictures. */
    besra_status (*measure_held_out)(void *context, double *share);
    besra_status (*measure_probes)(void *context, double *share);
    void *context;
    besra_calibration_info *info; /* Gets the agreement, and how much is in INT8. */
} besra_layer_search;

/* If no choice agrees well enough, it fails with BESRA_ERR_NUMERIC and leaves no layer in INT8. */
besra_status besra_choose_int8_layers(const besra_layer_search *search, besra_error *error);

static inline void besra_calibrate_show_progress(const besra_calibrate_options *options,
                                                 const char *stage, size_t done, size_t total) {
    if (options->show_progress) options->show_progress(options->context, stage, done, total);
}

#endif
