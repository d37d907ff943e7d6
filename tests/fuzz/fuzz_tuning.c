/* The text of a tuning file. Whatever is accepted must read the same once it has been printed. */
#include <stdlib.h>
#include <string.h>

#include "backend/tuning_format.h"
#include "base/text.h"

enum { STEPS = 3 };

static void check_round_trip(const besra_tuning *tuning) {
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file) abort();
    besra_tuning_print(file, tuning);
    fclose(file);
    besra_tuned_step steps[STEPS];
    if (!besra_tuning_parse(text, &(besra_tuning){.steps = steps, .step_count = STEPS})) abort();
    for (int i = 0; i < STEPS; i++) {
        if (strcmp(steps[i].kernel, tuning->steps[i].kernel) != 0) abort();
        if (steps[i].split_k != tuning->steps[i].split_k) abort();
    }
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_region region = {0};
    besra_tuned_step steps[STEPS];
    besra_tuning tuning = {.steps = steps, .step_count = STEPS};
    char *text;
    if (besra_text_decode(&region, (besra_bytes){data, size}, "text", &text, NULL) == BESRA_OK &&
        besra_tuning_parse(text, &tuning))
        check_round_trip(&tuning);
    besra_region_free(&region);
    return 0;
}
