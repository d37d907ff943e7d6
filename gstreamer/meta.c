#include "gstreamer/meta.h"

#include <besra/kit/files.h>
#include <math.h>
#include <stdlib.h>

#ifdef HAS_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

/* A detection in GStreamer's terms. */
typedef struct {
    const besra_detection *detection;
    GQuark label;
    int x, y, width, height;
    int64_t track_id; /* 0 for none. */
} object;

static GQuark label_of(const besra_record *record, int32_t class_id) {
    char unnamed[32];
    g_snprintf(unnamed, sizeof unnamed, "class %d", class_id);
    char *name = besra_escape(besra_record_class_name(record, class_id), BESRA_ESCAPE_NAME);
    GQuark label = g_quark_from_string(name ? name : unnamed);
    free(name);
    return label;
}

static object object_at(const besra_record *record, size_t row, const GstVideoInfo *info) {
    const besra_detection *found = &record->detections[row];
    double x_scale = (double)info->width / record->width;
    double y_scale = (double)info->height / record->height;
    object o = {.detection = found,
                .label = label_of(record, found->class_id),
                .x = (int)lround(found->x1 * x_scale),
                .y = (int)lround(found->y1 * y_scale),
                .track_id = record->track_ids ? record->track_ids[row] : 0};
    o.width = (int)lround(found->x2 * x_scale) - o.x;
    o.height = (int)lround(found->y2 * y_scale) - o.y;
    return o;
}

/* The structures have the names and fields that Intel's DL Streamer gives them. */
static void attach_region(GstBuffer *buffer, const besra_record *record, const object *o, int id) {
    GstVideoRegionOfInterestMeta *region = gst_buffer_add_video_region_of_interest_meta_id(
        buffer, o->label, (guint)o->x, (guint)o->y, (guint)o->width, (guint)o->height);
    const besra_detection *found = o->detection;
    double width = record->width, height = record->height;
    region->id = id;
    gst_video_region_of_interest_meta_add_param(
        region, gst_structure_new("detection", "confidence", G_TYPE_DOUBLE, (double)found->score,
                                  "label_id", G_TYPE_INT, found->class_id, "x_min", G_TYPE_DOUBLE,
                                  found->x1 / width, "x_max", G_TYPE_DOUBLE, found->x2 / width,
                                  "y_min", G_TYPE_DOUBLE, found->y1 / height, "y_max",
                                  G_TYPE_DOUBLE, found->y2 / height, NULL));
    if (o->track_id)
        gst_video_region_of_interest_meta_add_param(
            region, gst_structure_new("object_id", "id", G_TYPE_INT, (int)o->track_id, NULL));
}

#ifdef HAS_ANALYTICS
static GstClockTime first_seen(const besra_record *record, int64_t id, GstClockTime now) {
    for (size_t i = 0; GST_CLOCK_TIME_IS_VALID(now) && i < record->track_count; i++) {
        if (record->tracks[i].id != id) continue;
        GstClockTime age =
            (GstClockTime)((record->time - record->tracks[i].first_seen) * GST_SECOND);
        return now - MIN(age, now);
    }
    return now;
}

static void attach_analytics(GstBuffer *buffer, const besra_record *record, const object *o,
                             GstClockTime now) {
    GstAnalyticsRelationMeta *meta = gst_buffer_get_analytics_relation_meta(buffer);
    if (!meta) meta = gst_buffer_add_analytics_relation_meta(buffer);
    GstAnalyticsODMtd box;
    GstAnalyticsTrackingMtd track;
    if (gst_analytics_relation_meta_add_od_mtd(meta, o->label, o->x, o->y, o->width, o->height,
                                               o->detection->score, &box) &&
        o->track_id &&
        gst_analytics_relation_meta_add_tracking_mtd(meta, (guint64)o->track_id,
                                                     first_seen(record, o->track_id, now), &track))
        gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, box.id,
                                                 track.id);
}
#endif

/* An element before this one may have attached regions too. */
static int next_region_id(GstBuffer *buffer) {
    int id = 0;
    gpointer state = NULL;
    for (GstMeta *meta; (meta = gst_buffer_iterate_meta_filtered(
                             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE));)
        id = MAX(id, ((GstVideoRegionOfInterestMeta *)meta)->id + 1);
    return id;
}

void element_attach_meta(GstBuffer *buffer, const GstVideoInfo *info, const besra_record *record,
                         G_GNUC_UNUSED GstClockTime running_time) {
    int id = next_region_id(buffer);
    for (size_t row = 0; row < record->count; row++) {
        object o = object_at(record, row, info);
        attach_region(buffer, record, &o, id++);
#ifdef HAS_ANALYTICS
        attach_analytics(buffer, record, &o, running_time);
#endif
    }
}
