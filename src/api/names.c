#include <stdlib.h>

#include "base/sized.h"
#include "import/names.h"

struct besra_names {
    besra_region region;
    const char **names;
    int32_t count;
};

besra_status besra_names_load(const char *path, uint32_t class_count, besra_names **out,
                              besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, path);
    BESRA_REQUIRE(error, class_count >= 1 && class_count <= INT32_MAX,
                  "class_count is %u; expected 1 to %d", class_count, INT32_MAX);
    besra_names *names = calloc(1, sizeof *names);
    if (!names) return BESRA_OUT_OF_MEMORY(error);
    names->count = (int32_t)class_count;
    besra_status status =
        besra_names_read(&names->region, path, names->count, &names->names, error);
    if (status == BESRA_OK)
        *out = names;
    else
        besra_names_destroy(names);
    return status;
}

void besra_names_destroy(besra_names *names) {
    if (!names) return;
    besra_region_free(&names->region);
    free(names);
}

const char *besra_names_get(const besra_names *names, int32_t class_id) {
    return names && class_id >= 0 && class_id < names->count ? names->names[class_id] : NULL;
}
