/* The text of a .besra file. */
#include <string.h>

#include "base/text.h"
#include "fuzz/small_model.h"
#include "model/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* Without a slash, every file that it names lies in a folder that is not there. */
    if (size && memchr(data, '/', size)) return 0;
    besra_region region = {0};
    besra_file_list files = {.region = &region};
    besra_settings settings = {.path = "no such folder/model.besra"};
    char *text;
    if (besra_text_decode(&region, (besra_bytes){data, size}, "text", &text, NULL) == BESRA_OK)
        besra_settings_parse(&files, text, &settings, NULL);
    besra_region_free(&region);
    return 0;
}
