/* What a frame's dense map amounts to. */
#ifndef MEDIA_MAPS_H
#define MEDIA_MAPS_H

#include <besra/kit/record.h>

enum { MEDIA_MAP_CLASSES = 256 };

static inline size_t media_map_size(const besra_record *record) {
    return (size_t)record->map_width * record->map_height;
}

typedef struct {
    int32_t class_id;
    uint64_t pixels;
} media_class_area;

/* Gives the classes that are in the class map, the largest first, and returns how many. */
size_t media_class_areas(const besra_record *record, media_class_area areas[MEDIA_MAP_CLASSES]);

typedef struct {
    float min, max, mean;
} media_depth_range;

media_depth_range media_depth_range_of(const besra_record *record);
/* The mean alpha, from 0 to 1. */
float media_foreground_share(const besra_record *record);

#endif
