/* Making engines, and running their networks on raw tensors. */
#include "arrays.h"
#include "handles.h"

static const choice precision_choices[] = {{"fp32", BESRA_PRECISION_FP32},
                                           {"fp16", BESRA_PRECISION_FP16},
                                           {"int8", BESRA_PRECISION_INT8},
                                           {"bf16", BESRA_PRECISION_BF16},
                                           {0}};

#define STRUCT besra_engine_options
static const field engine_fields[] = {FIELD(batch),          FIELD(width),
                                      FIELD(height),         CHOICE(precision, precision_choices),
                                      FIELD(threads),        FIELD(in_flight),
                                      FIELD(output_count),   FIELD(outputs),
                                      FIELD(tuning_folder),  FIELD(calibration_path),
                                      FIELD(tile_width),     FIELD(tile_height),
                                      FIELD(second_classes), FIELD(second_class_count),
                                      FIELD(side_by_side),   {0}};
#undef STRUCT

#define STRUCT besra_input_shape
static const field shape_fields[] = {FIELD(dims), FIELD(rank), {0}};
#undef STRUCT

#define STRUCT besra_engine_info
static const field info_fields[] = {FIELD(device),
                                    FIELD(fallback),
                                    FIELD(batch),
                                    FIELD(width),
                                    FIELD(height),
                                    CHOICE(precision, precision_choices),
                                    FIELD(in_flight),
                                    FIELD(input_count),
                                    FIELD(output_count),
                                    FIELD(host_node_count),
                                    {0}};
#undef STRUCT

#define STRUCT besra_tensor_info
static const field port_fields[] = {
    FIELD(name), CHOICE(type, type_choices), FIELD(is_variable), {0}};
#undef STRUCT

static void destroy_engine(void *object) {
    engine_state *state = object;
    besra_results_destroy(state->results);
    besra_engine_destroy(state->engine);
    free(state);
}
const handle_kind engine_kind = {.name = "engine", .destroy = destroy_engine};

static bool read_shapes(PyObject *list, besra_engine_options *options, PyObject *alive) {
    size_t count = (size_t)PyList_Size(list);
    if (!count) return true;
    besra_input_shape *shapes = allocate_in(alive, count, sizeof *shapes);
    if (!shapes) return false;
    options->input_shapes = shapes;
    options->input_shape_count = count;
    for (size_t i = 0; i < count; i++)
        if (!fields_write(shape_fields, PyList_GetItem(list, (Py_ssize_t)i), &shapes[i], alive))
            return false;
    return true;
}

/* The second model's handle may be None. */
static PyObject *new_engine(PyObject *model_handle, PyObject *second_handle, const char *device,
                            besra_engine_options *options) {
    const besra_model *model = handle_get(&model_kind, model_handle);
    if (model && second_handle != Py_None)
        options->second_model = handle_get(&model_kind, second_handle);
    if (PyErr_Occurred()) return NULL;
    engine_state *state = calloc(1, sizeof *state);
    if (!state) return PyErr_NoMemory();
    besra_error error;
    besra_status status = besra_results_create(&state->results, &error);
    if (status == BESRA_OK)
        WITHOUT_GIL(status = besra_engine_create(model, device, options, &state->engine, &error));
    PyObject *owner = succeeded(status, &error)
                          ? Py_BuildValue("O[O]O", model_handle, Py_None, second_handle)
                          : NULL;
    if (!owner) {
        destroy_engine(state);
        return NULL;
    }
    state->notes = PyTuple_GetItem(owner, 1);
    PyObject *handle = handle_new(&engine_kind, state, owner);
    Py_DECREF(owner);
    return handle;
}

static PyObject *engine_create(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *model, *given, *shapes, *second = Py_None;
    const char *device;
    if (!PyArg_ParseTuple(arguments, "OsO!O!|O", &model, &device, &PyDict_Type, &given,
                          &PyList_Type, &shapes, &second))
        return NULL;
    besra_engine_options options;
    besra_engine_options_init(&options, sizeof options);
    PyObject *alive = PyList_New(0), *handle = NULL;
    if (alive && fields_write(engine_fields, given, &options, alive) &&
        read_shapes(shapes, &options, alive))
        handle = new_engine(model, second, device, &options);
    Py_XDECREF(alive);
    return handle;
}

static int read_engine(PyObject *handle, void *engine) {
    const engine_state *state = handle_get(&engine_kind, handle);
    if (state) *(besra_engine **)engine = state->engine;
    return state != NULL;
}

static PyObject *engine_info(UNUSED PyObject *module, PyObject *arguments) {
    besra_engine *engine;
    if (!PyArg_ParseTuple(arguments, "O&", read_engine, &engine)) return NULL;
    besra_engine_info info;
    besra_engine_get_info(engine, &info, sizeof info);
    return fields_read(info_fields, &info);
}

static PyObject *engine_port(UNUSED PyObject *module, PyObject *arguments) {
    besra_engine *engine;
    int is_output;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O&pn", read_engine, &engine, &is_output, &index)) return NULL;
    besra_tensor_info port;
    besra_error error;
    besra_status status =
        is_output ? besra_engine_get_output(engine, (size_t)index, &port, sizeof port, &error)
                  : besra_engine_get_input(engine, (size_t)index, &port, sizeof port, &error);
    if (!succeeded(status, &error)) return NULL;
    return Py_BuildValue("NN", fields_read(port_fields, &port),
                         tuple_of_dims(port.dims, port.rank));
}

static PyObject *engine_variable_output(UNUSED PyObject *module, PyObject *arguments) {
    besra_engine *engine;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O&n", read_engine, &engine, &index)) return NULL;
    besra_tensor_info port;
    besra_error error;
    if (!succeeded(besra_engine_get_output(engine, (size_t)index, &port, sizeof port, &error),
                   &error))
        return NULL;
    return array_copy(port.data, port.size, port.type, port.dims, port.rank);
}

/* Each item is a span, and the stream of a GPU's memory or None for the host's. */
static besra_tensor *read_tensors(PyObject *list, PyObject *alive) {
    size_t count = (size_t)PyList_Size(list);
    besra_tensor *tensors = allocate_in(alive, count, sizeof *tensors);
    for (size_t i = 0; tensors && i < count; i++) {
        PyObject *memory, *stream;
        besra_output span;
        if (!PyArg_ParseTuple(PyList_GetItem(list, (Py_ssize_t)i), "OO", &memory, &stream) ||
            !read_span(memory, &span))
            return NULL;
        tensors[i] =
            (besra_tensor){.struct_size = sizeof *tensors, .data = span.data, .size = span.size};
        if (stream == Py_None) continue;
        tensors[i].memory = BESRA_MEMORY_DEVICE;
        tensors[i].stream = PyLong_AsVoidPtr(stream);
    }
    return PyErr_Occurred() ? NULL : tensors;
}

static PyObject *engine_run(UNUSED PyObject *module, PyObject *arguments) {
    besra_engine *engine;
    PyObject *input_list, *output_list;
    if (!PyArg_ParseTuple(arguments, "O&O!O!", read_engine, &engine, &PyList_Type, &input_list,
                          &PyList_Type, &output_list))
        return NULL;
    size_t input_count = (size_t)PyList_Size(input_list);
    size_t output_count = (size_t)PyList_Size(output_list);
    PyObject *alive = PyList_New(0), *outcome = NULL;
    const besra_tensor *inputs = alive ? read_tensors(input_list, alive) : NULL;
    const besra_tensor *outputs = inputs ? read_tensors(output_list, alive) : NULL;
    if (outputs) {
        besra_status status;
        besra_error error;
        WITHOUT_GIL(
            status = besra_engine_run(engine, inputs, input_count, outputs, output_count, &error));
        outcome = none_or_raise(status, &error);
    }
    Py_XDECREF(alive);
    return outcome;
}

PyMethodDef engine_functions[] = {FUNCTION(engine_create), FUNCTION(engine_info),
                                  FUNCTION(engine_port),   FUNCTION(engine_variable_output),
                                  FUNCTION(engine_run),    {0}};
