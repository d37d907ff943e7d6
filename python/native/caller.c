/* The usual call, with an array on the host, runs no Python at all. The network leaves the caches
 * cold, and one Python function would then cost as much as all of this. */
#include "caller.h"

#include "frames.h"
#include "handles.h"
#include "lock.h"
#include "results.h"

/* None of these refers back to the detector, so the garbage collector need not see them. */
typedef struct {
    PyObject base;
    PyObject *ready; /* A list of engines, which is empty while a stream has them. */
    PyObject *lock;  /* The Lock that guards it. */
    PyObject *selection, *model;
} caller;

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

/* None if the picture or the options need more work, or if another thread has the engine. */
static PyObject *detect_in_place(const caller *self, PyObject *picture, PyObject *options) {
    byte_array array;
    if (!view_host_bytes(picture, &array)) return new_reference(Py_None);
    besra_frame frame;
    frame_outcome outcome = frame_over(&array, options, &frame);
    if (outcome == FRAME_NOT_IN_PLACE) return new_reference(Py_None);
    if (outcome == FRAME_FAILED) return NULL;
    pthread_mutex_t *mutex = &((lock_object *)self->lock)->mutex;
    if (pthread_mutex_trylock(mutex) != 0) return new_reference(Py_None);
    PyObject *result = detect_locked(self, &frame);
    pthread_mutex_unlock(mutex);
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
    Py_CLEAR(self->lock);
    Py_CLEAR(self->selection);
    Py_CLEAR(self->model);
}

static int initialise(PyObject *object, PyObject *arguments, UNUSED PyObject *keywords) {
    PyObject *ready, *lock, *selection, *model;
    if (!PyArg_ParseTuple(arguments, "O!OO!O", &PyList_Type, &ready, &lock, &PyDict_Type,
                          &selection, &model))
        return -1;
    caller *self = (caller *)object;
    release_members(self);
    self->lock = new_reference(lock);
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
