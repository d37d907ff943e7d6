#include "formats/hiding.h"

#include <math.h>

#include "base/array.h"
#include "base/sized.h"
#include "base/text.h"
#include "formats/saver.h"
#include "media/results/record.h"

#define LEAST_LOST_FRAMES 2.5 /* As for the first model's objects. */

typedef struct kit_hidden_video {
    uint64_t tag;
    besra_tracker *tracker;
} hidden_video;

/* ---- Opening --------------------------------------------------------------------------------- */

static bool has_class(const kit_class_set *set, int32_t class_id) {
    for (size_t i = 0; i < set->count; i++)
        if (set->ids[i] == class_id) return true;
    return false;
}

/* BESRA_ERR_ARGUMENT if the model finds no such objects. It writes no message. */
static besra_status add_word(kit_class_set *set, const besra_model *model, const char *word) {
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    if (!media_task_detects(info.task)) return BESRA_ERR_ARGUMENT;
    uint32_t class_count = info.class_count ? info.class_count : UINT16_MAX; /* It does not tell. */
    int32_t *ids = calloc(class_count, sizeof *ids);
    if (!ids) return BESRA_ERR_MEMORY;
    size_t count = 0;
    besra_status status = besra_classes_find(model, NULL, class_count, &word, 1, ids, &count, NULL);
    for (size_t i = 0; status == BESRA_OK && i < count; i++)
        status = KIT_APPEND(set->ids, set->count, ids[i], NULL);
    free(ids);
    return status;
}

static bool is_id(const char *word) {
    size_t digits = strspn(word, "0123456789");
    return (digits && !word[digits]) || strncmp(word, "id:", strlen("id:")) == 0;
}

/* A name hides the class in each model that has it. An id is the first model's, if that has it. */
static besra_status add_to_both(kit_hiding *hiding, const besra_model *model,
                                const besra_model *second, const char *word) {
    besra_status status = add_word(&hiding->first, model, word);
    if (!second || status == BESRA_ERR_MEMORY || (status == BESRA_OK && is_id(word))) return status;
    besra_status of_second = add_word(&hiding->second, second, word);
    return of_second == BESRA_ERR_ARGUMENT ? status : of_second;
}

/* The second model may be NULL. */
static besra_status add_list(kit_hiding *hiding, const besra_model *model,
                             const besra_model *second, const char *option, const char *list,
                             besra_error *error) {
    char *copy = strdup(list), *rest = copy;
    besra_status status = copy ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
    while (status == BESRA_OK && rest) {
        const char *word = besra_text_trim(strsep(&rest, ","));
        if (strcmp(word, "all") == 0 && strcmp(option, "blur") == 0)
            hiding->hides_all = true;
        else
            status = add_to_both(hiding, model, second, word);
        if (status == BESRA_ERR_MEMORY) status = BESRA_OUT_OF_MEMORY(error);
        if (status == BESRA_ERR_ARGUMENT && is_id(word))
            besra_error_write(error,
                              "\"%s\" is no class's id, or is also another class's name; give `%s` "
                              "names, or ids such as id:0",
                              word, option);
        else if (status == BESRA_ERR_ARGUMENT)
            besra_error_write(
                error, "no class of object is called \"%s\"; give `%s` ids or names such as \"%s\"",
                word, option,
                media_record_label(&(besra_record){.model = model}, 0, &(media_label_buffer){0}));
    }
    free(copy);
    return status;
}

/* Free the set's ids, whether this fails or not. */
static besra_status find_list(const besra_model *model, const char *option, const char *list,
                              kit_class_set *set, besra_error *error) {
    kit_hiding found = {0};
    besra_status status = add_list(&found, model, NULL, option, list, error);
    *set = found.first;
    return status;
}

static besra_status check_all_are_kept(const kit_class_set *hidden, const kit_class_set *kept,
                                       const besra_model *model, besra_error *error) {
    for (size_t i = 0; i < hidden->count; i++) {
        media_label_buffer buffer;
        BESRA_REQUIRE(error, has_class(kept, hidden->ids[i]),
                      "\"%s\" cannot be blurred, because it is not detected; add it to `classes`",
                      media_record_label(&(besra_record){.model = model}, hidden->ids[i], &buffer));
    }
    return BESRA_OK;
}

static besra_status choose_tracking(kit_hiding *hiding, const besra_tracker_options *given,
                                    besra_error *error) {
    besra_tracker_options *options = &hiding->tracking;
    besra_tracker_options_init(options, sizeof *options);
    if (given)
        BESRA_TRY(
            besra_sized_read(options, sizeof *options, given, "besra_tracker_options", error));
    /* Whatever the second model reports may start a track, and nothing is counted. */
    *options = (besra_tracker_options){.struct_size = sizeof *options,
                                       .lost_seconds = options->lost_seconds,
                                       .keeps_classes = true};
    return BESRA_OK;
}

besra_status kit_hiding_open(kit_hiding *hiding, const besra_model *model,
                             const besra_writer_options *options, besra_error *error) {
    if (!options->blur) return BESRA_OK;
    BESRA_TRY(add_list(hiding, model, options->second_model, "blur", options->blur, error));
    BESRA_TRY(choose_tracking(hiding, options->tracker, error));
    if (options->second_classes)
        BESRA_TRY(
            find_list(model, "second_classes", options->second_classes, &hiding->looked_at, error));
    if (!options->classes) return BESRA_OK;
    kit_class_set kept;
    besra_status status = find_list(model, "classes", options->classes, &kept, error);
    if (status == BESRA_OK) status = check_all_are_kept(&hiding->first, &kept, model, error);
    if (status == BESRA_OK && hiding->second.count)
        status = check_all_are_kept(&hiding->looked_at, &kept, model, error);
    free(kept.ids);
    return status;
}

/* ---- A second model's objects ---------------------------------------------------------------- */

/* NULL before the video's first frame. */
static hidden_video *find_video(const kit_hiding *hiding, const besra_item *item) {
    for (size_t i = 0; i < hiding->video_count; i++)
        if (hiding->videos[i].tag == item->tag) return &hiding->videos[i];
    return NULL;
}

static besra_status add_video(kit_hiding *hiding, const besra_item *item, besra_error *error) {
    besra_tracker_options options = hiding->tracking;
    options.lost_seconds = fmax(options.lost_seconds, LEAST_LOST_FRAMES / item->rate);
    hidden_video video = {.tag = item->tag};
    BESRA_TRY(besra_tracker_create(&options, &video.tracker, error));
    besra_status status = KIT_APPEND(hiding->videos, hiding->video_count, video, error);
    if (status != BESRA_OK) besra_tracker_destroy(video.tracker);
    return status;
}

static void end_video(kit_hiding *hiding, hidden_video *video) {
    besra_tracker_destroy(video->tracker);
    *video = hiding->videos[--hiding->video_count];
}

/* Gives the record the tracks of its detections. */
static besra_status follow(kit_hiding *hiding, const besra_item *item, besra_record *record,
                           besra_error *error) {
    if (!find_video(hiding, item)) BESRA_TRY(add_video(hiding, item, error));
    besra_tracker *tracker = find_video(hiding, item)->tracker;
    besra_track_step step = {.struct_size = sizeof step,
                             .time = item->time,
                             .width = item->width,
                             .height = item->height};
    BESRA_TRY(besra_tracker_update(tracker, &step, record->detections, record->count, NULL, error));
    besra_record_set_tracker(record, tracker);
    return BESRA_OK;
}

/* Release *boxes with free(), whether this fails or not. */
static besra_status gather_second(const kit_class_set *hidden, const besra_record *record,
                                  besra_detection **boxes, size_t *count, besra_error *error) {
    for (size_t i = 0; record->second && i < record->count; i++) {
        for (size_t j = 0; j < record->second[i].count; j++) {
            besra_detection box = record->second[i].detections[j];
            if (has_class(hidden, box.class_id)) BESRA_TRY(KIT_APPEND(*boxes, *count, box, error));
        }
    }
    return BESRA_OK;
}

/* The second model did not look at a missed object, so all of that is hidden. */
static besra_status hide_missed(const besra_picture *picture, const besra_record *record,
                                const kit_class_set *classes, besra_error *error) {
    besra_record missed = {
        .struct_size = sizeof missed, .time = record->time, .tentative_count = 1};
    for (size_t i = 0; i < record->track_count + record->tentative_count; i++) {
        missed.tentative = i < record->track_count ? &record->tracks[i]
                                                   : &record->tentative[i - record->track_count];
        if ((size_t)missed.tentative->detection >= record->count)
            BESRA_TRY(besra_picture_blur(picture, &missed, classes->ids, classes->count, error));
    }
    return BESRA_OK;
}

static besra_status hide_second(kit_hiding *hiding, const besra_item *item,
                                const besra_record *record, besra_error *error) {
    besra_picture picture = kit_item_picture(item);
    besra_record parts = {.struct_size = sizeof parts, .time = record->time};
    besra_detection *boxes = NULL;
    besra_status status = gather_second(&hiding->second, record, &boxes, &parts.count, error);
    parts.detections = boxes;
    if (status == BESRA_OK && item->tracker) status = follow(hiding, item, &parts, error);
    if (status == BESRA_OK) status = besra_picture_blur(&picture, &parts, NULL, 0, error);
    free(boxes);
    return status == BESRA_OK ? hide_missed(&picture, record, &hiding->looked_at, error) : status;
}

/* ---- An item --------------------------------------------------------------------------------- */

static besra_status hide(kit_hiding *hiding, const besra_item *item, const besra_record *record,
                         besra_error *error) {
    besra_picture picture = kit_item_picture(item);
    if (hiding->hides_all) return besra_picture_blur(&picture, record, NULL, 0, error);
    const kit_class_set *first = &hiding->first;
    if (first->count)
        BESRA_TRY(besra_picture_blur(&picture, record, first->ids, first->count, error));
    return hiding->second.count ? hide_second(hiding, item, record, error) : BESRA_OK;
}

besra_status kit_hide(kit_hiding *hiding, const besra_item *item, const besra_record *record,
                      besra_error *error) {
    if (record) BESRA_TRY(hide(hiding, item, record, error));
    hidden_video *ended = item->is_last ? find_video(hiding, item) : NULL;
    if (ended) end_video(hiding, ended);
    return BESRA_OK;
}

void kit_hiding_free(kit_hiding *hiding) {
    while (hiding->video_count) end_video(hiding, hiding->videos);
    free(hiding->videos);
    free(hiding->first.ids);
    free(hiding->second.ids);
    free(hiding->looked_at.ids);
}
