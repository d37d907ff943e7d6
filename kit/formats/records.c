#include "formats/records.h"

#include <stdlib.h>

#include "base/sized.h"
#include "base/text.h"

static const struct {
    const char *name;
    kit_printer *print;
    bool is_array; /* The whole output is one JSON array. */
} formats[] = {
    [BESRA_FORMAT_TEXT] = {.name = "text", .print = kit_print_text},
    [BESRA_FORMAT_JSONL] = {.name = "jsonl", .print = kit_print_jsonl},
    [BESRA_FORMAT_CSV] = {.name = "csv", .print = kit_print_csv},
    [BESRA_FORMAT_COCO] = {.name = "coco", .print = kit_print_coco, .is_array = true},
    [BESRA_FORMAT_DARKNET] = {.name = "darknet", .print = kit_print_darknet, .is_array = true},
    [BESRA_FORMAT_MOT] = {.name = "mot", .print = kit_print_mot},
};

void kit_print_opening(const kit_formatter *formatter, FILE *out) {
    if (formatter->format == BESRA_FORMAT_CSV) kit_print_csv_heading(&formatter->contents, out);
    if (formats[formatter->format].is_array) fputc('[', out);
}

const char *kit_format_closing(besra_format format) {
    return formats[format].is_array ? "\n]\n" : "";
}

const char *kit_format_name(besra_format format) { return formats[format].name; }

bool kit_print_record(kit_formatter *formatter, const besra_record *record, FILE *out) {
    locale_t previous = uselocale(besra_c_locale());
    bool is_printed = formats[formatter->format].print(formatter, record, out);
    uselocale(previous);
    return is_printed && !ferror(out);
}

void besra_record_from_item(const besra_model *model, const besra_item *item, besra_record *record,
                            size_t size) {
    besra_record whole = {.struct_size = sizeof whole, .model = model, .is_end = 1};
    if (item->results) besra_record_from_results(model, item->results, 0, &whole, sizeof whole);
    besra_record_set_tracker(&whole, item->tracker);
    whole.source = item->source;
    whole.tag = item->tag;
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

static kit_contents contents_of(const besra_record *record) {
    return (kit_contents){.task = media_record_task(record),
                          .second_task = record->second ? BESRA_TASK_CLASSIFY : BESRA_TASK_NONE,
                          .keypoint_count = record->keypoints ? record->keypoint_count : 0,
                          .has_tracks = record->track_ids || record->place_count,
                          .has_places = record->place_count > 0};
}

/* Closes the stream that wrote *text. */
static besra_status end_text(FILE *out, bool is_printed, char **text, besra_error *error) {
    if (fclose(out) == 0 && is_printed && *text) return BESRA_OK;
    free(*text);
    *text = NULL;
    return BESRA_OUT_OF_MEMORY(error);
}

besra_status besra_record_format(const besra_record *record, besra_format format, char **text,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, text);
    *text = NULL;
    besra_record whole;
    BESRA_TRY(media_record_read(record, &whole, error));
    BESRA_REQUIRE(error,
                  format >= BESRA_FORMAT_TEXT && format <= BESRA_FORMAT_MOT &&
                      !formats[format].is_array,
                  "%s: the format is %d; expected text, jsonl, csv or mot", __func__, format);
    size_t size;
    FILE *out = open_memstream(text, &size);
    if (!out) return BESRA_OUT_OF_MEMORY(error);
    kit_formatter formatter = {.format = format, .contents = contents_of(&whole)};
    return end_text(out, kit_print_record(&formatter, &whole, out), text, error);
}

besra_status besra_record_csv_heading(const besra_record *record, char **text, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, text);
    *text = NULL;
    besra_record whole;
    BESRA_TRY(media_record_read(record, &whole, error));
    size_t size;
    FILE *out = open_memstream(text, &size);
    if (!out) return BESRA_OUT_OF_MEMORY(error);
    kit_contents contents = contents_of(&whole);
    kit_print_csv_heading(&contents, out);
    return end_text(out, !ferror(out), text, error);
}
