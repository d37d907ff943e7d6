#include "formats/records.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "base/text.h"
#include "formats/json_writer.h"
#include "formats/numbers.h"

enum {
    TIME_PLACES = 6,
    RECEIVED_PLACES = 3,
    COCO_PLACES = 3,
    DARKNET_PLACES = 6,
    KEYPOINT_VALUES = 3
};

typedef bool record_printer(kit_formatter *formatter, const besra_record *record, FILE *out);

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
        media_label_buffer buffer;
        fprintf(out, "  %5.3f  [%7.1f %7.1f %7.1f %7.1f]  ", d->score, d->x1, d->y1, d->x2, d->y2);
        if (!print_for_terminal(media_record_label(record, d->class_id, &buffer), out))
            return false;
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
        media_label_buffer buffer;
        if (!print_csv_text(formatter, record->source, out)) return false;
        fprintf(out, ",%" PRIu64 ",", record->frame);
        if (record->is_video) fprintf(out, "%.6f", record->time);
        fprintf(out, ",%u,%u,%d,", record->width, record->height, d->class_id);
        if (!print_csv_text(formatter, media_record_label(record, d->class_id, &buffer), out))
            return false;
        fprintf(out, ",%s,%s,%s,%s,%s\n", kit_float_text(d->score).text, kit_float_text(d->x1).text,
                kit_float_text(d->y1).text, kit_float_text(d->x2).text, kit_float_text(d->y2).text);
    }
    return true;
}

/* ---- JSON ------------------------------------------------------------------------------------ */

static void add_jsonl_detection(kit_json *json, const besra_record *record, size_t index) {
    const besra_detection *d = &record->detections[index];
    media_label_buffer buffer;
    kit_json_open_object(json, NULL);
    kit_json_integer(json, "class_id", d->class_id);
    kit_json_name(json, "label", media_record_label(record, d->class_id, &buffer));
    kit_json_float(json, "score", d->score);
    kit_json_floats(json, "box", (float[]){d->x1, d->y1, d->x2, d->y2}, 4);
    if (!record->width) kit_json_integer(json, "index", d->index);
    if (record->keypoints) {
        const float *points = record->keypoints + index * record->keypoint_count * KEYPOINT_VALUES;
        kit_json_open_array(json, "keypoints");
        for (size_t i = 0; i < record->keypoint_count; i++)
            kit_json_floats(json, NULL, points + i * KEYPOINT_VALUES, KEYPOINT_VALUES);
        kit_json_close_array(json);
    }
    kit_json_close_object(json);
}

static bool print_jsonl(kit_formatter *formatter, const besra_record *record, FILE *out) {
    (void)formatter;
    kit_json json = kit_json_begin(out);
    kit_json_name(&json, "source", record->source);
    kit_json_integer(&json, "frame", (int64_t)record->frame);
    if (record->is_video) kit_json_fixed(&json, "time", record->time, TIME_PLACES);
    if (record->is_live) {
        kit_json_fixed(&json, "received", record->received, RECEIVED_PLACES);
        kit_json_integer(&json, "dropped", (int64_t)record->dropped);
    }
    if (record->width) {
        kit_json_integer(&json, "width", record->width);
        kit_json_integer(&json, "height", record->height);
    }
    kit_json_literal(&json, "truncated", record->truncated ? "true" : "false");
    kit_json_open_array(&json, "detections");
    for (size_t i = 0; i < record->count; i++) add_jsonl_detection(&json, record, i);
    kit_json_close_array(&json);
    return kit_json_end(&json) && fputc('\n', out) != EOF;
}

/* Of the formats that are one array, with an entry on each line. */
static kit_json begin_entry(kit_formatter *formatter, FILE *out) {
    fputs(formatter->entries++ ? ",\n" : "\n", out);
    return kit_json_begin(out);
}

/* The results format of cocodataset.org. */
static bool print_coco(kit_formatter *formatter, const besra_record *record, FILE *out) {
    for (size_t i = 0; i < record->count; i++) {
        const besra_detection *d = &record->detections[i];
        int64_t category;
        if (!kit_coco_ids_category(formatter->coco, d->class_id, &category)) continue;
        double box[4];
        kit_coco_box(d, box);
        kit_json json = begin_entry(formatter, out);
        kit_json_literal(&json, "image_id", formatter->coco->image_id);
        kit_json_integer(&json, "category_id", category);
        kit_json_open_array(&json, "bbox");
        for (int side = 0; side < 4; side++) kit_json_fixed(&json, NULL, box[side], COCO_PLACES);
        kit_json_close_array(&json);
        kit_json_float(&json, "score", d->score);
        if (!kit_json_end(&json)) return false;
    }
    return true;
}

static void add_darknet_object(kit_json *json, const besra_record *record,
                               const besra_detection *d) {
    relative_box box = relative(record, d);
    media_label_buffer buffer;
    kit_json_open_object(json, NULL);
    kit_json_integer(json, "class_id", d->class_id);
    kit_json_name(json, "name", media_record_label(record, d->class_id, &buffer));
    kit_json_open_object(json, "relative_coordinates");
    kit_json_fixed(json, "center_x", box.x, DARKNET_PLACES);
    kit_json_fixed(json, "center_y", box.y, DARKNET_PLACES);
    kit_json_fixed(json, "width", box.width, DARKNET_PLACES);
    kit_json_fixed(json, "height", box.height, DARKNET_PLACES);
    kit_json_close_object(json);
    kit_json_fixed(json, "confidence", d->score, DARKNET_PLACES);
    kit_json_close_object(json);
}

/* What `darknet detector test -out` writes. */
static bool print_darknet(kit_formatter *formatter, const besra_record *record, FILE *out) {
    kit_json json = begin_entry(formatter, out);
    kit_json_integer(&json, "frame_id", (int64_t)formatter->entries);
    kit_json_name(&json, "filename", record->source);
    if (record->is_video) {
        kit_json_integer(&json, "frame", (int64_t)record->frame);
        kit_json_fixed(&json, "time", record->time, TIME_PLACES);
    }
    kit_json_open_array(&json, "objects");
    for (size_t i = 0; i < record->count; i++)
        add_darknet_object(&json, record, &record->detections[i]);
    kit_json_close_array(&json);
    return kit_json_end(&json);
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
    kit_json json = kit_json_begin(out);
    kit_json_name(&json, "source", item->source);
    kit_json_name(&json, "error", item->failure);
    return kit_json_end(&json) && fputc('\n', out) != EOF && !ferror(out);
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

void besra_record_from_item(const besra_model *model, const besra_item *item, besra_record *record,
                            size_t size) {
    besra_record whole = {.struct_size = sizeof whole, .model = model, .is_end = 1};
    if (item->results) besra_record_from_results(model, item->results, 0, &whole, sizeof whole);
    whole.source = item->source;
    whole.width = item->width;
    whole.height = item->height;
    whole.is_video = item->is_video;
    whole.is_live = item->is_live;
    whole.frame = item->frame;
    whole.dropped = item->dropped;
    whole.time = item->time;
    whole.received = item->received;
    besra_sized_init(record, size, &whole, sizeof whole);
}

besra_status besra_record_format(const besra_record *record, besra_format format, char **text,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, text);
    *text = NULL;
    BESRA_REQUIRE_POINTER(error, record);
    besra_record whole;
    BESRA_TRY(media_record_read(record, &whole, error));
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
