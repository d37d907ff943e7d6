#include "formats/coco_ids.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/escape.h"
#include "formats/labels/readers.h"

besra_status kit_coco_ids_open(kit_coco_ids *ids, const char *labels, const besra_model *model,
                               const besra_observer *observer, besra_error *error) {
    ids->numbering = kit_coco_numbering_of(model);
    if (!labels) return BESRA_OK;
    BESRA_TRY(kit_read_coco_labels(labels, &ids->dataset, observer, error));
    return kit_map_classes(&ids->dataset, model, &ids->categories, observer, error);
}

static int compare_numbers(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static char *number_id(int64_t number) {
    char *id;
    return asprintf(&id, "%" PRId64, number) < 0 ? NULL : id;
}

/* An id from the annotations is Unicode already, and keeps its backslashes. */
static char *text_id(const char *text) {
    json_t *string = json_string(text);
    char *id = besra_json_dump(string, 0);
    json_decref(string);
    return id;
}

/* The number in the file's name, if no other picture has it; otherwise the path. */
static char *picture_id(kit_coco_ids *ids, const char *source) {
    int64_t number;
    if (!kit_number_in_name(source, &number) ||
        tfind(&number, &ids->taken_numbers, compare_numbers))
        return besra_escape(source, BESRA_ESCAPE_JSON);
    int64_t *key = malloc(sizeof *key);
    if (!key) return NULL;
    *key = number;
    if (tsearch(key, &ids->taken_numbers, compare_numbers)) return number_id(number);
    free(key);
    return NULL;
}

static char *frame_id(const besra_item *item) {
    char *text;
    if (asprintf(&text, "%s#%" PRIu64, item->source, item->frame) < 0) return NULL;
    char *id = besra_escape(text, BESRA_ESCAPE_JSON);
    free(text);
    return id;
}

besra_status kit_coco_ids_take(kit_coco_ids *ids, const besra_item *item, besra_error *error) {
    free(ids->image_id);
    ids->image_id = NULL;
    if (ids->categories) {
        kit_dataset_image *image =
            item->is_video ? NULL : kit_dataset_find_file(&ids->dataset, item->source);
        if (!image) return BESRA_OK;
        if (image->has_results)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s and an earlier input are both %s of %s; give only the pictures "
                              "that those labels are for",
                              item->source, image->file, ids->dataset.path);
        image->has_results = true;
        ids->image_id = image->id.text ? text_id(image->id.text) : number_id(image->id.number);
    } else {
        ids->image_id = item->is_video ? frame_id(item) : picture_id(ids, item->source);
    }
    return ids->image_id ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

bool kit_coco_ids_category(const kit_coco_ids *ids, int32_t class_id, int64_t *category) {
    if (!ids->categories) {
        *category = kit_coco_id(ids->numbering, class_id);
        return true;
    }
    if (class_id >= KIT_MAX_CLASSES || ids->categories[class_id] == KIT_NO_CATEGORY) return false;
    *category = ids->dataset.categories[ids->categories[class_id]].id;
    return true;
}

void kit_coco_ids_free(kit_coco_ids *ids) {
    kit_dataset_free(&ids->dataset);
    tdestroy(ids->taken_numbers, free);
    free(ids->image_id);
}
