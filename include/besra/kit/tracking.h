/* Lines and zones as users write them, and tracking the detections that a file has stored. */
#ifndef BESRA_KIT_TRACKING_H
#define BESRA_KIT_TRACKING_H

#include <besra/kit/formats.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Lines and zones ------------------------------------------------------------------------- */

/* A list for besra_tracker_options, which checks their shapes and names. */
typedef struct besra_places besra_places;
BESRA_API besra_status besra_places_create(besra_places **out, besra_error *error);
BESRA_API void besra_places_destroy(besra_places *places); /* NULL is allowed. */
/* "NAME=X1,Y1,X2,Y2" for a line, and more points for a zone. */
BESRA_API besra_status besra_places_add_line(besra_places *places, const char *text,
                                             besra_error *error);
BESRA_API besra_status besra_places_add_zone(besra_places *places, const char *text,
                                             besra_error *error);
/* A JSON file such as {"gate": [[0, 200], [640, 200]], "yard": [[0, 0], [99, 0], [0, 99]]}. */
BESRA_API besra_status besra_places_add_file(besra_places *places, const char *path,
                                             besra_error *error);
/* Valid until the list is next added to. */
BESRA_API const besra_place *besra_places_get(const besra_places *places, size_t *count);

/* ---- Stored detections ----------------------------------------------------------------------- */

typedef struct {
    uint32_t struct_size;
    besra_format format; /* BESRA_FORMAT_JSONL, which is the default, or BESRA_FORMAT_MOT. */
    double frame_rate;   /* For frames without a time. Default 0: those are refused. */
    const besra_tracker_options *tracker; /* Default NULL. */
    besra_text_sink *write;               /* It gets the output, some whole lines at a time. */
    /* It gets a record that is_end for each video, with its totals. May be NULL. */
    void (*video_ended)(void *context, const besra_record *record);
    void *context;
    const besra_observer *observer; /* Default NULL. */
} besra_track_file_options;

BESRA_API void besra_track_file_options_init(besra_track_file_options *options, size_t size);
/* The file is Besra's jsonl, or a MOTChallenge det.txt; "-" is standard input. Every detection is
 * given back, however weak, and so is every key of jsonl that tracking does not set. */
BESRA_API besra_status besra_track_file(const char *path, const besra_track_file_options *options,
                                        besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
