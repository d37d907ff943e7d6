/* A tile of integer sums that stays in registers. */
#ifndef BESRA_CPU_KERNELS_INT8_TILE_H
#define BESRA_CPU_KERNELS_INT8_TILE_H

#include "cpu/kernels/int8/epilogue.h"
#include "cpu/kernels/tile.h"

enum { PANEL_VECTORS = BLOCK_VECTORS };

#ifdef BESRA_SET_I8MM
enum { WEIGHT_DEPTH = 8, MULTIPLIES = 64 };

/* smmla multiplies two rows of eight by two filters. While a tile is being summed, each pair of
 * rows has its vector's first two filters in the upper row's place, and the others in the lower's.
 */
VEC_INLINE void exchange_halves(ivec *sums, int row_count, int vectors) {
    UNROLLED for (int row = 0; row < row_count; row += 2) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            ivec *upper = &sums[row * vectors + v], *lower = upper + vectors;
            ivec first = vcombine_s32(vget_low_s32(*upper), vget_low_s32(*lower));
            *lower = vcombine_s32(vget_high_s32(*upper), vget_high_s32(*lower));
            *upper = first;
        }
    }
}

VEC_INLINE void add_products(ivec *sums, int row_count, int vectors, const dot_input *const *rows,
                             int64_t k, const dot_weight *weights) {
    UNROLLED for (int row = 0; row < row_count; row += 2) {
        int8x16_t inputs = vcombine_s8(vld1_s8(rows[row] + k), vld1_s8(rows[row + 1] + k));
        UNROLLED for (int i = 0; i < 2 * vectors; i++) {
            ivec *sum = &sums[(row + i % 2) * vectors + i / 2];
            *sum = vmmlaq_s32(*sum, inputs, vld1q_s8(weights + i * sizeof(ivec)));
        }
    }
}
#else
enum { WEIGHT_DEPTH = DOT_DEPTH, MULTIPLIES = 2 * LANES * DOT_DEPTH };

VEC_INLINE void exchange_halves(ivec *sums, int row_count, int vectors) {
    (void)sums, (void)row_count, (void)vectors;
}

VEC_INLINE void add_products(ivec *sums, int row_count, int vectors, const dot_input *const *rows,
                             int64_t k, const dot_weight *weights) {
    ivec filters[PANEL_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) filters[v] =
        ivec_load(weights + v * LANES * DOT_DEPTH);
    UNROLLED for (int row = 0; row < row_count; row++) {
        ivec inputs = dot_broadcast(rows[row] + k);
        UNROLLED for (int v = 0; v < vectors; v++) sums[row * vectors + v] =
            dot_add(sums[row * vectors + v], inputs, filters[v]);
    }
}
#endif

/* sums[row][v] += sum over k of rows[row][offset + k] * weights[k][v]. Returns the weights' end. */
VEC_INLINE const dot_weight *add_segment(ivec *sums, int row_count, int vectors,
                                         const dot_input *const *rows, int64_t offset,
                                         const dot_weight *weights, int64_t depth) {
    int64_t k = offset;
    do {
        add_products(sums, row_count, vectors, rows, k, weights);
        weights += (int64_t)vectors * LANES * WEIGHT_DEPTH;
    } while ((k += WEIGHT_DEPTH) < offset + depth);
    return weights;
}

#endif
