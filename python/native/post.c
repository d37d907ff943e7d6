/* The calls of post.h, each with its struct as a dict. */
#include "arrays.h"
#include "post_fields.h"

/* Work may still be queued on the kernels when the process ends, so they are never destroyed. */
static void keep_post(UNUSED void *post) {}
static const handle_kind post_kind = {.name = "post", .destroy = keep_post};

static int read_post(PyObject *handle, void *post) {
    *(besra_post **)post = handle_get(&post_kind, handle);
    return *(besra_post **)post != NULL;
}

static int read_stream(PyObject *number, void *stream) {
    *(void **)stream = number == Py_None ? NULL : PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static PyObject *post_create(UNUSED PyObject *module, PyObject *arguments) {
    const char *device;
    if (!PyArg_ParseTuple(arguments, "s", &device)) return NULL;
    besra_post *post;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_post_create(device, &post, &error));
    return succeeded(status, &error) ? handle_new(&post_kind, post, NULL) : NULL;
}

/* Defines name(rule, priors), which gives the count. */
#define DEFINE_PRIORS(name, type, fields)                                                          \
    static PyObject *name(UNUSED PyObject *module, PyObject *arguments) {                          \
        PyObject *given, *array;                                                                   \
        type rule = {.struct_size = sizeof rule};                                                  \
        besra_output priors;                                                                       \
        if (!PyArg_ParseTuple(arguments, "O!O", &PyDict_Type, &given, &array) ||                   \
            !fields_write(fields, given, &rule, NULL) || !read_span(array, &priors))               \
            return NULL;                                                                           \
        size_t count;                                                                              \
        besra_status status;                                                                       \
        besra_error error;                                                                         \
        WITHOUT_GIL(status = besra_##name(&rule, priors, &count, &error));                         \
        return succeeded(status, &error) ? PyLong_FromSize_t(count) : NULL;                        \
    }

DEFINE_PRIORS(priors_grid_anchors, besra_grid_anchors, grid_anchor_fields)
DEFINE_PRIORS(priors_prior_boxes, besra_prior_boxes, prior_box_fields)
DEFINE_PRIORS(priors_retina_anchors, besra_retina_anchors, retina_anchor_fields)

/* Defines name(post, stream, call). */
#define DEFINE_STEP(name, type, fields)                                                            \
    static PyObject *name(UNUSED PyObject *module, PyObject *arguments) {                          \
        besra_post *post;                                                                          \
        void *stream;                                                                              \
        PyObject *given;                                                                           \
        type call = {.struct_size = sizeof call};                                                  \
        if (!PyArg_ParseTuple(arguments, "O&O&O!", read_post, &post, read_stream, &stream,         \
                              &PyDict_Type, &given) ||                                             \
            !fields_write(fields, given, &call, NULL))                                             \
            return NULL;                                                                           \
        besra_status status;                                                                       \
        besra_error error;                                                                         \
        WITHOUT_GIL(status = besra_##name(post, &call, stream, &error));                           \
        return none_or_raise(status, &error);                                                      \
    }

DEFINE_STEP(decode_ssd, besra_ssd_decode, ssd_fields)
DEFINE_STEP(decode_scores, besra_score_decode, score_fields)
DEFINE_STEP(decode_yolo, besra_yolo_decode, yolo_fields)
DEFINE_STEP(decode_centernet, besra_centernet_decode, centernet_fields)
DEFINE_STEP(compact, besra_compaction, compaction_fields)

static PyObject *compact_workspace_size(UNUSED PyObject *module, PyObject *arguments) {
    besra_post *post;
    PyObject *given;
    besra_compaction call = {.struct_size = sizeof call};
    if (!PyArg_ParseTuple(arguments, "O&O!", read_post, &post, &PyDict_Type, &given) ||
        !fields_write(compaction_fields, given, &call, NULL))
        return NULL;
    size_t size;
    besra_error error;
    besra_status status = besra_compact_workspace_size(post, &call, &size, &error);
    return succeeded(status, &error) ? PyLong_FromSize_t(size) : NULL;
}

/* From a preset or None, the options that differ from it, and the shape of the arrays. */
static int read_nms_options(PyObject *parts, void *options) {
    PyObject *preset_name, *given, *shape;
    if (!PyArg_ParseTuple(parts, "OO!O!", &preset_name, &PyDict_Type, &given, &PyDict_Type, &shape))
        return false;
    besra_nms_preset preset = BESRA_NMS_DEFAULT;
    if (preset_name != Py_None && !read_choice("preset", preset_name, preset_choices, &preset))
        return false;
    besra_error error;
    besra_status status =
        besra_nms_options_init(options, sizeof(besra_nms_options), preset, &error);
    return succeeded(status, &error) && fields_write(nms_option_fields, given, options, NULL) &&
           fields_write(nms_shape_fields, shape, options, NULL);
}

static PyObject *nms_scores_by_class(UNUSED PyObject *module, PyObject *arguments) {
    besra_nms_options options;
    if (!PyArg_ParseTuple(arguments, "O&", read_nms_options, &options)) return NULL;
    return PyBool_FromLong(options.scores_by_class);
}

static PyObject *nms_sizes(UNUSED PyObject *module, PyObject *arguments) {
    besra_post *post;
    besra_nms_options options;
    if (!PyArg_ParseTuple(arguments, "O&O&", read_post, &post, read_nms_options, &options))
        return NULL;
    size_t workspace_size, rows;
    besra_error error;
    if (!succeeded(besra_nms_sizes(post, &options, &workspace_size, &rows, &error), &error))
        return NULL;
    return Py_BuildValue("nn", (Py_ssize_t)workspace_size, (Py_ssize_t)rows);
}

static PyObject *nms(UNUSED PyObject *module, PyObject *arguments) {
    besra_post *post;
    void *stream;
    besra_nms_options options;
    PyObject *given;
    besra_nms_arrays arrays = {.struct_size = sizeof arrays};
    if (!PyArg_ParseTuple(arguments, "O&O&O&O!", read_post, &post, read_stream, &stream,
                          read_nms_options, &options, &PyDict_Type, &given) ||
        !fields_write(nms_array_fields, given, &arrays, NULL))
        return NULL;
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_nms(post, &options, &arrays, stream, &error));
    return none_or_raise(status, &error);
}

PyMethodDef post_functions[] = {FUNCTION(post_create),
                                FUNCTION(priors_grid_anchors),
                                FUNCTION(priors_prior_boxes),
                                FUNCTION(priors_retina_anchors),
                                FUNCTION(decode_ssd),
                                FUNCTION(decode_scores),
                                FUNCTION(decode_yolo),
                                FUNCTION(decode_centernet),
                                FUNCTION(compact),
                                FUNCTION(compact_workspace_size),
                                FUNCTION(nms_scores_by_class),
                                FUNCTION(nms_sizes),
                                FUNCTION(nms),
                                {0}};
