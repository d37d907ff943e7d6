/* How errors, text and handles cross between C and Python. */
#include "native.h"

#include <unistd.h>

void free_instance(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    freefunc free_memory = (freefunc)PyType_GetSlot(type, Py_tp_free);
    free_memory(object);
    Py_DecRef((PyObject *)type);
}

PyObject *text_of(const char *text) {
    if (!text) return new_reference(Py_None);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

PyObject *path_of(const char *path) {
    return path ? PyUnicode_DecodeFSDefault(path) : new_reference(Py_None);
}

static const choice status_choices[] = {
    {"argument", BESRA_ERR_ARGUMENT},   {"io", BESRA_ERR_IO},
    {"malformed", BESRA_ERR_MALFORMED}, {"unsupported", BESRA_ERR_UNSUPPORTED},
    {"memory", BESRA_ERR_MEMORY},       {"device", BESRA_ERR_DEVICE},
    {"numeric", BESRA_ERR_NUMERIC},     {"cancelled", BESRA_ERR_CANCELLED},
    {"exists", BESRA_ERR_EXISTS},       {0}};

const char *name_of(const choice *choices, int32_t value) {
    while (choices->name && choices->value != value) choices++;
    return choices->name;
}

/* It takes over the message's reference. */
static PyObject *make_exception(besra_status status, PyObject *message) {
    PyObject *errors = message ? PyImport_ImportModule("besra._errors") : NULL;
    const char *name = name_of(status_choices, status);
    PyObject *exception =
        errors ? PyObject_CallMethod(errors, "exception_for", "zO", name, message) : NULL;
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return exception;
}

static bool raise_exception(PyObject *exception) {
    if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    return false;
}

PyObject *exception_for(besra_status status, const char *message) {
    return make_exception(status, PyBytes_FromString(message));
}

bool succeeded(besra_status status, const besra_error *error) {
    return status == BESRA_OK || raise_exception(exception_for(status, error->message));
}

PyObject *none_or_raise(besra_status status, const besra_error *error) {
    return succeeded(status, error) ? new_reference(Py_None) : NULL;
}

bool refuse(const char *format, ...) {
    PyErr_Clear();
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    return raise_exception(make_exception(BESRA_ERR_ARGUMENT, message));
}

int encode_path(PyObject *path, void *encoded) {
    *(PyObject **)encoded = NULL;
    if (path == Py_None) return true;
    if (PyUnicode_FSConverter(path, encoded)) return true;
    /* The text is not shown, since it may be an address with a password. */
    if (PyErr_ExceptionMatches(PyExc_ValueError))
        return refuse("a name holds a NUL character, or one that cannot be encoded");
    return false;
}

const char *characters_of(PyObject *encoded) { return encoded ? PyBytes_AsString(encoded) : NULL; }

typedef struct {
    const handle_kind *kind;
    void *object; /* NULL once it is closed. */
    PyObject *owner;
    pid_t process; /* That destroys it; 0 if it is borrowed. */
} handle_content;

static const char HANDLE[] = "besra.handle";

void handle_close(PyObject *handle) {
    handle_content *content = PyCapsule_GetPointer(handle, HANDLE);
    void *object = content->object;
    content->object = NULL;
    /* A forked child has neither the object's threads nor its GPU. */
    if (object && content->process == getpid()) WITHOUT_GIL(content->kind->destroy(object));
    Py_CLEAR(content->owner);
}

static void release_handle(PyObject *handle) {
    handle_close(handle);
    free(PyCapsule_GetPointer(handle, HANDLE));
}

PyObject *handle_borrow(const handle_kind *kind, void *object, PyObject *owner) {
    handle_content *content = malloc(sizeof *content);
    if (!content) return PyErr_NoMemory();
    *content = (handle_content){.kind = kind, .object = object, .owner = owner};
    PyObject *handle = PyCapsule_New(content, HANDLE, release_handle);
    if (handle)
        Py_XINCREF(owner);
    else
        free(content);
    return handle;
}

PyObject *handle_new(const handle_kind *kind, void *object, PyObject *owner) {
    PyObject *handle = handle_borrow(kind, object, owner);
    if (handle)
        ((handle_content *)PyCapsule_GetPointer(handle, HANDLE))->process = getpid();
    else
        kind->destroy(object);
    return handle;
}

void *handle_get(const handle_kind *kind, PyObject *handle) {
    const handle_content *content = PyCapsule_GetPointer(handle, HANDLE);
    if (content && content->kind == kind && content->object) return content->object;
    refuse("expected an open %s", kind->name);
    return NULL;
}
