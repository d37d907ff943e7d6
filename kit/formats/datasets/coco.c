/* COCO's annotations: https://cocodataset.org/#format-data */
#include <stdlib.h>

#include "formats/datasets/contents.h"
#include "formats/json_writer.h"
#include "formats/labels/categories.h"

enum { IMAGES, ANNOTATIONS };
enum { PLACES = 3, NOT_LABELLED = 0, VISIBLE = 2 };

typedef struct {
    FILE *out;
    kit_coco_numbering numbering;
} annotation_printer;

/* Ids count from 1, since many readers take 0 for the background or for none. */
static int64_t category_id(const kit_dataset_contents *c, kit_coco_numbering numbering,
                           size_t class_id) {
    int32_t first = (int32_t)kit_first_namesake(c, class_id);
    return numbering == KIT_NOT_COCO ? first + 1 : kit_coco_id(numbering, first);
}

static bool add_image(kit_dataset_contents *c, FILE *out) {
    fputs(c->picture_count ? ",\n" : "\n", out);
    kit_json json = kit_json_begin(out);
    kit_json_integer(&json, "id", (int64_t)c->picture_count + 1);
    kit_json_name(&json, "file_name", c->file_name);
    kit_json_integer(&json, "width", c->record->width);
    kit_json_integer(&json, "height", c->record->height);
    return kit_json_end(&json);
}

/* An object has a polygon, and the pixels of a class have RLE, as in COCO's own files. */
static void add_segmentation(kit_json *json, const besra_record *record, const kit_region *region) {
    if (record->class_map) {
        kit_json_mask(json, "segmentation", &region->mask, record->width, record->height);
        return;
    }
    kit_json_open_array(json, "segmentation");
    if (region->outline.count) {
        kit_json_open_array(json, NULL);
        for (size_t i = 0; i < region->outline.count; i++) {
            kit_json_float(json, NULL, region->outline.points[i].x);
            kit_json_float(json, NULL, region->outline.points[i].y);
        }
        kit_json_close_array(json);
    }
    kit_json_close_array(json);
}

static void add_keypoints(kit_json *json, const besra_record *record, const float *point) {
    int64_t labelled = 0;
    kit_json_open_array(json, "keypoints");
    for (size_t i = 0; i < record->keypoint_count; i++, point += MEDIA_KEYPOINT_VALUES) {
        bool is_labelled = media_is_labelled(record, point);
        labelled += is_labelled;
        kit_json_float(json, NULL, is_labelled ? point[0] : 0);
        kit_json_float(json, NULL, is_labelled ? point[1] : 0);
        kit_json_integer(json, NULL, is_labelled ? VISIBLE : NOT_LABELLED);
    }
    kit_json_close_array(json);
    kit_json_integer(json, "num_keypoints", labelled);
}

static bool add_annotation(kit_dataset_contents *c, const kit_region *region, void *context) {
    const annotation_printer *printer = context;
    double box[4];
    kit_coco_box(&region->box, box);
    double area = box[2] * box[3];
    if (region->mask.bits) area = (double)media_mask_area(&region->mask);
    if (region->oriented) area = (double)region->oriented[2] * region->oriented[3];
    fputs(c->object_count++ ? ",\n" : "\n", printer->out);
    kit_json json = kit_json_begin(printer->out);
    kit_json_integer(&json, "id", (int64_t)c->object_count);
    kit_json_integer(&json, "image_id", (int64_t)c->picture_count + 1);
    kit_json_integer(&json, "category_id",
                     category_id(c, printer->numbering, (size_t)region->box.class_id));
    kit_json_open_array(&json, "bbox");
    for (int i = 0; i < 4; i++) kit_json_fixed(&json, NULL, box[i], PLACES);
    kit_json_close_array(&json);
    kit_json_fixed(&json, "area", area, PLACES);
    kit_json_integer(&json, "iscrowd", 0);
    add_segmentation(&json, c->record, region);
    if (region->keypoints) add_keypoints(&json, c->record, region->keypoints);
    return kit_json_end(&json);
}

static bool add_annotations(kit_dataset_contents *c, FILE *out) {
    annotation_printer printer = {.out = out, .numbering = kit_coco_numbering_of(c->model)};
    return kit_visit_regions(c, add_annotation, &printer);
}

static bool print_category(const kit_dataset_contents *c, int64_t id, const char *label,
                           FILE *out) {
    kit_json json = kit_json_begin(out);
    kit_json_integer(&json, "id", id);
    kit_json_name(&json, "name", label);
    kit_json_name(&json, "supercategory", "");
    if (c->keypoint_count) {
        kit_json_open_array(&json, "keypoints");
        media_label_buffer buffer;
        for (size_t i = 0; i < c->keypoint_count; i++)
            kit_json_name(&json, NULL, kit_keypoint_name(c, i, &buffer));
        kit_json_close_array(&json);
        kit_json_literal(&json, "skeleton", "[]");
    }
    return kit_json_end(&json);
}

static bool print_file(kit_dataset_contents *c, FILE *out) {
    kit_coco_numbering numbering = kit_coco_numbering_of(c->model);
    fputs("{\"info\":{\"description\":\"Model-labelled\"},\"licenses\":[],\n\"categories\":[", out);
    for (size_t i = 0; i < c->class_count; i++) {
        if (kit_first_namesake(c, i) != i) continue;
        fputs(i ? ",\n" : "\n", out);
        if (!print_category(c, category_id(c, numbering, i), c->labels[i], out)) return false;
    }
    fputs("],\n\"images\":[", out);
    if (!kit_copy_list(c->lists[IMAGES], out)) return false;
    fputs("],\n\"annotations\":[", out);
    if (!kit_copy_list(c->lists[ANNOTATIONS], out)) return false;
    fputs("]}\n", out);
    return true;
}

/* Datumaro and CVAT tell the task by the file's name. */
const kit_dataset_layout kit_coco_layout = {
    .name = "coco",
    .tasks = KIT_FOR_OBJECTS | KIT_FOR_MAPS,
    .pictures = "images/val",
    .add_to_list = {[IMAGES] = add_image, [ANNOTATIONS] = add_annotations},
    .whole_files = {{KIT_FOR_OBJECTS & ~KIT_FOR_POSES, "annotations/instances_val.json",
                     .print = print_file},
                    {KIT_FOR_POSES, "annotations/person_keypoints_val.json", .print = print_file},
                    {KIT_FOR_MAPS, "annotations/stuff_val.json", .print = print_file}},
};
