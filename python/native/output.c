/* A result as text, as a drawing, and as a file. */
#include "arrays.h"
#include "handles.h"
#include "results.h"

#include <besra/kit/files.h>
#include <besra/kit/formats.h>
#include <besra/kit/picture.h>

#define STRUCT besra_record
static const field record_fields[] = {FIELD(source),      FIELD(truncated), FIELD(class_names),
                                      FIELD(class_count), FIELD(keypoints), FIELD(keypoint_count),
                                      FIELD(width),       FIELD(height),    FIELD(is_video),
                                      FIELD(is_live),     FIELD(frame),     FIELD(dropped),
                                      FIELD(time),        FIELD(received),  {0}};
#undef STRUCT

/* From the boxes, scores and class ids, and a dict of the rest. */
static bool read_record(PyObject *parts, besra_record *record, PyObject *alive) {
    PyObject *boxes, *scores, *class_ids, *given;
    if (!PyArg_ParseTuple(parts, "OOOO!", &boxes, &scores, &class_ids, &PyDict_Type, &given))
        return false;
    *record = (besra_record){.struct_size = sizeof *record};
    PyObject *detections = keep_in(alive, detections_of(boxes, scores, class_ids, &record->count));
    if (!detections) return false;
    record->detections = (const besra_detection *)PyByteArray_AsString(detections);
    return fields_write(record_fields, given, record, alive);
}

static PyObject *record_jsonl(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *parts;
    if (!PyArg_ParseTuple(arguments, "O", &parts)) return NULL;
    PyObject *alive = PyList_New(0), *line = NULL;
    besra_record record;
    if (alive && read_record(parts, &record, alive)) {
        char *text = NULL;
        besra_error error;
        if (succeeded(besra_record_format(&record, BESRA_FORMAT_JSONL, &text, &error), &error))
            line = text_of(text);
        free(text);
    }
    Py_XDECREF(alive);
    return line;
}

static besra_status draw(const besra_observer *observer, const besra_record *record, void *pixels,
                         besra_error *error) {
    besra_picture picture = {.pixels = pixels, .width = record->width, .height = record->height};
    besra_painter *painter;
    besra_status status = besra_painter_create(observer, &painter, error);
    if (status != BESRA_OK) return status;
    status = besra_painter_draw(painter, &picture, record, error);
    besra_painter_destroy(painter);
    return status;
}

/* The array is RGB, of the record's size. */
static PyObject *record_draw(UNUSED PyObject *module, PyObject *arguments) {
    const besra_observer *observer;
    PyObject *parts, *array;
    besra_output pixels;
    if (!PyArg_ParseTuple(arguments, "O&OO", read_observer, &observer, &parts, &array) ||
        !read_span(array, &pixels))
        return NULL;
    PyObject *alive = PyList_New(0), *outcome = NULL;
    besra_record record;
    if (alive && read_record(parts, &record, alive)) {
        besra_status status;
        besra_error error;
        WITHOUT_GIL(status = draw(observer, &record, pixels.data, &error));
        outcome = none_or_raise(status, &error);
    }
    Py_XDECREF(alive);
    return outcome;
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

PyMethodDef output_functions[] = {
    FUNCTION(record_jsonl), FUNCTION(record_draw), FUNCTION(write_file), {0}};
