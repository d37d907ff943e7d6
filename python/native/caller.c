/* The usual call, with an array on the host, runs no Python at all. The network leaves the caches
 * cold, and one Python function would then cost as much as all of this. */
#include "caller.h"

#include "frames.h"
#include "handles.h"
#include "results.h"

/* None of these refers back to the detector, so the garbage collector need not see them. */
typedef struct {
    PyObject base;
    PyObject *ready;             /* A list of engines, which is empty while a stream has them. */
    PyObject *acquire, *release; /* The methods of the lock that guards it. */
    PyObject *selection, *model;
} caller;

static bool call_method(PyObject *method) {
    PyObject *returned = PyObject_CallObject(method, NULL);
    Py_XDECREF(returned);
    return returned != NULL;
}

/* None if there is no engine. */
static PyObject *detect_locked(const caller *self, const besra_frame *frame) {
    if (PyList_Size(self->ready) < 1) return new_reference(Py_None);
    engine_state *state = handle_get(&engine_kind, PyList_GetItem(self->ready, 0));
    if (!state || !engine_select(state, self->selection)) return NULL;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_engine_detect(state->engine, frame, 1, state->results, &error));
    return succeeded(status, &error) ? result_of_frame(state->results, 0, frame) : NULL;
}

static bool release_after_failure(const caller *self) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool is_released = call_method(self->release);
    PyErr_Restore(type, value, traceback);
    return is_released;
}

/* None if the picture or the options need more work. */
static PyObject *detect_in_place(const caller *self, PyObject *picture, PyObject *options) {
    byte_array array;
    if (!view_host_bytes(picture, &array)) return new_reference(Py_None);
    besra_frame frame;
    frame_outcome outcome = frame_over(&array, options, &frame);
    if (outcome == FRAME_NOT_IN_PLACE) return new_reference(Py_None);
    if (outcome == FRAME_FAILED || !call_method(self->acquire)) return NULL;
    PyObject *result = detect_locked(self, &frame);
    bool is_released = result ? call_method(self->release) : release_after_failure(self);
    if (!is_released) Py_CLEAR(result);
    if (result && result != Py_None) result_set_origin(result, picture, options, self->model);
    return result;
}

static PyObject *call(PyObject *object, PyObject *arguments, PyObject *options) {
    const caller *self = (const caller *)object;
    if (self->ready && PyTuple_Size(arguments) == 1) {
        PyObject *result = detect_in_place(self, PyTuple_GetItem(arguments, 0), options);
        if (result != Py_None) return result;
        Py_DECREF(result);
    }
    PyObject *general = PyObject_GetAttrString(object, "_call");
    PyObject *outcome = general ? PyObject_Call(general, arguments, options) : NULL;
    Py_XDECREF(general);
    return outcome;
}

static void release_members(caller *self) {
    Py_CLEAR(self->ready);
    Py_CLEAR(self->acquire);
    Py_CLEAR(self->release);
    Py_CLEAR(self->selection);
    Py_CLEAR(self->model);
}

static int initialise(PyObject *object, PyObject *arguments, UNUSED PyObject *keywords) {
    PyObject *ready, *acquire, *release, *selection, *model;
    if (!PyArg_ParseTuple(arguments, "O!OOO!O", &PyList_Type, &ready, &acquire, &release,
                          &PyDict_Type, &selection, &model))
        return -1;
    caller *self = (caller *)object;
    release_members(self);
    self->acquire = new_reference(acquire);
    self->release = new_reference(release);
    self->selection = new_reference(selection);
    self->model = new_reference(model);
    self->ready = new_reference(ready);
    return 0;
}

static void deallocate(PyObject *object) {
    release_members((caller *)object);
    free_instance(object);
}

static PyType_Slot slots[] = {
    {.slot = Py_tp_call, .pfunc = call},
    {.slot = Py_tp_init, .pfunc = initialise},
    {.slot = Py_tp_dealloc, .pfunc = deallocate},
    {0},
};

PyType_Spec caller_type = {
    .name = "besra._native.Caller",
    .basicsize = sizeof(caller),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};
