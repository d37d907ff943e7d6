/* besra probe */
#include <besra/kit/probe.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/json.h"
#include "cli/load.h"
#include "cli/models.h"
#include "cli/signals.h"

#define DEFAULT_FOLDER "besra-probe"

static const char *const verdicts[] = {[BESRA_VERDICT_CHOSEN] = "chosen",
                                       [BESRA_VERDICT_POSSIBLE] = "possible",
                                       [BESRA_VERDICT_WORSE] = "worse",
                                       [BESRA_VERDICT_BROKEN] = "broken"};
static const char *const resizes[] = {[BESRA_RESIZE_STRETCH] = "stretch",
                                      [BESRA_RESIZE_LETTERBOX] = "letterbox",
                                      [BESRA_RESIZE_LETTERBOX_TOP_LEFT] = "letterbox-top-left",
                                      [BESRA_RESIZE_CENTRE_CROP] = "centre-crop"};

typedef struct {
    const cli_options *options;
    const char *folder; /* Of the contact sheets. */
    char *model_path;
    besra_sources *sources;
    besra_files *files;
    besra_probe *probe;
    besra_probe_info info;
} probe_command;

static besra_trial trial_at(const probe_command *c, size_t index) {
    besra_trial trial;
    besra_probe_get_trial(c->probe, index, &trial, sizeof trial, NULL);
    return trial;
}

static const char *order_of(const besra_trial *trial) {
    return trial->channel_order == BESRA_CHANNELS_BGR ? "bgr" : "rgb";
}

static void print_flags(const besra_trial *t) {
    printf("--channels %s --mean %g,%g,%g --std %g,%g,%g\n", order_of(t), t->mean[0], t->mean[1],
           t->mean[2], t->std[0], t->std[1], t->std[2]);
}

static void print_conclusion(const probe_command *c) {
    if (c->info.doubt) {
        printf("Cannot tell: %s.\nLook at the sheets, and give the options of the one that is "
               "right.\n",
               c->info.doubt);
        return;
    }
    besra_trial chosen = trial_at(c, 0);
    printf("Use ");
    if (c->info.resize) printf("--resize %s ", resizes[c->info.resize]);
    print_flags(&chosen);
    if (!c->info.resize)
        puts("Cannot tell how pictures were resized in training, since results hardly show that.\n"
             "Add --resize stretch, letterbox or letterbox-top-left, as the training code has it.");
    else if (!c->options->write)
        cli_print("--write stores that in %s\n", c->info.settings_path);
}

static void print_text(const probe_command *c) {
    printf("Tried on %" PRIu64 " picture%s", c->info.pictures, c->info.pictures == 1 ? "" : "s");
    if (c->info.repeated) printf(", without %" PRIu64 " that looked like others", c->info.repeated);
    cli_print(". The contact sheets are in %s\n\n", c->folder);
    puts("sheet   verdict   confirmed  agreement   spread  options");
    for (size_t i = 0; i < c->info.trial_count; i++) {
        besra_trial trial = trial_at(c, i);
        printf("%02zu.jpg  %-9s %9.1f %9.0f%% ", i + 1, verdicts[trial.verdict], trial.confirmed,
               100 * trial.agreement);
        if (isnan(trial.spread))
            printf("%8s  ", "-");
        else
            printf("%8.3g  ", trial.spread);
        print_flags(&trial);
    }
    putchar('\n');
    print_conclusion(c);
}

static char *sheet_path(const probe_command *c, size_t index) {
    char *path;
    return asprintf(&path, "%s/%02zu.jpg", c->folder, index + 1) < 0 ? NULL : path;
}

static int print_json(const probe_command *c) {
    json_t *trials = json_array();
    for (size_t i = 0; i < c->info.trial_count; i++) {
        besra_trial t = trial_at(c, i);
        char *sheet = sheet_path(c, i);
        json_t *row =
            json_pack("{ss ss s[fff] s[fff] sf sf so so}", "verdict", verdicts[t.verdict],
                      "channels", order_of(&t), "mean", t.mean[0], t.mean[1], t.mean[2], "std",
                      t.std[0], t.std[1], t.std[2], "confirmed", t.confirmed, "agreement",
                      t.agreement, "spread", isfinite(t.spread) ? json_real(t.spread) : json_null(),
                      "sheet", sheet ? cli_json_name(sheet) : NULL);
        free(sheet);
        if (json_array_append_new(trials, row) == 0) continue;
        json_decref(trials);
        return cli_print_json(NULL);
    }
    return cli_print_json(
        json_pack("{sI sI ss? ss? ss? so}", "pictures", (json_int_t)c->info.pictures, "repeated",
                  (json_int_t)c->info.repeated, "doubt", c->info.doubt, "resize",
                  resizes[c->info.resize], "settings", c->info.settings, "trials", trials));
}

static int save_sheet(const probe_command *c, size_t index) {
    char *path = sheet_path(c, index);
    void *jpeg = NULL;
    size_t size;
    besra_error error = {.message = "out of memory"};
    besra_status status = BESRA_ERR_MEMORY;
    if (path)
        status = besra_picture_encode(trial_at(c, index).sheet, BESRA_ENCODING_JPEG, &jpeg, &size,
                                      &error);
    if (status == BESRA_OK)
        status = besra_files_write(c->files, path, BESRA_PATH_DERIVED, jpeg, size, &error);
    free(jpeg);
    free(path);
    return cli_check(status, &error);
}

static int write_settings(const probe_command *c) {
    const besra_probe_info *info = &c->info;
    if (!info->settings) return cli_say(EXIT_FAILED, "%s was not written", info->settings_path);
    besra_error error;
    if (besra_files_write(c->files, info->settings_path, BESRA_PATH_DERIVED, info->settings,
                          strlen(info->settings), &error) == BESRA_OK)
        return cli_say(EXIT_DONE, "wrote %s", info->settings_path);
    cli_relay(EXIT_FAILED, error.message);
    return cli_say(EXIT_FAILED, "to store the settings by hand, make it read:\n%s", info->settings);
}

static void show_progress(void *context, const char *stage, size_t done, size_t total) {
    (void)context;
    cli_show_progress((double)done / (double)total, "%s", stage);
}

/* Keeps the sheets of an earlier run out of a folder of pictures. */
static int is_earlier_sheet(void *context, const char *path) {
    (void)context;
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    return strspn(name, "0123456789") == 2 && strcmp(name + 2, ".jpg") == 0 &&
           besra_file_is_own(path);
}

static int run_trials(probe_command *c) {
    const cli_options *options = c->options;
    besra_observer observer = *cli_observer();
    observer.progress = show_progress;
    besra_sources_options listing;
    besra_sources_options_init(&listing, sizeof listing);
    listing.leave_out = is_earlier_sheet;
    besra_error error;
    CLI_TRY(cli_check(besra_sources_create(&listing, &c->sources, &error), &error));
    CLI_TRY(cli_check(
        besra_sources_add(c->sources, options->arguments.items, options->arguments.count, &error),
        &error));
    CLI_TRY(cli_check(besra_files_create(options->overwrite, &c->files, &error), &error));
    if (strcmp(options->device, "auto") == 0 && besra_cuda_check(&error) != BESRA_OK)
        cli_tell_of_fallback(error.message);
    besra_model_options loading = cli_model_options(options);
    besra_picture_options reading = cli_picture_options(options);
    besra_probe_options probing;
    besra_probe_options_init(&probing, sizeof probing);
    if (options->max_images) probing.max_pictures = (uint32_t)options->max_images;
    probing.model = &loading;
    probing.picture = &reading;
    probing.device = options->device;
    probing.observer = &observer;
    probing.threads = (uint64_t)options->threads;
    besra_status status =
        besra_probe_run(c->model_path, c->sources, &probing, c->files, &c->probe, &error);
    cli_hide_progress();
    if (status == BESRA_ERR_ARGUMENT) return cli_relay(EXIT_USAGE, error.message);
    return cli_check(status, &error);
}

static int probe(probe_command *c) {
    if (!c->options->model)
        return cli_say(EXIT_USAGE, "the model is missing; usage: besra probe -m MODEL PICTURES...");
    c->model_path = cli_find_model(c->options->model);
    if (!c->model_path) return EXIT_FAILED;
    CLI_TRY(run_trials(c));
    besra_probe_get_info(c->probe, &c->info, sizeof c->info);
    if (c->options->json)
        CLI_TRY(print_json(c));
    else
        print_text(c);
    fflush(stdout);
    for (size_t i = 0; i < c->info.trial_count; i++) CLI_TRY(save_sheet(c, i));
    if (c->options->write) CLI_TRY(write_settings(c));
    return c->info.failed ? EXIT_FAILED : EXIT_DONE;
}

int cli_probe(const cli_options *options) {
    probe_command c = {.options = options,
                       .folder = options->save ? options->save : DEFAULT_FOLDER};
    int status = probe(&c);
    besra_probe_destroy(c.probe);
    besra_files_destroy(c.files);
    besra_sources_destroy(c.sources);
    free(c.model_path);
    return status;
}
