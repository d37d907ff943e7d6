/* The core's YAML reader. */
#include <stdlib.h>

#include "base/yaml.h"
#include "fuzz/small_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_region region = {0};
    char *text;
    const besra_json *tree;
    if (besra_text_decode(&region, (besra_bytes){data, size}, "yaml", &text, NULL) == BESRA_OK &&
        besra_yaml_parse(&region, text, &tree, NULL) == BESRA_OK) {
        /* Aliases share their items, so a walk of the whole tree could take for ever. */
        BESRA_EACH_JSON (entry, tree) {
            int count = 0;
            BESRA_EACH_JSON (item, entry) count += item->key && item->text;
            if (count != entry->count) abort();
        }
    }
    besra_region_free(&region);
    return 0;
}
