/* The element besradetect, and its plugin. docs/gstreamer.md describes it. */
#include <besra/kit/formats.h>
#include <gst/base/gstbasetransform.h>
#include <stdlib.h>

#include "gstreamer/backlog.h"
#include "gstreamer/meta.h"
#include "gstreamer/pixels.h"
#include "gstreamer/properties.h"

#define ELEMENT_NAME "besradetect"
#define CAPS GST_VIDEO_CAPS_MAKE(ELEMENT_FORMATS)
/* For frames without timestamps, in caps without a rate. */
#define ASSUMED_FRAME_SECONDS (1.0 / 30)
/* A seek moves the tracker's clock on by this, which ends every track and reuses no id. */
#define JUMP_SECONDS 3600.0
/* A new segment whose first frame is later than this, or earlier at all, is a seek. */
#define LONGEST_SEAM GST_SECOND

G_DECLARE_FINAL_TYPE(GstBesraDetect, gst_besra_detect, GST, BESRA_DETECT, GstBaseTransform)

/* A frame in flight. */
typedef struct {
    element_pixels pixels;
    GstBuffer *buffer;
    GstVideoFrame video; /* The buffer, mapped. */
    besra_frame frame;
    element_controls controls;
    besra_status status; /* Of submitting it. */
    besra_error error;
} frame_slot;

struct _GstBesraDetect {
    GstBaseTransform parent;
    element_properties properties; /* Under the object's lock. The rest is the stream's. */
    element_detector detector;
    element_backlog *backlog;
    frame_slot *slots; /* As many as the engine has in flight. */
    besra_painter *painter;
    guint64 frames;
    double clock;           /* The tracker's, in seconds. It never goes back. */
    GstClockTime last_time; /* The timestamp of the frame before. */
    gboolean has_jumped, has_new_segment, has_told_of_truncation, has_told_of_orientation;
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

/* Frames that come straight from a file have a segment in bytes. */
static GstSegment segment_in_time(const GstBesraDetect *self) {
    GstSegment segment = self->parent.segment;
    if (segment.format != GST_FORMAT_TIME) gst_segment_init(&segment, GST_FORMAT_TIME);
    return segment;
}

static besra_status post_results(GstBesraDetect *self, const besra_record *tracked,
                                 GstClockTime timestamp, besra_error *error) {
    GstSegment segment = segment_in_time(self);
    GstClockTime stream_time = gst_segment_to_stream_time(&segment, GST_FORMAT_TIME, timestamp);
    GstClockTime running_time = gst_segment_to_running_time(&segment, GST_FORMAT_TIME, timestamp);
    besra_record record = *tracked;
    record.source = GST_OBJECT_NAME(self);
    /* After a seek, frames may come from before the segment, where stream_time is not valid. */
    guint64 position;
    int sign = gst_segment_to_stream_time_full(&segment, GST_FORMAT_TIME, timestamp, &position);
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

/* ---- Frames ---------------------------------------------------------------------------------- */

/* Timestamps fall when a video plays backwards, and the objects still move smoothly. */
static double seconds_since_last(const GstBesraDetect *self, const GstVideoInfo *info,
                                 GstClockTime timestamp) {
    if (self->has_jumped) return JUMP_SECONDS;
    if (!GST_CLOCK_TIME_IS_VALID(timestamp) || !GST_CLOCK_TIME_IS_VALID(self->last_time))
        return info->fps_n > 0 ? (double)info->fps_d / info->fps_n : ASSUMED_FRAME_SECONDS;
    GstClockTimeDiff elapsed = GST_CLOCK_DIFF(self->last_time, timestamp);
    if (self->has_new_segment && (elapsed < 0 || elapsed > LONGEST_SEAM)) return JUMP_SECONDS;
    return (double)ABS(elapsed) / GST_SECOND;
}

static void advance_clock(GstBesraDetect *self, const GstVideoInfo *info, GstClockTime timestamp) {
    if (self->frames) self->clock += seconds_since_last(self, info, timestamp);
    self->last_time = timestamp;
    self->has_jumped = FALSE;
    self->has_new_segment = FALSE;
}

static void submit_frame(void *context, guint number) {
    GstBesraDetect *self = context;
    frame_slot *slot = &self->slots[number];
    slot->status = element_submit(&self->detector, &slot->controls, &slot->frame, &slot->error);
}

static besra_status collect_frame(GstBesraDetect *self, frame_slot *slot, besra_record *record) {
    advance_clock(self, &slot->pixels.stored, GST_BUFFER_PTS(slot->buffer));
    besra_status status = element_collect(&self->detector, &slot->controls, &slot->frame,
                                          self->clock, record, &slot->error);
    if (status != BESRA_OK) return status;
    record->is_video = TRUE;
    record->frame = self->frames++;
    record->time = self->clock;
    if (!slot->controls.draw) return BESRA_OK;
    return element_pixels_draw(&slot->pixels, &slot->video, self->painter, record, &slot->error);
}

static besra_status annotate(GstBesraDetect *self, frame_slot *slot, const besra_record *record) {
    GstClockTime timestamp = GST_BUFFER_PTS(slot->buffer);
    GstSegment segment = segment_in_time(self);
    element_attach_meta(slot->buffer, &slot->pixels.stored, record,
                        gst_segment_to_running_time(&segment, GST_FORMAT_TIME, timestamp));
    if (record->truncated && !self->has_told_of_truncation)
        warn(self, "a frame has more boxes than max-det, and the weakest are left out");
    self->has_told_of_truncation |= record->truncated != 0;
    if (!slot->controls.post_messages) return BESRA_OK;
    return post_results(self, record, timestamp, &slot->error);
}

static GstFlowReturn drop_frame(GstBesraDetect *self, frame_slot *slot, besra_status status) {
    gst_clear_buffer(&slot->buffer);
    if (status == BESRA_OK) return GST_FLOW_OK;
    post(self, gst_message_new_error, status, slot->error.message);
    return GST_FLOW_ERROR;
}

static GstFlowReturn finish_frame(void *context, guint number, gboolean is_wanted) {
    GstBesraDetect *self = context;
    frame_slot *slot = &self->slots[number];
    besra_record record = {0};
    besra_status status = slot->status;
    if (status == BESRA_OK && is_wanted)
        status = collect_frame(self, slot, &record);
    else if (status == BESRA_OK)
        element_discard(&self->detector);
    gst_video_frame_unmap(&slot->video);
    if (!is_wanted) return drop_frame(self, slot, BESRA_OK);
    if (status == BESRA_OK) status = annotate(self, slot, &record);
    if (status != BESRA_OK) return drop_frame(self, slot, status);
    return gst_pad_push(self->parent.srcpad, g_steal_pointer(&slot->buffer));
}

/* The frame stays mapped only if this succeeds. */
static besra_status map_frame(frame_slot *slot) {
    GstVideoInfo *stored = &slot->pixels.stored;
    /* Pixels that others share are copied only if they are mapped for writing. */
    GstMapFlags access = slot->controls.draw ? GST_MAP_READWRITE : GST_MAP_READ;
    if (!gst_video_frame_map(&slot->video, stored, slot->buffer,
                             access | GST_VIDEO_FRAME_MAP_FLAG_NO_REF)) {
        slot->error = (besra_error){"a buffer does not hold the frame that its caps describe"};
        return BESRA_ERR_MALFORMED;
    }
    /* A buffer's meta may count a decoder's padding as part of the frame. */
    slot->video.info.width = stored->width;
    slot->video.info.height = stored->height;
    besra_status status =
        element_pixels_view(&slot->pixels, &slot->video, &slot->frame, &slot->error);
    if (status != BESRA_OK) gst_video_frame_unmap(&slot->video);
    return status;
}

/* The backlog's thread pushes the frame, so this gives the base class no output. */
static GstFlowReturn take_frame(GstBaseTransform *base, GstBuffer **output) {
    GstBesraDetect *self = GST_BESRA_DETECT(base);
    frame_slot *slot = &self->slots[element_backlog_next_slot(self->backlog)];
    *output = NULL;
    if (!base->queued_buf) return GST_FLOW_OK;
    slot->buffer = gst_buffer_make_writable(g_steal_pointer(&base->queued_buf));
    if (!slot->pixels.stored.finfo) {
        gst_clear_buffer(&slot->buffer);
        return GST_FLOW_NOT_NEGOTIATED;
    }
    GST_OBJECT_LOCK(self);
    slot->controls = self->properties.controls;
    GST_OBJECT_UNLOCK(self);
    besra_status status = map_frame(slot);
    return status == BESRA_OK ? element_backlog_add(self->backlog) : drop_frame(self, slot, status);
}

/* ---- States ---------------------------------------------------------------------------------- */

static gboolean stop(GstBaseTransform *base) {
    GstBesraDetect *self = GST_BESRA_DETECT(base);
    g_clear_pointer(&self->backlog, element_backlog_destroy);
    for (guint i = 0; self->slots && i < self->detector.info.in_flight; i++)
        element_pixels_clear(&self->slots[i].pixels);
    g_clear_pointer(&self->slots, g_free);
    element_detector_close(&self->detector);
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
    self->has_told_of_orientation = FALSE;
    element_steps steps = {.start = submit_frame, .finish = finish_frame, .context = self};
    self->slots = g_new0(frame_slot, self->detector.info.in_flight);
    self->backlog = element_backlog_create(self->detector.info.in_flight, steps);
    return TRUE;
}

static gboolean set_caps(GstBaseTransform *base, GstCaps *in, GstCaps *out) {
    (void)out;
    GstBesraDetect *self = GST_BESRA_DETECT(base);
    GstVideoInfo info;
    element_backlog_drain(self->backlog);
    gboolean is_set = gst_video_info_from_caps(&info, in);
    for (guint i = 0; is_set && i < self->detector.info.in_flight; i++)
        is_set = element_pixels_set_info(&self->slots[i].pixels, &info);
    return is_set;
}

/* If a sink's offer to crop got through, frames would come whole, with their crop as a meta. */
static gboolean propose_allocation(GstBaseTransform *base, GstQuery *decided, GstQuery *query) {
    GstBaseTransformClass *parent = GST_BASE_TRANSFORM_CLASS(gst_besra_detect_parent_class);
    gboolean is_answered = parent->propose_allocation(base, decided, query);
    for (guint i; gst_query_find_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, &i);)
        gst_query_remove_nth_allocation_meta(query, i);
    return is_answered;
}

/* Upstream learns how a frame fared from a later one. The last of a segment have none. */
static void drain_before(GstBesraDetect *self, GstEventType type) {
    element_backlog_drain(self->backlog);
    if (type != GST_EVENT_EOS && type != GST_EVENT_SEGMENT && type != GST_EVENT_FLUSH_STOP) return;
    GstFlowReturn flow = element_backlog_take_flow(self->backlog);
    if (type == GST_EVENT_EOS && (flow == GST_FLOW_NOT_LINKED || flow == GST_FLOW_NOT_NEGOTIATED))
        GST_ELEMENT_FLOW_ERROR(self, flow);
}

/* It is no error, because some elements that turn the frames leave the tag as it was. */
static void tell_of_orientation(GstBesraDetect *self, GstEvent *event) {
    GstTagList *tags;
    GstVideoOrientationMethod method;
    gst_event_parse_tag(event, &tags);
    if (self->has_told_of_orientation || !gst_video_orientation_from_tag(tags, &method) ||
        method == GST_VIDEO_ORIENTATION_IDENTITY)
        return;
    self->has_told_of_orientation = TRUE;
    warn(self, "the video is tagged as rotated, and a model finds little in such frames; put "
               "`videoflip video-direction=auto` before this element, unless it is there");
}

/* Events and queries that are ordered with the frames must not overtake those in flight. */
static gboolean sink_event(GstBaseTransform *base, GstEvent *event) {
    GstBesraDetect *self = GST_BESRA_DETECT(base);
    GstEventType type = GST_EVENT_TYPE(event);
    if (GST_EVENT_IS_SERIALIZED(event) && self->backlog) drain_before(self, type);
    if (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START) self->has_jumped = TRUE;
    if (type == GST_EVENT_SEGMENT) self->has_new_segment = TRUE;
    if (type == GST_EVENT_TAG) tell_of_orientation(self, event);
    return GST_BASE_TRANSFORM_CLASS(gst_besra_detect_parent_class)->sink_event(base, event);
}

static gboolean query(GstBaseTransform *base, GstPadDirection direction, GstQuery *asked) {
    GstBesraDetect *self = GST_BESRA_DETECT(base);
    if (direction == GST_PAD_SINK && GST_QUERY_IS_SERIALIZED(asked) && self->backlog)
        element_backlog_drain(self->backlog);
    return GST_BASE_TRANSFORM_CLASS(gst_besra_detect_parent_class)->query(base, direction, asked);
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

static void gst_besra_detect_init(GstBesraDetect *self) { (void)self; }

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
    transform->query = query;
    transform->generate_output = take_frame;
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
