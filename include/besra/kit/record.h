/* One frame's results as plain data, which is what is printed, drawn and saved. */
#ifndef BESRA_KIT_RECORD_H
#define BESRA_KIT_RECORD_H

#include <besra/track.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It points to what others own. Fill it with besra_record_from_results, or start from
 * {.struct_size = sizeof(besra_record)}. A field that the task lacks is NULL; the others are laid
 * out as the besra_field of that name. */
typedef struct besra_record {
    uint32_t struct_size;
    uint32_t truncated;
    const char *source;                /* NULL is written as null. */
    const besra_detection *detections; /* The best first. */
    size_t count;
    const char *const *class_names; /* By class id. A class without a name is "class 7". */
    size_t class_count;
    const float *keypoints; /* [count][keypoint_count][3] */
    size_t keypoint_count;
    uint32_t width, height; /* 0 where there is no picture; each box's index is then written. */
    /* These are as in besra_item. */
    uint32_t is_video, is_live;
    uint64_t frame, dropped;
    double time, received;

    const besra_model *model;    /* It names the classes if class_names is NULL. May be NULL. */
    const float *oriented_boxes; /* [count][5] */
    const float *boxes_3d;       /* [count][7] */
    const float *corners_3d;     /* [count][8][2] */
    const int64_t *track_ids;    /* [count] */
    const int64_t *mask_windows; /* [count][5]. besra_record_mask reads this and the next. */
    const uint8_t *mask_bits;
    size_t mask_bytes;
    /* [count]: what a second model found in each detection, in the whole picture's pixels. */
    const struct besra_record *second;

    const float *class_scores; /* [class_score_count], of the frame. */
    size_t class_score_count;
    /* At most one map, of [map_height][map_width], whose first pixel is at map_x and map_y. */
    const uint8_t *class_map;
    const float *depth;
    const uint8_t *alpha;
    uint32_t map_x, map_y, map_width, map_height;
    const char *map_path; /* The file that the map was saved in, or NULL. */

    /* When tracking: these are as in besra_tracker_info. */
    const besra_track *tracks;
    size_t track_count;
    const besra_event *events;
    size_t event_count;
    const besra_count *counts;
    size_t count_count;
    const besra_place *places;
    size_t place_count;
    besra_anchor anchor;
    uint32_t is_end; /* Non-zero: no frame, but a video's last events and its totals. */
    uint64_t tag;    /* As in besra_item. A painter tells videos apart by it. */
    const besra_track *tentative; /* As in besra_tracker_info. */
    size_t tentative_count;
} besra_record;

/* Points a record at one frame of results, and zeroes the rest: set its width and height next.
 * It is valid as long as they are. model may be NULL. */
BESRA_API void besra_record_from_results(const besra_model *model, const besra_results *results,
                                         size_t frame, besra_record *record, size_t size);

/* If the engine had a second model, this allocates `second`, for a record of the same frame whose
 * width and height are set. A detection that it did not look at has an empty one. */
BESRA_API besra_status besra_record_add_second(besra_record *record, const besra_results *results,
                                               size_t frame, besra_error *error);
BESRA_API void besra_record_free_second(besra_record *record);

/* Points it at the tracker's present state. The tracker may be NULL. */
BESRA_API void besra_record_set_tracker(besra_record *record, const besra_tracker *tracker);

/* NULL if the class has no name. */
BESRA_API const char *besra_record_class_name(const besra_record *record, int32_t class_id);
/* Gives the ids of the best class_scores, by falling score, and returns how many: up to `most`. */
BESRA_API size_t besra_record_best_classes(const besra_record *record, int32_t *class_ids,
                                           size_t most);
/* Non-zero if that detection has a mask. */
BESRA_API int besra_record_mask(const besra_record *record, size_t detection, besra_mask *mask);

/* The `counts` of COCO's compressed RLE, for a picture of that size. Time and memory follow the
 * mask's window, not the picture. Release *counts with free(). */
BESRA_API besra_status besra_mask_encode(const besra_mask *mask, uint32_t width, uint32_t height,
                                         char **counts, besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
