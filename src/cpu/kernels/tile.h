/* The core of every matrix product: a tile of sums that stays in registers. */
#ifndef BESRA_CPU_KERNELS_TILE_H
#define BESRA_CPU_KERNELS_TILE_H

#include "cpu/kernels/vector.h"

/* A quarter of the registers hold operands, and each row needs a pointer's register too. */
enum { MOST_SUMS = REGISTERS * 3 / 4, MOST_ROWS = 8, LINE_FLOATS = 16 };
#define TILE_ROWS(vectors) BESRA_MIN(MOST_SUMS / (vectors), MOST_ROWS)

/* sums[row][v] += rows[row][k] * weights[v] */
VEC_INLINE void multiply_step(vec *sums, int row_count, int vectors, const float *const *rows,
                              int64_t k, const float *weights) {
    UNROLLED for (int row = 0; row < row_count; row++) {
        vec input = vec_all(rows[row][k]);
        UNROLLED for (int v = 0; v < vectors; v++) {
            vec *sum = &sums[row * vectors + v];
            *sum = vec_fma(input, vec_load(weights + (int64_t)v * LANES), *sum);
        }
    }
}

/* sums[row][v] += sum over k of rows[row][offset + k] * panel[k][v]. Returns the panel's end. */
VEC_INLINE const float *multiply_tile(vec *sums, int row_count, int vectors,
                                      const float *const *rows, int64_t offset, const float *panel,
                                      int64_t depth) {
    int64_t k = offset;
    do {
        multiply_step(sums, row_count, vectors, rows, k, panel);
        panel += (int64_t)vectors * LANES;
    } while (++k < offset + depth);
    return panel;
}

/* The same, fetching from *ahead meanwhile, which moves by `pace` floats for each k. Where the
 * tiles are few, so many lines at once would stall the core until most had come. */
VEC_INLINE const float *multiply_tile_and_prefetch(vec *sums, int row_count, int vectors,
                                                   const float *const *rows, int64_t offset,
                                                   const float *panel, int64_t depth,
                                                   const float **ahead, int64_t pace) {
    int64_t k = offset;
    do {
        __builtin_prefetch(*ahead, 0, 2);
        *ahead += pace;
        multiply_step(sums, row_count, vectors, rows, k, panel);
        panel += (int64_t)vectors * LANES;
    } while (++k < offset + depth);
    return panel;
}

/* The same for one vector of filters, which is bound by its loads and their addresses. Pointers
 * that move once in a few iterations need no index. */
VEC_INLINE const float *multiply_narrow_tile(vec *sums, int row_count, const float *const *rows,
                                             int64_t offset, const float *panel, int64_t depth) {
    const int unroll = depth % 4 == 0 ? 4 : depth % 3 == 0 ? 3 : 0;
    if (!unroll) return multiply_tile(sums, row_count, 1, rows, offset, panel, depth);
    const float *next[MOST_ROWS], *end = panel + depth * LANES;
    UNROLLED for (int row = 0; row < row_count; row++) next[row] = rows[row] + offset;
    do {
        UNROLLED for (int64_t k = 0; k < 4; k++) {
            if (k == 3 && unroll == 3) break;
            vec weights = vec_load(panel + k * LANES);
            VEC_KEEP(weights);
            UNROLLED for (int row = 0; row < row_count; row++) sums[row] =
                vec_fma(vec_all(next[row][k]), weights, sums[row]);
        }
        UNROLLED for (int row = 0; row < row_count; row++) {
            next[row] += unroll;
            __asm__("" : "+r"(next[row]));
        }
    } while ((panel += (int64_t)unroll * LANES) < end);
    return panel;
}

/* A map of this many floats is not in the core's caches when its layer starts. */
enum { UNCACHED_FLOATS = 128 * 1024 };

static inline bool is_uncached(const besra_map *map) {
    return (int64_t)map->n * map->h * map->w * map->c >= UNCACHED_FLOATS;
}

/* Asks for some channels of so many pixels, as far as the map has them. */
VEC_INLINE void prefetch_pixels(const besra_map *map, int64_t first, int64_t count, int channel,
                                int channel_count) {
    const int64_t end = BESRA_MIN(first + count, (int64_t)map->n * map->h * map->w);
    const int end_channel = BESRA_MIN(channel + channel_count, map->c);
    for (int64_t pixel = first; pixel < end; pixel++)
        for (int c = channel; c < end_channel; c += LINE_FLOATS)
            __builtin_prefetch((const float *)map->data + pixel * map->pitch + c, 0, 2);
}

/* What is needed next, fetched from main memory a few lines with each tile. */
typedef struct {
    const float *next, *end;
    int64_t lines_each;
} prefetcher;

static inline prefetcher plan_prefetch(const float *first, int64_t floats, int64_t tiles) {
    if (!floats) return (prefetcher){0};
    return (prefetcher){.next = first,
                        .end = first + floats,
                        .lines_each = besra_ceil_div(floats, tiles * LINE_FLOATS)};
}

VEC_INLINE void prefetch_outputs(const besra_conv_shape *conv, int64_t first, int64_t count,
                                 int channel, int channel_count) {
    prefetch_pixels(&conv->out, first, count, channel, channel_count);
    if (conv->residual.data) prefetch_pixels(&conv->residual, first, count, channel, channel_count);
}

VEC_INLINE void prefetch_some(prefetcher *ahead) {
    for (int64_t line = 0; line < ahead->lines_each && ahead->next < ahead->end;
         line++, ahead->next += LINE_FLOATS)
        __builtin_prefetch(ahead->next, 0, 2);
}

#endif
