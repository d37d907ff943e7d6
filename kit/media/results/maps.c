#include "media/results/maps.h"

#include <stdlib.h>

#include "base/portable.h"

/* Independent sums, so that each addition need not wait for the one before. */
enum { LANES = 4 };

static void count_values(const uint8_t *map, size_t size, uint64_t counts[MEDIA_MAP_CLASSES]) {
    uint64_t lanes[LANES][MEDIA_MAP_CLASSES] = {0};
    for (size_t i = 0; i < size; i++) lanes[i % LANES][map[i]]++;
    for (int value = 0; value < MEDIA_MAP_CLASSES; value++) {
        counts[value] = 0;
        for (int lane = 0; lane < LANES; lane++) counts[value] += lanes[lane][value];
    }
}

static int compare_areas(const void *a, const void *b) {
    const media_class_area *left = a, *right = b;
    if (left->pixels != right->pixels) return left->pixels > right->pixels ? -1 : 1;
    return left->class_id - right->class_id;
}

size_t media_class_areas(const besra_record *record, media_class_area areas[MEDIA_MAP_CLASSES]) {
    uint64_t counts[MEDIA_MAP_CLASSES];
    count_values(record->class_map, media_map_size(record), counts);
    size_t count = 0;
    for (int32_t id = 0; id < MEDIA_MAP_CLASSES; id++)
        if (counts[id]) areas[count++] = (media_class_area){.class_id = id, .pixels = counts[id]};
    qsort(areas, count, sizeof *areas, compare_areas);
    return count;
}

media_depth_range media_depth_range_of(const besra_record *record) {
    media_depth_range range = {.min = INFINITY, .max = -INFINITY};
    size_t size = media_map_size(record);
    double sum = 0;
    for (size_t i = 0; i < size; i++) {
        range.min = BESRA_MIN(record->depth[i], range.min);
        range.max = BESRA_MAX(record->depth[i], range.max);
        sum += record->depth[i];
    }
    range.mean = (float)(sum / (double)size);
    return range;
}

float media_foreground_share(const besra_record *record) {
    size_t size = media_map_size(record);
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i++) sum += record->alpha[i];
    return size ? (float)((double)sum / UINT8_MAX / (double)size) : 0;
}
