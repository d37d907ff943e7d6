/* A pipeline as the options describe it, with its failures, progress bar and summary shown. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include <besra/kit/pipeline.h>

#include "cli/load.h"
#include "cli/signals.h"

/* Start from zeros but for the options, and close it whether the rest fails or not. Functions that
 * return an int give an exit status, and have printed what is wrong. */
typedef struct {
    const cli_options *options;
    bool needs_pixels, needs_sound;
    const besra_tracker_options *tracking; /* Or NULL. */
    size_t first_source;
    bool expects_truncation; /* Only the summary then tells of frames that --max-det cut short. */

    /* Its model, which may be loaded beforehand, and its first engine's info. */
    cli_detector detector;
    besra_pipeline *pipeline;
    besra_sources_info sources;
    bool has_failed;
} cli_job;

/* Lists the command's arguments. Destroy *sources either way. */
int cli_list_sources(const cli_options *options, besra_sources **sources);

/* The sources must outlive the job. */
int cli_job_open(cli_job *job, const besra_sources *sources);
/* NULL at the end, or once the job has stopped. Before it waits, it calls catch_up, if that is not
 * NULL, which returns an exit status; a failure stops the job. */
const besra_item *cli_job_next(cli_job *job, int (*catch_up)(void *context), void *context);
/* Prints the summary. It fails if any item did, or if the job did not reach its end. */
int cli_job_finish(cli_job *job);
/* If a signal was caught, the process ends here, without waiting for the engines. */
void cli_job_close(cli_job *job);

#endif
