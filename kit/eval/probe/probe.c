#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/portable.h"
#include "base/sized.h"
#include "eval/probe/candidates.h"
#include "eval/probe/samples.h"
#include "eval/probe/settings.h"
#include "eval/probe/verdicts.h"

enum { DEFAULT_PICTURES = 64 };

struct besra_probe {
    besra_probe_info info;
    kit_trial trials[KIT_MAX_TRIALS];
    char *settings, *settings_path;
    bool has_read_settings;
};

void besra_probe_options_init(besra_probe_options *options, size_t size) {
    besra_probe_options defaults = {.max_pictures = DEFAULT_PICTURES};
    besra_sized_init(options, size, &defaults, sizeof defaults);
}

static besra_status find_settings_path(besra_probe *probe, const besra_model *model,
                                       const char *read_path, besra_error *error) {
    probe->has_read_settings = read_path != NULL;
    const char *file = besra_model_file(model, 0);
    int stem = (int)besra_path_stem_length(file);
    int length = read_path ? asprintf(&probe->settings_path, "%s", read_path)
                           : asprintf(&probe->settings_path, "%.*s.besra", stem, file);
    if (length >= 0) return BESRA_OK;
    probe->settings_path = NULL;
    return BESRA_OUT_OF_MEMORY(error);
}

/* Settings that an earlier probe wrote are its output, which may be replaced. */
static besra_status protect_model(besra_files *files, const besra_model *model,
                                  const char *settings_path, besra_error *error) {
    const char *file;
    for (size_t i = 0; files && (file = besra_model_file(model, i)); i++)
        if (strcmp(file, settings_path) != 0 || !besra_file_is_own(file))
            BESRA_TRY(besra_files_protect(files, file, error));
    return BESRA_OK;
}

static besra_status plan_trials(besra_probe *probe, const besra_model *model,
                                kit_trial_setup *setup, besra_files *files, besra_error *error) {
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    if (!info.head)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: %s", setup->model_path,
                          info.head_problem ? info.head_problem : "has no head that gives boxes");
    BESRA_TRY(find_settings_path(probe, model, info.settings_path, error));
    BESRA_TRY(protect_model(files, model, probe->settings_path, error));
    setup->trial_count = kit_list_candidates(model, &setup->loading, probe->trials);
    probe->info.trial_count = setup->trial_count;
    setup->loading.resize = info.resize; /* The same for every trial, even if it is a guess. */
    return BESRA_OK;
}

/* The model detects without being told how to resize only if its file or its family settles it. */
static besra_status find_resize(const kit_trial_setup *setup, const besra_model_options *loading,
                                besra_resize *resize, besra_error *error) {
    besra_model *model;
    BESRA_TRY(besra_model_load(setup->model_path, loading, &model, error));
    besra_engine *engine;
    besra_status status =
        besra_engine_create(model, setup->device, &setup->compiling, &engine, error);
    besra_model_info model_info;
    besra_engine_info engine_info = {0};
    besra_model_get_info(model, &model_info, sizeof model_info);
    if (engine) besra_engine_get_info(engine, &engine_info, sizeof engine_info);
    *resize = engine_info.can_detect ? model_info.resize : BESRA_RESIZE_DEFAULT;
    besra_engine_destroy(engine);
    besra_model_destroy(model);
    return status;
}

static besra_status conclude(besra_probe *probe, const kit_trial_setup *setup,
                             besra_resize given_resize, besra_error *error) {
    besra_probe_info *info = &probe->info;
    info->doubt = kit_judge_trials(probe->trials, setup->trial_count, setup->picture_count);
    info->settings_path = probe->settings_path;
    info->resize = given_resize;
    if (info->doubt) return BESRA_OK;
    besra_model_options chosen = kit_trial_options(setup, &probe->trials[0].shown);
    chosen.resize = given_resize;
    if (!given_resize) BESRA_TRY(find_resize(setup, &chosen, &info->resize, error));
    if (!info->resize) return BESRA_OK;
    chosen.resize = info->resize;
    BESRA_TRY(kit_settings_text(&chosen, probe->settings_path, probe->has_read_settings,
                                &probe->settings, error));
    info->settings = probe->settings;
    return BESRA_OK;
}

static besra_status run_trials(besra_probe *probe, kit_trial_setup *setup, besra_files *files,
                               besra_error *error) {
    besra_resize given_resize = setup->loading.resize;
    besra_model *model;
    BESRA_TRY(besra_model_load(setup->model_path, &setup->loading, &model, error));
    besra_status status = plan_trials(probe, model, setup, files, error);
    besra_model_destroy(model);
    BESRA_TRY(status);
    BESRA_TRY(besra_painter_create(setup->observer, &setup->painter, error));
    for (size_t i = 0; i < setup->trial_count; i++)
        BESRA_TRY(kit_trial_run(setup, i, &probe->trials[i], error));
    return conclude(probe, setup, given_resize, error);
}

static besra_status run(besra_probe *probe, const char *model_path, const kit_samples *samples,
                        const besra_probe_options *options, besra_files *files,
                        besra_error *error) {
    probe->info = (besra_probe_info){
        .pictures = samples->count, .repeated = samples->repeated, .failed = samples->failed};
    kit_trial_setup setup = {.model_path = model_path,
                             .device = options->device,
                             .observer = options->observer,
                             .pictures = samples->pictures,
                             .picture_count = samples->count};
    besra_model_options_init(&setup.loading, sizeof setup.loading);
    if (options->model)
        BESRA_TRY(besra_sized_read(&setup.loading, sizeof setup.loading, options->model,
                                   "besra_model_options", error));
    besra_engine_options_init(&setup.compiling, sizeof setup.compiling);
    setup.compiling.precision = BESRA_PRECISION_FP32; /* A wrong trial could overflow FP16. */
    setup.compiling.threads = (uint32_t)options->threads;
    besra_status status = run_trials(probe, &setup, files, error);
    besra_painter_destroy(setup.painter);
    return status;
}

besra_status besra_probe_run(const char *model_path, besra_sources *sources,
                             const besra_probe_options *options, besra_files *files,
                             besra_probe **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, model_path);
    BESRA_REQUIRE_POINTER(error, sources);
    besra_probe_options ours;
    besra_probe_options_init(&ours, sizeof ours);
    if (options) BESRA_TRY(besra_sized_read(&ours, sizeof ours, options, "options", error));
    BESRA_REQUIRE(error, ours.max_pictures > 0, "options.max_pictures is 0");
    besra_probe *probe = calloc(1, sizeof *probe);
    if (!probe) return BESRA_OUT_OF_MEMORY(error);
    kit_samples samples = {0};
    besra_status status = kit_samples_read(&samples, sources, &ours, files, error);
    if (status == BESRA_OK) status = run(probe, model_path, &samples, &ours, files, error);
    kit_samples_free(&samples);
    if (status == BESRA_OK)
        *out = probe;
    else
        besra_probe_destroy(probe);
    return status;
}

void besra_probe_destroy(besra_probe *probe) {
    if (!probe) return;
    for (size_t i = 0; i < probe->info.trial_count; i++) {
        free(probe->trials[i].confirmed);
        besra_picture_free(&probe->trials[i].sheet);
    }
    free(probe->settings);
    free(probe->settings_path);
    free(probe);
}

void besra_probe_get_info(const besra_probe *probe, besra_probe_info *info, size_t size) {
    besra_probe_info ours = probe ? probe->info : (besra_probe_info){0};
    besra_sized_write(info, size, &ours, sizeof ours);
}

besra_status besra_probe_get_trial(const besra_probe *probe, size_t index, besra_trial *trial,
                                   size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, trial);
    BESRA_REQUIRE(error, probe && index < probe->info.trial_count, "there is no trial %zu", index);
    besra_trial ours = probe->trials[index].shown;
    ours.sheet = &probe->trials[index].sheet;
    besra_sized_write(trial, size, &ours, sizeof ours);
    return BESRA_OK;
}
