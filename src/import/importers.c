#include "import/importers.h"

#include "import/foreign.h"

extern const besra_importer besra_tflite_importer, besra_caffe_importer, besra_darknet_importer,
    besra_onnx_importer, besra_tensorflow_importer, besra_transformers_importer;

static const besra_importer *const importers[] = {
    &besra_tflite_importer, &besra_transformers_importer, &besra_tensorflow_importer,
    &besra_onnx_importer,   &besra_caffe_importer,        &besra_darknet_importer};

static besra_status refuse_unknown(const char *name, besra_bytes file, besra_error *error) {
    const char *foreign = besra_foreign_model(name, file);
    if (foreign) return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: is %s", name, foreign);
    const char *impostor = besra_bytes_impostor(file);
    if (impostor)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: is %s; expected a model. Is the download complete?", name, impostor);
    if (strcmp(besra_path_name(name), "config.json") == 0)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: has no weights; pass its folder, or the model.safetensors in it",
                          name);
    if (strcmp(name + besra_path_stem_length(name), ".weights") == 0)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: Darknet weights do not describe their network; pass the .cfg file "
                          "as the model",
                          name);
    if (strstr(besra_path_name(name), ".data-0"))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: is the weights of a TensorFlow checkpoint. Use the "
                          "frozen_inference_graph.pb that export_inference_graph.py writes",
                          name);
    return BESRA_FAIL(
        error, BESRA_ERR_UNSUPPORTED,
        "%s: is not a model that Besra reads; expected an ONNX file, a Darknet .cfg, "
        "a frozen TensorFlow graph, a .tflite, a Caffe prototxt or a model.safetensors",
        name);
}

besra_status besra_find_importer(const char *name, besra_bytes file, const besra_importer **out,
                                 besra_error *error) {
    /* It cannot be told from other protobufs by its start. */
    if (besra_path_has_extension(name, ".caffemodel"))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: is the weights of a Caffe model; pass its deploy prototxt as the "
                          "model, and this file with `weights_path`",
                          name);
    for (size_t i = 0; i < BESRA_COUNT(importers) && !besra_bytes_impostor(file); i++) {
        if (!importers[i]->recognises(file)) continue;
        *out = importers[i];
        return BESRA_OK;
    }
    return refuse_unknown(name, file, error);
}
