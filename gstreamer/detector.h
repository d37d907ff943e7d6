/* The element's model, engine and tracker. */
#ifndef GSTREAMER_DETECTOR_H
#define GSTREAMER_DETECTOR_H

#include <besra/kit/record.h>
#include <glib.h>

/* What is fixed from PAUSED on. A NULL string is the default. */
typedef struct {
    char *model, *weights, *names, *settings, *task, *calibration, *device, *classes;
    int precision, max_detections; /* -1 is the model's own limit. */
    guint threads, in_flight;
    gboolean agnostic, track, camera_motion;
} element_setup;

/* What may change between frames. A threshold under 0 is the model's own. */
typedef struct {
    float conf, iou;
    gboolean draw, post_messages;
} element_controls;

/* Start from zeros, and close it whether opening fails or not. */
typedef struct {
    besra_model *model;
    besra_engine *engine;
    besra_engine_info info;
    besra_results *results;
    gboolean tracks, follows_camera;
    besra_tracker *tracker;
    float tracker_threshold;
} element_detector;

besra_status element_detector_open(element_detector *detector, const element_setup *setup,
                                   besra_error *error);
void element_detector_close(element_detector *detector);

/* The frame's pixels must last until it is collected. */
besra_status element_submit(element_detector *detector, const element_controls *controls,
                            const besra_frame *frame, besra_error *error);
/* For the oldest frame, with the arguments that it was submitted with. `seconds` never goes back.
 * The record is valid until the next call. */
besra_status element_collect(element_detector *detector, const element_controls *controls,
                             const besra_frame *frame, double seconds, besra_record *record,
                             besra_error *error);
/* Waits for the oldest frame, and drops its results. */
void element_discard(element_detector *detector);

#endif
