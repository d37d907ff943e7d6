/* Loading a model, and asking about it. */
#include "handles.h"

static const choice resize_choices[] = {
    {"stretch", BESRA_RESIZE_STRETCH},
    {"letterbox", BESRA_RESIZE_LETTERBOX},
    {"letterbox-top-left", BESRA_RESIZE_LETTERBOX_TOP_LEFT},
    {"centre-crop", BESRA_RESIZE_CENTRE_CROP},
    {0},
};
static const choice channel_choices[] = {
    {"rgb", BESRA_CHANNELS_RGB}, {"bgr", BESRA_CHANNELS_BGR}, {0}};

#define STRUCT besra_model_options
static const field model_fields[] = {FIELD(random_weights),
                                     FIELD(weights_path),
                                     FIELD(names_path),
                                     FIELD(names),
                                     CHOICE(resize, resize_choices),
                                     NAMED_CHOICE("channels", channel_order, channel_choices),
                                     FIELD(mean),
                                     FIELD(std),
                                     FIELD(pad_value),
                                     FIELD(settings_path),
                                     FIELD(width),
                                     FIELD(height),
                                     FIELD(head),
                                     FIELD(priors_path),
                                     FIELD(priors),
                                     FIELD(prior_count),
                                     FIELD(variances),
                                     FIELD(anchors),
                                     FIELD(anchor_count),
                                     FIELD(task),
                                     FIELD(camera),
                                     FIELD(interpolation),
                                     FIELD(crop_fraction),
                                     FIELD(min_face),
                                     {0}};
#undef STRUCT

#define STRUCT besra_model_info
static const field info_fields[] = {
    FIELD(warnings), FIELD(class_count), FIELD(keypoint_count), {0}};
#undef STRUCT

static void destroy_model(void *model) { besra_model_destroy(model); }
const handle_kind model_kind = {.name = "model", .destroy = destroy_model};

static PyObject *model_load(UNUSED PyObject *module, PyObject *arguments) {
    const char *path;
    PyObject *given;
    if (!PyArg_ParseTuple(arguments, "yO!", &path, &PyDict_Type, &given)) return NULL;
    besra_model_options options;
    besra_model_options_init(&options, sizeof options);
    PyObject *alive = PyList_New(0), *handle = NULL;
    if (alive && fields_write(model_fields, given, &options, alive)) {
        besra_model *model;
        besra_status status;
        besra_error error;
        WITHOUT_GIL(status = besra_model_load(path, &options, &model, &error));
        if (succeeded(status, &error)) handle = handle_new(&model_kind, model, NULL);
    }
    Py_XDECREF(alive);
    return handle;
}

static int read_model(PyObject *handle, void *model) {
    *(besra_model **)model = handle_get(&model_kind, handle);
    return *(besra_model **)model != NULL;
}

static PyObject *model_info(UNUSED PyObject *module, PyObject *arguments) {
    besra_model *model;
    if (!PyArg_ParseTuple(arguments, "O&", read_model, &model)) return NULL;
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    PyObject *dict = fields_read(info_fields, &info);
    PyObject *task = dict ? text_of(besra_task_name(info.task)) : NULL;
    if (!task || PyDict_SetItemString(dict, "task", task) < 0) Py_CLEAR(dict);
    Py_XDECREF(task);
    return dict;
}

static PyObject *model_class_name(UNUSED PyObject *module, PyObject *arguments) {
    besra_model *model;
    int class_id;
    if (!PyArg_ParseTuple(arguments, "O&i", read_model, &model, &class_id)) return NULL;
    return text_of(besra_model_class_name(model, class_id));
}

static PyObject *model_file(UNUSED PyObject *module, PyObject *arguments) {
    besra_model *model;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(arguments, "O&n", read_model, &model, &index)) return NULL;
    return path_of(besra_model_file(model, (size_t)index));
}

static PyObject *find_classes(UNUSED PyObject *module, PyObject *arguments) {
    besra_model *model;
    unsigned class_count;
    PyObject *list;
    if (!PyArg_ParseTuple(arguments, "O&IO", read_model, &model, &class_count, &list)) return NULL;
    int32_t *ids = calloc((size_t)class_count + 1, sizeof *ids);
    PyObject *alive = ids ? PyList_New(0) : PyErr_NoMemory(), *found = NULL;
    const char *const *words;
    if (alive && read_texts(list, &words, alive)) {
        size_t count;
        besra_error error;
        besra_status status = besra_classes_find(model, NULL, class_count, words,
                                                 (size_t)PyList_Size(list), ids, &count, &error);
        if (succeeded(status, &error))
            found = PyBytes_FromStringAndSize((char *)ids, (Py_ssize_t)(count * sizeof *ids));
    }
    Py_XDECREF(alive);
    free(ids);
    return found;
}

PyMethodDef model_functions[] = {FUNCTION(model_load),       FUNCTION(model_info),
                                 FUNCTION(model_class_name), FUNCTION(model_file),
                                 FUNCTION(find_classes),     {0}};
