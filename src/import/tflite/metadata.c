/* TensorFlow Lite's metadata is a FlatBuffer of metadata_schema.fbs, with its labels in a zip at
 * the file's end. Ultralytics puts a dictionary of its own into that zip. */
#include <stdlib.h>

#include "base/yaml.h"
#include "import/config_values.h"
#include "import/tflite/source.h"
#include "import/tflite/zip.h"

enum { ENTRY_NAME, ENTRY_BUFFER };
enum { METADATA_SUBGRAPHS = 3 };
enum { SUBGRAPH_INPUTS = 2, SUBGRAPH_OUTPUTS };
enum { TENSOR_CONTENT = 3, TENSOR_STEPS, TENSOR_FILES = 6 };
enum { UNION_TYPE, UNION_VALUE };
enum { IMAGE_CONTENT = 2, NORMALISING_STEP = 1 };
enum { NORMALISING_MEAN, NORMALISING_STD };
enum { FILE_NAME, FILE_TYPE = 2 };
enum { AXIS_LABELS = 2, VALUE_LABELS };

static void read_colours(flat_table step, int slot, float *colours) {
    flat_list list = flat_list_in(step, slot, FLAT_INT);
    BESRA_EXPECT(step.b, list.count == 1 || list.count == 3,
                 "its metadata has a mean or std of %lld numbers; expected 1 or 3",
                 (long long)list.count);
    for (int c = 0; c < 3; c++) {
        colours[c] = flat_real_at(list, c % list.count);
        BESRA_EXPECT(step.b, slot == NORMALISING_MEAN ? isfinite(colours[c]) : isnormal(colours[c]),
                     "its metadata has a mean or std of %g", colours[c]);
    }
}

static void read_input(flat_table input, lite_metadata *metadata) {
    flat_table content = flat_child(input, TENSOR_CONTENT);
    metadata->describes_picture = flat_int(content, UNION_TYPE, FLAT_BYTE, 0) == IMAGE_CONTENT;
    flat_list steps = flat_list_in(input, TENSOR_STEPS, FLAT_REFERENCE);
    for (int64_t i = 0; i < steps.count; i++) {
        flat_table step = flat_table_at(steps, i);
        if (flat_int(step, UNION_TYPE, FLAT_BYTE, 0) != NORMALISING_STEP) continue;
        read_colours(flat_child(step, UNION_VALUE), NORMALISING_MEAN, metadata->normalising.mean);
        read_colours(flat_child(step, UNION_VALUE), NORMALISING_STD, metadata->normalising.std);
        metadata->has_normalising = true;
    }
}

/* The first one, since any others are translations. NULL if there is none. */
static const char *find_labels_file(flat_list outputs) {
    for (int64_t i = 0; i < outputs.count; i++) {
        flat_list files = flat_list_in(flat_table_at(outputs, i), TENSOR_FILES, FLAT_REFERENCE);
        for (int64_t k = 0; k < files.count; k++) {
            flat_table file = flat_table_at(files, k);
            int64_t type = flat_int(file, FILE_TYPE, FLAT_BYTE, 0);
            if (type == AXIS_LABELS || type == VALUE_LABELS) return flat_text(file, FILE_NAME);
        }
    }
    return NULL;
}

static void read_own_metadata(flat_table root, besra_bytes file, lite_metadata *metadata) {
    flat_list subgraphs = flat_list_in(root, METADATA_SUBGRAPHS, FLAT_REFERENCE);
    if (!subgraphs.count) return;
    flat_table subgraph = flat_table_at(subgraphs, 0);
    flat_list inputs = flat_list_in(subgraph, SUBGRAPH_INPUTS, FLAT_REFERENCE);
    if (inputs.count) read_input(flat_table_at(inputs, 0), metadata);
    const char *name = find_labels_file(flat_list_in(subgraph, SUBGRAPH_OUTPUTS, FLAT_REFERENCE));
    if (!name) return;
    metadata->labels = lite_packed_text(root.b, file, name);
    if (!metadata->labels) metadata->missing_file = name;
}

/* ---- Ultralytics */

/* Older exports have a Python literal, which is also a value in YAML's flow style. */
static const besra_json *parse_dictionary(besra_builder *b, char *text, bool is_json) {
    besra_region *region = &b->graph->region;
    if (!is_json) text = besra_region_format(region, "all: %s", text);
    if (!text) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
    const besra_json *tree;
    besra_status status =
        (is_json ? besra_json_parse : besra_yaml_parse)(region, text, &tree, b->error);
    if (status != BESRA_OK) {
        besra_error_prefix(b->error, "its packed metadata");
        besra_build_stop(b, status);
    }
    return is_json ? tree : tree->first;
}

static int small_integer(double number) {
    return number >= 0 && number <= INT16_MAX ? (int)number : 0;
}

static void read_ultralytics(besra_builder *b, const besra_json *all,
                             besra_ultralytics_metadata *out) {
    const char *task = besra_config_text(all, "task");
    out->task = *task ? task : NULL;
    out->stride = small_integer(besra_config_number(all, "stride", 0));
    float shape[2];
    if (besra_config_numbers(besra_json_get(all, "kpt_shape"), shape, 2))
        out->keypoint_width = small_integer(shape[1]);
    const besra_json *names = besra_json_get(all, "names");
    if (!names) return;
    out->names = BESRA_BUILD_NEW(b, const char *, names->count);
    BESRA_EACH_JSON (name, names) {
        long id = names->kind == BESRA_JSON_LIST ? out->name_count : strtol(name->key, NULL, 10);
        BESRA_EXPECT(b, id >= 0 && id < names->count,
                     "its packed metadata names the class %ld; expected 0 to %d", id,
                     names->count - 1);
        out->names[id] = name->text;
        out->name_count++;
    }
}

void lite_read_metadata(besra_builder *b, besra_bytes file, lite_metadata *metadata) {
    flat_table model = flat_root(b, file);
    flat_list entries = flat_list_in(model, LITE_MODEL_METADATA, FLAT_REFERENCE);
    for (int64_t i = 0; i < entries.count; i++) {
        flat_table entry = flat_table_at(entries, i);
        if (strcmp(flat_text(entry, ENTRY_NAME), "TFLITE_METADATA") != 0) continue;
        besra_bytes own = lite_buffer(model, flat_int(entry, ENTRY_BUFFER, FLAT_INT, 0));
        read_own_metadata(flat_root(b, own), file, metadata);
        break;
    }
    char *json = lite_packed_text(b, file, "metadata.json");
    char *literal = json ? NULL : lite_packed_text(b, file, "temp_meta.txt");
    if (!json && !literal) literal = lite_packed_text(b, file, "meta.txt"); /* YOLOv5's. */
    BESRA_EXPECT(b, json || !lite_has_cut_text(b, file, "metadata.json"),
                 "ends inside its packed file `metadata.json`. Is the download complete?");
    /* Other tools have given their labels those names too. */
    if (!json && (!literal || *literal != '{')) return;
    read_ultralytics(b, parse_dictionary(b, json ? json : literal, json), &metadata->ultralytics);
    if (metadata->ultralytics.name_count) metadata->labels = NULL;
}
