#include "gstreamer/detector.h"

#include <besra/kit/hub.h>
#include <besra/kit/pipeline.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

static besra_status load_model(element_detector *detector, const element_setup *setup,
                               besra_error *error) {
    besra_model_options options;
    besra_model_options_init(&options, sizeof options);
    options.weights_path = setup->weights;
    options.names_path = setup->names;
    options.settings_path = setup->settings;
    options.task = setup->task;
    char *path;
    besra_status status = besra_hub_resolve(setup->model, NULL, &path, error);
    if (status == BESRA_OK) status = besra_model_load(path, &options, &detector->model, error);
    free(path);
    return status;
}

static besra_status create_engine(element_detector *detector, const element_setup *setup,
                                  besra_error *error) {
    besra_engine_options options;
    besra_engine_options_init(&options, sizeof options);
    options.precision = setup->precision;
    options.threads = setup->threads;
    options.calibration_path = setup->calibration;
    besra_pipeline_choose_engine(detector->model, NULL, setup->device, &options);
    if (setup->in_flight) options.in_flight = setup->in_flight;
    return besra_engine_create(detector->model, setup->device, &options, &detector->engine, error);
}

/* Free *ids either way. */
static besra_status find_classes(const besra_model *model, const char *list, int32_t **ids,
                                 size_t *count, besra_error *error) {
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    uint32_t class_count = info.class_count ? info.class_count : UINT16_MAX; /* It does not tell. */
    char **words = g_strsplit(list, ",", -1);
    for (char **word = words; *word; word++) g_strstrip(*word);
    *ids = g_new(int32_t, class_count);
    besra_status status = besra_classes_find(model, NULL, class_count, (const char *const *)words,
                                             g_strv_length(words), *ids, count, error);
    g_strfreev(words);
    return status;
}

static besra_status set_detect_options(element_detector *detector, const element_setup *setup,
                                       besra_error *error) {
    besra_detect_options options;
    besra_detect_options_init(&options, sizeof options);
    options.agnostic = setup->agnostic != 0;
    if (setup->max_detections >= 0) options.max_detections = (uint32_t)setup->max_detections;
    int32_t *ids = NULL;
    besra_status status = BESRA_OK;
    if (setup->classes && *setup->classes)
        status = find_classes(detector->model, setup->classes, &ids, &options.class_count, error);
    options.classes = ids;
    if (status == BESRA_OK)
        status = besra_engine_set_detect_options(detector->engine, &options, error);
    g_free(ids);
    return status;
}

besra_status element_detector_open(element_detector *detector, const element_setup *setup,
                                   besra_error *error) {
    detector->tracks = setup->track || setup->camera_motion;
    detector->follows_camera = setup->camera_motion;
    besra_status status = load_model(detector, setup, error);
    if (status == BESRA_OK) status = create_engine(detector, setup, error);
    if (status == BESRA_OK) status = set_detect_options(detector, setup, error);
    if (status != BESRA_OK) return status;
    besra_engine_get_info(detector->engine, &detector->info, sizeof detector->info);
    besra_model_info model;
    besra_model_get_info(detector->model, &model, sizeof model);
    if (detector->tracks && model.task >= BESRA_TASK_CLASSIFY) {
        g_snprintf(error->message, sizeof error->message,
                   "the model's task is %s, which gives no boxes to track",
                   besra_task_name(model.task));
        return BESRA_ERR_ARGUMENT;
    }
    if (detector->tracks && detector->info.takes_previous_frame) {
        g_strlcpy(error->message,
                  "CenterTrack needs the previous frame to track, and this element sees each frame "
                  "alone; use `besra detect --track`, or another model",
                  sizeof error->message);
        return BESRA_ERR_UNSUPPORTED;
    }
    return besra_results_create(&detector->results, error);
}

void element_detector_close(element_detector *detector) {
    besra_tracker_destroy(detector->tracker);
    besra_results_destroy(detector->results);
    besra_engine_destroy(detector->engine);
    besra_model_destroy(detector->model);
    *detector = (element_detector){0};
}

/* A tracker's threshold is fixed, so a new threshold needs a new tracker. */
static besra_status prepare_tracker(element_detector *detector, float threshold,
                                    besra_error *error) {
    if (detector->tracker && detector->tracker_threshold == threshold) return BESRA_OK;
    besra_tracker_destroy(detector->tracker);
    besra_tracker_options options;
    besra_tracker_options_init(&options, sizeof options);
    options.score_threshold = detector->tracker_threshold = threshold;
    return besra_tracker_create(&options, &detector->tracker, error);
}

static besra_status track(element_detector *detector, float threshold, const besra_frame *frame,
                          double seconds, besra_error *error) {
    besra_status status = prepare_tracker(detector, threshold, error);
    if (status != BESRA_OK) return status;
    besra_track_step step = {.struct_size = sizeof step,
                             .time = seconds,
                             .width = frame->width,
                             .height = frame->height,
                             .frame = detector->follows_camera ? frame : NULL};
    return besra_tracker_update_results(detector->tracker, &step, detector->results, 0, error);
}

/* As besra_frame has it. */
static float frame_threshold(float value) { return value < 0 ? 0 : fmaxf(value, FLT_MIN); }

static float conf_of(const element_detector *detector, const element_controls *controls) {
    return controls->conf < 0 ? detector->info.score_threshold : controls->conf;
}

besra_status element_submit(element_detector *detector, const element_controls *controls,
                            const besra_frame *frame, besra_error *error) {
    float low_score = fmaxf(BESRA_TRACK_LOW_SCORE, detector->info.least_score_threshold);
    gboolean needs_low_scores = detector->tracks && low_score < conf_of(detector, controls);
    besra_frame given = *frame;
    given.score_threshold = frame_threshold(needs_low_scores ? low_score : controls->conf);
    given.firm_score = needs_low_scores ? conf_of(detector, controls) : 0;
    given.iou_threshold = frame_threshold(controls->iou);
    return besra_engine_submit(detector->engine, &given, 1, error);
}

void element_discard(element_detector *detector) {
    besra_engine_wait(detector->engine, detector->results, NULL);
}

besra_status element_collect(element_detector *detector, const element_controls *controls,
                             const besra_frame *frame, double seconds, besra_record *record,
                             besra_error *error) {
    besra_status status = besra_engine_wait(detector->engine, detector->results, error);
    if (status == BESRA_OK && detector->tracks)
        status = track(detector, conf_of(detector, controls), frame, seconds, error);
    if (status != BESRA_OK) return status;
    besra_record_from_results(detector->model, detector->results, 0, record, sizeof *record);
    besra_tracker_info tracker;
    besra_tracker_get_info(detector->tracker, &tracker, sizeof tracker);
    record->tracks = tracker.tracks;
    record->track_count = tracker.track_count;
    record->width = frame->width;
    record->height = frame->height;
    return BESRA_OK;
}
