#include "formats/hiding.h"

#include "base/array.h"
#include "base/text.h"
#include "media/results/record.h"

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

/* A word that is no class of the first model may be one of the second, which may be NULL. */
static besra_status add_list(kit_hiding *hiding, const besra_model *model,
                             const besra_model *second, const char *option, const char *list,
                             besra_error *error) {
    char *copy = strdup(list), *rest = copy;
    besra_status status = copy ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
    while (status == BESRA_OK && rest) {
        const char *word = besra_text_trim(strsep(&rest, ","));
        status = add_word(&hiding->first, model, word);
        if (status == BESRA_ERR_ARGUMENT && second)
            status = add_word(&hiding->second, second, word);
        if (status == BESRA_ERR_MEMORY) status = BESRA_OUT_OF_MEMORY(error);
        if (status == BESRA_ERR_ARGUMENT)
            besra_error_write(
                error, "no class of object is called \"%s\"; give `%s` ids or names such as \"%s\"",
                word, option,
                media_record_label(&(besra_record){.model = model}, 0, &(media_label_buffer){0}));
    }
    free(copy);
    return status;
}

static besra_status check_all_are_kept(const kit_class_set *hidden, const kit_class_set *kept,
                                       const besra_model *model, besra_error *error) {
    for (size_t i = 0; i < hidden->count; i++) {
        size_t at = 0;
        while (at < kept->count && kept->ids[at] != hidden->ids[i]) at++;
        media_label_buffer buffer;
        BESRA_REQUIRE(error, at < kept->count,
                      "\"%s\" cannot be blurred, because it is not detected; add it to `classes`",
                      media_record_label(&(besra_record){.model = model}, hidden->ids[i], &buffer));
    }
    return BESRA_OK;
}

besra_status kit_hiding_open(kit_hiding *hiding, const besra_model *model,
                             const besra_writer_options *options, besra_error *error) {
    if (!options->blur) return BESRA_OK;
    hiding->hides_all = strcmp(options->blur, "all") == 0;
    if (hiding->hides_all) return BESRA_OK;
    besra_status status =
        add_list(hiding, model, options->second_model, "blur", options->blur, error);
    if (status != BESRA_OK || !options->classes) return status;
    kit_hiding kept = {0};
    status = add_list(&kept, model, NULL, "classes", options->classes, error);
    if (status == BESRA_OK) status = check_all_are_kept(&hiding->first, &kept.first, model, error);
    kit_hiding_free(&kept);
    return status;
}

besra_status kit_hide(const kit_hiding *hiding, const besra_picture *picture,
                      const besra_record *record, besra_error *error) {
    if (hiding->hides_all) return besra_picture_blur(picture, record, NULL, 0, error);
    const kit_class_set *first = &hiding->first, *second = &hiding->second;
    if (first->count)
        BESRA_TRY(besra_picture_blur(picture, record, first->ids, first->count, error));
    if (!second->count) return BESRA_OK;
    for (size_t i = 0; record->second && i < record->count; i++)
        BESRA_TRY(
            besra_picture_blur(picture, &record->second[i], second->ids, second->count, error));
    /* The second model did not look at a missed object, so all of that is hidden. */
    besra_record missed = {.struct_size = sizeof missed,
                           .time = record->time,
                           .tracks = record->tracks,
                           .track_count = record->track_count};
    return besra_picture_blur(picture, &missed, NULL, 0, error);
}

void kit_hiding_free(kit_hiding *hiding) {
    free(hiding->first.ids);
    free(hiding->second.ids);
}
