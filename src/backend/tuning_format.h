/* A tuning file is its version on a line, then a line for each step: its kernel and its split-K. */
#ifndef BESRA_BACKEND_TUNING_FORMAT_H
#define BESRA_BACKEND_TUNING_FORMAT_H

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *kernel;
    int split_k;
} besra_tuned_step;

typedef struct {
    besra_tuned_step *steps;
    int step_count;
} besra_tuning;

/* Fills the steps, whose names then lie in the text. False unless it has exactly so many. */
bool besra_tuning_parse(char *text, besra_tuning *tuning);
void besra_tuning_print(FILE *file, const void *tuning);

#endif
