/* Models by name. */
#include "handles.h"

#include <besra/kit/hub.h>

/* It frees the path. */
static PyObject *found_path(besra_status status, char *path, const besra_error *error) {
    PyObject *bytes = succeeded(status, error) ? PyBytes_FromString(path) : NULL;
    free(path);
    return bytes;
}

static PyObject *default_model(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    return text_of(besra_hub_default_model());
}

static PyObject *resolve_model(UNUSED PyObject *module, PyObject *arguments) {
    const besra_observer *observer;
    PyObject *name;
    if (!PyArg_ParseTuple(arguments, "O&O&", read_observer, &observer, encode_path, &name))
        return NULL;
    const char *characters = characters_of(name);
    char *path;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_hub_resolve(characters, observer, &path, &error));
    Py_XDECREF(name);
    return found_path(status, path, &error);
}

static PyObject *tuning_folder(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    char *path;
    besra_error error;
    besra_status status = besra_hub_tuning_folder(&path, &error);
    return found_path(status, path, &error);
}

PyMethodDef hub_functions[] = {
    FUNCTION(default_model), FUNCTION(resolve_model), FUNCTION(tuning_folder), {0}};
