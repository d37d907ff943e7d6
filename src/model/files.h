/* The files that a model was read from. */
#ifndef BESRA_MODEL_FILES_H
#define BESRA_MODEL_FILES_H

#include "base/error.h"
#include "base/region.h"

typedef struct {
    besra_region *region;
    const char **paths;
    size_t count, capacity;
} besra_file_list;

/* Copies the path. */
besra_status besra_file_list_add(besra_file_list *list, const char *path, besra_error *error);
/* Sorts the paths from `first` on, and drops those that repeat. */
void besra_file_list_sort(besra_file_list *list, size_t first);

#endif
