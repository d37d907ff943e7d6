/* Results as a list for people. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/portable.h"
#include "formats/printers/printers.h"
#include "media/results/maps.h"
#include "media/results/mask.h"

static const double DEGREES_PER_RADIAN = 180 / M_PI;

bool kit_print_on_one_line(const char *text, FILE *out) {
    char *escaped = besra_escape(text, BESRA_ESCAPE_LINE);
    bool is_printed = escaped && fputs(escaped, out) >= 0;
    free(escaped);
    return is_printed;
}

static bool print_label(const besra_record *record, int32_t class_id, FILE *out) {
    media_label_buffer buffer;
    return kit_print_on_one_line(media_record_label(record, class_id, &buffer), out);
}

static bool print_origin(const besra_record *record, FILE *out) {
    if (record->width && record->source) {
        if (!kit_print_on_one_line(record->source, out)) return false;
        if (record->is_video)
            fprintf(out, ", frame %" PRIu64 " at %.3f s", record->frame, record->time);
    } else {
        fprintf(out, "image %" PRIu64, record->frame);
    }
    if (record->width) fprintf(out, " (%u x %u)", record->width, record->height);
    return true;
}

static void print_fields(const besra_record *record, size_t index, FILE *out) {
    if (media_record_track_id(record, index))
        fprintf(out, " #%" PRId64, media_record_track_id(record, index));
    besra_mask mask;
    if (besra_record_mask(record, index, &mask))
        fprintf(out, ", a mask of %" PRIu64 " pixels", media_mask_area(&mask));
    if (record->keypoints) {
        const float *points = media_record_keypoints(record, index, &(size_t){0});
        size_t seen = 0;
        for (size_t i = 0; i < record->keypoint_count; i++)
            seen += media_is_visible(points + i * MEDIA_KEYPOINT_VALUES);
        fprintf(out, ", %zu of %zu keypoints seen", seen, record->keypoint_count);
    }
    if (record->oriented_boxes) {
        const float *box = record->oriented_boxes + index * MEDIA_ORIENTED_VALUES;
        fprintf(out, ", %.1f x %.1f at %.1f degrees", box[2], box[3], box[4] * DEGREES_PER_RADIAN);
    }
    if (record->boxes_3d) {
        const float *box = record->boxes_3d + index * MEDIA_BOX_3D_VALUES;
        fprintf(out, ", %.2f x %.2f x %.2f at (%.2f, %.2f, %.2f), yaw %.1f degrees", box[0], box[1],
                box[2], box[3], box[4], box[5], box[6] * DEGREES_PER_RADIAN);
    }
}

static bool print_detection(const besra_record *record, size_t index, const char *indent,
                            FILE *out) {
    const besra_detection *d = &record->detections[index];
    fprintf(out, "%s%5.3f  [%7.1f %7.1f %7.1f %7.1f]  ", indent, d->score, d->x1, d->y1, d->x2,
            d->y2);
    if (!print_label(record, d->class_id, out)) return false;
    print_fields(record, index, out);
    fputc('\n', out);
    return true;
}

static bool print_classes(const besra_record *record, size_t most, const char *indent, FILE *out) {
    int32_t ids[MEDIA_BEST_CLASSES];
    size_t count = besra_record_best_classes(record, ids, most);
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "%s%5.3f  ", indent, record->class_scores[ids[i]]);
        if (!print_label(record, ids[i], out)) return false;
        fputc('\n', out);
    }
    return true;
}

static bool print_second(const besra_record *second, FILE *out) {
    const char *indent = "      ";
    for (size_t i = 0; i < second->count; i++)
        if (!print_detection(second, i, indent, out)) return false;
    return print_classes(second, 1, indent, out);
}

static bool print_detections(const besra_record *record, FILE *out) {
    fprintf(out, ": %zu object%s%s\n", record->count, record->count == 1 ? "" : "s",
            record->truncated ? ", and more that the limit on detections left out" : "");
    for (size_t i = 0; i < record->count; i++) {
        if (!print_detection(record, i, "  ", out)) return false;
        if (record->second && !print_second(&record->second[i], out)) return false;
    }
    return true;
}

static bool print_map(const besra_record *record, FILE *out) {
    if (record->depth) {
        media_depth_range range = media_depth_range_of(record);
        fprintf(out, ": depth from %g to %g, with a mean of %g\n", range.min, range.max,
                range.mean);
        return true;
    }
    if (record->alpha) {
        fprintf(out, ": %.1f%% foreground\n", 100 * media_foreground_share(record));
        return true;
    }
    media_class_area areas[MEDIA_MAP_CLASSES];
    size_t count = media_class_areas(record, areas);
    fprintf(out, ": %zu class%s\n", count, count == 1 ? "" : "es");
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "  %5.1f%%  ", 100 * (double)areas[i].pixels / (double)media_map_size(record));
        if (!print_label(record, areas[i].class_id, out)) return false;
        fputc('\n', out);
    }
    return true;
}

static bool print_events(const besra_record *record, FILE *out) {
    for (size_t i = 0; i < record->event_count; i++) {
        const besra_event *event = &record->events[i];
        fprintf(out, "  %s ", besra_event_name(event->kind));
        if (!kit_print_on_one_line(record->places[event->place].name, out)) return false;
        fprintf(out, " at %.3f s: ", event->time);
        if (!print_label(record, event->class_id, out)) return false;
        fprintf(out, " #%" PRId64, event->track_id);
        if (event->kind == BESRA_EVENT_EXIT) fprintf(out, ", after %.1f s inside", event->dwell);
        fputc('\n', out);
    }
    return true;
}

static bool print_end(const besra_record *record, FILE *out) {
    if (!record->event_count) return true;
    if (!kit_print_on_one_line(record->source ? record->source : "the video", out)) return false;
    fputs(", at its end:\n", out);
    return print_events(record, out);
}

bool kit_print_text(kit_formatter *formatter, const besra_record *record, FILE *out) {
    (void)formatter;
    if (record->is_end) return print_end(record, out);
    if (!print_origin(record, out)) return false;
    if (media_record_has_map(record)) return print_map(record, out);
    if (!record->class_scores) return print_detections(record, out) && print_events(record, out);
    fputs(":\n", out);
    return print_classes(record, MEDIA_BEST_CLASSES, "  ", out);
}
