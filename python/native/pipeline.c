/* A pipeline on engines that Python keeps between jobs. */
#include "frames.h"
#include "handles.h"
#include "results.h"
#include "tracker.h"

typedef struct {
    besra_pipeline_options pipeline;
    besra_picture_options picture;
    besra_video_options video;
    besra_tracker_options tracking;
} job_options;

static const choice video_decoders[] = {{"auto", BESRA_VIDEO_DECODER_AUTO},
                                        {"cpu", BESRA_VIDEO_DECODER_CPU},
                                        {"nvdec", BESRA_VIDEO_DECODER_NVDEC},
                                        {0}};

#define STRUCT job_options
static const field pipeline_fields[] = {
    NAMED("decoder_threads", pipeline.decoder_threads),
    NAMED("max_frames", pipeline.max_frames),
    NAMED("every", pipeline.every),
    NAMED("camera_motion", pipeline.follows_camera),
    NAMED("region_x", pipeline.region_x),
    NAMED("region_y", pipeline.region_y),
    NAMED("region_width", pipeline.region_width),
    NAMED("region_height", pipeline.region_height),
    NAMED_CHOICE("video_decoder", pipeline.video_decoder, video_decoders),
    NAMED("reconnect", pipeline.reconnect_seconds),
    NAMED("sample_range", picture.sample_range),
    NAMED("tls_trust", video.tls_trust),
    {0}};
#undef STRUCT

#define STRUCT besra_item
static const field item_fields[] = {
    FIELD(source), FIELD(is_video), FIELD(is_live), FIELD(frame),    FIELD(dropped),
    FIELD(time),   FIELD(received), FIELD(rate),    FIELD(duration), {0}};
#undef STRUCT

enum { RGB_CHANNELS = 3 };

typedef struct {
    besra_pipeline *pipeline;
    const besra_item *item; /* NULL while the next is awaited. */
} pipeline_state;

static void destroy_pipeline(void *object) {
    pipeline_state *state = object;
    besra_pipeline_close(state->pipeline);
    free(state);
}
static const handle_kind pipeline_kind = {.name = "stream", .destroy = destroy_pipeline};

static int read_pipeline(PyObject *handle, void *state) {
    *(pipeline_state **)state = handle_get(&pipeline_kind, handle);
    return *(pipeline_state **)state != NULL;
}

static int read_optional_sources(PyObject *handle, void *sources) {
    *(besra_sources **)sources = handle == Py_None ? NULL : handle_get(&sources_kind, handle);
    return !PyErr_Occurred();
}

static PyObject *pipeline_choose_engine(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *handle;
    besra_sources *sources;
    const char *devices;
    besra_engine_options options;
    besra_engine_options_init(&options, sizeof options);
    if (!PyArg_ParseTuple(arguments, "OO&sIIII", &handle, read_optional_sources, &sources, &devices,
                          &options.width, &options.height, &options.batch, &options.threads))
        return NULL;
    const besra_model *model = handle_get(&model_kind, handle);
    if (!model) return NULL;
    WITHOUT_GIL(besra_pipeline_choose_engine(model, sources, devices, &options));
    return Py_BuildValue("III", options.batch, options.in_flight, (unsigned)options.side_by_side);
}

/* The engines of a tuple of handles, each with the selection. The caller frees the array. */
static besra_engine **prepare_engines(PyObject *handles, PyObject *selection) {
    Py_ssize_t count = PyTuple_Size(handles);
    besra_engine **engines = calloc((size_t)count + 1, sizeof(besra_engine *));
    if (!engines) PyErr_NoMemory();
    for (Py_ssize_t i = 0; engines && i < count; i++) {
        engine_state *state = handle_get(&engine_kind, PyTuple_GetItem(handles, i));
        if (!state || !engine_select(state, selection)) {
            free(engines);
            return NULL;
        }
        engines[i] = state->engine;
    }
    return engines;
}

/* `owner` holds the handles that the pipeline depends on. */
static PyObject *new_pipeline(besra_engine *const *engines, size_t count,
                              const besra_sources *sources, const besra_pipeline_options *options,
                              PyObject *owner) {
    pipeline_state *state = calloc(1, sizeof *state);
    if (!state) return PyErr_NoMemory();
    besra_status status;
    besra_error error;
    WITHOUT_GIL(status = besra_pipeline_open_on_engines(engines, count, sources, options,
                                                        &state->pipeline, &error));
    if (succeeded(status, &error)) return handle_new(&pipeline_kind, state, owner);
    free(state);
    return NULL;
}

static PyObject *pipeline_open(UNUSED PyObject *module, PyObject *arguments) {
    PyObject *handles, *selection, *given, *tracking = Py_None;
    besra_sources *sources;
    job_options options;
    besra_pipeline_options_init(&options.pipeline, sizeof options.pipeline);
    besra_picture_options_init(&options.picture, sizeof options.picture);
    besra_video_options_init(&options.video, sizeof options.video);
    options.pipeline.picture = &options.picture;
    options.pipeline.video = &options.video;
    if (!PyArg_ParseTuple(arguments, "O&O!O!O&O!|O", read_observer, &options.pipeline.observer,
                          &PyTuple_Type, &handles, &PyDict_Type, &selection, read_optional_sources,
                          &sources, &PyDict_Type, &given, &tracking))
        return NULL;
    besra_engine **engines = prepare_engines(handles, selection);
    PyObject *alive = engines ? PyList_New(0) : NULL, *handle = NULL;
    if (tracking != Py_None) options.pipeline.tracking = &options.tracking;
    if (alive && fields_write(pipeline_fields, given, &options, alive) &&
        (tracking == Py_None || read_tracker_options(tracking, &options.tracking, alive)))
        handle = new_pipeline(engines, (size_t)PyTuple_Size(handles), sources, &options.pipeline,
                              arguments);
    Py_XDECREF(alive);
    free(engines);
    return handle;
}

static PyObject *pipeline_close(UNUSED PyObject *module, PyObject *arguments) {
    pipeline_state *state;
    if (!PyArg_ParseTuple(arguments, "O&", read_pipeline, &state)) return NULL;
    handle_close(PyTuple_GetItem(arguments, 0));
    return new_reference(Py_None);
}

static PyObject *pipeline_capacity(UNUSED PyObject *module, PyObject *arguments) {
    pipeline_state *state;
    if (!PyArg_ParseTuple(arguments, "O&", read_pipeline, &state)) return NULL;
    besra_pipeline_info info;
    besra_pipeline_get_info(state->pipeline, &info, sizeof info);
    return PyLong_FromSize_t(info.capacity);
}

/* True if there is an item, False at the end, and None after the timeout. */
static PyObject *pipeline_advance(UNUSED PyObject *module, PyObject *arguments) {
    pipeline_state *state;
    int timeout_ms;
    if (!PyArg_ParseTuple(arguments, "O&i", read_pipeline, &state, &timeout_ms)) return NULL;
    const besra_item *item;
    besra_status status;
    besra_error error;
    state->item = NULL;
    WITHOUT_GIL(status = besra_pipeline_next(state->pipeline, timeout_ms, &item, &error));
    if (!succeeded(status, &error)) return NULL;
    state->item = item;
    if (item) return new_reference(Py_True);
    return new_reference(besra_pipeline_has_ended(state->pipeline) ? Py_False : Py_None);
}

const besra_item *pipeline_item(PyObject *handle) {
    const pipeline_state *state = handle_get(&pipeline_kind, handle);
    if (state && !state->item) refuse("the stream has no item");
    return state ? state->item : NULL;
}

static const besra_item *item_in(PyObject *arguments) {
    PyObject *handle;
    return PyArg_ParseTuple(arguments, "O", &handle) ? pipeline_item(handle) : NULL;
}

/* A result, an exception, or None for a video's end that has no counts. */
static PyObject *pipeline_outcome(UNUSED PyObject *module, PyObject *arguments) {
    const besra_item *item = item_in(arguments);
    if (!item) return NULL;
    if (item->failure) return exception_for(item->status, item->failure);
    return result_of_item(item);
}

static PyObject *pipeline_describe(UNUSED PyObject *module, PyObject *arguments) {
    const besra_item *item = item_in(arguments);
    return item ? fields_read(item_fields, item) : NULL;
}

/* It keeps the GIL, so that no other thread takes the next item meanwhile. */
static PyObject *pipeline_pixels(UNUSED PyObject *module, PyObject *arguments) {
    pipeline_state *state;
    if (!PyArg_ParseTuple(arguments, "O&", read_pipeline, &state)) return NULL;
    const besra_item *item = state->item;
    if (!item) return new_reference(Py_None);
    uint8_t *pixels;
    besra_error error;
    if (!succeeded(besra_pipeline_get_pixels(state->pipeline, &pixels, &error), &error))
        return NULL;
    if (!pixels) return new_reference(Py_None);
    int64_t dims[PICTURE_RANK] = {item->height, item->width, RGB_CHANNELS};
    size_t size = (size_t)item->height * item->width * RGB_CHANNELS;
    return array_copy(pixels, size, BESRA_U8, dims, PICTURE_RANK);
}

/* Python keeps what it pushes alive. It stays within the capacity, so no push blocks. */
static PyObject *pipeline_push_frame(UNUSED PyObject *module, PyObject *arguments) {
    pipeline_state *state;
    PyObject *bytes;
    besra_frame frame;
    if (!PyArg_ParseTuple(arguments, "O&S", read_pipeline, &state, &bytes) ||
        !read_frame(bytes, &frame))
        return NULL;
    besra_error error;
    return none_or_raise(
        besra_pipeline_push_frame(state->pipeline, "the picture", &frame, 0, &error), &error);
}

static PyObject *pipeline_push_file(UNUSED PyObject *module, PyObject *arguments) {
    pipeline_state *state;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "O&y", read_pipeline, &state, &path)) return NULL;
    besra_error error;
    return none_or_raise(besra_pipeline_push_picture(state->pipeline, path, NULL, 0, 0, &error),
                         &error);
}

static PyObject *pipeline_push_bytes(UNUSED PyObject *module, PyObject *arguments) {
    pipeline_state *state;
    PyObject *bytes;
    if (!PyArg_ParseTuple(arguments, "O&S", read_pipeline, &state, &bytes)) return NULL;
    besra_error error;
    besra_status status =
        besra_pipeline_push_picture(state->pipeline, "the picture", PyBytes_AsString(bytes),
                                    (size_t)PyBytes_Size(bytes), 0, &error);
    return none_or_raise(status, &error);
}

static PyObject *pipeline_end_pushing(UNUSED PyObject *module, PyObject *arguments) {
    pipeline_state *state;
    if (!PyArg_ParseTuple(arguments, "O&", read_pipeline, &state)) return NULL;
    besra_pipeline_end_pushing(state->pipeline);
    return new_reference(Py_None);
}

PyMethodDef pipeline_functions[] = {FUNCTION(pipeline_choose_engine),
                                    FUNCTION(pipeline_open),
                                    FUNCTION(pipeline_close),
                                    FUNCTION(pipeline_capacity),
                                    FUNCTION(pipeline_advance),
                                    FUNCTION(pipeline_outcome),
                                    FUNCTION(pipeline_describe),
                                    FUNCTION(pipeline_pixels),
                                    FUNCTION(pipeline_push_frame),
                                    FUNCTION(pipeline_push_file),
                                    FUNCTION(pipeline_push_bytes),
                                    FUNCTION(pipeline_end_pushing),
                                    {0}};
