#include "lock.h"

#include <time.h>

static pthread_mutex_t *mutex_of(PyObject *object) { return &((lock_object *)object)->mutex; }

static PyObject *create(PyTypeObject *type, UNUSED PyObject *arguments, UNUSED PyObject *keywords) {
    PyObject *object = PyType_GenericAlloc(type, 0);
    if (!object) return NULL;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(mutex_of(object), &attributes);
    pthread_mutexattr_destroy(&attributes);
    return object;
}

/* It waits a second at a time, so that Ctrl-C gets through. */
static PyObject *enter(PyObject *object, UNUSED PyObject *arguments) {
    int failure = pthread_mutex_trylock(mutex_of(object));
    while (failure) {
        if (PyErr_CheckSignals() < 0) return NULL;
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec++;
        WITHOUT_GIL(failure = pthread_mutex_timedlock(mutex_of(object), &deadline));
    }
    return new_reference(Py_None);
}

static PyObject *leave(PyObject *object, UNUSED PyObject *arguments) {
    pthread_mutex_unlock(mutex_of(object));
    return new_reference(Py_None);
}

static PyMethodDef methods[] = {
    {.ml_name = "__enter__", .ml_meth = enter, .ml_flags = METH_NOARGS},
    {.ml_name = "__exit__", .ml_meth = leave, .ml_flags = METH_VARARGS},
    {0},
};

static PyType_Slot slots[] = {
    {.slot = Py_tp_new, .pfunc = create},
    {.slot = Py_tp_methods, .pfunc = methods},
    {0},
};

PyType_Spec lock_type = {
    .name = "besra._native.Lock",
    .basicsize = sizeof(lock_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};
