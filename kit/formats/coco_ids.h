/* The image and category ids of COCO results. */
#ifndef KIT_FORMATS_COCO_IDS_H
#define KIT_FORMATS_COCO_IDS_H

#include <besra/kit/pipeline.h>

#include "formats/labels/categories.h"

/* Start from zeros, and free it whether opening fails or not. */
typedef struct {
    kit_dataset dataset;       /* The annotations, if there are any, */
    const int32_t *categories; /* and the index of each class's category in them. */
    kit_coco_numbering numbering;
    void *taken_numbers; /* A tsearch tree. */
    char *image_id;      /* The last one, as JSON. NULL if the annotations lack its picture. */
} kit_coco_ids;

/* `labels` may be NULL. */
besra_status kit_coco_ids_open(kit_coco_ids *ids, const char *labels, const besra_model *model,
                               const besra_observer *observer, besra_error *error);
/* Sets image_id. Of the item, it needs `source`, `is_video` and `frame`. */
besra_status kit_coco_ids_take(kit_coco_ids *ids, const besra_item *item, besra_error *error);
/* False for a class that the annotations lack. */
bool kit_coco_ids_category(const kit_coco_ids *ids, int32_t class_id, int64_t *category);
void kit_coco_ids_free(kit_coco_ids *ids);

#endif
