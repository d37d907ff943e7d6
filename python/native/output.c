/* A result as text, as a drawing, and as a file. */
#include "arrays.h"
#include "handles.h"
#include "record.h"

#include <besra/kit/files.h>
#include <besra/kit/formats.h>
#include <besra/kit/picture.h>

static const choice label_choices[] = {
    {"full", BESRA_LABELS_FULL}, {"name", BESRA_LABELS_NAME}, {"none", BESRA_LABELS_NONE}, {0}};

#define STRUCT besra_painter_options
static const field painter_fields[] = {
    FIELD(line_width), CHOICE(labels, label_choices), FIELD(background), {0}};
#undef STRUCT

static void destroy_painter(void *painter) { besra_painter_destroy(painter); }
static const handle_kind painter_kind = {.name = "painter", .destroy = destroy_painter};

static PyObject *painter_create(UNUSED PyObject *module, PyObject *arguments) {
    const besra_observer *observer;
    if (!PyArg_ParseTuple(arguments, "O&", read_observer, &observer)) return NULL;
    besra_painter *painter;
    besra_error error;
    if (!succeeded(besra_painter_create(observer, &painter, &error), &error)) return NULL;
    return handle_new(&painter_kind, painter, arguments);
}

/* A call whose arguments are a record and then others. */
typedef struct {
    besra_record record;
    PyObject *alive;
    besra_picture picture; /* From an RGB array of the record's size, if that comes second. */
    besra_error error;
} record_call;

/* The converter for "O&". Release call->alive, which starts as NULL, whether it fails or not. */
static int read_call(PyObject *parts, void *target) {
    record_call *call = target;
    call->alive = PyList_New(0);
    return call->alive && read_record(parts, &call->record, call->alive);
}

static int read_pixels(PyObject *array, void *target) {
    record_call *call = target;
    besra_output span;
    if (!read_span(array, &span)) return false;
    call->picture = (besra_picture){
        .pixels = span.data, .width = call->record.width, .height = call->record.height};
    return true;
}

static PyObject *end_call(record_call *call, PyObject *outcome) {
    Py_XDECREF(call->alive);
    return outcome;
}

static PyObject *end_with_bytes(record_call *call, besra_status status, void *data, size_t size) {
    PyObject *bytes =
        succeeded(status, &call->error) ? PyBytes_FromStringAndSize(data, (Py_ssize_t)size) : NULL;
    free(data);
    return end_call(call, bytes);
}

static PyObject *record_jsonl(UNUSED PyObject *module, PyObject *arguments) {
    record_call call = {0};
    if (!PyArg_ParseTuple(arguments, "O&", read_call, &call)) return end_call(&call, NULL);
    char *text;
    besra_status status = besra_record_format(&call.record, BESRA_FORMAT_JSONL, &text, &call.error);
    return end_with_bytes(&call, status, text, text ? strlen(text) : 0);
}

static PyObject *record_encode_map(UNUSED PyObject *module, PyObject *arguments) {
    record_call call = {0};
    if (!PyArg_ParseTuple(arguments, "O&", read_call, &call)) return end_call(&call, NULL);
    void *data;
    size_t size = 0;
    besra_status status;
    WITHOUT_GIL(status = besra_record_encode_map(&call.record, &data, &size, &call.error));
    return end_with_bytes(&call, status, data, size);
}

static PyObject *record_cut_out(UNUSED PyObject *module, PyObject *arguments) {
    record_call call = {0};
    if (!PyArg_ParseTuple(arguments, "O&O&", read_call, &call, read_pixels, &call))
        return end_call(&call, NULL);
    void *data;
    size_t size = 0;
    besra_status status;
    WITHOUT_GIL(status =
                    besra_picture_cut_out(&call.picture, &call.record, &data, &size, &call.error));
    return end_with_bytes(&call, status, data, size);
}

/* The class ids are bytes of int32, or None for all. */
static PyObject *record_blur(UNUSED PyObject *module, PyObject *arguments) {
    record_call call = {0};
    PyObject *ids;
    if (!PyArg_ParseTuple(arguments, "O&O&O", read_call, &call, read_pixels, &call, &ids))
        return end_call(&call, NULL);
    bool has_ids = PyBytes_Check(ids);
    const int32_t *class_ids = has_ids ? (const int32_t *)PyBytes_AsString(ids) : NULL;
    size_t count = has_ids ? (size_t)PyBytes_Size(ids) / sizeof *class_ids : 0;
    besra_status status;
    WITHOUT_GIL(status =
                    besra_picture_blur(&call.picture, &call.record, class_ids, count, &call.error));
    return end_call(&call, none_or_raise(status, &call.error));
}

static besra_status draw(besra_painter *painter, const besra_painter_options *options,
                         record_call *call) {
    besra_status status = besra_painter_set_options(painter, options, &call->error);
    if (status != BESRA_OK) return status;
    return besra_painter_draw(painter, &call->picture, &call->record, &call->error);
}

static PyObject *record_draw(UNUSED PyObject *module, PyObject *arguments) {
    record_call call = {0};
    PyObject *handle, *given;
    besra_painter_options options;
    besra_painter_options_init(&options, sizeof options);
    if (!PyArg_ParseTuple(arguments, "O&O&OO!", read_call, &call, read_pixels, &call, &handle,
                          &PyDict_Type, &given) ||
        !fields_write(painter_fields, given, &options, call.alive))
        return end_call(&call, NULL);
    besra_painter *painter = handle_get(&painter_kind, handle);
    if (!painter) return end_call(&call, NULL);
    besra_status status;
    WITHOUT_GIL(status = draw(painter, &options, &call));
    return end_call(&call, none_or_raise(status, &call.error));
}

typedef struct {
    const char *path;
    int overwrite;
    const char *const *inputs;
    size_t input_count;
    const char *data; /* NULL only asks whether it may be written. */
    size_t size;
} file_request;

static besra_status write_by_rule(const file_request *file, besra_error *error) {
    besra_files *files = NULL;
    besra_status status = besra_files_create(file->overwrite, &files, error);
    for (size_t i = 0; status == BESRA_OK && i < file->input_count; i++)
        status = besra_files_protect(files, file->inputs[i], error);
    if (status == BESRA_OK && file->data)
        status =
            besra_files_write(files, file->path, BESRA_PATH_GIVEN, file->data, file->size, error);
    else if (status == BESRA_OK)
        status = besra_files_check(files, file->path, BESRA_PATH_GIVEN, error);
    besra_files_destroy(files);
    return status;
}

static PyObject *write_file(UNUSED PyObject *module, PyObject *arguments) {
    file_request file = {0};
    PyObject *content, *inputs;
    if (!PyArg_ParseTuple(arguments, "yOO!p", &file.path, &content, &PyList_Type, &inputs,
                          &file.overwrite))
        return NULL;
    if (content != Py_None) {
        file.data = PyBytes_AsString(content);
        if (!file.data) return NULL;
        file.size = (size_t)PyBytes_Size(content);
    }
    file.input_count = (size_t)PyList_Size(inputs);
    PyObject *alive = PyList_New(0), *outcome = NULL;
    if (alive && read_texts(inputs, &file.inputs, alive)) {
        besra_status status;
        besra_error error;
        WITHOUT_GIL(status = write_by_rule(&file, &error));
        outcome = none_or_raise(status, &error);
    }
    Py_XDECREF(alive);
    return outcome;
}

PyMethodDef output_functions[] = {FUNCTION(painter_create),    FUNCTION(record_jsonl),
                                  FUNCTION(record_encode_map), FUNCTION(record_cut_out),
                                  FUNCTION(record_blur),       FUNCTION(record_draw),
                                  FUNCTION(write_file),        {0}};
