#include "backend/tuning_format.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define FIRST_LINE "besra-tuning 1"

static bool parse_step(char *line, besra_tuned_step *step) {
    char *space = line ? strchr(line, ' ') : NULL;
    if (!space) return false;
    *space = '\0';
    char *end;
    long split_k = strtol(space + 1, &end, 10);
    if (*end || split_k < 1 || split_k > INT_MAX) return false;
    *step = (besra_tuned_step){.kernel = line, .split_k = (int)split_k};
    return true;
}

bool besra_tuning_parse(char *text, besra_tuning *tuning) {
    const char *first = besra_text_next_line(&text);
    if (!first || strcmp(first, FIRST_LINE) != 0) return false;
    for (int i = 0; i < tuning->step_count; i++)
        if (!parse_step(besra_text_next_line(&text), &tuning->steps[i])) return false;
    return !besra_text_next_line(&text);
}

void besra_tuning_print(FILE *file, const void *tuning) {
    const besra_tuning *t = tuning;
    fputs(FIRST_LINE "\n", file);
    for (int i = 0; i < t->step_count; i++)
        fprintf(file, "%s %d\n", t->steps[i].kernel, t->steps[i].split_k);
}
