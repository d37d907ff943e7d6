/* Follows detections from frame to frame, and counts them at lines and in zones. It needs no model.
 * docs/tracking.md describes the method. The conventions are those of <besra/besra.h>. */
#ifndef BESRA_TRACK_H
#define BESRA_TRACK_H

#include <besra/besra.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The tracks of one video. One thread at a time may use it. */
typedef struct besra_tracker besra_tracker;

/* Boxes that score above this keep a track alive, so detect with no higher a threshold. */
#define BESRA_TRACK_LOW_SCORE 0.1f
#define BESRA_TRACK_MAX_BOXES 100000 /* In one frame. More are refused. */
#define BESRA_TRACK_MAX_PLACES 256   /* Lines and zones together. */
#define BESRA_TRACK_MAX_POINTS 1024  /* Of one zone. */

/* ---- Creating -------------------------------------------------------------------------------- */

/* A line, which has two points, or a zone, which is a polygon of three or more. This struct never
 * changes. */
typedef struct {
    const char *name;    /* UTF-8. No two places have the same. */
    const float *points; /* x and y of each, in the upright picture's pixels. */
    size_t point_count;
} besra_place;

/* The point of a box that crosses lines and enters zones. */
typedef int32_t besra_anchor;
enum { BESRA_ANCHOR_BOTTOM /* The middle of the bottom edge. */, BESRA_ANCHOR_CENTRE };

/* Nothing that it points to is needed after the tracker is created. */
typedef struct {
    uint32_t struct_size;
    /* Only boxes that score above it start tracks. Those below may continue one. Default 0.25. */
    float score_threshold;
    double lost_seconds; /* How long a track lasts without a box. Default 2. */
    const besra_place *places;
    size_t place_count;
    besra_anchor anchor;
    /* Non-zero: a detection keeps its own class, whatever its track's. Blurring needs that. */
    uint32_t keeps_classes;
} besra_tracker_options;

BESRA_API void besra_tracker_options_init(besra_tracker_options *options, size_t size);
/* options may be NULL. On failure *out is NULL. */
BESRA_API besra_status besra_tracker_create(const besra_tracker_options *options,
                                            besra_tracker **out, besra_error *error);
BESRA_API void besra_tracker_destroy(besra_tracker *tracker); /* NULL is allowed. */

/* ---- Stepping -------------------------------------------------------------------------------- */

/* One frame. Start from {.struct_size = sizeof(besra_track_step)}. */
typedef struct {
    uint32_t struct_size;
    uint32_t reserved; /* Zero. */
    double time;       /* In seconds, and no earlier than the step before. */
    /* The upright picture's size. When it changes, tracks, lines and zones are scaled with it.
     * Default 0: as before. */
    uint32_t width, height;
    /* How the camera moved the scene since the step before: {a, b, c, d, e, f} takes (x, y) to
     * (a x + b y + c, d x + e y + f). Lines and zones stay where they are. Default NULL. */
    const float *camera_motion;
    /* Or the picture, in host memory, from which that is estimated. Default NULL. */
    const besra_frame *frame;
} besra_track_step;

/* Call it for every frame that was looked at, also one without detections. ids, which may be NULL,
 * gets each detection's track, from 1 up; or 0 if it has none, as a new object has until it is
 * confirmed. After BESRA_ERR_ARGUMENT the tracker is as it was. */
BESRA_API besra_status besra_tracker_update(besra_tracker *tracker, const besra_track_step *step,
                                            const besra_detection *detections, size_t count,
                                            int64_t *ids, besra_error *error);
/* The same on one frame of an engine's results, in place. They gain BESRA_FIELD_TRACK_IDS, each
 * tracked detection takes its track's class, and detections that score no more than the tracker's
 * score_threshold are removed, with their masks and keypoints. Results with BESRA_FIELD_MOTIONS are
 * associated by CenterTrack's own rule. */
BESRA_API besra_status besra_tracker_update_results(besra_tracker *tracker,
                                                    const besra_track_step *step,
                                                    besra_results *results, size_t frame,
                                                    besra_error *error);
/* Ends every track, as at the end of a video. This gives the last events, and completes the counts.
 */
BESRA_API besra_status besra_tracker_finish(besra_tracker *tracker, besra_error *error);

/* ---- Reading. These structs never change, but for the last. ---------------------------------- */

typedef struct {
    int64_t id;
    /* Its detection's box; or, if it was missed in this frame, the predicted one, not clipped. */
    float x1, y1, x2, y2;
    float velocity_x, velocity_y; /* Of its centre, in pixels a second. */
    float score;                  /* Of its latest detection. */
    int32_t class_id;             /* By the vote of its detections' scores. */
    int64_t detection;            /* The row of its detection; -1 if missed, or if removed. */
    double first_seen, last_seen; /* last_seen is the step's time unless it was missed. */
} besra_track;

typedef int32_t besra_event_kind;
enum {
    /* A line was crossed towards the left, or the right, of one who walks along it from its first
     * point. So "in" is upwards over a line that is drawn from left to right. */
    BESRA_EVENT_IN,
    BESRA_EVENT_OUT,
    BESRA_EVENT_ENTER, /* A zone. */
    BESRA_EVENT_EXIT   /* Also when a track ends inside one. */
};

/* "in", "out", "enter" or "exit"; NULL for any other value. */
BESRA_API const char *besra_event_name(besra_event_kind kind);

typedef struct {
    int64_t track_id;
    size_t place; /* Its index among the places. */
    besra_event_kind kind;
    int32_t class_id;
    double time;  /* When it happened. It is reported once it is certain, which may be later. */
    double dwell; /* For BESRA_EVENT_EXIT: the seconds that the track spent inside. */
} besra_event;

/* The totals of one class at one place. A zone's occupancy is in - out. */
typedef struct {
    size_t place;
    int64_t class_id;
    uint64_t in, out; /* Crossings of a line, or entries and exits of a zone. */
    double dwell,
        longest_dwell; /* Seconds in a zone, of the visits that have ended: all, and one. */
} besra_count;

/* Its arrays are valid until the tracker is next updated, finished or destroyed. */
typedef struct {
    const besra_track *tracks; /* The confirmed ones, with those that were missed, by rising id. */
    size_t track_count;
    const besra_event *events; /* Of the latest step. */
    size_t event_count;
    const besra_count *counts; /* So far, by place and then class. Only those with an event. */
    size_t count_count;
    const besra_place *places;
    size_t place_count;
    int64_t last_id; /* Which is the number of tracks so far. */
    double time;     /* Of the latest step. */
    besra_anchor anchor;
    uint32_t reserved;
    /* Objects that were missed before they were confirmed, where they were last seen, for
     * lost_seconds. With keeps_classes, also whatever else was above the threshold within that time
     * and has no confirmed track of its class. Their ids are 0. Blurring needs them. */
    const besra_track *tentative;
    size_t tentative_count;
} besra_tracker_info;

/* For a NULL tracker it is zeroed. */
BESRA_API void besra_tracker_get_info(const besra_tracker *tracker, besra_tracker_info *info,
                                      size_t size);

#ifdef __cplusplus
}
#endif
#endif
