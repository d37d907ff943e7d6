#include "cli/tracking.h"

#include <inttypes.h>
#include <math.h>

enum { LINE_POINTS = 2 };

static besra_status list_places(const cli_options *options, besra_places **places,
                                besra_error *error) {
    besra_status status = besra_places_create(places, error);
    if (status == BESRA_OK && options->places_file)
        status = besra_places_add_file(*places, options->places_file, error);
    for (size_t i = 0; status == BESRA_OK && i < options->lines.count; i++)
        status = besra_places_add_line(*places, options->lines.items[i], error);
    for (size_t i = 0; status == BESRA_OK && i < options->zones.count; i++)
        status = besra_places_add_zone(*places, options->zones.items[i], error);
    return status;
}

int cli_tracking_prepare(const cli_options *options, cli_tracking *tracking) {
    besra_tracker_options *tracker = &tracking->options;
    besra_tracker_options_init(tracker, sizeof *tracker);
    if (!isnan(options->conf)) tracker->score_threshold = options->conf;
    if (!isnan(options->lost_seconds)) tracker->lost_seconds = options->lost_seconds;
    if (options->anchor) tracker->anchor = BESRA_ANCHOR_BOTTOM + options->anchor - 1;
    besra_error error;
    besra_status status = list_places(options, &tracking->places, &error);
    tracker->places = besra_places_get(tracking->places, &tracker->place_count);
    /* What a tracker would refuse is refused before any work. */
    besra_tracker *trial = NULL;
    if (status == BESRA_OK) status = besra_tracker_create(tracker, &trial, &error);
    besra_tracker_destroy(trial);
    if (status == BESRA_OK) return EXIT_DONE;
    return cli_relay(status == BESRA_ERR_ARGUMENT ? EXIT_USAGE : EXIT_FAILED, error.message);
}

static void tell_of_count(const besra_record *record, const besra_count *count) {
    char unnamed[sizeof "class -9223372036854775808"];
    snprintf(unnamed, sizeof unnamed, "class %" PRId64, count->class_id);
    const char *label = besra_record_class_name(record, (int32_t)count->class_id);
    if (!label) label = unnamed;
    const besra_place *place = &record->places[count->place];
    if (place->point_count == LINE_POINTS)
        cli_say(EXIT_DONE, "%s: %s: %s: %" PRIu64 " in, %" PRIu64 " out", record->source,
                place->name, label, count->in, count->out);
    else
        cli_say(EXIT_DONE,
                "%s: %s: %s: %" PRIu64 " entered, for %.1f s on average and %.1f s at most",
                record->source, place->name, label, count->in, count->dwell / (double)count->out,
                count->longest_dwell);
}

void cli_tell_of_totals(const besra_record *record) {
    size_t next = 0;
    for (size_t place = 0; place < record->place_count; place++) {
        size_t first = next;
        while (next < record->count_count && record->counts[next].place == place)
            tell_of_count(record, &record->counts[next++]);
        if (next == first)
            cli_say(EXIT_DONE, "%s: %s: nothing was counted", record->source,
                    record->places[place].name);
    }
}
