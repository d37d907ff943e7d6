/* "CVAT for images 1.1": https://docs.cvat.ai/docs/other/xml_format */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "formats/datasets/contents.h"
#include "formats/datasets/xml_writer.h"

/* Shapes with the same group, from 1 up, are one object. */
static void open_shape(kit_xml *xml, const char *kind, const char *label, uint64_t group) {
    kit_xml_open(xml, kind);
    kit_xml_attribute(xml, "label", label);
    kit_xml_attribute(xml, "source", "auto");
    kit_xml_attribute(xml, "occluded", "0");
    kit_xml_attribute(xml, "z_order", "0");
    if (group) kit_xml_number_attribute(xml, "group_id", (double)group);
}

/* A box is rotated about its centre, clockwise, by 0 to 360 degrees. */
static void add_box(kit_xml *xml, const kit_region *region, uint64_t group) {
    const float *o = region->oriented;
    open_shape(xml, "box", region->label, group);
    kit_xml_number_attribute(xml, "xtl", o ? o[0] - o[2] / 2 : region->box.x1);
    kit_xml_number_attribute(xml, "ytl", o ? o[1] - o[3] / 2 : region->box.y1);
    kit_xml_number_attribute(xml, "xbr", o ? o[0] + o[2] / 2 : region->box.x2);
    kit_xml_number_attribute(xml, "ybr", o ? o[1] + o[3] / 2 : region->box.y2);
    if (o) kit_xml_number_attribute(xml, "rotation", kit_degrees_of(o[4]));
    kit_xml_close(xml);
}

typedef struct {
    char *text;
    size_t size;
    FILE *out;
} long_attribute;

static bool begin_attribute(kit_xml *xml, long_attribute *attribute) {
    attribute->out = open_memstream(&attribute->text, &attribute->size);
    xml->has_failed |= !attribute->out;
    return attribute->out != NULL;
}

static void end_attribute(kit_xml *xml, const char *name, long_attribute *attribute) {
    xml->has_failed |= ferror(attribute->out) != 0;
    xml->has_failed |= fclose(attribute->out) != 0;
    kit_xml_attribute(xml, name, attribute->text);
    free(attribute->text);
}

static void add_points(kit_xml *xml, const char *kind, const char *label, media_polygon points,
                       uint64_t group) {
    long_attribute text = {0};
    if (!begin_attribute(xml, &text)) return;
    open_shape(xml, kind, label, group);
    for (size_t i = 0; i < points.count; i++)
        fprintf(text.out, "%s%.2f,%.2f", i ? ";" : "", points.points[i].x, points.points[i].y);
    end_attribute(xml, "points", &text);
    kit_xml_close(xml);
}

/* The runs go along the rows of its window, with clear pixels first. */
static void add_mask(kit_xml *xml, const kit_region *region) {
    const besra_mask *mask = &region->mask;
    kit_rectangle window = {mask->x, mask->y, mask->width, mask->height};
    long_attribute text = {0};
    if (!begin_attribute(xml, &text)) return;
    open_shape(xml, "mask", region->label, 0);
    bool is_set;
    for (uint64_t place = 0, length; (length = kit_next_row_run(mask, window, &place, &is_set));) {
        bool is_first = place == length;
        if (is_first && is_set) fputc('0', text.out);
        fprintf(text.out, "%s%" PRIu64, is_first && !is_set ? "" : ", ", length);
    }
    end_attribute(xml, "rle", &text);
    kit_xml_number_attribute(xml, "left", mask->x);
    kit_xml_number_attribute(xml, "top", mask->y);
    kit_xml_number_attribute(xml, "width", mask->width);
    kit_xml_number_attribute(xml, "height", mask->height);
    kit_xml_close(xml);
}

/* CVAT's skeletons need a drawing of each in the task, so a pose is a box with named points. */
static void add_pose(kit_xml *xml, kit_dataset_contents *c, const kit_region *region) {
    uint64_t group = ++c->object_count;
    add_box(xml, region, group);
    const float *point = region->keypoints;
    for (size_t i = 0; i < c->keypoint_count; i++, point += MEDIA_KEYPOINT_VALUES) {
        if (!media_is_labelled(c->record, point)) continue;
        media_label_buffer buffer;
        media_polygon one = {.points = &(media_point){point[0], point[1]}, .count = 1};
        add_points(xml, "points", kit_keypoint_name(c, i, &buffer), one, group);
    }
}

static bool add_region(kit_dataset_contents *c, const kit_region *region, void *xml) {
    if (c->task == BESRA_TASK_SEMANTIC)
        add_mask(xml, region);
    else if (c->task == BESRA_TASK_SEGMENT)
        add_points(xml, "polygon", region->label, region->outline, 0);
    else if (c->task == BESRA_TASK_POSE)
        add_pose(xml, c, region);
    else
        add_box(xml, region, 0);
    return true;
}

static bool add_image(kit_dataset_contents *c, FILE *out) {
    kit_xml xml = kit_xml_begin(out, "image");
    kit_xml_number_attribute(&xml, "id", (double)c->picture_count);
    kit_xml_attribute(&xml, "name", c->file_name);
    kit_xml_number_attribute(&xml, "width", c->record->width);
    kit_xml_number_attribute(&xml, "height", c->record->height);
    xml.has_failed |= !kit_visit_regions(c, add_region, &xml);
    if (c->task == BESRA_TASK_CLASSIFY) {
        kit_xml_open(&xml, "tag");
        kit_xml_attribute(&xml, "label", c->labels[kit_best_class(c->record)]);
        kit_xml_attribute(&xml, "source", "auto");
    }
    return kit_xml_end(&xml);
}

static void add_label(kit_xml *xml, const char *name) {
    kit_xml_open(xml, "label");
    kit_xml_element(xml, "name", name);
    kit_xml_element(xml, "type", "any");
    kit_xml_element(xml, "attributes", "");
    kit_xml_close(xml);
}

static void add_task(kit_xml *xml, const kit_dataset_contents *c) {
    kit_xml_open(xml, "task");
    kit_xml_number_element(xml, "size", (double)c->picture_count);
    kit_xml_element(xml, "mode", "annotation");
    kit_xml_open(xml, "labels");
    for (size_t i = 0; i < c->class_count; i++)
        if (kit_first_namesake(c, i) == i) add_label(xml, c->labels[i]);
    media_label_buffer buffer;
    for (size_t i = 0; i < c->keypoint_count; i++) add_label(xml, kit_keypoint_name(c, i, &buffer));
    kit_xml_close(xml);
    kit_xml_close(xml);
}

static bool print_file(kit_dataset_contents *c, FILE *out) {
    fputs("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n", out);
    kit_xml xml = kit_xml_begin(out, "annotations");
    kit_xml_element(&xml, "version", "1.1");
    kit_xml_open(&xml, "meta");
    add_task(&xml, c);
    kit_xml_close(&xml);
    kit_xml_flush(&xml);
    xml.has_failed |= !kit_copy_list(*c->lists, out);
    return kit_xml_end(&xml);
}

const kit_dataset_layout kit_cvat_layout = {
    .name = "cvat",
    .tasks = KIT_FOR_ALL,
    .pictures = "images",
    .needs_xml = true,
    .add_to_list = {add_image},
    .whole_files = {{KIT_FOR_ALL, "annotations.xml", .print = print_file}},
};
