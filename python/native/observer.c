/* A besra_observer that only takes notes, for Python to read when it likes. The kit's threads then
 * never wait for the GIL. */
#include "handles.h"

#include <pthread.h>

/* A job that nobody looks at, with a camera that keeps failing, must not fill the memory. */
enum { NOTICES_SIZE = 16384, STAGE_SIZE = 256 };

typedef struct {
    char notices[NOTICES_SIZE]; /* A line each. */
    char stage[STAGE_SIZE];
    size_t done, total;
} notes;

typedef struct {
    besra_observer observer;
    besra_cancel *cancel;
    pthread_mutex_t lock; /* Guards the notes. */
    notes notes;
} observer_state;

static void note_notice(void *context, const char *message) {
    observer_state *state = context;
    pthread_mutex_lock(&state->lock);
    size_t length = strlen(state->notes.notices);
    snprintf(state->notes.notices + length, NOTICES_SIZE - length, "%s\n", message);
    pthread_mutex_unlock(&state->lock);
}

static void note_progress(void *context, const char *stage, size_t done, size_t total) {
    observer_state *state = context;
    pthread_mutex_lock(&state->lock);
    snprintf(state->notes.stage, STAGE_SIZE, "%s", stage ? stage : "");
    state->notes.done = done;
    state->notes.total = total;
    pthread_mutex_unlock(&state->lock);
}

static void destroy_observer(void *object) {
    observer_state *state = object;
    besra_cancel_destroy(state->cancel);
    pthread_mutex_destroy(&state->lock);
    free(state);
}
static const handle_kind observer_kind = {.name = "observer", .destroy = destroy_observer};

static PyObject *observer_create(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    observer_state *state = calloc(1, sizeof *state);
    if (!state) return PyErr_NoMemory();
    pthread_mutex_init(&state->lock, NULL);
    besra_error error;
    if (!succeeded(besra_cancel_create(&state->cancel, &error), &error)) {
        destroy_observer(state);
        return NULL;
    }
    state->observer = (besra_observer){.notice = note_notice,
                                       .progress = note_progress,
                                       .context = state,
                                       .cancel = state->cancel};
    return handle_new(&observer_kind, state, NULL);
}

int read_observer(PyObject *handle, void *observer) {
    const observer_state *state = handle == Py_None ? NULL : handle_get(&observer_kind, handle);
    *(const besra_observer **)observer = state ? &state->observer : NULL;
    return state || handle == Py_None;
}

static observer_state *state_in(PyObject *arguments) {
    PyObject *handle;
    return PyArg_ParseTuple(arguments, "O", &handle) ? handle_get(&observer_kind, handle) : NULL;
}

static PyObject *observer_cancel(UNUSED PyObject *module, PyObject *arguments) {
    observer_state *state = state_in(arguments);
    if (!state) return NULL;
    besra_cancel_request(state->cancel);
    return new_reference(Py_None);
}

static PyObject *observer_read(UNUSED PyObject *module, PyObject *arguments) {
    observer_state *state = state_in(arguments);
    if (!state) return NULL;
    /* A copy, since making Python objects may run any Python code. */
    pthread_mutex_lock(&state->lock);
    notes copy = state->notes;
    state->notes.notices[0] = '\0';
    pthread_mutex_unlock(&state->lock);
    return Py_BuildValue("NNnn", text_of(copy.notices), text_of(copy.stage), (Py_ssize_t)copy.done,
                         (Py_ssize_t)copy.total);
}

PyMethodDef observer_functions[] = {
    FUNCTION(observer_create), FUNCTION(observer_cancel), FUNCTION(observer_read), {0}};
