/* Runs a pipeline through a list of steps, and prints what comes out as lines of JSON.
 *
 *     drive_gstreamer PIPELINE STEP...
 *
 * The pipeline ends in `fakesink name=sink`. A step is pause, null, play (to the end or an error),
 * loop (twice, with no flush between), seek=SECONDS, or ELEMENT.PROPERTY=VALUE. Like a display, the
 * sink offers to crop. */
#include <gst/video/video.h>
#include <stdio.h>

#ifdef HAS_ANALYTICS
#include <gst/analytics/analytics.h>

static void describe_analytics(GstBuffer *buffer, GString *line) {
    GstAnalyticsRelationMeta *meta = gst_buffer_get_analytics_relation_meta(buffer);
    GstAnalyticsODMtd box;
    gpointer state = NULL;
    g_string_append(line, ", \"analytics\": [");
    for (const char *comma = "";
         meta && gst_analytics_relation_meta_iterate(meta, &state,
                                                     gst_analytics_od_mtd_get_mtd_type(), &box);
         comma = ",") {
        int x, y, width, height;
        float score;
        guint64 id = 0;
        GstClockTime first, last;
        gboolean is_lost;
        GstAnalyticsTrackingMtd track;
        gst_analytics_od_mtd_get_location(&box, &x, &y, &width, &height, &score);
        if (gst_analytics_relation_meta_get_direct_related(
                meta, box.id, GST_ANALYTICS_REL_TYPE_RELATE_TO,
                gst_analytics_tracking_mtd_get_mtd_type(), NULL, &track))
            gst_analytics_tracking_mtd_get_info(&track, &id, &first, &last, &is_lost);
        g_string_append_printf(line, "%s[\"%s\", %d, %d, %d, %d, %.4f, %d]", comma,
                               g_quark_to_string(gst_analytics_od_mtd_get_obj_type(&box)), x, y,
                               width, height, score, (int)id);
    }
    g_string_append(line, "]");
}
#endif

static void print_buffer(GstElement *sink, GstBuffer *buffer, GstPad *pad, gpointer context) {
    (void)sink;
    (void)pad;
    (void)context;
    GString *line = g_string_new("{\"regions\": [");
    gpointer state = NULL;
    const char *comma = "";
    for (GstMeta *meta; (meta = gst_buffer_iterate_meta_filtered(
                             buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE));
         comma = ",") {
        GstVideoRegionOfInterestMeta *region = (GstVideoRegionOfInterestMeta *)meta;
        GstStructure *track = gst_video_region_of_interest_meta_get_param(region, "object_id");
        double score = 0;
        int id = 0;
        gst_structure_get_double(gst_video_region_of_interest_meta_get_param(region, "detection"),
                                 "confidence", &score);
        if (track) gst_structure_get_int(track, "id", &id);
        g_string_append_printf(line, "%s[\"%s\", %u, %u, %u, %u, %.4f, %d]", comma,
                               g_quark_to_string(region->roi_type), region->x, region->y, region->w,
                               region->h, score, id);
    }
    g_string_append(line, "]");
#ifdef HAS_ANALYTICS
    describe_analytics(buffer, line);
#endif
    printf("%s}\n", line->str);
    g_string_free(line, TRUE);
}

static GstPadProbeReturn offer_to_crop(GstPad *pad, GstPadProbeInfo *info, gpointer context) {
    (void)pad;
    (void)context;
    GstQuery *query = GST_PAD_PROBE_INFO_QUERY(info);
    if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION) return GST_PAD_PROBE_OK;
    gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
    gst_query_add_allocation_meta(query, GST_VIDEO_CROP_META_API_TYPE, NULL);
    return GST_PAD_PROBE_HANDLED;
}

static GstBusSyncReply print_message(GstBus *bus, GstMessage *message, gpointer context) {
    (void)bus;
    (void)context;
    if (gst_message_has_name(message, "besradetect"))
        printf("%s\n", gst_structure_get_string(gst_message_get_structure(message), "json"));
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) {
        GError *error;
        char *details;
        gst_message_parse_error(message, &error, &details);
        fprintf(stderr, "error on the bus: %s\n%s\n", error->message, details ? details : "");
        g_free(details);
        g_error_free(error);
    }
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_WARNING) {
        GError *warning;
        gst_message_parse_warning(message, &warning, NULL);
        fprintf(stderr, "warning on the bus: %s\n", warning->message);
        g_error_free(warning);
    }
    return GST_BUS_PASS;
}

static gboolean has_settled(GstElement *pipeline) {
    return gst_element_get_state(pipeline, NULL, NULL, GST_CLOCK_TIME_NONE) !=
           GST_STATE_CHANGE_FAILURE;
}

static void play(GstElement *pipeline) {
    if (gst_element_set_state(pipeline, GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE) return;
    gst_message_unref(
        gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_CLOCK_TIME_NONE,
                                   GST_MESSAGE_EOS | GST_MESSAGE_SEGMENT_DONE | GST_MESSAGE_ERROR));
}

static gboolean loop(GstElement *pipeline) {
    GstSeekFlags first = GST_SEEK_FLAG_FLUSH | GST_SEEK_FLAG_SEGMENT;
    if (!gst_element_seek_simple(pipeline, GST_FORMAT_TIME, first, 0)) return FALSE;
    play(pipeline);
    if (!gst_element_seek_simple(pipeline, GST_FORMAT_TIME, GST_SEEK_FLAG_NONE, 0)) return FALSE;
    play(pipeline);
    return TRUE;
}

static void set_property(GstElement *pipeline, const char *step) {
    char **words = g_strsplit_set(step, ".=", 3);
    GstElement *element = gst_bin_get_by_name(GST_BIN(pipeline), words[0]);
    gst_util_set_object_arg(G_OBJECT(element), words[1], words[2]);
    gst_object_unref(element);
    g_strfreev(words);
}

static gboolean take_step(GstElement *pipeline, const char *step) {
    if (g_str_has_prefix(step, "seek=")) {
        gint64 position = (gint64)(g_ascii_strtod(step + strlen("seek="), NULL) * GST_SECOND);
        return gst_element_seek_simple(pipeline, GST_FORMAT_TIME,
                                       GST_SEEK_FLAG_FLUSH | GST_SEEK_FLAG_ACCURATE, position) &&
               has_settled(pipeline);
    }
    if (g_str_equal(step, "pause")) {
        gst_element_set_state(pipeline, GST_STATE_PAUSED);
        return has_settled(pipeline);
    }
    if (g_str_equal(step, "loop")) return loop(pipeline);
    if (g_str_equal(step, "null"))
        gst_element_set_state(pipeline, GST_STATE_NULL);
    else if (g_str_equal(step, "play"))
        play(pipeline);
    else
        set_property(pipeline, step);
    return TRUE;
}

int main(int count, char **words) {
    gst_init(NULL, NULL);
    GError *error = NULL;
    GstElement *pipeline = count > 1 ? gst_parse_launch(words[1], &error) : NULL;
    if (!pipeline || error) {
        fprintf(stderr, "%s\n", error ? error->message : "usage: drive_gstreamer PIPELINE STEP...");
        return 2;
    }
    GstElement *sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
    g_object_set(sink, "signal-handoffs", TRUE, NULL);
    g_signal_connect(sink, "handoff", G_CALLBACK(print_buffer), NULL);
    gst_pad_add_probe(sink->sinkpads->data, GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM, offer_to_crop,
                      NULL, NULL);
    gst_object_unref(sink);
    gst_bus_set_sync_handler(GST_ELEMENT_BUS(pipeline), print_message, NULL, NULL);
    gboolean is_done = TRUE;
    for (int i = 2; is_done && i < count; i++) is_done = take_step(pipeline, words[i]);
    gst_element_set_state(pipeline, GST_STATE_NULL);
    gst_object_unref(pipeline);
    return !is_done;
}
