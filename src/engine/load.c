#include "engine/load.h"

#include "engine/instance.h"
#include "import/importers.h"
#include "import/names.h"

static besra_status apply_thresholds(besra_model *model, besra_error *error) {
    const besra_settings *settings = &model->settings;
    besra_head *head = &model->head;
    if (settings->iou.count && head->from_tail && !head->takes_thresholds)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s has an NMS inside that Besra cannot change; remove iou from %s",
                          model->name, settings->path);
    if (settings->conf.count) head->score.value = settings->conf.values[0];
    if (settings->iou.count) head->overlap.threshold = settings->iou.values[0];
    return BESRA_OK;
}

besra_status besra_model_import(besra_model *model, const char *path, besra_bytes file,
                                const besra_model_options *options, besra_error *error) {
    model->name = besra_region_format(&model->region, "%s", path ? path : "model in memory");
    if (!model->name) return BESRA_OUT_OF_MEMORY(error);
    model->files.region = &model->region;
    if (path) BESRA_TRY(besra_file_list_add(&model->files, path, error));
    BESRA_TRY(besra_find_importer(model->name, file, &model->importer, error));
    BESRA_TRY(besra_settings_gather(&model->files, path, options, &model->settings, error));
    BESRA_TRY(model->importer->load(model, path, file, options, error));
    BESRA_REQUIRE(error, model->cascade || !model->settings.min_face.count,
                  "%s: is not MTCNN with its three stages; leave out `min_face`", model->name);
    if (!model->head.problem && !model->cascade) BESRA_TRY(besra_learn_head(model, error));
    if (model->head.warning) besra_model_warn(model, "%s: %s", model->name, model->head.warning);
    if (model->head.kind && model->importer->describe)
        BESRA_TRY(model->importer->describe(model, path, error));
    BESRA_TRY(besra_settle_preprocessing(model, error));
    BESRA_TRY(apply_thresholds(model, error));
    BESRA_TRY(besra_model_find_names(model, path, options, error));
    besra_file_list_sort(&model->files, path != NULL);
    return BESRA_OK;
}
