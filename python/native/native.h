/* besra._native: the public C API as an extension on Python's stable ABI. _native.pyi lists what
 * it exports. A function here that returns false or NULL has set a Python exception. */
#ifndef PYTHON_NATIVE_H
#define PYTHON_NATIVE_H

#define Py_LIMITED_API 0x03090000
#include <Python.h>
#include <besra/besra.h>
#include <stdbool.h>

/* Runs one statement while other Python threads may run. */
#define WITHOUT_GIL(statement)                                                                     \
    do {                                                                                           \
        PyThreadState *saved_thread = PyEval_SaveThread();                                         \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_thread);                                                        \
    } while (0)

#define FUNCTION(name)                                                                             \
    { .ml_name = #name, .ml_meth = (name), .ml_flags = METH_VARARGS }
#define UNUSED __attribute__((unused))

/* Later headers' Py_RETURN_NONE takes None to be immortal, which it is not in Python 3.9. */
static inline PyObject *new_reference(PyObject *object) {
    Py_IncRef(object);
    return object;
}

/* The end of a tp_dealloc. */
void free_instance(PyObject *object);

/* An enum's value, and Python's word for it. A table ends with a NULL name. */
typedef struct {
    const char *name;
    int32_t value;
} choice;
/* NULL if the table lacks the value. */
const char *name_of(const choice *choices, int32_t value);

/* The exception for a status, not raised. */
PyObject *exception_for(besra_status status, const char *message);
/* True for BESRA_OK; otherwise it raises. */
bool succeeded(besra_status status, const besra_error *error);
/* None for BESRA_OK; otherwise it raises. */
PyObject *none_or_raise(besra_status status, const besra_error *error);
/* Raises ArgumentError and returns false. The format is PyUnicode_FromFormat's. */
bool refuse(const char *format, ...);

/* UTF-8 as a str, with any other bytes replaced. NULL gives None. */
PyObject *text_of(const char *text);
/* As os.fsdecode. NULL gives None. */
PyObject *path_of(const char *path);
/* The converter for "O&": a str, bytes or path as encoded bytes, which the caller releases. None
 * gives NULL. */
int encode_path(PyObject *path, void *encoded);
/* The characters of what encode_path gave. */
const char *characters_of(PyObject *encoded);

/* A library object in a capsule, which destroys it and then releases `owner`: what it depends on,
 * or NULL. On failure the object is destroyed. */
typedef struct {
    const char *name;
    void (*destroy)(void *object);
} handle_kind;
PyObject *handle_new(const handle_kind *kind, void *object, PyObject *owner);
/* The same for an object that `owner` destroys. */
PyObject *handle_borrow(const handle_kind *kind, void *object, PyObject *owner);
void *handle_get(const handle_kind *kind, PyObject *handle);
/* Destroys the object now. The handle cannot be used again. */
void handle_close(PyObject *handle);

#endif
