/* besra track */
#include <math.h>
#include <string.h>

#include "cli/signals.h"
#include "cli/tracking.h"

typedef struct {
    cli_tracking tracking;
    besra_files *files;
    besra_draft *draft; /* NULL for standard output. */
} job;

/* main reports a failure of standard output. */
static besra_status write_text(void *context, const char *text, besra_error *error) {
    const job *j = context;
    if (j->draft) return besra_draft_write(j->draft, text, strlen(text), error);
    return fputs(text, stdout) == EOF ? BESRA_ERR_CANCELLED : BESRA_OK;
}

static void tell_of_video(void *context, const besra_record *record) {
    (void)context;
    cli_tell_of_totals(record);
}

static int open_output(job *j, const cli_options *options) {
    if (!options->output || strcmp(options->output, "-") == 0) return EXIT_DONE;
    besra_error error;
    CLI_TRY(cli_check(besra_files_create(options->overwrite, &j->files, &error), &error));
    const char *input = options->arguments.items[0];
    if (strcmp(input, "-") == 0) input = "/dev/stdin";
    CLI_TRY(cli_check(besra_files_protect(j->files, input, &error), &error));
    CLI_TRY(cli_check(besra_files_protect(j->files, options->places_file, &error), &error));
    return cli_check(
        besra_draft_create(j->files, options->output, BESRA_PATH_GIVEN, &j->draft, &error), &error);
}

static int track(job *j, const cli_options *options) {
    if (options->fps == 0) return cli_say(EXIT_USAGE, "--fps is 0; expected frames a second");
    CLI_TRY(cli_tracking_prepare(options, &j->tracking));
    CLI_TRY(open_output(j, options));
    besra_track_file_options tracking;
    besra_track_file_options_init(&tracking, sizeof tracking);
    enum { MOT_CHOICE = 2 };
    if (options->format == MOT_CHOICE) tracking.format = BESRA_FORMAT_MOT;
    if (!isnan(options->fps)) tracking.frame_rate = options->fps;
    tracking.tracker = &j->tracking.options;
    tracking.write = write_text;
    tracking.video_ended = tell_of_video;
    tracking.context = j;
    tracking.observer = cli_observer();
    besra_error error;
    besra_status status = besra_track_file(options->arguments.items[0], &tracking, &error);
    if (status == BESRA_OK && j->draft) status = besra_draft_commit(j->draft, &error);
    if (status == BESRA_ERR_CANCELLED) return EXIT_FAILED;
    if (status == BESRA_ERR_ARGUMENT) return cli_relay(EXIT_USAGE, error.message);
    return cli_check(status, &error);
}

int cli_track(const cli_options *options) {
    job j = {0};
    int status = track(&j, options);
    besra_draft_destroy(j.draft);
    besra_files_destroy(j.files);
    besra_places_destroy(j.tracking.places);
    return status;
}
