/* Label Studio's tasks with predictions, and the labelling configuration that they refer to:
 * https://labelstud.io/guide/predictions. Places are percentages of the picture. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include "base/portable.h"
#include "formats/datasets/contents.h"
#include "formats/datasets/xml_writer.h"
#include "formats/json_writer.h"

#define PICTURE_ADDRESS "/data/local-files/?d=images/"
#define UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

enum { PLACES = 4 };

/* A tag of the configuration, with the type of its results. */
typedef struct {
    const char *tag, *type, *name, *item;
} control;

static const control rectangles = {"RectangleLabels", "rectanglelabels", "label", "Label"};
static const control polygons = {"PolygonLabels", "polygonlabels", "label", "Label"};
static const control brushes = {"BrushLabels", "brushlabels", "label", "Label"};
static const control choices = {"Choices", "choices", "label", "Choice"};
static const control keypoints = {"KeyPointLabels", "keypointlabels", "keypoint", "Label"};

static const control *control_of(besra_task task) {
    if (task == BESRA_TASK_SEGMENT) return &polygons;
    if (task == BESRA_TASK_SEMANTIC) return &brushes;
    return task == BESRA_TASK_CLASSIFY ? &choices : &rectangles;
}

/* ---- A result -------------------------------------------------------------------------------- */

static void open_result(kit_json *json, const besra_record *record, const control *kind,
                        float score) {
    kit_json_open_object(json, NULL);
    kit_json_name(json, "type", kind->type);
    kit_json_name(json, "from_name", kind->name);
    kit_json_name(json, "to_name", "image");
    kit_json_integer(json, "original_width", record->width);
    kit_json_integer(json, "original_height", record->height);
    kit_json_integer(json, "image_rotation", 0);
    kit_json_float(json, "score", score);
}

static void add_id(kit_json *json, const char *key, size_t region, size_t keypoint) {
    char id[48];
    snprintf(id, sizeof id, "r%zu_%zu", region, keypoint);
    kit_json_name(json, key, id);
}

static void open_value(kit_json *json, const control *kind, const char *label) {
    kit_json_open_object(json, "value");
    kit_json_open_array(json, kind->type);
    kit_json_name(json, NULL, label);
    kit_json_close_array(json);
}

static void close_result(kit_json *json) {
    kit_json_close_object(json);
    kit_json_close_object(json);
}

static void add_percentages(kit_json *json, const besra_record *record, const char *x_key,
                            const char *y_key, double x, double y) {
    kit_json_fixed(json, x_key, 100 * x / record->width, PLACES);
    kit_json_fixed(json, y_key, 100 * y / record->height, PLACES);
}

/* A rectangle is rotated about its first corner, clockwise. */
static void add_rectangle(kit_json *json, const besra_record *record, const kit_region *region) {
    const besra_detection *box = &region->box;
    const float *o = region->oriented;
    double width = o ? o[2] : box->x2 - box->x1, height = o ? o[3] : box->y2 - box->y1;
    double angle = o ? o[4] : 0;
    double x = o ? o[0] - (width * cos(angle) - height * sin(angle)) / 2 : box->x1;
    double y = o ? o[1] - (width * sin(angle) + height * cos(angle)) / 2 : box->y1;
    add_percentages(json, record, "x", "y", x, y);
    add_percentages(json, record, "width", "height", width, height);
    kit_json_fixed(json, "rotation", kit_degrees_of(angle), PLACES);
}

static void add_polygon(kit_json *json, const besra_record *record, media_polygon outline) {
    kit_json_literal(json, "closed", "true");
    kit_json_open_array(json, "points");
    for (size_t i = 0; i < outline.count; i++) {
        kit_json_open_array(json, NULL);
        add_percentages(json, record, NULL, NULL, outline.points[i].x, outline.points[i].y);
        kit_json_close_array(json);
    }
    kit_json_close_array(json);
}

/* Bytes as JSON numbers, filled from their highest bit. */
typedef struct {
    kit_json *json;
    uint64_t pending;
    int pending_bits;
} bit_writer;

static void put_bits(bit_writer *w, uint64_t value, int count) {
    w->pending = w->pending << count | value;
    for (w->pending_bits += count; w->pending_bits >= CHAR_BIT; w->pending_bits -= CHAR_BIT)
        kit_json_integer(w->json, NULL, (uint8_t)(w->pending >> (w->pending_bits - CHAR_BIT)));
}

/* A brush is an RGBA picture, in the run-length code of @thi.ng/rle-pack. Its header has the count
 * of samples, their width, and four widths for a run's length, each less one. */
static void add_brush(kit_json *json, const besra_record *record, const besra_mask *mask) {
    enum { CHANNELS = 4, LENGTH_WIDTHS = 4, LENGTH_BITS = 16, REPEAT_WITH_LAST_WIDTH = 7 };
    static const uint64_t length_bits[LENGTH_WIDTHS] = {3, 4, 8, LENGTH_BITS};
    kit_json_name(json, "format", "rle");
    kit_json_open_array(json, "rle");
    bit_writer w = {.json = json};
    put_bits(&w, (uint64_t)record->width * record->height * CHANNELS, 32);
    put_bits(&w, CHAR_BIT - 1, 5);
    for (int i = 0; i < LENGTH_WIDTHS; i++) put_bits(&w, length_bits[i] - 1, 4);
    kit_rectangle whole = {.width = record->width, .height = record->height};
    bool is_set;
    for (uint64_t place = 0, pixels; (pixels = kit_next_row_run(mask, whole, &place, &is_set));) {
        for (uint64_t left = pixels * CHANNELS, length; left; left -= length) {
            length = BESRA_MIN(left, 1 << LENGTH_BITS);
            put_bits(&w, REPEAT_WITH_LAST_WIDTH, 3);
            put_bits(&w, length - 1, LENGTH_BITS);
            put_bits(&w, is_set ? UINT8_MAX : 0, CHAR_BIT);
        }
    }
    put_bits(&w, 0, CHAR_BIT - 1);
    kit_json_close_array(json);
}

static void add_keypoints(kit_json *json, const kit_dataset_contents *c, const kit_region *region) {
    const float *point = region->keypoints;
    for (size_t i = 0; point && i < c->keypoint_count; i++, point += MEDIA_KEYPOINT_VALUES) {
        if (!media_is_labelled(c->record, point)) continue;
        media_label_buffer buffer;
        open_result(json, c->record, &keypoints, point[2]);
        add_id(json, "id", region->index, i + 1);
        add_id(json, "parentID", region->index, 0);
        open_value(json, &keypoints, kit_keypoint_name(c, i, &buffer));
        add_percentages(json, c->record, "x", "y", point[0], point[1]);
        kit_json_literal(json, "width", "0.5");
        close_result(json);
    }
}

static bool add_region(kit_dataset_contents *c, const kit_region *region, void *json) {
    const control *kind = control_of(c->task);
    open_result(json, c->record, kind, region->box.score);
    add_id(json, "id", region->index, 0);
    open_value(json, kind, region->label);
    if (kind == &rectangles) add_rectangle(json, c->record, region);
    if (kind == &polygons) add_polygon(json, c->record, region->outline);
    if (kind == &brushes) add_brush(json, c->record, &region->mask);
    close_result(json);
    add_keypoints(json, c, region);
    return true;
}

/* ---- The files ------------------------------------------------------------------------------- */

static void add_address(kit_json *json, const char *file_name) {
    char address[sizeof PICTURE_ADDRESS + sizeof "%XX" * NAME_MAX];
    char *end = stpcpy(address, PICTURE_ADDRESS);
    for (const char *at = file_name; *at; at++)
        end += snprintf(end, sizeof "%XX", strchr(UNRESERVED, *at) ? "%c" : "%%%02X", (uint8_t)*at);
    kit_json_name(json, "image", address);
}

static bool add_task(kit_dataset_contents *c, FILE *out) {
    fputs(c->picture_count ? ",\n" : "\n", out);
    kit_json json = kit_json_begin(out);
    kit_json_open_object(&json, "data");
    add_address(&json, c->file_name);
    kit_json_close_object(&json);
    kit_json_open_array(&json, "predictions");
    kit_json_open_object(&json, NULL);
    kit_json_name(&json, "model_version", "besra");
    kit_json_open_array(&json, "result");
    json.has_failed |= !kit_visit_regions(c, add_region, &json);
    if (c->task == BESRA_TASK_CLASSIFY) {
        int32_t best = kit_best_class(c->record);
        open_result(&json, c->record, &choices, c->record->class_scores[best]);
        open_value(&json, &choices, c->labels[best]);
        close_result(&json);
    }
    kit_json_close_array(&json);
    kit_json_close_object(&json);
    kit_json_close_array(&json);
    return kit_json_end(&json);
}

static bool print_tasks(kit_dataset_contents *c, FILE *out) {
    fputc('[', out);
    bool is_copied = kit_copy_list(*c->lists, out);
    fputs("\n]\n", out);
    return is_copied;
}

static void open_control(kit_xml *xml, const control *kind) {
    kit_xml_open(xml, kind->tag);
    kit_xml_attribute(xml, "name", kind->name);
    kit_xml_attribute(xml, "toName", "image");
}

static void add_item(kit_xml *xml, const control *kind, const char *label) {
    kit_xml_open(xml, kind->item);
    kit_xml_attribute(xml, "value", label);
    kit_xml_close(xml);
}

static bool print_configuration(kit_dataset_contents *c, FILE *out) {
    kit_xml xml = kit_xml_begin(out, "View");
    kit_xml_open(&xml, "Image");
    kit_xml_attribute(&xml, "name", "image");
    kit_xml_attribute(&xml, "value", "$image");
    kit_xml_close(&xml);
    const control *kind = control_of(c->task);
    open_control(&xml, kind);
    for (size_t i = 0; i < c->class_count; i++)
        if (kit_first_namesake(c, i) == i) add_item(&xml, kind, c->labels[i]);
    kit_xml_close(&xml);
    if (c->keypoint_count) open_control(&xml, &keypoints);
    media_label_buffer buffer;
    for (size_t i = 0; i < c->keypoint_count; i++)
        add_item(&xml, &keypoints, kit_keypoint_name(c, i, &buffer));
    return kit_xml_end(&xml);
}

const kit_dataset_layout kit_label_studio_layout = {
    .name = "label-studio",
    .tasks = KIT_FOR_ALL,
    .pictures = "images",
    .needs_xml = true,
    .add_to_list = {add_task},
    .whole_files = {{KIT_FOR_ALL, "tasks.json", .print = print_tasks},
                    {KIT_FOR_ALL, "label_config.xml", .print = print_configuration}},
};
