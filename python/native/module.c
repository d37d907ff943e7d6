#include "caller.h"
#include "lock.h"
#include "results.h"

/* Each file's functions. */
extern PyMethodDef array_functions[], detect_functions[], device_functions[], engine_functions[],
    eval_functions[], hub_functions[], model_functions[], observer_functions[], output_functions[],
    picture_functions[], pipeline_functions[], post_functions[], source_functions[],
    tracker_functions[];

static bool add_type(PyObject *module, const char *name, PyType_Spec *spec) {
    PyObject *type = PyType_FromSpec(spec);
    bool is_added = type && PyObject_SetAttrString(module, name, type) == 0;
    Py_XDECREF(type);
    return is_added;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {
        .m_base = PyModuleDef_HEAD_INIT, .m_name = "besra._native", .m_size = -1};
    PyMethodDef *tables[] = {
        array_functions,  detect_functions,  device_functions,   engine_functions,
        eval_functions,   hub_functions,     model_functions,    observer_functions,
        output_functions, picture_functions, pipeline_functions, post_functions,
        source_functions, tracker_functions,
    };
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < sizeof tables / sizeof(PyMethodDef *); i++)
        if (PyModule_AddFunctions(module, tables[i]) < 0) Py_CLEAR(module);
    if (module &&
        !(add_type(module, "Caller", &caller_type) && add_type(module, "Lock", &lock_type) &&
          add_type(module, "Detections", &detections_type)))
        Py_CLEAR(module);
    return module;
}
