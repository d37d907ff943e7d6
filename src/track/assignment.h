/* Pairs rows with columns for the greatest sum of gains, where each row has a few columns to choose
 * from and may stay alone. It is Jonker and Volgenant's method of shortest augmenting paths. */
#ifndef BESRA_TRACK_ASSIGNMENT_H
#define BESRA_TRACK_ASSIGNMENT_H

#include "track/neighbours.h"

enum { BESRA_UNPAIRED = -1 };

typedef struct {
    int32_t columns[BESRA_MAX_NEIGHBOURS];
    float gains[BESRA_MAX_NEIGHBOURS];
    int choice_count;
    int32_t column; /* The outcome. */
} besra_assignment_row;

typedef struct {
    int32_t row; /* The outcome. The rest is working space. */
    int32_t search, reached_from;
    bool is_settled;
    float price, loss;
} besra_assignment_column;

/* The best pairing, but that one row displaces at most 64 others, which keeps the time linear. */
void besra_assign(besra_assignment_row *rows, size_t row_count, besra_assignment_column *columns,
                  size_t column_count);

#endif
