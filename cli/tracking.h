/* The options of tracking, which `detect` and `track` share, and the totals that both show. */
#ifndef CLI_TRACKING_H
#define CLI_TRACKING_H

#include <besra/kit/tracking.h>

#include "cli/load.h"

typedef struct {
    besra_tracker_options options;
    besra_places *places; /* To destroy, whether preparing fails or not. */
} cli_tracking;

/* Returns an exit status, and has printed what is wrong. */
int cli_tracking_prepare(const cli_options *options, cli_tracking *tracking);
/* On standard error. The record is a video's end. */
void cli_tell_of_totals(const besra_record *record);

#endif
