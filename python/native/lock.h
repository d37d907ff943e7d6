/* A lock like threading.RLock, which C can take without calling into Python. */
#ifndef PYTHON_LOCK_H
#define PYTHON_LOCK_H

#include "native.h"

#include <pthread.h>

typedef struct {
    PyObject base;
    pthread_mutex_t mutex;
} lock_object;

extern PyType_Spec lock_type;

#endif
