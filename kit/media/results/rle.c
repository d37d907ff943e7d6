/* COCO's compressed RLE, as pycocotools' maskApi.c defines it: the lengths of runs down the
 * picture's columns, zeros first. A mask is stored by rows, so the rows at which each column
 * changes are found 32 columns at a time, and sorted by counting. */
#include <stdlib.h>

#include "base/error.h"
#include "base/portable.h"
#include "media/results/mask.h"

enum { DIGIT_BITS = 5, SIGN_BIT = 16, MORE_BIT = 32, FIRST_CHARACTER = 48 };

/* Advances a column's cursor for each change in it. With `rows`, it stores the change's row too. */
static void find_changes(const besra_mask *mask, size_t *cursors, uint32_t *rows) {
    int64_t words = besra_ceil_div(mask->width, MEDIA_MASK_WORD_BITS);
    for (int64_t row = 0; row <= mask->height; row++) {
        for (int64_t word = 0; word < words; word++) {
            uint32_t changes =
                media_mask_word(mask, word, row) ^ media_mask_word(mask, word, row - 1);
            for (; changes; changes &= changes - 1) {
                size_t place = cursors[word * MEDIA_MASK_WORD_BITS + __builtin_ctz(changes)]++;
                if (rows) rows[place] = (uint32_t)row;
            }
        }
    }
}

typedef struct {
    char *text; /* NULL only measures. */
    size_t length, run_count;
    int64_t position, last_runs[2];
} encoder;

/* From the fourth on, a run is written as its difference from the run two before. */
static void end_run(encoder *e, int64_t position) {
    int64_t run = position - e->position;
    int64_t *earlier = &e->last_runs[e->run_count % 2];
    int64_t value = e->run_count > 2 ? run - *earlier : run;
    *earlier = run;
    e->position = position;
    e->run_count++;
    for (bool has_more = true; has_more; e->length++) {
        int digit = (int)(value & (MORE_BIT - 1));
        value >>= DIGIT_BITS;
        has_more = digit & SIGN_BIT ? value != -1 : value != 0;
        if (e->text) e->text[e->length] = (char)(FIRST_CHARACTER + digit + has_more * MORE_BIT);
    }
}

typedef struct {
    const besra_mask *mask;
    int64_t width, height; /* Of the picture. */
    size_t *ends;          /* Of each column's changes, in `rows`. */
    uint32_t *rows;
} column_changes;

static size_t write_runs(const column_changes *changes, char *text) {
    encoder e = {.text = text};
    const besra_mask *mask = changes->mask;
    /* A run that ends with one column may go on in the next, so each change waits for another. */
    int64_t waiting = -1;
    size_t next = 0;
    for (int64_t column = 0; column < mask->width; column++) {
        for (; next < changes->ends[column]; next++) {
            int64_t position = (mask->x + column) * changes->height + mask->y + changes->rows[next];
            if (waiting >= 0 && waiting != position) end_run(&e, waiting);
            waiting = waiting == position ? -1 : position;
        }
    }
    int64_t end = changes->width * changes->height;
    if (waiting >= 0 && waiting != end) end_run(&e, waiting);
    end_run(&e, end);
    return e.length;
}

static char *encode(column_changes *changes) {
    const besra_mask *mask = changes->mask;
    changes->ends = calloc((size_t)mask->width + 1, sizeof *changes->ends);
    if (!changes->ends) return NULL;
    find_changes(mask, changes->ends + 1, NULL);
    for (size_t column = 0; column < mask->width; column++)
        changes->ends[column + 1] += changes->ends[column];
    changes->rows = calloc(changes->ends[mask->width] + 1, sizeof *changes->rows);
    if (!changes->rows) return NULL;
    find_changes(mask, changes->ends, changes->rows);
    char *text = calloc(write_runs(changes, NULL) + 1, 1);
    if (text) write_runs(changes, text);
    return text;
}

besra_status besra_mask_encode(const besra_mask *mask, uint32_t width, uint32_t height,
                               char **counts, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, counts);
    *counts = NULL;
    BESRA_REQUIRE_POINTER(error, mask);
    BESRA_REQUIRE(error,
                  (int64_t)mask->x + mask->width <= width &&
                      (int64_t)mask->y + mask->height <= height && width <= INT32_MAX &&
                      height <= INT32_MAX,
                  "%s: the mask lies outside the picture of %ux%u", __func__, width, height);
    bool is_empty = !mask->width || !mask->height;
    BESRA_REQUIRE(error, is_empty || (mask->bits && mask->stride >= media_mask_stride(mask->width)),
                  "%s: expected bits, with a stride of at least %zu", __func__,
                  media_mask_stride(mask->width));
    column_changes changes = {.mask = mask, .width = width, .height = height};
    *counts = encode(&changes);
    free(changes.ends);
    free(changes.rows);
    return *counts ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}
