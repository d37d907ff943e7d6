#include "import/model.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_WARNING_BYTES = 4096 };

static const besra_importer *const importers[] = {&besra_darknet_importer};

void besra_model_warn(besra_model *model, const char *format, ...) {
    const char *earlier = model->warnings ? model->warnings : "";
    if (strlen(earlier) > MAX_WARNING_BYTES) return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *more = strlen(earlier) + strlen(line) >= MAX_WARNING_BYTES ? " (and so on)" : "";
    const char *all = besra_region_format(&model->region, "%s%s%s\n", earlier, line, more);
    if (all) model->warnings = all;
}

static void override_preprocess(besra_preprocess *preprocess, const besra_model_options *options) {
    if (options->resize) preprocess->resize = options->resize;
    if (options->channel_order) preprocess->channel_order = options->channel_order;
    if (options->mean) memcpy(preprocess->mean, options->mean, sizeof preprocess->mean);
    if (options->std) memcpy(preprocess->std, options->std, sizeof preprocess->std);
}

static besra_status refuse_unknown(const besra_model *model, besra_bytes file, besra_error *error) {
    const char *impostor = besra_bytes_impostor(file);
    if (impostor)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: is %s; expected a model. Is the download complete?", model->name,
                          impostor);
    if (strcmp(model->name + besra_path_stem_length(model->name), ".weights") == 0)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: Darknet weights do not describe their network; pass the .cfg file "
                          "as the model",
                          model->name);
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "%s: is not a model that Besra reads; expected a Darknet .cfg file",
                      model->name);
}

besra_status besra_model_import(besra_model *model, const char *path, besra_bytes file,
                                const besra_model_options *options, besra_error *error) {
    model->name = besra_region_format(&model->region, "%s", path ? path : "model in memory");
    if (!model->name) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < BESRA_COUNT(importers) && !besra_bytes_impostor(file); i++) {
        if (!importers[i]->recognises(file)) continue;
        model->importer = importers[i];
        BESRA_TRY(model->importer->load(model, path, file, options, error));
        override_preprocess(&model->preprocess, options);
        return besra_model_find_names(model, path, options, error);
    }
    return refuse_unknown(model, file, error);
}

void besra_model_release(besra_model *model) {
    besra_file_unmap(&model->mapped_weights);
    besra_region_free(&model->region);
}
