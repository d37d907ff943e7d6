#include "formats/preview/tally.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/escape.h"

#define DESCRIBE_EVERY_SECONDS 0.1
#define RATE_WINDOW_SECONDS 2.0

static void count_object(json_t *objects, const besra_record *record, int32_t class_id) {
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "class %d", class_id);
    const char *name = besra_record_class_name(record, class_id);
    char *key = besra_escape(name ? name : unnamed, BESRA_ESCAPE_NAME);
    if (!key) return;
    json_int_t count = json_integer_value(json_object_get(objects, key));
    json_object_set_new(objects, key, json_integer(count + 1));
    free(key);
}

static json_t *describe_place(const besra_record *record, size_t place) {
    json_int_t in = 0, out = 0;
    for (size_t i = 0; i < record->count_count; i++) {
        if (record->counts[i].place != place) continue;
        in += (json_int_t)record->counts[i].in;
        out += (json_int_t)record->counts[i].out;
    }
    return json_pack("{s:o, s:I, s:I}", "name", besra_json_name(record->places[place].name), "in",
                     in, "out", out);
}

static json_t *describe(const besra_record *record) {
    json_t *objects = json_object(), *places = json_array();
    for (size_t i = 0; i < record->count; i++)
        count_object(objects, record, record->detections[i].class_id);
    for (size_t i = 0; i < record->place_count; i++)
        json_array_append_new(places, describe_place(record, i));
    return json_pack("{s:o, s:I, s:o, s:o}", "source", besra_json_name(record->source), "dropped",
                     (json_int_t)record->dropped, "objects", objects, "places", places);
}

static double rate_of_window(const preview_tally *tally, double now) {
    return now > tally->window_start ? (double)tally->window_frames / (now - tally->window_start)
                                     : 0;
}

void preview_tally_add(preview_tally *tally, const besra_record *record, double now) {
    if (tally->frames++ == 0)
        tally->window_start = now;
    else
        tally->window_frames++;
    tally->frame_at = now;
    if (now - tally->window_start >= RATE_WINDOW_SECONDS) {
        tally->rate = rate_of_window(tally, now);
        tally->window_start = now;
        tally->window_frames = 0;
    }
    if (tally->latest && now - tally->latest_at < DESCRIBE_EVERY_SECONDS) return;
    json_decref(tally->latest);
    tally->latest = describe(record);
    tally->latest_at = now;
}

json_t *preview_tally_json(const preview_tally *tally, double now) {
    /* Until the first window ends, and when a source stalls, the open window tells more. */
    bool is_current = tally->rate > 0 && now - tally->window_start < 2 * RATE_WINDOW_SECONDS;
    json_t *json = json_deep_copy(tally->latest);
    json_object_set_new(json, "frames", json_integer((json_int_t)tally->frames));
    json_object_set_new(json, "rate",
                        json_real(is_current ? tally->rate : rate_of_window(tally, now)));
    json_object_set_new(json, "age", json_real(now - tally->frame_at));
    return json;
}

void preview_tally_free(preview_tally *tally) { json_decref(tally->latest); }
