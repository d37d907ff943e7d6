/* An engine that follows its frames' shapes searches again for each, so this tries few tiles:
 * nearly square ones first, and then the neighbours of the best. */
#include "cuda/chains/search.h"

/* The shortest sides that take no more tiles than those of a list do. Returns how many. The list
 * has multiples of a band's columns, and what gives those with a halo or at stride 2. */
static int list_sides(int64_t length, int *sides) {
    static const int wanted[] = {1,  2,  3,  4,  5,  6,  7,  8,  10, 12, 14,
                                 15, 16, 20, 22, 24, 28, 30, 32, 40, 64, 128};
    _Static_assert(BESRA_COUNT(wanted) <= BESRA_MOST_TILE_SIDES, "too many sides");
    int count = 0;
    for (size_t i = 0; i < BESRA_COUNT(wanted); i++) {
        int side = (int)besra_ceil_div(length, besra_ceil_div(length, wanted[i]));
        if (!count || side != sides[count - 1]) sides[count++] = side;
    }
    return count;
}

besra_tile_sides besra_chain_tile_sides(const besra_chain_draft *draft) {
    const int64_t *dims = draft->layers[draft->layer_count - 1].node->output->shape.dims;
    besra_tile_sides sides;
    sides.height_count = list_sides(dims[BESRA_AXIS_H], sides.heights);
    sides.width_count = list_sides(dims[BESRA_AXIS_W], sides.widths);
    return sides;
}

/* Positions among the sides. */
typedef struct {
    int height, width, threads;
} point;

typedef struct {
    const besra_cuda_device *device;
    const besra_chain_draft *draft;
    besra_tile_sides sides;
    /* The thread counts that each pair of sides was tried with, which are powers of two. */
    uint16_t tried[BESRA_MOST_TILE_SIDES][BESRA_MOST_TILE_SIDES];
    point at; /* Of the best. */
    besra_chain_tiling *best;
} search;

/* False if it was tried before, or does not fit. */
static bool try_point(search *s, point p) {
    if (p.height < 0 || p.height >= s->sides.height_count || p.width < 0 ||
        p.width >= s->sides.width_count || s->tried[p.height][p.width] & p.threads)
        return false;
    s->tried[p.height][p.width] |= (uint16_t)p.threads;
    besra_chain_tile tile = {s->sides.heights[p.height], s->sides.widths[p.width], p.threads,
                             BESRA_EVERY_UNIT};
    besra_chain_tiling tiling;
    if (!besra_chain_tile_as(s->device, s->draft, tile, &tiling)) return false;
    if (tiling.time_us < s->best->time_us) {
        *s->best = tiling;
        s->at = p;
    }
    return true;
}

/* From the smallest tile up, until one does not fit or leaves most of the GPU idle. */
static void try_diagonal(search *s, int threads) {
    enum { STRIDE = 2, IDLE_RATIO = 4 };
    const besra_tile_sides *sides = &s->sides;
    const int64_t *dims = s->draft->layers[s->draft->layer_count - 1].node->output->shape.dims;
    for (int i = 1; i < BESRA_MAX(sides->height_count, sides->width_count) + STRIDE; i += STRIDE) {
        point p = {BESRA_MIN(i, sides->height_count - 1), BESRA_MIN(i + 1, sides->width_count - 1),
                   threads};
        int64_t tiles = dims[BESRA_AXIS_N] *
                        besra_ceil_div(dims[BESRA_AXIS_H], sides->heights[p.height]) *
                        besra_ceil_div(dims[BESRA_AXIS_W], sides->widths[p.width]);
        if (i > 1 && tiles * IDLE_RATIO < s->device->processors) return;
        if (!try_point(s, p)) return;
    }
}

static void try_around(search *s, int distance) {
    point centre = s->at;
    for (int down = -distance; down <= distance; down++)
        for (int across = -distance; across <= distance; across++)
            try_point(s, (point){centre.height + down, centre.width + across, centre.threads});
}

static void try_threads(search *s) {
    point centre = s->at;
    for (int threads = BESRA_FEWEST_CHAIN_THREADS; threads <= BESRA_CHAIN_THREADS; threads *= 2)
        try_point(s, (point){centre.height, centre.width, threads});
}

static bool start_search(search *s) {
    s->sides = besra_chain_tile_sides(s->draft);
    s->best->time_us = INFINITY;
    try_diagonal(s, BESRA_CHAIN_THREADS);
    if (s->best->time_us == INFINITY) return false;
    try_diagonal(s, BESRA_CHAIN_THREADS / 2);
    try_around(s, 1);
    return true;
}

bool besra_chain_tile_roughly(const besra_cuda_device *device, const besra_chain_draft *draft,
                              besra_chain_tiling *best) {
    return start_search(&(search){.device = device, .draft = draft, .best = best});
}

bool besra_chain_tile_best(const besra_cuda_device *device, const besra_chain_draft *draft,
                           besra_chain_tiling *best) {
    enum { DISTANCE = 3 };
    search s = {.device = device, .draft = draft, .best = best};
    if (!start_search(&s)) return false;
    for (double before = INFINITY; best->time_us < before;) {
        before = best->time_us;
        try_threads(&s);
        try_around(&s, DISTANCE);
    }
    return true;
}
