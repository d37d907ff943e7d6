/* TensorFlow's files that Besra does not run: what they are, and how to get one that it does. */
#include "import/tensorflow/label_map.h"
#include "import/tensorflow/source.h"
#include "import/tensorflow/text.h"

#define EXPORT_IT                                                                                  \
    "Use the frozen_inference_graph.pb that the Object Detection API's "                           \
    "export_inference_graph.py writes"

/* Steps into a field of bytes with this tag. Its length may pass the end of a file that is cut. */
static bool enter(besra_bytes *at, uint8_t tag, uint64_t *length) {
    *length = 0;
    if (at->size < 2 || at->data[0] != tag) return false;
    for (size_t i = 1; i < BESRA_MIN(at->size, 6); i++) {
        *length |= (uint64_t)(at->data[i] & 0x7f) << 7 * (i - 1);
        if (at->data[i] >= 0x80) continue;
        *at = (besra_bytes){at->data + i + 1, at->size - i - 1};
        return true;
    }
    return false;
}

static bool skip(besra_bytes *at, uint8_t tag) {
    uint64_t length;
    besra_bytes inside = *at;
    if (!enter(&inside, tag, &length) || length > inside.size) return false;
    *at = (besra_bytes){inside.data + length, inside.size - (size_t)length};
    return true;
}

enum { FIELD_1 = 0x0a, FIELD_2 = 0x12 };

/* It starts with a list of op definitions, where a graph has the name of its first node's op. */
static bool is_meta_graph(besra_bytes at) {
    uint64_t length;
    if (!enter(&at, FIELD_1, &length)) return false;
    skip(&at, FIELD_1);
    return enter(&at, FIELD_2, &length) && enter(&at, FIELD_1, &length) &&
           enter(&at, FIELD_1, &length);
}

static bool is_saved_model(besra_bytes at) {
    uint64_t length;
    if (at.size < 2 || memcmp(at.data, "\x08\x01", 2) != 0) return false;
    at = (besra_bytes){at.data + 2, at.size - 2};
    return enter(&at, FIELD_2, &length) && enter(&at, FIELD_1, &length);
}

bool tf_is_binary_graph(besra_bytes file) {
    uint64_t length;
    return enter(&file, FIELD_1, &length) && skip(&file, FIELD_1) && enter(&file, FIELD_2, &length);
}

bool tf_is_text_graph(besra_bytes file) {
    return besra_text_starts_with(file, "node|library|versions");
}

const char *tf_other_file(besra_bytes file) {
    static const char table_magic[] = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
    if (is_saved_model(file) || besra_text_starts_with(file, "saved_model_schema_version"))
        return "a TensorFlow SavedModel. For a TensorFlow 1 export, use the "
               "frozen_inference_graph.pb beside the saved_model folder. Otherwise convert it to "
               "ONNX: python -m tf2onnx.convert --saved-model FOLDER --output model.onnx";
    if (is_meta_graph(file))
        return "the graph of a TensorFlow checkpoint, which holds no weights. " EXPORT_IT;
    if ((file.size >= 8 && memcmp(file.data + file.size - 8, table_magic, 8) == 0) ||
        besra_text_starts_with(file, "model_checkpoint_path"))
        return "a part of a TensorFlow checkpoint, which is not frozen. " EXPORT_IT;
    if (besra_text_starts_with(file, "model|train_config"))
        return "a training pipeline's configuration, which Besra does not need. " EXPORT_IT;
    if (tf_is_label_map(file))
        return "a label map. Pass it with `names_path`, and the frozen graph as the model";
    return NULL;
}

void tf_refuse_other_graphs(besra_builder *b, const tf_graph *graph) {
    for (const tf_node *node = graph->first; node; node = node->next)
        BESRA_SUPPORT(
            b, !tf_is(node, "CropAndResize") && !strstr(node->name, "SecondStageBoxPredictor"),
            "is a two-stage detector, such as Faster R-CNN or Mask R-CNN (it has `%.100s`). "
            "Of TensorFlow's detectors Besra runs the SSDs: use or train one of those, such "
            "as ssd_resnet50_v1_fpn",
            node->name);
    const tf_node *variable = tf_first(graph, "Variable|VariableV2|VarHandleOp");
    BESRA_SUPPORT(
        b, !variable,
        "is not frozen: `%.200s` is a variable, whose values are in a checkpoint. " EXPORT_IT
        ", or freeze it with convert_variables_to_constants",
        variable->name);
}
