/* The core's JSON reader. Each list and object must have as many items as it says. */
#include <stdlib.h>

#include "base/json.h"
#include "fuzz/small_model.h"

static void check_counts(const besra_json *parent) {
    int count = 0;
    BESRA_EACH_JSON (item, parent) {
        check_counts(item);
        count++;
    }
    if (count != parent->count) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_region region = {0};
    char *text;
    const besra_json *tree;
    if (besra_text_decode(&region, (besra_bytes){data, size}, "json", &text, NULL) == BESRA_OK &&
        besra_json_parse(&region, text, &tree, NULL) == BESRA_OK)
        check_counts(tree);
    besra_region_free(&region);
    return 0;
}
