/* The core of every product of 16-bit numbers: a block of up to 32 rows by a panel of two vectors
 * of columns, with FP32 sums. It goes through the depth in steps of one vector of 16-bit numbers.
 *
 * AMX keeps the block in four tiles, and loads two of inputs and two of weights for each step.
 * The other sets keep a few rows in registers, and multiply a pair of numbers at a time. */
#ifndef BESRA_CPU_KERNELS_HALF_BLOCK_H
#define BESRA_CPU_KERNELS_HALF_BLOCK_H

#include "cpu/kernels/vector.h"

enum {
    STEP = 2 * LANES,  /* Of the depth. */
    PANEL = 2 * LANES, /* Columns. */
    STEP_WEIGHTS = STEP * PANEL,
    ROW_UNIT = 16, /* Rows are read and multiplied in multiples of this. */
    BLOCK_ROWS = 2 * ROW_UNIT
};

/* A panel is [step][vector of columns][pair of the depth], with a vector for each pair. */
VEC_INLINE int64_t weight_place(int64_t depth, int column) {
    return depth / STEP * STEP_WEIGHTS + (int64_t)column / LANES * (STEP_WEIGHTS / 2) +
           depth % STEP / 2 * STEP + pair_place(column % LANES, (int)(depth % 2));
}

typedef struct {
    int64_t offset; /* Of its inputs in a row. See begin_blocks for how many must be finite. */
    int pairs;      /* Past these, the weights are zero. */
} depth_step;

/* The steps through a depth whose chunks of one step are `spacing` apart. Returns their end. */
static inline depth_step *list_steps(depth_step *steps, int64_t offset, int64_t depth,
                                     int64_t spacing) {
    for (; depth > 0; depth -= STEP, offset += spacing)
        *steps++ = (depth_step){.offset = offset, .pairs = (int)(BESRA_MIN(depth, STEP) + 1) / 2};
    return steps;
}

typedef struct {
    const element *inputs, *panel;
    const float *bias; /* For the panel's columns. */
    float *sums;
    int64_t input_stride, sum_stride; /* From row to row. */
    const depth_step *steps;
    int64_t step_count;
    int rows, columns;
    bool streams; /* The panel will have left the first-level cache before it is read again. */
} block_product;

/* Other work, to do a little of after each step. AMX runs beside the vector units. */
typedef void side_work(void *context);

#ifdef BESRA_SET_AMX_BF16
#include "cpu/isa/amx.h"

#define SET_PREFIX "amx_"
enum { STEP_CYCLES = 80 }; /* For a whole block; 64 at the peak. */

/* Every step until end_blocks reads so many pairs of each row. */
static inline void begin_blocks(int pairs) { amx_begin(pairs * (int)sizeof(element[2])); }
static inline void end_blocks(void) { amx_end(); }

/* Each load comes just before its first use, since a tile is busy until its last. */
VEC_INLINE void multiply_tiles(bool is_tall, bool is_wide, const block_product *block,
                               side_work *meanwhile, void *context) {
    const int64_t stride = block->input_stride * (int64_t)sizeof(element);
    const int64_t sum_stride = block->sum_stride * (int64_t)sizeof(float);
    const bool streams = block->streams;
    const element *inputs = block->inputs, *weights = block->panel;
    amx_load(0, block->bias, 0);
    if (is_wide) amx_load(1, block->bias + LANES, 0);
    if (is_tall) amx_load(2, block->bias, 0);
    if (is_tall && is_wide) amx_load(3, block->bias + LANES, 0);
    for (const depth_step *step = block->steps, *end = step + block->step_count; step < end;
         step++, weights += STEP_WEIGHTS) {
        const char *upper = (const char *)(inputs + step->offset);
        if (streams)
            amx_stream(6, weights, AMX_ROW_BYTES);
        else
            amx_load(6, weights, AMX_ROW_BYTES);
        amx_load(4, upper, stride);
        amx_dot_bf16(0, 4, 6);
        if (is_tall) amx_load(5, upper + ROW_UNIT * stride, stride);
        if (is_tall) amx_dot_bf16(2, 5, 6);
        if (is_wide && streams)
            amx_stream(7, weights + STEP_WEIGHTS / 2, AMX_ROW_BYTES);
        else if (is_wide)
            amx_load(7, weights + STEP_WEIGHTS / 2, AMX_ROW_BYTES);
        if (is_wide) amx_dot_bf16(1, 4, 7);
        if (is_tall && is_wide) amx_dot_bf16(3, 5, 7);
        if (meanwhile) meanwhile(context);
    }
    float *lower = block->sums + ROW_UNIT * block->sum_stride;
    amx_store(0, block->sums, sum_stride);
    if (is_tall) amx_store(2, lower, sum_stride);
    if (is_wide) amx_store(1, block->sums + LANES, sum_stride);
    if (is_tall && is_wide) amx_store(3, lower + LANES, sum_stride);
}

VEC_INLINE void multiply_block(const block_product *block, side_work *meanwhile, void *context) {
    bool is_tall = block->rows > ROW_UNIT, is_wide = block->columns > LANES;
    if (is_tall && is_wide)
        multiply_tiles(true, true, block, meanwhile, context);
    else if (is_tall)
        multiply_tiles(true, false, block, meanwhile, context);
    else
        multiply_tiles(false, is_wide, block, meanwhile, context);
}

#else

#define SET_PREFIX "half_"
enum { STEP_CYCLES = BLOCK_ROWS * LANES, TILE_SUMS = 16 };

static inline void begin_blocks(int pairs) { (void)pairs; }
static inline void end_blocks(void) {}

VEC_INLINE void multiply_rows(int vectors, int64_t stride, const block_product *block, int first) {
    const int rows = TILE_SUMS / vectors;
    vec sums[TILE_SUMS];
    UNROLLED for (int i = 0; i < TILE_SUMS; i++) sums[i] =
        vec_load(block->bias + (int64_t)(i % vectors) * LANES);
    for (int64_t step = 0; step < block->step_count; step++) {
        const element *inputs = block->inputs + first * stride + block->steps[step].offset;
        const element *panel = block->panel + step * STEP_WEIGHTS;
        for (int left = block->steps[step].pairs; left > 0; left--, inputs += 2, panel += STEP) {
            hvec weights[2];
            UNROLLED for (int64_t v = 0; v < vectors; v++)
                memcpy(&weights[v], panel + v * (STEP_WEIGHTS / 2), sizeof(hvec));
            UNROLLED for (int row = 0; row < rows; row++) {
                uint32_t pair;
                memcpy(&pair, inputs + row * stride, sizeof pair);
                UNROLLED for (int v = 0; v < vectors; v++) sums[row * vectors + v] =
                    vec_dot_pair(sums[row * vectors + v], weights[v], pair);
            }
        }
    }
    UNROLLED for (int64_t i = 0; i < TILE_SUMS; i++) vec_store(
        block->sums + (first + i / vectors) * block->sum_stride + i % vectors * LANES, sums[i]);
}

/* The usual stride is a constant, so that the rows need no registers for their addresses. */
VEC_INLINE void multiply_vectors(int vectors, const block_product *block) {
    for (int first = 0; first < block->rows; first += TILE_SUMS / vectors) {
        if (block->input_stride == STEP)
            multiply_rows(vectors, STEP, block, first);
        else
            multiply_rows(vectors, block->input_stride, block, first);
    }
}

VEC_INLINE void multiply_block(const block_product *block, side_work *meanwhile, void *context) {
    if (block->columns > LANES)
        multiply_vectors(2, block);
    else
        multiply_vectors(1, block);
    for (int64_t step = 0; meanwhile && step < block->step_count; step++) meanwhile(context);
}

#endif
#endif
