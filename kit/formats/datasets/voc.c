/* Pascal VOC's layout. Its maps hold ids as grey values. */
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "formats/datasets/contents.h"
#include "formats/datasets/xml_writer.h"
#include "formats/json_writer.h"

enum { VOID_VALUE = 255, MOST_IDS = VOID_VALUE - 1 };

/* VOC counts pixels from 1, and a box includes its last. */
static void add_axis(double from, double to, uint32_t side, double *first, double *last) {
    *first = fmin(round(from) + 1, side);
    *last = fmax(round(to), *first);
}

static void add_object(kit_xml *xml, const kit_dataset_contents *c, const besra_detection *box) {
    double left, right, top, bottom;
    add_axis(box->x1, box->x2, c->record->width, &left, &right);
    add_axis(box->y1, box->y2, c->record->height, &top, &bottom);
    kit_xml_open(xml, "object");
    kit_xml_element(xml, "name", c->labels[box->class_id]);
    kit_xml_element(xml, "pose", "Unspecified");
    kit_xml_element(xml, "truncated", "0");
    kit_xml_element(xml, "difficult", "0");
    kit_xml_open(xml, "bndbox");
    kit_xml_number_element(xml, "xmin", left);
    kit_xml_number_element(xml, "ymin", top);
    kit_xml_number_element(xml, "xmax", right);
    kit_xml_number_element(xml, "ymax", bottom);
    kit_xml_close(xml);
    kit_xml_close(xml);
}

static bool print_annotation(kit_dataset_contents *c, FILE *out) {
    kit_xml xml = kit_xml_begin(out, "annotation");
    kit_xml_element(&xml, "folder", "JPEGImages");
    kit_xml_element(&xml, "filename", c->file_name);
    kit_xml_open(&xml, "size");
    kit_xml_number_element(&xml, "width", c->record->width);
    kit_xml_number_element(&xml, "height", c->record->height);
    kit_xml_element(&xml, "depth", "3");
    kit_xml_close(&xml);
    kit_xml_number_element(&xml, "segmented", c->task == BESRA_TASK_SEGMENT);
    for (size_t i = 0; i < c->record->count; i++) add_object(&xml, c, &c->record->detections[i]);
    return kit_xml_end(&xml);
}

static void paint(const besra_mask *mask, uint8_t value, uint8_t *map, size_t width) {
    for (uint32_t y = 0; y < mask->height; y++)
        for (uint32_t x = 0; x < mask->width; x++)
            if (media_mask_has(mask, x, y)) map[(mask->y + y) * width + mask->x + x] = value;
}

/* The better detection gets a pixel that two have. Those past the last id are void. */
static bool print_masks(const besra_record *record, bool by_class, FILE *out) {
    uint8_t *map = calloc(record->height, record->width);
    if (!map) return false;
    for (size_t i = record->count; i-- > 0;) {
        besra_mask mask;
        size_t id = 1 + (by_class ? (size_t)record->detections[i].class_id : i);
        if (besra_record_mask(record, i, &mask))
            paint(&mask, i < MOST_IDS ? (uint8_t)id : VOID_VALUE, map, record->width);
    }
    besra_record painted = {.struct_size = sizeof painted,
                            .width = record->width,
                            .height = record->height,
                            .class_map = map,
                            .map_width = record->width,
                            .map_height = record->height};
    bool is_printed = kit_print_class_map(&painted, out);
    free(map);
    return is_printed;
}

static bool print_classes_of_masks(kit_dataset_contents *c, FILE *out) {
    return print_masks(c->record, true, out);
}

static bool print_objects_of_masks(kit_dataset_contents *c, FILE *out) {
    return print_masks(c->record, false, out);
}

static bool add_stem(kit_dataset_contents *c, FILE *out) {
    fprintf(out, "%s\n", c->stem);
    return true;
}

static bool print_stems(kit_dataset_contents *c, FILE *out) {
    return kit_copy_list(*c->lists, out);
}

static bool print_class_names(kit_dataset_contents *c, FILE *out) {
    for (size_t i = 0; i < c->class_count; i++) fprintf(out, "%s\n", c->labels[i]);
    return true;
}

/* Datumaro and CVAT learn the classes from this. Without it they would expect VOC's twenty. */
static bool print_description(kit_dataset_contents *c, FILE *out) {
    size_t first = c->task != BESRA_TASK_SEMANTIC;
    kit_json json = kit_json_begin(out);
    kit_json_open_object(&json, "label_map");
    for (size_t id = 0; id < first + c->class_count; id++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", id);
        kit_json_name(&json, key, id < first ? "background" : c->labels[id - first]);
    }
    kit_json_close_object(&json);
    kit_json_open_array(&json, "segmentation_colors");
    for (size_t id = 0; id < first + c->class_count; id++) {
        /* Past 255 classes, which only boxes can have, blue keeps the colours apart. */
        float grey = (float)(uint8_t)id, rest = (float)(uint8_t)(id + (id >> CHAR_BIT));
        kit_json_floats(&json, NULL, (float[]){grey, grey, rest}, 3);
    }
    kit_json_close_array(&json);
    return kit_json_end(&json);
}

enum { WITH_BOXES = KIT_FOR_BOXES | KIT_FOR_MASKS, WITH_MAPS = KIT_FOR_MASKS | KIT_FOR_MAPS };

const kit_dataset_layout kit_voc_layout = {
    .name = "voc",
    .tasks = WITH_BOXES | WITH_MAPS,
    .pictures = "JPEGImages",
    .needs_jpeg = true,
    .needs_xml = true,
    .most_mask_classes = MOST_IDS,
    .add_to_list = {add_stem},
    .picture_files = {{WITH_BOXES, "Annotations", ".xml", print_annotation},
                      {KIT_FOR_MAPS, "SegmentationClass", ".png", kit_print_own_class_map},
                      {KIT_FOR_MASKS, "SegmentationClass", ".png", print_classes_of_masks},
                      {KIT_FOR_MASKS, "SegmentationObject", ".png", print_objects_of_masks}},
    .whole_files = {{WITH_BOXES, "ImageSets/Main/val.txt", .print = print_stems},
                    {WITH_MAPS, "ImageSets/Segmentation/val.txt", .print = print_stems},
                    {KIT_FOR_BOXES | KIT_FOR_MAPS, "classes.txt", .print = print_class_names},
                    {KIT_FOR_ALL, "dataset_meta.json", .print = print_description}},
};
