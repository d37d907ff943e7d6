/* The library's version, its devices, and memory on them. */
#include "arrays.h"
#include "fields.h"

#define STRUCT besra_device_info
static const field device_fields[] = {FIELD(id),      FIELD(name),         FIELD(architecture),
                                      FIELD(kernels), FIELD(memory_bytes), {0}};
#undef STRUCT

static void destroy_buffer(void *buffer) { besra_buffer_destroy(buffer); }
static const handle_kind buffer_kind = {.name = "buffer", .destroy = destroy_buffer};

static PyObject *version(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    return text_of(besra_version());
}

static PyObject *devices(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    size_t count;
    WITHOUT_GIL(count = besra_device_count());
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++) {
        besra_device_info info;
        besra_error error;
        if (!succeeded(besra_device_get_info(i, &info, sizeof info, &error), &error) ||
            !keep_in(list, fields_read(device_fields, &info)))
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *cuda_is_expected(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    return PyBool_FromLong(besra_cuda_is_expected());
}

static PyObject *buffer_create(UNUSED PyObject *module, PyObject *arguments) {
    const char *device;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "sn", &device, &size)) return NULL;
    besra_buffer *buffer;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(
        status = besra_buffer_create(device, BESRA_MEMORY_DEVICE, (size_t)size, &buffer, &error));
    if (!succeeded(status, &error)) return NULL;
    unsigned long long address = (uintptr_t)besra_buffer_data(buffer);
    return Py_BuildValue("NK", handle_new(&buffer_kind, buffer, NULL), address);
}

static PyObject *buffer_write(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *handle, *array;
    besra_output from;
    if (!PyArg_ParseTuple(arguments, "OO", &handle, &array) || !read_span(array, &from))
        return NULL;
    besra_buffer *buffer = handle_get(&buffer_kind, handle);
    if (!buffer) return NULL;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_buffer_write(buffer, 0, from.data, from.size, &error));
    return none_or_raise(status, &error);
}

/* A GPU's buffer copies from any address that the driver knows. */
static besra_status copy_to_host(const char *device, const void *from, besra_output to,
                                 besra_error *error) {
    besra_buffer *buffer;
    besra_status status = besra_buffer_create(device, BESRA_MEMORY_HOST, to.size, &buffer, error);
    if (status != BESRA_OK) return status;
    status = besra_buffer_write(buffer, 0, from, to.size, error);
    if (status == BESRA_OK) status = besra_buffer_read(buffer, 0, to.data, to.size, error);
    besra_buffer_destroy(buffer);
    return status;
}

static PyObject *read_device_memory(UNUSED PyObject *module, PyObject *arguments) {
    const char *device;
    unsigned long long address;
    PyObject *array;
    besra_output to;
    if (!PyArg_ParseTuple(arguments, "sKO", &device, &address, &array) || !read_span(array, &to))
        return NULL;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = copy_to_host(device, (const void *)(uintptr_t)address, to, &error));
    return none_or_raise(status, &error);
}

PyMethodDef device_functions[] = {FUNCTION(version),
                                  FUNCTION(devices),
                                  FUNCTION(cuda_is_expected),
                                  FUNCTION(buffer_create),
                                  FUNCTION(buffer_write),
                                  FUNCTION(read_device_memory),
                                  {0}};
