/* Decoding and encoding pictures. */
#include "arrays.h"

#include <besra/kit/picture.h>

static void destroy_picture(void *picture) {
    besra_picture_free(picture);
    free(picture);
}
static const handle_kind picture_kind = {.name = "picture", .destroy = destroy_picture};

/* The converter for "O&", from a sample range or None. The options point into that bytes object. */
static int read_options(PyObject *sample_range, void *address) {
    besra_picture_options *options = address;
    besra_picture_options_init(options, sizeof *options);
    if (sample_range != Py_None) options->sample_range = PyBytes_AsString(sample_range);
    return !PyErr_Occurred();
}

/* The handle that owns the pixels, their address, and their height and width. */
static PyObject *hand_over(besra_status status, besra_picture picture, const besra_error *error) {
    if (!succeeded(status, error)) return NULL;
    besra_picture *owned = malloc(sizeof *owned);
    if (!owned) {
        besra_picture_free(&picture);
        return PyErr_NoMemory();
    }
    *owned = picture;
    unsigned long long address = (uintptr_t)picture.pixels;
    return Py_BuildValue("NKII", handle_new(&picture_kind, owned, NULL), address, picture.height,
                         picture.width);
}

static PyObject *check_sample_range(UNUSED PyObject *module, PyObject *arguments) {
    besra_picture_options options;
    if (!PyArg_ParseTuple(arguments, "O&", read_options, &options)) return NULL;
    besra_error error;
    return none_or_raise(besra_picture_options_check(&options, &error), &error);
}

static PyObject *picture_read(UNUSED PyObject *module, PyObject *arguments) {
    const char *path;
    besra_picture_options options;
    if (!PyArg_ParseTuple(arguments, "yO&", &path, read_options, &options)) return NULL;
    besra_picture picture = {0};
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_picture_read(path, &options, &picture, &error));
    return hand_over(status, picture, &error);
}

static PyObject *picture_decode(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *content;
    besra_picture_options options;
    if (!PyArg_ParseTuple(arguments, "SO&", &content, read_options, &options)) return NULL;
    const char *data = PyBytes_AsString(content);
    size_t size = (size_t)PyBytes_Size(content);
    besra_picture picture = {0};
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_picture_decode(data, size, &options, &picture, &error));
    return hand_over(status, picture, &error);
}

static PyObject *picture_from_samples(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *array;
    besra_samples samples = {.struct_size = sizeof samples};
    int is_16_bit;
    besra_picture_options options;
    besra_output span;
    if (!PyArg_ParseTuple(arguments, "O(III)pO&", &array, &samples.height, &samples.width,
                          &samples.channels, &is_16_bit, read_options, &options) ||
        !read_span(array, &span))
        return NULL;
    samples.type = is_16_bit ? BESRA_SAMPLE_U16 : BESRA_SAMPLE_U8;
    samples.data = span.data;
    samples.size = span.size;
    besra_picture picture = {0};
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_picture_from_samples(&samples, &options, &picture, &error));
    return hand_over(status, picture, &error);
}

static PyObject *picture_encode(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *array;
    besra_picture picture = {0};
    const char *name;
    besra_output span;
    if (!PyArg_ParseTuple(arguments, "OIIy", &array, &picture.width, &picture.height, &name) ||
        !read_span(array, &span))
        return NULL;
    picture.pixels = span.data;
    void *data;
    size_t size;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_picture_encode(&picture, besra_encoding_for_path(name), &data, &size,
                                              &error));
    PyObject *content =
        succeeded(status, &error) ? PyBytes_FromStringAndSize(data, (Py_ssize_t)size) : NULL;
    free(data);
    return content;
}

PyMethodDef picture_functions[] = {FUNCTION(check_sample_range), FUNCTION(picture_read),
                                   FUNCTION(picture_decode),     FUNCTION(picture_from_samples),
                                   FUNCTION(picture_encode),     {0}};
