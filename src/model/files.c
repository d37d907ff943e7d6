#include "model/files.h"

#include <stdlib.h>
#include <string.h>

besra_status besra_file_list_add(besra_file_list *list, const char *path, besra_error *error) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 8;
        const char **paths = BESRA_NEW(list->region, const char *, capacity);
        if (!paths) return BESRA_OUT_OF_MEMORY(error);
        for (size_t i = 0; i < list->count; i++) paths[i] = list->paths[i];
        list->paths = paths;
        list->capacity = capacity;
    }
    const char *copy = besra_region_copy(list->region, path, strlen(path));
    if (!copy) return BESRA_OUT_OF_MEMORY(error);
    list->paths[list->count++] = copy;
    return BESRA_OK;
}

static int by_path(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void besra_file_list_sort(besra_file_list *list, size_t first) {
    if (list->count <= first) return;
    qsort((void *)(list->paths + first), list->count - first, sizeof *list->paths, by_path);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        const char *path = list->paths[i];
        if (strcmp(path, list->paths[kept - 1]) != 0 && strcmp(path, list->paths[0]) != 0)
            list->paths[kept++] = path;
    }
    list->count = kept;
}
