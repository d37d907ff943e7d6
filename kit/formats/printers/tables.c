/* Results as rows: CSV, and MOTChallenge's text. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "formats/numbers.h"
#include "formats/printers/printers.h"
#include "media/results/maps.h"

/* score, x1, y1, x2 and y2 */
enum { BOX_COLUMNS = 5, CLASS_COLUMNS = 3 };

void kit_print_csv_heading(const kit_contents *contents, FILE *out) {
    static const char *const of_frames[] = {
        [BESRA_TASK_CLASSIFY] = "class_id,label,score",
        [BESRA_TASK_SEMANTIC] = "class_id,label,pixels,map",
        [BESRA_TASK_DEPTH] = "min,max,mean,map",
        [BESRA_TASK_MATTE] = "foreground,map",
    };
    fputs("source,frame,time,width,height,", out);
    if (!media_task_detects(contents->task)) {
        fprintf(out, "%s\n", of_frames[contents->task]);
        return;
    }
    fputs("class_id,label,score,x1,y1,x2,y2", out);
    for (size_t i = 0; i < contents->keypoint_count; i++)
        fprintf(out, ",keypoint%zu_x,keypoint%zu_y,keypoint%zu_score", i, i, i);
    if (contents->task == BESRA_TASK_SEGMENT) fputs(",mask", out);
    if (contents->task == BESRA_TASK_OBB) fputs(",obb_cx,obb_cy,obb_w,obb_h,obb_angle", out);
    if (contents->task == BESRA_TASK_BOX_3D)
        fputs(",height_3d,width_3d,length_3d,x_3d,y_3d,z_3d,yaw", out);
    if (contents->second_task) fputs(",second_class_id,second_label,second_score", out);
    if (contents->has_tracks) fputs(",track_id", out);
    if (contents->has_places) fputs(",event,place,dwell", out);
    fputc('\n', out);
}

/* The columns of a detection from its score up to its track. */
static size_t count_detection_columns(const kit_contents *contents) {
    size_t count = BOX_COLUMNS + contents->keypoint_count * MEDIA_KEYPOINT_VALUES;
    if (contents->task == BESRA_TASK_SEGMENT) count++;
    if (contents->task == BESRA_TASK_OBB) count += MEDIA_ORIENTED_VALUES;
    if (contents->task == BESRA_TASK_BOX_3D) count += MEDIA_BOX_3D_VALUES;
    return contents->second_task ? count + CLASS_COLUMNS : count;
}

typedef struct {
    const kit_formatter *formatter;
    const besra_record *record;
    FILE *out;
    bool has_failed;
} table;

/* Quoted as in RFC 4180, and led by an apostrophe where a spreadsheet would see a formula. */
static void put_text(table *t, const char *text) {
    char *name = besra_escape(text ? text : "", BESRA_ESCAPE_NAME);
    char *field =
        besra_escape(name, t->formatter->is_terminal ? BESRA_ESCAPE_LINE : BESRA_ESCAPE_LINES);
    free(name);
    if (!field) {
        t->has_failed = true;
        return;
    }
    fputs(text && *text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", t->out);
    for (const char *at = field; *at; at++) {
        if (*at == '"') fputc_unlocked('"', t->out);
        fputc_unlocked(*at, t->out);
    }
    fputc('"', t->out);
    free(field);
}

static void add_text(table *t, const char *text) {
    fputc(',', t->out);
    put_text(t, text);
}

static void add_floats(table *t, const float *values, size_t count) {
    for (size_t i = 0; i < count; i++) fprintf(t->out, ",%s", kit_float_text(values[i]).text);
}

static void add_empty(table *t, size_t count) {
    for (size_t i = 0; i < count; i++) fputc(',', t->out);
}

static void add_class(table *t, const besra_record *record, int32_t class_id) {
    media_label_buffer buffer;
    fprintf(t->out, ",%d", class_id);
    add_text(t, media_record_label(record, class_id, &buffer));
}

static void begin_row(table *t, double time) {
    const besra_record *record = t->record;
    put_text(t, record->source);
    fputc(',', t->out);
    if (!record->is_end) fprintf(t->out, "%" PRIu64, record->frame);
    fputc(',', t->out);
    if (record->is_video) fprintf(t->out, "%.6f", time);
    if (record->is_end)
        add_empty(t, 2);
    else
        fprintf(t->out, ",%u,%u", record->width, record->height);
}

static void add_mask(table *t, const besra_mask *mask) {
    char *counts;
    if (besra_mask_encode(mask, t->record->width, t->record->height, &counts, NULL) != BESRA_OK)
        t->has_failed = true;
    /* An apostrophe before a leading = would spoil the code. ]0 is the same count, 13. */
    char *respelled = NULL;
    if (counts && *counts == '=' && asprintf(&respelled, "]0%s", counts + 1) < 0) {
        respelled = NULL;
        t->has_failed = true;
    }
    add_text(t, respelled ? respelled : counts);
    free(respelled);
    free(counts);
}

static void add_second_class(table *t, const besra_record *second) {
    int32_t best;
    if (!second || !besra_record_best_classes(second, &best, 1)) {
        add_empty(t, CLASS_COLUMNS);
        return;
    }
    add_class(t, second, best);
    add_floats(t, &second->class_scores[best], 1);
}

static void print_detection(table *t, size_t index) {
    const besra_record *record = t->record;
    const kit_contents *contents = &t->formatter->contents;
    const besra_detection *d = &record->detections[index];
    begin_row(t, record->time);
    add_class(t, record, d->class_id);
    add_floats(t, (float[]){d->score, d->x1, d->y1, d->x2, d->y2}, BOX_COLUMNS);
    size_t values = record->keypoint_count * MEDIA_KEYPOINT_VALUES;
    if (record->keypoints) add_floats(t, record->keypoints + index * values, values);
    besra_mask mask;
    if (besra_record_mask(record, index, &mask)) add_mask(t, &mask);
    if (record->oriented_boxes)
        add_floats(t, record->oriented_boxes + index * MEDIA_ORIENTED_VALUES,
                   MEDIA_ORIENTED_VALUES);
    if (record->boxes_3d)
        add_floats(t, record->boxes_3d + index * MEDIA_BOX_3D_VALUES, MEDIA_BOX_3D_VALUES);
    if (contents->second_task) add_second_class(t, record->second ? &record->second[index] : NULL);
    if (contents->has_tracks) fputc(',', t->out);
    int64_t track_id = media_record_track_id(record, index);
    if (contents->has_tracks && track_id) fprintf(t->out, "%" PRId64, track_id);
    fputs(contents->has_places ? ",,,\n" : "\n", t->out);
}

/* It has a row of its own, because its track may have no box in this frame. */
static void print_event(table *t, const besra_event *event) {
    begin_row(t, event->time);
    add_class(t, t->record, event->class_id);
    add_empty(t, count_detection_columns(&t->formatter->contents));
    fprintf(t->out, ",%" PRId64 ",%s", event->track_id, besra_event_name(event->kind));
    add_text(t, t->record->places[event->place].name);
    fputc(',', t->out);
    if (event->kind == BESRA_EVENT_EXIT) fprintf(t->out, "%.6f", event->dwell);
    fputc('\n', t->out);
}

static void print_classes(table *t) {
    int32_t ids[MEDIA_BEST_CLASSES];
    size_t count = besra_record_best_classes(t->record, ids, MEDIA_BEST_CLASSES);
    for (size_t i = 0; i < count; i++) {
        begin_row(t, t->record->time);
        add_class(t, t->record, ids[i]);
        add_floats(t, &t->record->class_scores[ids[i]], 1);
        fputc('\n', t->out);
    }
}

static void end_map_row(table *t) {
    add_text(t, t->record->map_path);
    fputc('\n', t->out);
}

static void print_class_areas(table *t) {
    media_class_area areas[MEDIA_MAP_CLASSES];
    size_t count = media_class_areas(t->record, areas);
    for (size_t i = 0; i < count; i++) {
        begin_row(t, t->record->time);
        add_class(t, t->record, areas[i].class_id);
        fprintf(t->out, ",%" PRIu64, areas[i].pixels);
        end_map_row(t);
    }
}

static void print_depth_or_alpha(table *t) {
    begin_row(t, t->record->time);
    if (t->record->depth) {
        media_depth_range range = media_depth_range_of(t->record);
        add_floats(t, (float[]){range.min, range.max, range.mean}, 3);
    } else {
        add_floats(t, (float[]){media_foreground_share(t->record)}, 1);
    }
    end_map_row(t);
}

bool kit_print_csv(kit_formatter *formatter, const besra_record *record, FILE *out) {
    table t = {.formatter = formatter, .record = record, .out = out};
    if (record->class_scores) print_classes(&t);
    if (record->class_map) print_class_areas(&t);
    if (record->depth || record->alpha) print_depth_or_alpha(&t);
    for (size_t i = 0; i < record->count; i++) print_detection(&t, i);
    for (size_t i = 0; i < record->event_count; i++) print_event(&t, &record->events[i]);
    return !t.has_failed;
}

/* The submission format of motchallenge.net, whose frames count from 1. */
bool kit_print_mot(kit_formatter *formatter, const besra_record *record, FILE *out) {
    (void)formatter;
    for (size_t i = 0; i < record->count; i++) {
        const besra_detection *d = &record->detections[i];
        int64_t track_id = media_record_track_id(record, i);
        if (!track_id) continue;
        fprintf(out, "%" PRIu64 ",%" PRId64 ",%.3f,%.3f,%.3f,%.3f,%s,-1,-1,-1\n", record->frame + 1,
                track_id, d->x1, d->y1, (double)d->x2 - d->x1, (double)d->y2 - d->y1,
                kit_float_text(d->score).text);
    }
    return true;
}
