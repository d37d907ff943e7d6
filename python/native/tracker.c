/* A tracker. Its calls keep the GIL, so threads take turns. */
#include "tracker.h"

#include "fields.h"
#include "frames.h"
#include "results.h"

static const choice anchors[] = {
    {"bottom", BESRA_ANCHOR_BOTTOM}, {"centre", BESRA_ANCHOR_CENTRE}, {0}};

#define STRUCT besra_tracker_options
static const field option_fields[] = {NAMED("conf", score_threshold),
                                      FIELD(lost_seconds),
                                      CHOICE(anchor, anchors),
                                      FIELD(keeps_classes),
                                      {0}};
#undef STRUCT

#define STRUCT besra_track_step
static const field step_fields[] = {
    FIELD(time), FIELD(width), FIELD(height), FIELD(camera_motion), {0}};
#undef STRUCT

static void destroy_tracker(void *tracker) { besra_tracker_destroy(tracker); }
static const handle_kind tracker_kind = {.name = "tracker", .destroy = destroy_tracker};

static int read_tracker(PyObject *handle, void *tracker) {
    *(besra_tracker **)tracker = handle_get(&tracker_kind, handle);
    return *(besra_tracker **)tracker != NULL;
}

bool read_tracker_options(PyObject *given, besra_tracker_options *options, PyObject *alive) {
    PyObject *dict, *list;
    besra_tracker_options_init(options, sizeof *options);
    if (!PyArg_ParseTuple(given, "O!O!", &PyDict_Type, &dict, &PyList_Type, &list) ||
        !fields_write(option_fields, dict, options, alive))
        return false;
    Py_ssize_t count = PyList_Size(list);
    PyObject *memory = keep_in(
        alive, PyByteArray_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(besra_place)));
    if (!memory) return false;
    besra_place *places = (besra_place *)PyByteArray_AsString(memory);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *points;
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "yS", &places[i].name, &points))
            return false;
        places[i].points = (const float *)PyBytes_AsString(points);
        places[i].point_count = (size_t)PyBytes_Size(points) / (2 * sizeof(float));
    }
    options->places = places;
    options->place_count = (size_t)count;
    return true;
}

static PyObject *tracker_create(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *alive = PyList_New(0);
    besra_tracker_options options;
    besra_tracker *tracker = NULL;
    besra_error error;
    bool is_made = alive && read_tracker_options(arguments, &options, alive) &&
                   succeeded(besra_tracker_create(&options, &tracker, &error), &error);
    Py_XDECREF(alive);
    return is_made ? handle_new(&tracker_kind, tracker, NULL) : NULL;
}

static PyObject *tracker_update(UNUSED PyObject *module, PyObject *arguments) {
    besra_tracker *tracker;
    PyObject *fields, *picture, *boxes, *scores, *class_ids;
    besra_track_step step = {.struct_size = sizeof step};
    besra_frame frame;
    if (!PyArg_ParseTuple(arguments, "O&O!OOOO", read_tracker, &tracker, &PyDict_Type, &fields,
                          &picture, &boxes, &scores, &class_ids) ||
        !fields_write(step_fields, fields, &step, NULL))
        return NULL;
    if (picture != Py_None && !read_frame(picture, &frame)) return NULL;
    if (picture != Py_None) step.frame = &frame;
    size_t count;
    PyObject *rows = detections_of(boxes, scores, class_ids, &count);
    if (!rows) return NULL;
    const besra_detection *detections = (const besra_detection *)PyByteArray_AsString(rows);
    besra_error error;
    besra_status status = besra_tracker_update(tracker, &step, detections, count, NULL, &error);
    Py_DECREF(rows);
    return none_or_raise(status, &error);
}

static PyObject *tracker_finish(UNUSED PyObject *module, PyObject *arguments) {
    besra_tracker *tracker;
    if (!PyArg_ParseTuple(arguments, "O&", read_tracker, &tracker)) return NULL;
    besra_error error;
    return none_or_raise(besra_tracker_finish(tracker, &error), &error);
}

/* A result without detections, which holds a copy of it. */
static PyObject *tracker_state(UNUSED PyObject *module, PyObject *arguments) {
    besra_tracker *tracker;
    if (!PyArg_ParseTuple(arguments, "O&", read_tracker, &tracker)) return NULL;
    PyObject *result = result_new(NULL, 0, 0, 0);
    if (result && !result_set_tracker(result, tracker)) Py_CLEAR(result);
    return result;
}

PyMethodDef tracker_functions[] = {FUNCTION(tracker_create),
                                   FUNCTION(tracker_update),
                                   FUNCTION(tracker_finish),
                                   FUNCTION(tracker_state),
                                   {0}};
