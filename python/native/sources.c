/* Listing what is to be read, and showing its names. */
#include "handles.h"

#include <besra/kit/files.h>
#include <besra/kit/video.h>

static const choice kind_choices[] = {{"picture", BESRA_SOURCE_PICTURE},
                                      {"video", BESRA_SOURCE_VIDEO},
                                      {"address", BESRA_SOURCE_ADDRESS},
                                      {"camera", BESRA_SOURCE_CAMERA},
                                      {"pipe", BESRA_SOURCE_PIPE},
                                      {"failed", BESRA_SOURCE_FAILED},
                                      {0}};

#define STRUCT besra_sources_info
static const field info_fields[] = {
    FIELD(count), FIELD(pictures), FIELD(failed), FIELD(passed_over), {0}};
#undef STRUCT

#define STRUCT besra_source
static const field source_fields[] = {FIELD(path), FIELD(failure), CHOICE(kind, kind_choices), {0}};
#undef STRUCT

static void destroy_sources(void *sources) { besra_sources_destroy(sources); }
const handle_kind sources_kind = {.name = "list of sources", .destroy = destroy_sources};

static besra_status list_paths(const besra_observer *observer, const char *const *paths,
                               size_t count, besra_sources **sources, besra_error *error) {
    besra_sources_options options;
    besra_sources_options_init(&options, sizeof options);
    options.observer = observer;
    besra_status status = besra_sources_create(&options, sources, error);
    if (status != BESRA_OK) return status;
    status = besra_sources_add(*sources, paths, count, error);
    if (status != BESRA_OK) besra_sources_destroy(*sources);
    return status;
}

static PyObject *sources_list(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *observer_handle, *list;
    const besra_observer *observer;
    if (!PyArg_ParseTuple(arguments, "OO", &observer_handle, &list) ||
        !read_observer(observer_handle, &observer))
        return NULL;
    PyObject *alive = PyList_New(0), *handle = NULL;
    const char *const *paths;
    if (alive && read_texts(list, &paths, alive)) {
        size_t count = (size_t)PyList_Size(list);
        besra_sources *sources;
        besra_status status;
        besra_error error;
        WITHOUT_GIL(status = list_paths(observer, paths, count, &sources, &error));
        if (succeeded(status, &error)) handle = handle_new(&sources_kind, sources, observer_handle);
    }
    Py_XDECREF(alive);
    return handle;
}

static int read_sources(PyObject *handle, void *sources) {
    *(besra_sources **)sources = handle_get(&sources_kind, handle);
    return *(besra_sources **)sources != NULL;
}

static PyObject *sources_info(UNUSED PyObject *module, PyObject *arguments) {
    besra_sources *sources;
    if (!PyArg_ParseTuple(arguments, "O&", read_sources, &sources)) return NULL;
    besra_sources_info info;
    besra_sources_get_info(sources, &info, sizeof info);
    return fields_read(info_fields, &info);
}

static PyObject *sources_get(UNUSED PyObject *module, PyObject *arguments) {
    besra_sources *sources;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O&n", read_sources, &sources, &index)) return NULL;
    besra_source source;
    besra_error error;
    besra_status status = besra_sources_get(sources, (size_t)index, &source, sizeof source, &error);
    return succeeded(status, &error) ? fields_read(source_fields, &source) : NULL;
}

static PyObject *is_picture_name(UNUSED PyObject *module, PyObject *arguments) {
    const char *name;
    if (!PyArg_ParseTuple(arguments, "y", &name)) return NULL;
    return PyBool_FromLong(besra_is_picture_name(name));
}

static PyObject *hide_secrets(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *source;
    if (!PyArg_ParseTuple(arguments, "O&", encode_path, &source) || !source) return NULL;
    size_t size = besra_address_show(characters_of(source), NULL, 0) + 1;
    char *shown = malloc(size);
    if (shown) besra_address_show(characters_of(source), shown, size);
    PyObject *text = shown ? path_of(shown) : PyErr_NoMemory();
    Py_DECREF(source);
    free(shown);
    return text;
}

static PyObject *escape(UNUSED PyObject *module, PyObject *arguments) {
    const char *text;
    int for_terminal;
    if (!PyArg_ParseTuple(arguments, "yp", &text, &for_terminal)) return NULL;
    char *escaped = besra_escape(text, for_terminal ? BESRA_ESCAPE_LINES : BESRA_ESCAPE_NAME);
    PyObject *outcome = escaped ? text_of(escaped) : PyErr_NoMemory();
    free(escaped);
    return outcome;
}

PyMethodDef source_functions[] = {FUNCTION(sources_list),
                                  FUNCTION(sources_info),
                                  FUNCTION(sources_get),
                                  FUNCTION(is_picture_name),
                                  FUNCTION(hide_secrets),
                                  FUNCTION(escape),
                                  {0}};
