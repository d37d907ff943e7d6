/* What the preview says under a source's picture: its name, rate and counts. */
#ifndef KIT_FORMATS_PREVIEW_TALLY_H
#define KIT_FORMATS_PREVIEW_TALLY_H

#include <besra/kit/record.h>
#include <jansson.h>

/* Start from zeros. Times are in seconds. */
typedef struct {
    json_t *latest; /* Of a recent frame. */
    double latest_at, frame_at;
    uint64_t frames;
    double rate, window_start;
    uint64_t window_frames;
} preview_tally;

void preview_tally_add(preview_tally *tally, const besra_record *record, double now);
/* A new object that shares nothing with the tally, or NULL if memory ran out. */
json_t *preview_tally_json(const preview_tally *tally, double now);
void preview_tally_free(preview_tally *tally);

#endif
