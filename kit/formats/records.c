#include "formats/records.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "base/sized.h"
#include "base/text.h"
#include "formats/numbers.h"

enum { TIME_PLACES = 6, RECEIVED_PLACES = 3, DARKNET_PLACES = 6, KEYPOINT_VALUES = 3 };

typedef bool record_printer(kit_formatter *formatter, const besra_record *record, FILE *out);

const char *kit_record_label(const besra_record *record, int32_t class_id,
                             kit_label_buffer *buffer) {
    bool is_listed = record->class_names && (size_t)class_id < record->class_count;
    if (is_listed && record->class_names[class_id]) return record->class_names[class_id];
    snprintf(buffer->text, sizeof buffer->text, "class %d", class_id);
    return buffer->text;
}

/* As fractions of the picture, with x and y at the centre. */
typedef struct {
    double x, y, width, height;
} relative_box;

static relative_box relative(const besra_record *record, const besra_detection *d) {
    return (relative_box){.x = ((double)d->x1 + d->x2) / 2 / record->width,
                          .y = ((double)d->y1 + d->y2) / 2 / record->height,
                          .width = ((double)d->x2 - d->x1) / record->width,
                          .height = ((double)d->y2 - d->y1) / record->height};
}

/* ---- Text and CSV ---------------------------------------------------------------------------- */

static bool print_for_terminal(const char *text, FILE *out) {
    char *escaped = besra_escape(text, BESRA_ESCAPE_LINE);
    bool is_printed = escaped && fputs(escaped, out) >= 0;
    free(escaped);
    return is_printed;
}

static bool print_text(kit_formatter *formatter, const besra_record *record, FILE *out) {
    (void)formatter;
    if (record->width && record->source) {
        if (!print_for_terminal(record->source, out)) return false;
        if (record->is_video)
            fprintf(out, ", frame %" PRIu64 " at %.3f s", record->frame, record->time);
    } else {
        fprintf(out, "image %" PRIu64, record->frame);
    }
    if (record->width) fprintf(out, " (%u x %u)", record->width, record->height);
    fprintf(out, ": %zu object%s%s\n", record->count, record->count == 1 ? "" : "s",
            record->truncated ? ", and more that the limit on detections left out" : "");
    for (size_t i = 0; i < record->count; i++) {
        const besra_detection *d = &record->detections[i];
        kit_label_buffer buffer;
        fprintf(out, "  %5.3f  [%7.1f %7.1f %7.1f %7.1f]  ", d->score, d->x1, d->y1, d->x2, d->y2);
        if (!print_for_terminal(kit_record_label(record, d->class_id, &buffer), out)) return false;
        fputc('\n', out);
    }
    return true;
}

/* Quoted as in RFC 4180, and led by an apostrophe where a spreadsheet would see a formula. */
static bool print_csv_text(const kit_formatter *formatter, const char *text, FILE *out) {
    char *name = besra_escape(text ? text : "", BESRA_ESCAPE_NAME);
    char *field =
        besra_escape(name, formatter->is_terminal ? BESRA_ESCAPE_LINE : BESRA_ESCAPE_LINES);
    free(name);
    if (!field) return false;
    fputs(*field && strchr("=+-@\t\r", *text) ? "\"'" : "\"", out);
    for (const char *at = field; *at; at++) {
        if (*at == '"') fputc_unlocked('"', out);
        fputc_unlocked(*at, out);
    }
    fputc('"', out);
    free(field);
    return true;
}

static bool print_csv(kit_formatter *formatter, const besra_record *record, FILE *out) {
    for (size_t i = 0; i < record->count; i++) {
        const besra_detection *d = &record->detections[i];
        kit_label_buffer buffer;
        if (!print_csv_text(formatter, record->source, out)) return false;
        fprintf(out, ",%" PRIu64 ",", record->frame);
        if (record->is_video) fprintf(out, "%.6f", record->time);
        fprintf(out, ",%u,%u,%d,", record->width, record->height, d->class_id);
        if (!print_csv_text(formatter, kit_record_label(record, d->class_id, &buffer), out))
            return false;
        fprintf(out, ",%.9g,%.9g,%.9g,%.9g,%.9g\n", kit_round_float(d->score),
                kit_round_float(d->x1), kit_round_float(d->y1), kit_round_float(d->x2),
                kit_round_float(d->y2));
    }
    return true;
}

/* ---- JSON ------------------------------------------------------------------------------------ */

/* These builders take over the value, and give NULL if either argument is NULL or memory ran out.
 * So a failure need only be looked for at the end. */
static json_t *with(json_t *object, const char *key, json_t *value) {
    if (json_object_set_new_nocheck(object, key, value) == 0) return object;
    json_decref(object);
    return NULL;
}

static json_t *appended(json_t *array, json_t *value) {
    if (json_array_append_new(array, value) == 0) return array;
    json_decref(array);
    return NULL;
}

static json_t *json_count(uint64_t value) { return json_integer((json_int_t)value); }

static json_t *json_float(float value) {
    if (!isfinite(value)) return json_null();
    double rounded = kit_round_float(value);
    bool is_integer = rounded == trunc(rounded) && !signbit(rounded) && rounded < 1e6;
    return is_integer ? json_integer((json_int_t)rounded) : json_real(rounded);
}

static json_t *json_floats(const float *values, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) array = appended(array, json_float(values[i]));
    return array;
}

static json_t *json_places(double value, int places) {
    return isfinite(value) ? json_real(kit_round_places(value, places)) : json_null();
}

static json_t *json_source(const besra_record *record) {
    return record->source ? besra_json_name(record->source) : json_null();
}

static json_t *json_label(const besra_record *record, const besra_detection *d) {
    kit_label_buffer buffer;
    return besra_json_name(kit_record_label(record, d->class_id, &buffer));
}

/* Takes over the value. */
static bool print_json(const char *before, json_t *value, const char *after, FILE *out) {
    char *text = besra_json_dump(value, JSON_COMPACT | JSON_REAL_PRECISION(KIT_PRINTED_DIGITS));
    json_decref(value);
    bool is_printed =
        text && fputs(before, out) >= 0 && fputs(text, out) >= 0 && fputs(after, out) >= 0;
    free(text);
    return is_printed;
}

static bool print_entry(kit_formatter *formatter, json_t *entry, FILE *out) {
    return print_json(formatter->entries++ ? ",\n" : "\n", entry, "", out);
}

static json_t *jsonl_keypoints(const besra_record *record, size_t detection) {
    const float *point = record->keypoints + detection * record->keypoint_count * KEYPOINT_VALUES;
    json_t *points = json_array();
    for (size_t i = 0; i < record->keypoint_count; i++)
        points = appended(points, json_floats(point + i * KEYPOINT_VALUES, KEYPOINT_VALUES));
    return points;
}

static json_t *jsonl_detection(const besra_record *record, size_t index) {
    const besra_detection *d = &record->detections[index];
    json_t *object = with(json_object(), "class_id", json_integer(d->class_id));
    object = with(object, "label", json_label(record, d));
    object = with(object, "score", json_float(d->score));
    object = with(object, "box", json_floats((float[]){d->x1, d->y1, d->x2, d->y2}, 4));
    if (!record->width) object = with(object, "index", json_integer(d->index));
    if (record->keypoints) object = with(object, "keypoints", jsonl_keypoints(record, index));
    return object;
}

static bool print_jsonl(kit_formatter *formatter, const besra_record *record, FILE *out) {
    (void)formatter;
    json_t *line = with(json_object(), "source", json_source(record));
    line = with(line, "frame", json_count(record->frame));
    if (record->is_video) line = with(line, "time", json_places(record->time, TIME_PLACES));
    if (record->is_live) {
        line = with(line, "received", json_places(record->received, RECEIVED_PLACES));
        line = with(line, "dropped", json_count(record->dropped));
    }
    if (record->width) {
        line = with(line, "width", json_count(record->width));
        line = with(line, "height", json_count(record->height));
    }
    line = with(line, "truncated", json_boolean(record->truncated));
    json_t *detections = json_array();
    for (size_t i = 0; i < record->count; i++)
        detections = appended(detections, jsonl_detection(record, i));
    return print_json("", with(line, "detections", detections), "\n", out);
}

/* The results format of cocodataset.org. */
static bool print_coco(kit_formatter *formatter, const besra_record *record, FILE *out) {
    for (size_t i = 0; i < record->count; i++) {
        const besra_detection *d = &record->detections[i];
        int64_t category;
        if (!kit_coco_ids_category(formatter->coco, d->class_id, &category)) continue;
        double box[4];
        kit_coco_box(d, box);
        json_t *entry = with(json_object(), "image_id", json_incref(formatter->coco->image_id));
        entry = with(entry, "category_id", json_integer(category));
        entry = with(entry, "bbox", json_pack("[ffff]", box[0], box[1], box[2], box[3]));
        if (!print_entry(formatter, with(entry, "score", json_float(d->score)), out)) return false;
    }
    return true;
}

static json_t *darknet_object(const besra_record *record, const besra_detection *d) {
    relative_box box = relative(record, d);
    json_t *place = with(json_object(), "center_x", json_places(box.x, DARKNET_PLACES));
    place = with(place, "center_y", json_places(box.y, DARKNET_PLACES));
    place = with(place, "width", json_places(box.width, DARKNET_PLACES));
    place = with(place, "height", json_places(box.height, DARKNET_PLACES));
    json_t *object = with(json_object(), "class_id", json_integer(d->class_id));
    object = with(object, "name", json_label(record, d));
    object = with(object, "relative_coordinates", place);
    return with(object, "confidence", json_places(d->score, DARKNET_PLACES));
}

/* What `darknet detector test -out` writes. */
static bool print_darknet(kit_formatter *formatter, const besra_record *record, FILE *out) {
    json_t *entry = with(json_object(), "frame_id", json_count(formatter->entries + 1));
    entry = with(entry, "filename", json_source(record));
    if (record->is_video) {
        entry = with(entry, "frame", json_count(record->frame));
        entry = with(entry, "time", json_places(record->time, TIME_PLACES));
    }
    json_t *objects = json_array();
    for (size_t i = 0; i < record->count; i++)
        objects = appended(objects, darknet_object(record, &record->detections[i]));
    return print_entry(formatter, with(entry, "objects", objects), out);
}

/* ---- All formats ----------------------------------------------------------------------------- */

static const struct {
    record_printer *print;
    const char *opening, *closing;
} formats[] = {
    [BESRA_FORMAT_TEXT] = {.print = print_text, .opening = "", .closing = ""},
    [BESRA_FORMAT_JSONL] = {.print = print_jsonl, .opening = "", .closing = ""},
    [BESRA_FORMAT_CSV] = {.print = print_csv,
                          .opening =
                              "source,frame,time,width,height,class_id,label,score,x1,y1,x2,y2\n",
                          .closing = ""},
    [BESRA_FORMAT_COCO] = {.print = print_coco, .opening = "[", .closing = "\n]\n"},
    [BESRA_FORMAT_DARKNET] = {.print = print_darknet, .opening = "[", .closing = "\n]\n"},
};

const char *kit_format_opening(besra_format format) { return formats[format].opening; }

const char *kit_format_closing(besra_format format) { return formats[format].closing; }

bool kit_print_record(kit_formatter *formatter, const besra_record *record, FILE *out) {
    locale_t previous = uselocale(besra_c_locale());
    bool is_printed = formats[formatter->format].print(formatter, record, out);
    uselocale(previous);
    return is_printed && !ferror(out);
}

bool kit_print_failure(besra_format format, const besra_item *item, FILE *out) {
    if (format != BESRA_FORMAT_JSONL) return true;
    json_t *line = with(json_object(), "source", besra_json_name(item->source));
    return print_json("", with(line, "error", besra_json_name(item->failure)), "\n", out);
}

bool kit_print_yolo_labels(const besra_record *record, FILE *out) {
    locale_t previous = uselocale(besra_c_locale());
    for (size_t i = 0; i < record->count; i++) {
        const besra_detection *d = &record->detections[i];
        relative_box box = relative(record, d);
        fprintf(out, "%d %f %f %f %f\n", d->class_id, box.x, box.y, box.width, box.height);
    }
    uselocale(previous);
    return !ferror(out);
}

besra_status besra_record_format(const besra_record *record, besra_format format, char **text,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, text);
    *text = NULL;
    BESRA_REQUIRE_POINTER(error, record);
    besra_record whole = {0};
    BESRA_TRY(besra_sized_read(&whole, sizeof whole, record, "besra_record", error));
    BESRA_REQUIRE(error, whole.detections || !whole.count, "%s: detections is NULL", __func__);
    BESRA_REQUIRE(error, format >= BESRA_FORMAT_TEXT && format <= BESRA_FORMAT_CSV,
                  "%s: the format is %d; expected text, jsonl or csv", __func__, format);
    size_t size;
    FILE *out = open_memstream(text, &size);
    if (!out) return BESRA_OUT_OF_MEMORY(error);
    bool is_printed = kit_print_record(&(kit_formatter){.format = format}, &whole, out);
    if (fclose(out) == 0 && is_printed && *text) return BESRA_OK;
    free(*text);
    *text = NULL;
    return BESRA_OUT_OF_MEMORY(error);
}
