/* MOTChallenge's det.txt: frame, id, left, top, width, height, score. Its rows may be in any order,
 * and a frame without rows cannot be told from one that was skipped. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/array.h"
#include "base/text.h"
#include "formats/stored/readers.h"

enum { FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, SCORE, COLUMN_COUNT };

typedef struct {
    int64_t frame;
    besra_detection detection; /* Its index is its place in the file. */
} row;

typedef struct {
    row *rows;
    size_t count;
    besra_detection *detections;
    besra_tracker *tracker;
} sequence;

/* Commas part all of a row's numbers or none, since between tabs they would be decimal commas. */
static bool read_columns(const char *text, double *values) {
    bool has_commas = strchr(text, ',') != NULL;
    for (int column = 0; column < COLUMN_COUNT; column++) {
        text = besra_text_number(text, &values[column]);
        if (!text || !strchr(", \t", *text) || fabs(values[column]) > FLT_MAX) return false;
        text += strspn(text, " \t");
        if (has_commas && *text && *text != ',') return false;
        text += *text == ',';
        text += strspn(text, " \t");
    }
    return true;
}

static besra_status add_row(sequence *s, const char *line, besra_error *error) {
    double v[COLUMN_COUNT];
    BESRA_REQUIRE(error, read_columns(line, v),
                  "is \"%.60s\"; expected the numbers frame,id,left,top,width,height,score with "
                  "decimal points, or jsonl",
                  line);
    BESRA_REQUIRE(error, v[FRAME] >= 1 && v[FRAME] <= INT32_MAX && v[FRAME] == floor(v[FRAME]),
                  "the frame is %g; expected a whole number from 1 up", v[FRAME]);
    row r = {.frame = (int64_t)v[FRAME],
             .detection = {.x1 = (float)v[LEFT],
                           .y1 = (float)v[TOP],
                           .x2 = (float)(v[LEFT] + v[WIDTH]),
                           .y2 = (float)(v[TOP] + v[HEIGHT]),
                           .score = (float)v[SCORE],
                           .index = (int32_t)s->count}};
    return KIT_APPEND(s->rows, s->count, r, error);
}

static int compare_rows(const void *first, const void *second) {
    const row *a = first, *b = second;
    if (a->frame != b->frame) return a->frame < b->frame ? -1 : 1;
    if (a->detection.score != b->detection.score)
        return a->detection.score > b->detection.score ? -1 : 1;
    return a->detection.index < b->detection.index ? -1 : 1;
}

static besra_status track_rows(kit_stored_job *job, sequence *s, besra_error *error) {
    const besra_record video = {.struct_size = sizeof video, .source = job->path, .is_video = true};
    for (size_t next = 0; next < s->count;) {
        int64_t frame = s->rows[next].frame;
        besra_record record = video;
        record.frame = (uint64_t)frame - 1;
        record.time = (double)record.frame / job->options.frame_rate;
        while (next < s->count && s->rows[next].frame == frame)
            s->detections[record.count++] = s->rows[next++].detection;
        if (kit_stored_track(job, s->tracker, &record, s->detections, error) != BESRA_OK) {
            besra_error_prefix(error, "%s: frame %" PRId64, job->path, frame);
            return BESRA_ERR_MALFORMED;
        }
        BESRA_TRY(kit_stored_write(job, &record, error));
    }
    return kit_stored_end_video(job, s->tracker, video, error);
}

static besra_status read_and_track(kit_stored_job *job, sequence *s, besra_error *error) {
    BESRA_TRY(besra_tracker_create(job->options.tracker, &s->tracker, error));
    do {
        BESRA_TRY(kit_stored_locate(job, add_row(s, job->line, error), error));
        BESRA_REQUIRE(error, job->options.frame_rate > 0, "%s: has no times; give `frame_rate`",
                      job->path);
        BESRA_TRY(kit_stored_next_line(job, error));
    } while (job->line);
    qsort(s->rows, s->count, sizeof *s->rows, compare_rows);
    s->detections = calloc(s->count, sizeof *s->detections);
    return s->detections ? track_rows(job, s, error) : BESRA_OUT_OF_MEMORY(error);
}

besra_status kit_track_mot(kit_stored_job *job, besra_error *error) {
    sequence s = {0};
    besra_status status = read_and_track(job, &s, error);
    besra_tracker_destroy(s.tracker);
    free(s.rows);
    free(s.detections);
    return status;
}
