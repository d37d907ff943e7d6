/* Scoring a dataset. */
#include "handles.h"

#include <besra/kit/eval.h>

#define STRUCT besra_evaluation_options
static const field evaluation_fields[] = {
    FIELD(labels), FIELD(images), FIELD(names_path),   FIELD(data),
    FIELD(split),  FIELD(task),   FIELD(ignore_label), {0}};
#undef STRUCT

static void destroy_evaluation(void *evaluation) { besra_evaluation_close(evaluation); }
static const handle_kind evaluation_kind = {.name = "evaluation", .destroy = destroy_evaluation};

static int read_evaluation(PyObject *handle, void *evaluation) {
    *(besra_evaluation **)evaluation = handle_get(&evaluation_kind, handle);
    return *(besra_evaluation **)evaluation != NULL;
}

static PyObject *evaluation_threshold(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    return PyFloat_FromDouble(BESRA_EVALUATION_SCORE_THRESHOLD);
}

static PyObject *evaluation_open(UNUSED PyObject *module, PyObject *arguments) {
    besra_evaluation_options options;
    besra_evaluation_options_init(&options, sizeof options);
    PyObject *given, *model_handle;
    if (!PyArg_ParseTuple(arguments, "O&O!O", read_observer, &options.observer, &PyDict_Type,
                          &given, &model_handle))
        return NULL;
    if (model_handle != Py_None) {
        const besra_model *model = handle_get(&model_kind, model_handle);
        if (!model) return NULL;
        besra_model_info info;
        besra_model_get_info(model, &info, sizeof info);
        options.task = besra_task_name(info.task);
    }
    PyObject *alive = PyList_New(0), *handle = NULL;
    if (alive && fields_write(evaluation_fields, given, &options, alive)) {
        besra_evaluation *evaluation;
        besra_status status;
        besra_error error;
        WITHOUT_GIL(status = besra_evaluation_open(&options, &evaluation, &error));
        PyObject *owner =
            succeeded(status, &error) ? keep_in(alive, new_reference(arguments)) : NULL;
        if (owner) handle = handle_new(&evaluation_kind, evaluation, alive);
    }
    Py_XDECREF(alive);
    return handle;
}

static PyObject *evaluation_file(UNUSED PyObject *module, PyObject *arguments) {
    besra_evaluation *evaluation;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O&n", read_evaluation, &evaluation, &index)) return NULL;
    return path_of(besra_evaluation_file(evaluation, (size_t)index));
}

static PyObject *evaluation_read_results(UNUSED PyObject *module, PyObject *arguments) {
    besra_evaluation *evaluation;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O&y", read_evaluation, &evaluation, &path)) return NULL;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_evaluation_read_results(evaluation, path, &error));
    return none_or_raise(status, &error);
}

static PyObject *evaluation_begin(UNUSED PyObject *module, PyObject *arguments) {
    besra_evaluation *evaluation;
    PyObject *handle;
    if (!PyArg_ParseTuple(arguments, "O&O", read_evaluation, &evaluation, &handle)) return NULL;
    const besra_model *model = handle_get(&model_kind, handle);
    if (!model) return NULL;
    const besra_sources *pictures;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_evaluation_begin(evaluation, model, &pictures, &error));
    return succeeded(status, &error) ? handle_borrow(&sources_kind, (void *)pictures, arguments)
                                     : NULL;
}

/* The ids are the bytes that find_classes gave. */
static PyObject *evaluation_keep_classes(UNUSED PyObject *module, PyObject *arguments) {
    besra_evaluation *evaluation;
    PyObject *bytes;
    if (!PyArg_ParseTuple(arguments, "O&S", read_evaluation, &evaluation, &bytes)) return NULL;
    const int32_t *ids = (const int32_t *)PyBytes_AsString(bytes);
    size_t count = (size_t)PyBytes_Size(bytes) / sizeof *ids;
    besra_error error;
    return none_or_raise(besra_evaluation_keep_classes(evaluation, ids, count, &error), &error);
}

static PyObject *evaluation_add(UNUSED PyObject *module, PyObject *arguments) {
    besra_evaluation *evaluation;
    PyObject *pipeline;
    if (!PyArg_ParseTuple(arguments, "O&O", read_evaluation, &evaluation, &pipeline)) return NULL;
    const besra_item *item = pipeline_item(pipeline);
    if (!item) return NULL;
    besra_error error;
    return none_or_raise(besra_evaluation_add(evaluation, item, &error), &error);
}

static PyObject *evaluation_score(UNUSED PyObject *module, PyObject *arguments) {
    besra_evaluation *evaluation;
    if (!PyArg_ParseTuple(arguments, "O&", read_evaluation, &evaluation)) return NULL;
    besra_evaluation_info info;
    const char *json = NULL;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_evaluation_score(evaluation, &info, sizeof info, &error));
    if (status == BESRA_OK) status = besra_evaluation_json(evaluation, &json, &error);
    return succeeded(status, &error) ? text_of(json) : NULL;
}

static PyObject *evaluation_report(UNUSED PyObject *module, PyObject *arguments) {
    besra_evaluation *evaluation;
    const char *subject, *html;
    if (!PyArg_ParseTuple(arguments, "O&y", read_evaluation, &evaluation, &subject)) return NULL;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_evaluation_report(evaluation, subject, &html, &error));
    return succeeded(status, &error) ? PyBytes_FromString(html) : NULL;
}

PyMethodDef eval_functions[] = {FUNCTION(evaluation_threshold), FUNCTION(evaluation_open),
                                FUNCTION(evaluation_file),      FUNCTION(evaluation_read_results),
                                FUNCTION(evaluation_begin),     FUNCTION(evaluation_keep_classes),
                                FUNCTION(evaluation_add),       FUNCTION(evaluation_score),
                                FUNCTION(evaluation_report),    {0}};
