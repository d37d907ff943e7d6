/* The classes that a job blurs. */
#ifndef KIT_FORMATS_HIDING_H
#define KIT_FORMATS_HIDING_H

#include <besra/kit/formats.h>
#include <stdbool.h>

typedef struct {
    int32_t *ids;
    size_t count;
} kit_class_set;

/* Start from zeros, which hides nothing, and free it whether opening fails or not. */
typedef struct {
    bool hides_all;
    kit_class_set first, second; /* Of each model. */
    kit_class_set looked_at;     /* The first model's that the second looks at. Empty for all. */
    /* A job tracks only the first model's objects, so the second's are followed here. */
    besra_tracker_options tracking;
    struct kit_hidden_video *videos;
    size_t video_count;
} kit_hiding;

besra_status kit_hiding_open(kit_hiding *hiding, const besra_model *model,
                             const besra_writer_options *options, besra_error *error);
/* For every item in turn. The record is NULL for one without results. */
besra_status kit_hide(kit_hiding *hiding, const besra_item *item, const besra_record *record,
                      besra_error *error);
void kit_hiding_free(kit_hiding *hiding);

#endif
