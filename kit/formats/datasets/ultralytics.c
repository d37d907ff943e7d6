/* Ultralytics' layout: https://docs.ultralytics.com/datasets/ */
#include <yaml.h>

#include "formats/datasets/contents.h"
#include "formats/printers/printers.h"

static bool print_labels(kit_dataset_contents *c, FILE *out) {
    return kit_print_yolo_labels(c->record, out);
}

/* A node's number is 0 if memory ran out. */
typedef struct {
    yaml_document_t document;
    bool has_failed;
} yaml_builder;

static int add_text(yaml_builder *b, const char *text, yaml_scalar_style_t style) {
    return yaml_document_add_scalar(&b->document, NULL, (yaml_char_t *)text, -1, style);
}

static int add_word(yaml_builder *b, const char *word) {
    return add_text(b, word, YAML_PLAIN_SCALAR_STYLE);
}

static int add_number(yaml_builder *b, size_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", number);
    return add_word(b, digits);
}

static void add_pair(yaml_builder *b, int mapping, int key, int value) {
    b->has_failed |= !mapping || !key || !value ||
                     !yaml_document_append_mapping_pair(&b->document, mapping, key, value);
}

static void add_entry(yaml_builder *b, int mapping, const char *key, int value) {
    add_pair(b, mapping, add_word(b, key), value);
}

static int add_numbers(yaml_builder *b, const size_t *numbers, size_t count) {
    int list = yaml_document_add_sequence(&b->document, NULL, YAML_FLOW_SEQUENCE_STYLE);
    for (size_t i = 0; list && i < count; i++) {
        int item = add_number(b, numbers[i]);
        b->has_failed |= !item || !yaml_document_append_sequence_item(&b->document, list, item);
    }
    return list;
}

/* In quotes, or "no" and "007" would not be read as text. */
static int add_names(yaml_builder *b, const kit_dataset_contents *c) {
    int names = yaml_document_add_mapping(&b->document, NULL, YAML_BLOCK_MAPPING_STYLE);
    for (size_t i = 0; i < c->class_count; i++)
        add_pair(b, names, add_number(b, i),
                 add_text(b, c->labels[i], YAML_DOUBLE_QUOTED_SCALAR_STYLE));
    return names;
}

static void add_keypoints(yaml_builder *b, int root, const kit_dataset_contents *c) {
    size_t count = c->keypoint_count;
    size_t shape[] = {count, kit_keypoint_label_values(c->model)};
    add_entry(b, root, "kpt_shape", add_numbers(b, shape, 2));
    if (count != KIT_COCO_KEYPOINTS) return;
    /* In a mirrored picture, each left point after the nose changes places with the right one. */
    size_t mirrored[KIT_COCO_KEYPOINTS] = {0};
    for (size_t i = 1; i < count; i++) mirrored[i] = i % 2 ? i + 1 : i - 1;
    add_entry(b, root, "flip_idx", add_numbers(b, mirrored, count));
}

/* Without `path`, the folder can be moved. Ultralytics requires `train`, so it is the same split.
 */
static void describe(yaml_builder *b, const kit_dataset_contents *c) {
    int root = yaml_document_add_mapping(&b->document, NULL, YAML_BLOCK_MAPPING_STYLE);
    const char *pictures = c->task == BESRA_TASK_CLASSIFY ? "val" : "images/val";
    add_entry(b, root, "task", add_word(b, besra_task_name(c->task)));
    add_entry(b, root, "train", add_word(b, pictures));
    add_entry(b, root, "val", add_word(b, pictures));
    if (c->task == BESRA_TASK_SEMANTIC) add_entry(b, root, "masks_dir", add_word(b, "masks"));
    if (c->task == BESRA_TASK_POSE) add_keypoints(b, root, c);
    add_entry(b, root, "names", add_names(b, c));
}

static int write_to_stream(void *out, unsigned char *bytes, size_t size) {
    fwrite(bytes, 1, size, out);
    return true;
}

static bool print_data_yaml(kit_dataset_contents *c, FILE *out) {
    yaml_builder b = {0};
    if (!yaml_document_initialize(&b.document, NULL, NULL, NULL, true, true)) return false;
    describe(&b, c);
    yaml_emitter_t emitter;
    if (b.has_failed || !yaml_emitter_initialize(&emitter)) {
        yaml_document_delete(&b.document);
        return false;
    }
    yaml_emitter_set_output(&emitter, write_to_stream, out);
    yaml_emitter_set_unicode(&emitter, true);
    bool is_printed = yaml_emitter_dump(&emitter, &b.document); /* It deletes the document. */
    yaml_emitter_delete(&emitter);
    return is_printed;
}

const kit_dataset_layout kit_ultralytics_layout = {
    .name = "ultralytics",
    .tasks = KIT_FOR_ALL,
    .pictures = "images/val",
    .picture_files = {{KIT_FOR_OBJECTS, "labels/val", ".txt", print_labels},
                      {KIT_FOR_MAPS, "masks/val", ".png", kit_print_own_class_map}},
    .whole_files = {{KIT_FOR_ALL, "data.yaml", .print = print_data_yaml}},
};
