#include "arrays.h"

#include "protocols.h"

const choice type_choices[] = {
    {"float32", BESRA_F32}, {"float16", BESRA_F16}, {"int32", BESRA_I32}, {"int64", BESRA_I64},
    {"uint8", BESRA_U8},    {"int8", BESRA_I8},     {"bool", BESRA_BOOL}, {0},
};

/* Looked up once: after a network has run, each lookup would miss the caches. */
static struct {
    PyObject *ndarray, *interface_name, *dtypes[BESRA_BOOL + 1];
    /* The last type that was found to have the exchange API, which lives as long as the process. */
    PyObject *exchanging_type;
    const dlpack_exchange *exchange;
} known;

static PyObject *use_numpy(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *numpy;
    if (!PyArg_ParseTuple(arguments, "O", &numpy)) return NULL;
    for (const choice *type = type_choices; type->name; type++) {
        known.dtypes[type->value] = PyObject_CallMethod(numpy, "dtype", "s", type->name);
        if (!known.dtypes[type->value]) return NULL;
    }
    known.interface_name = PyUnicode_InternFromString("__array_struct__");
    known.ndarray = known.interface_name ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
    return known.ndarray ? new_reference(Py_None) : NULL;
}

/* The interface lasts as long as the capsule that is returned. */
static PyObject *interface_of(PyObject *array, const numpy_interface **interface) {
    PyObject *capsule = PyObject_GetAttr(array, known.interface_name);
    *interface = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    if (!*interface) Py_CLEAR(capsule);
    return capsule;
}

bool read_span(PyObject *value, besra_output *span) {
    if (PyTuple_Check(value)) {
        unsigned long long address, size;
        if (!PyArg_ParseTuple(value, "KK", &address, &size)) return false;
        *span = (besra_output){.data = (void *)(uintptr_t)address, .size = size};
        return true;
    }
    const numpy_interface *array;
    PyObject *capsule = interface_of(value, &array);
    if (!capsule) return false;
    *span = (besra_output){.data = array->data, .size = (size_t)array->item_size};
    for (int axis = 0; axis < array->rank; axis++) span->size *= (size_t)array->shape[axis];
    bool is_dense = array->flags & NUMPY_C_CONTIGUOUS;
    Py_DECREF(capsule);
    return is_dense || refuse("an array has gaps; expected a dense one");
}

static bool view_numpy_bytes(PyObject *object, byte_array *view) {
    const numpy_interface *array;
    PyObject *capsule = interface_of(object, &array);
    if (!capsule) {
        PyErr_Clear();
        return false;
    }
    bool fits = array->type_kind == 'u' && array->item_size == 1 && array->rank <= PICTURE_RANK;
    *view = (byte_array){.data = array->data, .rank = array->rank};
    for (int axis = 0; fits && axis < array->rank; axis++) {
        view->shape[axis] = array->shape[axis];
        view->strides[axis] = array->strides[axis];
    }
    Py_DECREF(capsule);
    return fits;
}

static bool view_tensor_bytes(const dlpack_tensor *tensor, byte_array *view) {
    if (tensor->type_code != DLPACK_UINT || tensor->type_bits != 8 || tensor->rank > PICTURE_RANK)
        return false;
    *view =
        (byte_array){.data = (uint8_t *)tensor->data + tensor->byte_offset, .rank = tensor->rank};
    int64_t dense_stride = 1;
    for (int axis = tensor->rank; axis-- > 0;) {
        view->shape[axis] = tensor->shape[axis];
        view->strides[axis] = tensor->strides ? tensor->strides[axis] : dense_stride;
        dense_stride *= tensor->shape[axis];
    }
    return true;
}

static const dlpack_exchange *exchange_of(PyObject *type) {
    if (type == known.exchanging_type) return known.exchange;
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const dlpack_exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    if (!exchange || exchange->major != DLPACK_MAJOR || !exchange->describe) return NULL;
    PyObject *earlier = known.exchanging_type;
    known.exchanging_type = new_reference(type);
    known.exchange = exchange;
    Py_XDECREF(earlier);
    return exchange;
}

bool view_host_bytes(PyObject *array, byte_array *view) {
    PyObject *type = (PyObject *)Py_TYPE(array);
    if (type == known.ndarray) return view_numpy_bytes(array, view);
    const dlpack_exchange *exchange = exchange_of(type);
    if (!exchange) return false;
    dlpack_tensor tensor;
    if (exchange->describe(array, &tensor) != 0) {
        PyErr_Clear();
        return false;
    }
    return tensor.device_type == DLPACK_CPU && view_tensor_bytes(&tensor, view);
}

/* The capsule is not marked as used, so it frees the tensor itself when it goes. */
static const dlpack_tensor *tensor_in(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor")) return PyCapsule_GetPointer(capsule, "dltensor");
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) return NULL;
    const dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    return versioned->major == DLPACK_MAJOR ? &versioned->tensor : NULL;
}

bool view_capsule_bytes(PyObject *capsule, byte_array *view) {
    const dlpack_tensor *tensor = tensor_in(capsule);
    return tensor && view_tensor_bytes(tensor, view);
}

static PyObject *describe_capsule(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    if (!PyArg_ParseTuple(arguments, "O", &capsule)) return NULL;
    const dlpack_tensor *tensor = tensor_in(capsule);
    if (!tensor) {
        refuse("an array gave %R; expected an unused DLPack capsule of 0.x or 1.x", capsule);
        return NULL;
    }
    size_t rank = (size_t)tensor->rank;
    return Py_BuildValue("NNNii", PyLong_FromVoidPtr((char *)tensor->data + tensor->byte_offset),
                         tuple_of_dims(tensor->shape, rank),
                         tuple_of_dims(tensor->strides, tensor->strides ? rank : 0),
                         tensor->type_code, tensor->type_bits);
}

static PyObject *address_of(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *value;
    besra_output span;
    if (!PyArg_ParseTuple(arguments, "O", &value) || !read_span(value, &span)) return NULL;
    return PyLong_FromVoidPtr(span.data);
}

PyObject *tuple_of_dims(const int64_t *dims, size_t rank) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)rank);
    for (size_t axis = 0; tuple && axis < rank; axis++) {
        PyObject *length = PyLong_FromLongLong(dims[axis]);
        if (!length || PyTuple_SetItem(tuple, (Py_ssize_t)axis, length) < 0) Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *array_over(PyObject *bytes, size_t offset, besra_type type, const int64_t *dims,
                     size_t rank) {
    PyObject *shape = tuple_of_dims(dims, rank);
    PyObject *start = shape ? PyLong_FromSize_t(offset) : NULL;
    PyObject *array = NULL;
    if (start)
        array = PyObject_CallFunctionObjArgs(known.ndarray, shape, known.dtypes[type], bytes, start,
                                             NULL);
    Py_XDECREF(shape);
    Py_XDECREF(start);
    return array;
}

PyObject *array_copy(const void *data, size_t size, besra_type type, const int64_t *dims,
                     size_t rank) {
    PyObject *bytes = PyByteArray_FromStringAndSize(data, (Py_ssize_t)size);
    PyObject *array = bytes ? array_over(bytes, 0, type, dims, rank) : NULL;
    Py_XDECREF(bytes);
    return array;
}

PyMethodDef array_functions[] = {
    FUNCTION(use_numpy), FUNCTION(describe_capsule), FUNCTION(address_of), {0}};
