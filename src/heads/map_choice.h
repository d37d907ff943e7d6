/* Which of a model's outputs is its dense map or its list of classes, and how that is laid out. */
#ifndef BESRA_HEADS_MAP_CHOICE_H
#define BESRA_HEADS_MAP_CHOICE_H

#include "graph/build.h"
#include "heads/map_ending.h"
#include "model/model.h"

typedef struct {
    int output;
    int64_t height, width, channels; /* No channels, no map. */
    bool channels_first;
    besra_map_ending ending;
    const char *rival; /* The name of another output that could be it as well; or NULL. */
} besra_output_map;

static inline int64_t besra_map_cells(const besra_output_map *map) {
    return map->height * map->width;
}

bool besra_is_auxiliary(const besra_hints *hints, int output);
/* The task may be BESRA_TASK_NONE. */
besra_output_map besra_choose_map(besra_builder *b, const besra_hints *hints, besra_task task);

#endif
