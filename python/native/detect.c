/* Detecting in one batch, on the calling thread. */
#include "frames.h"
#include "handles.h"
#include "results.h"

#define STRUCT besra_detect_options
static const field selection_fields[] = {NAMED("conf", score_threshold),
                                         NAMED("iou", iou_threshold),
                                         NAMED("max_det", max_detections),
                                         FIELD(agnostic),
                                         FIELD(skip_nms),
                                         FIELD(classes),
                                         FIELD(class_count),
                                         {0}};
#undef STRUCT

bool engine_select(engine_state *state, PyObject *selection) {
    int is_set = PyObject_RichCompareBool(PyList_GetItem(state->notes, 0), selection, Py_EQ);
    if (is_set) return is_set > 0;
    besra_detect_options options;
    besra_detect_options_init(&options, sizeof options);
    if (!fields_write(selection_fields, selection, &options, NULL)) return false;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_engine_set_detect_options(state->engine, &options, &error));
    PyList_SetItem(state->notes, 0, new_reference(status == BESRA_OK ? selection : Py_None));
    return succeeded(status, &error);
}

static PyObject *select_detections(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *handle, *selection;
    if (!PyArg_ParseTuple(arguments, "OO!", &handle, &PyDict_Type, &selection)) return NULL;
    engine_state *state = handle_get(&engine_kind, handle);
    return state && engine_select(state, selection) ? new_reference(Py_None) : NULL;
}

static PyObject *frame_of(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *object, *stream, *options;
    if (!PyArg_ParseTuple(arguments, "OOO!", &object, &stream, &PyDict_Type, &options)) return NULL;
    byte_array array;
    if (!view_capsule_bytes(object, &array) && !view_host_bytes(object, &array))
        return new_reference(Py_None);
    besra_frame frame;
    frame_outcome outcome = frame_over(&array, options, &frame);
    if (outcome == FRAME_NOT_IN_PLACE) return new_reference(Py_None);
    if (outcome == FRAME_READY && stream != Py_None) {
        frame.memory = BESRA_MEMORY_DEVICE;
        frame.stream = PyLong_AsVoidPtr(stream);
    }
    return PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize((const char *)&frame, sizeof frame);
}

/* A result for each frame, or the exception that concerns it alone. */
static PyObject *detect_frames(engine_state *state, const besra_frame *frames, size_t count) {
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_engine_detect(state->engine, frames, count, state->results, &error));
    bool has_frames = besra_results_frame_count(state->results) == count;
    if (!(status == BESRA_ERR_NUMERIC && has_frames) && !succeeded(status, &error)) return NULL;
    PyObject *outcomes = PyList_New(0);
    for (size_t i = 0; outcomes && i < count; i++) {
        PyObject *outcome = besra_results_status(state->results, i) == BESRA_OK
                                ? result_of_frame(state->results, i, &frames[i])
                                : exception_for(status, error.message);
        if (!keep_in(outcomes, outcome)) Py_CLEAR(outcomes);
    }
    return outcomes;
}

static PyObject *detect(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *handle, *selection, *list;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &handle, &PyDict_Type, &selection, &PyList_Type,
                          &list))
        return NULL;
    engine_state *state = handle_get(&engine_kind, handle);
    if (!state || !engine_select(state, selection)) return NULL;
    size_t count = (size_t)PyList_Size(list);
    besra_frame *frames = calloc(count + 1, sizeof *frames);
    if (!frames) return PyErr_NoMemory();
    size_t done = 0;
    while (done < count && read_frame(PyList_GetItem(list, (Py_ssize_t)done), &frames[done]))
        done++;
    PyObject *outcomes = done == count ? detect_frames(state, frames, count) : NULL;
    free(frames);
    return outcomes;
}

static PyObject *engine_milliseconds(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *handle;
    if (!PyArg_ParseTuple(arguments, "O", &handle)) return NULL;
    const engine_state *state = handle_get(&engine_kind, handle);
    return state ? PyFloat_FromDouble(besra_results_milliseconds(state->results)) : NULL;
}

static PyObject *use_result_class(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *result_class;
    if (!PyArg_ParseTuple(arguments, "O!", &PyType_Type, &result_class)) return NULL;
    results_use_class(result_class);
    return new_reference(Py_None);
}

PyMethodDef detect_functions[] = {FUNCTION(detect),           FUNCTION(engine_milliseconds),
                                  FUNCTION(frame_of),         FUNCTION(select_detections),
                                  FUNCTION(use_result_class), {0}};
