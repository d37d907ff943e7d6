/* What the kit needs of records beyond their public header. */
#ifndef MEDIA_RECORD_H
#define MEDIA_RECORD_H

#include <besra/kit/picture.h>
#include <stdbool.h>

/* How many numbers each detection has in a field. */
enum {
    MEDIA_KEYPOINT_VALUES = 3,
    MEDIA_ORIENTED_VALUES = 5,
    MEDIA_BOX_3D_VALUES = 7,
    MEDIA_CORNER_3D_VALUES = 16,
    MEDIA_WINDOW_VALUES = 5
};
/* Of a frame's class scores, this many are shown. */
enum { MEDIA_BEST_CLASSES = 5 };

enum { MEDIA_MASK_WORD_BITS = 32 };

static inline size_t media_mask_stride(uint32_t width) {
    return ((size_t)width + MEDIA_MASK_WORD_BITS - 1) / MEDIA_MASK_WORD_BITS * sizeof(uint32_t);
}

/* Copies a caller's record, and refuses one that contradicts itself. */
besra_status media_record_read(const besra_record *given, besra_record *record, besra_error *error);
/* The same, for a record that is to be drawn on that picture. */
besra_status media_record_read_for(const besra_picture *picture, const besra_record *given,
                                   besra_record *record, besra_error *error);

static inline bool media_task_maps(besra_task task) {
    return task == BESRA_TASK_SEMANTIC || task == BESRA_TASK_DEPTH || task == BESRA_TASK_MATTE;
}

static inline bool media_task_detects(besra_task task) {
    return task != BESRA_TASK_CLASSIFY && !media_task_maps(task);
}

/* By the fields that it has. */
besra_task media_record_task(const besra_record *record);

/* 0 if it has none. */
static inline int64_t media_record_track_id(const besra_record *record, size_t detection) {
    return record->track_ids ? record->track_ids[detection] : 0;
}

static inline bool media_is_zone(const besra_place *place) { return place->point_count > 2; }
/* A place's `in` and `out`, over all classes. */
besra_count media_record_total(const besra_record *record, size_t place);

/* Below a score of 0.5 a model has not seen the keypoint, and only guesses its place. */
static inline bool media_is_visible(const float *keypoint) { return keypoint[2] >= 0.5f; }

/* Whether it goes into a dataset: it is visible, and inside the picture. */
static inline bool media_is_labelled(const besra_record *record, const float *keypoint) {
    return media_is_visible(keypoint) && keypoint[0] >= 0 && keypoint[0] <= (float)record->width &&
           keypoint[1] >= 0 && keypoint[1] <= (float)record->height;
}

static inline bool media_record_has_map(const besra_record *record) {
    return record->class_map || record->depth || record->alpha;
}

/* Its own, or else those of a second model, whose count then replaces *count. NULL if none. */
const float *media_record_keypoints(const besra_record *record, size_t detection, size_t *count);

typedef struct {
    char text[sizeof "class -2147483648"];
} media_label_buffer;

/* The class's name, or "class 7", which is written to the buffer. */
const char *media_record_label(const besra_record *record, int32_t class_id,
                               media_label_buffer *buffer);

typedef struct {
    float x, y;
} media_point;

/* In the order of Ultralytics' xywhr2xyxyxyxy. */
void media_oriented_corners(const float *oriented_box, media_point corners[4]);

#endif
