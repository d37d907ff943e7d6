/* The element besradetect, and its plugin. docs/gstreamer.md describes it. */
#include <besra/kit/formats.h>
#include <gst/base/gstbasetransform.h>
#include <stdlib.h>

#include "gstreamer/meta.h"
#include "gstreamer/pixels.h"
#include "gstreamer/properties.h"

#define ELEMENT_NAME "besradetect"
#define CAPS GST_VIDEO_CAPS_MAKE(ELEMENT_FORMATS)
/* For frames without timestamps, in caps without a rate. */
#define ASSUMED_FRAME_SECONDS (1.0 / 30)
/* A seek moves the tracker's clock on by this, which ends every track and reuses no id. */
#define JUMP_SECONDS 3600.0

G_DECLARE_FINAL_TYPE(GstBesraDetect, gst_besra_detect, GST, BESRA_DETECT, GstBaseTransform)

struct _GstBesraDetect {
    GstBaseTransform parent;
    element_properties properties; /* Under the object's lock. The rest is the stream's. */
    element_detector detector;
    element_pixels pixels;
    besra_painter *painter;
    guint64 frames;
    double clock;           /* The tracker's, in seconds. It never goes back. */
    GstClockTime last_time; /* The timestamp of the frame before. */
    gboolean has_jumped, has_told_of_truncation;
};

G_DEFINE_TYPE(GstBesraDetect, gst_besra_detect, GST_TYPE_BASE_TRANSFORM)

/* ---- Telling the bus ------------------------------------------------------------------------- */

static GError *error_of(besra_status status, const char *message) {
    char *text = besra_escape(message, BESRA_ESCAPE_LINES);
    const char *shown = text ? text : "out of memory";
    GError *error;
    if (status == BESRA_ERR_IO)
        error = g_error_new_literal(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_OPEN_READ, shown);
    else if (status == BESRA_ERR_ARGUMENT)
        error = g_error_new_literal(GST_LIBRARY_ERROR, GST_LIBRARY_ERROR_SETTINGS, shown);
    else
        error = g_error_new_literal(GST_LIBRARY_ERROR, GST_LIBRARY_ERROR_FAILED, shown);
    free(text);
    return error;
}

typedef GstMessage *message_maker(GstObject *source, GError *error, const char *debug);

static void post(GstBesraDetect *self, message_maker *make, besra_status status, const char *text) {
    GError *error = error_of(status, text);
    gst_element_post_message(GST_ELEMENT(self), make(GST_OBJECT(self), error, NULL));
    g_error_free(error);
}

static void warn(void *self, const char *text) {
    post(self, gst_message_new_warning, BESRA_OK, text);
}

static besra_status post_results(GstBesraDetect *self, const besra_record *tracked,
                                 GstClockTime timestamp, besra_error *error) {
    const GstSegment *segment = &self->parent.segment;
    GstClockTime stream_time = gst_segment_to_stream_time(segment, GST_FORMAT_TIME, timestamp);
    GstClockTime running_time = gst_segment_to_running_time(segment, GST_FORMAT_TIME, timestamp);
    besra_record record = *tracked;
    record.source = GST_OBJECT_NAME(self);
    /* After a seek, frames may come from before the segment, where stream_time is not valid. */
    guint64 position;
    int sign = gst_segment_to_stream_time_full(segment, GST_FORMAT_TIME, timestamp, &position);
    if (sign) record.time = sign * (double)position / GST_SECOND;
    char *line;
    besra_status status = besra_record_format(&record, BESRA_FORMAT_JSONL, &line, error);
    if (status != BESRA_OK) return status;
    GstStructure *results = gst_structure_new(
        ELEMENT_NAME, "timestamp", G_TYPE_UINT64, timestamp, "stream-time", G_TYPE_UINT64,
        stream_time, "running-time", G_TYPE_UINT64, running_time, "count", G_TYPE_UINT,
        (guint)record.count, "json", G_TYPE_STRING, g_strchomp(line), NULL);
    free(line);
    gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), results));
    return BESRA_OK;
}

/* ---- States ---------------------------------------------------------------------------------- */

static gboolean stop(GstBaseTransform *base) {
    GstBesraDetect *self = GST_BESRA_DETECT(base);
    element_detector_close(&self->detector);
    element_pixels_clear(&self->pixels);
    g_clear_pointer(&self->painter, besra_painter_destroy);
    return TRUE;
}

static void tell_of_detector(GstBesraDetect *self) {
    besra_model_info model;
    besra_model_get_info(self->detector.model, &model, sizeof model);
    if (model.warnings) warn(self, model.warnings);
    if (!self->detector.info.fallback) return;
    char *text = g_strconcat("using the CPU, because ", self->detector.info.fallback, NULL);
    post(self, gst_message_new_info, BESRA_OK, text);
    g_free(text);
}

static gboolean start(GstBaseTransform *base) {
    GstBesraDetect *self = GST_BESRA_DETECT(base);
    GST_OBJECT_LOCK(self);
    element_properties properties = element_properties_copy(&self->properties);
    GST_OBJECT_UNLOCK(self);
    besra_error error;
    besra_status status = element_detector_open(&self->detector, &properties.setup, &error);
    element_properties_clear(&properties);
    besra_observer observer = {.notice = warn, .context = self};
    if (status == BESRA_OK) status = besra_painter_create(&observer, &self->painter, &error);
    if (status != BESRA_OK) {
        post(self, gst_message_new_error, status, error.message);
        stop(base);
        return FALSE;
    }
    tell_of_detector(self);
    self->frames = 0;
    self->clock = 0;
    self->has_told_of_truncation = FALSE;
    return TRUE;
}

static gboolean set_caps(GstBaseTransform *base, GstCaps *in, GstCaps *out) {
    (void)out;
    GstVideoInfo info;
    return gst_video_info_from_caps(&info, in) &&
           element_pixels_set_info(&GST_BESRA_DETECT(base)->pixels, &info);
}

/* If a sink's offer to crop got through, frames would come whole, with their crop as a meta. */
static gboolean propose_allocation(GstBaseTransform *base, GstQuery *decided, GstQuery *query) {
    GstBaseTransformClass *parent = GST_BASE_TRANSFORM_CLASS(gst_besra_detect_parent_class);
    gboolean is_answered = parent->propose_allocation(base, decided, query);
    for (guint i; gst_query_find_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, &i);)
        gst_query_remove_nth_allocation_meta(query, i);
    return is_answered;
}

static gboolean sink_event(GstBaseTransform *base, GstEvent *event) {
    GstEventType type = GST_EVENT_TYPE(event);
    if (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START)
        GST_BESRA_DETECT(base)->has_jumped = TRUE;
    return GST_BASE_TRANSFORM_CLASS(gst_besra_detect_parent_class)->sink_event(base, event);
}

/* ---- Frames ---------------------------------------------------------------------------------- */

/* Timestamps fall when a video plays backwards, and the objects still move smoothly. */
static double seconds_since_last(const GstBesraDetect *self, GstClockTime timestamp) {
    const GstVideoInfo *info = &self->pixels.stored;
    if (self->has_jumped) return JUMP_SECONDS;
    if (GST_CLOCK_TIME_IS_VALID(timestamp) && GST_CLOCK_TIME_IS_VALID(self->last_time))
        return (double)ABS(GST_CLOCK_DIFF(self->last_time, timestamp)) / GST_SECOND;
    return info->fps_n > 0 ? (double)info->fps_d / info->fps_n : ASSUMED_FRAME_SECONDS;
}

static void advance_clock(GstBesraDetect *self, GstClockTime timestamp) {
    if (self->frames) self->clock += seconds_since_last(self, timestamp);
    self->last_time = timestamp;
    self->has_jumped = FALSE;
}

static besra_status process(GstBesraDetect *self, const element_controls *controls,
                            GstVideoFrame *video, besra_record *record, besra_error *error) {
    besra_frame frame;
    besra_status status = element_pixels_view(&self->pixels, video, &frame, error);
    if (status == BESRA_OK)
        status = element_detect(&self->detector, controls, &frame, self->clock, record, error);
    if (status != BESRA_OK) return status;
    record->is_video = TRUE;
    record->frame = self->frames++;
    record->time = self->clock;
    if (!controls->draw) return BESRA_OK;
    return element_pixels_draw(&self->pixels, video, self->painter, record, error);
}

static besra_status annotate(GstBesraDetect *self, GstBuffer *buffer, besra_error *error) {
    GST_OBJECT_LOCK(self);
    element_controls controls = self->properties.controls;
    GST_OBJECT_UNLOCK(self);
    /* Pixels that others share are copied only if they are mapped for writing. */
    GstMapFlags access = controls.draw ? GST_MAP_READWRITE : GST_MAP_READ;
    GstVideoFrame video;
    if (!gst_video_frame_map(&video, &self->pixels.stored, buffer,
                             access | GST_VIDEO_FRAME_MAP_FLAG_NO_REF)) {
        *error = (besra_error){"a buffer does not hold the frame that its caps describe"};
        return BESRA_ERR_MALFORMED;
    }
    /* A buffer's meta may count a decoder's padding as part of the frame. */
    video.info.width = self->pixels.stored.width;
    video.info.height = self->pixels.stored.height;
    GstClockTime timestamp = GST_BUFFER_PTS(buffer);
    advance_clock(self, timestamp);
    besra_record record;
    besra_status status = process(self, &controls, &video, &record, error);
    gst_video_frame_unmap(&video);
    if (status != BESRA_OK) return status;
    element_attach_meta(
        buffer, &self->pixels.stored, &record,
        gst_segment_to_running_time(&self->parent.segment, GST_FORMAT_TIME, timestamp));
    if (record.truncated && !self->has_told_of_truncation)
        warn(self, "a frame has more boxes than max-det, and the weakest are left out");
    self->has_told_of_truncation |= record.truncated != 0;
    return controls.post_messages ? post_results(self, &record, timestamp, error) : BESRA_OK;
}

static GstFlowReturn transform_in_place(GstBaseTransform *base, GstBuffer *buffer) {
    GstBesraDetect *self = GST_BESRA_DETECT(base);
    besra_error error;
    besra_status status = annotate(self, buffer, &error);
    if (status == BESRA_OK) return GST_FLOW_OK;
    post(self, gst_message_new_error, status, error.message);
    return GST_FLOW_ERROR;
}

/* ---- The type and the plugin ----------------------------------------------------------------- */

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec) {
    (void)spec;
    GST_OBJECT_LOCK(object);
    element_properties_set(&GST_BESRA_DETECT(object)->properties, id, value);
    GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec) {
    (void)spec;
    GST_OBJECT_LOCK(object);
    element_properties_get(&GST_BESRA_DETECT(object)->properties, id, value);
    GST_OBJECT_UNLOCK(object);
}

static void finalize(GObject *object) {
    element_properties_clear(&GST_BESRA_DETECT(object)->properties);
    G_OBJECT_CLASS(gst_besra_detect_parent_class)->finalize(object);
}

static void gst_besra_detect_init(GstBesraDetect *self) {
    gst_base_transform_set_in_place(&self->parent, TRUE);
}

static void gst_besra_detect_class_init(GstBesraDetectClass *class) {
    static GstStaticPadTemplate sink =
        GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS(CAPS));
    static GstStaticPadTemplate source =
        GST_STATIC_PAD_TEMPLATE("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS(CAPS));
    GObjectClass *object = G_OBJECT_CLASS(class);
    object->set_property = set_property;
    object->get_property = get_property;
    object->finalize = finalize;
    element_properties_install(object);

    GstElementClass *element = GST_ELEMENT_CLASS(class);
    gst_element_class_add_static_pad_template(element, &sink);
    gst_element_class_add_static_pad_template(element, &source);
    gst_element_class_set_static_metadata(element, "Besra detector", "Filter/Analyzer/Video",
                                          "Finds and tracks objects with a stock model file",
                                          "The Besra project");

    GstBaseTransformClass *transform = GST_BASE_TRANSFORM_CLASS(class);
    transform->start = start;
    transform->stop = stop;
    transform->set_caps = set_caps;
    transform->propose_allocation = propose_allocation;
    transform->sink_event = sink_event;
    transform->transform_ip = transform_in_place;
}

static gboolean register_element(GstPlugin *plugin) {
    return gst_element_register(plugin, ELEMENT_NAME, GST_RANK_NONE, gst_besra_detect_get_type());
}

#define PACKAGE "besra"
#define VERSION                                                                                    \
    G_STRINGIFY(BESRA_VERSION_MAJOR)                                                               \
    "." G_STRINGIFY(BESRA_VERSION_MINOR) "." G_STRINGIFY(BESRA_VERSION_PATCH)

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, besra, "Vision models, run by Besra",
                  register_element, VERSION, "Apache 2.0", "Besra", "Besra")
