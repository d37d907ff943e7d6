/* The class names and the preprocessing that came with an ONNX file: in its metadata, or in the
 * files that its exporter wrote beside it. */
#include "import/config_values.h"
#include "import/deploy_configs.h"
#include "import/onnx/source.h"

static const char METADATA[] = "its metadata";

/* As ExportMetadata in the rfdetr package, from version 1.13. */
static besra_status read_rf_detr_metadata(besra_model *model, const char *json,
                                          besra_error *error) {
    char *text = besra_region_copy(&model->region, json, strlen(json));
    if (!text) return BESRA_OUT_OF_MEMORY(error);
    const besra_json *metadata;
    BESRA_TRY(besra_json_parse(&model->region, text, &metadata, error));
    besra_preprocess rule = besra_known_preprocess_named("rf-detr")->rule;
    if (besra_config_number(metadata, "schema_version", 1) != 1 ||
        !besra_config_normalising(besra_json_get(metadata, "means"),
                                  besra_json_get(metadata, "stds"), 255, &rule))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "expected a schema_version of 1, with means and stds for each channel");
    if (besra_config_number(metadata, "resize_antialias", 0) == 0)
        rule.sampling = BESRA_SAMPLE_AS_OPENCV;
    besra_state_preprocess(&model->stated, &rule, BESRA_PREPROCESS_ALL, METADATA);
    double kept = besra_config_number(metadata, "num_select", 0);
    if (kept >= 1 && kept <= INT32_MAX) model->head.max_detections = (uint32_t)kept;
    return besra_config_class_names(model, besra_json_get(metadata, "class_id_to_name"), METADATA,
                                    error);
}

static bool has_port(const onnx_file *file, const onnx_port *ports, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(file->tensors[ports[i].tensor].name, name) == 0) return true;
    return false;
}

bool onnx_has_input(const onnx_file *file, const char *name) {
    return has_port(file, file->graph.inputs, file->graph.input_count, name);
}

/* A config has no model's name, so it counts only for a file with its exporter's own names. */
static besra_status read_files_beside(besra_model *model, const char *path, besra_error *error) {
    const onnx_model *source = model->source;
    const onnx_file *file = &source->file;
    if (onnx_has_input(file, "image")) return besra_read_paddle_config(model, path, error);
    if (has_port(file, file->graph.outputs, file->graph.output_count, "dets") ||
        strcmp(besra_path_name(path), "end2end.onnx") == 0)
        return besra_read_mmdeploy_pipeline(model, path, error);
    return besra_configs_apply(&source->configs, model, error);
}

besra_status onnx_describe(besra_model *model, const char *path, besra_error *error) {
    const onnx_model *source = model->source;
    if (path) BESRA_TRY(read_files_beside(model, path, error));
    besra_ultralytics_describe(&source->ultralytics, model);
    const char *json = onnx_property_of(&source->file, "rfdetr_inference");
    besra_status status = json ? read_rf_detr_metadata(model, json, error) : BESRA_OK;
    if (status != BESRA_OK)
        besra_error_prefix(error, "%s: metadata `rfdetr_inference`", model->name);
    return status;
}
