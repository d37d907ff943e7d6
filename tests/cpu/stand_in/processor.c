/* A processor with AMX and AVX-512's extensions, on any that has AVX2. These definitions are linked
 * ahead of the library's, and so take their place. */
#include <stdlib.h>

#include "cpu/isa/amx.h"
#include "cpu/isa/sets.h"

enum { FIRST_INPUTS = 4, FIRST_WEIGHTS = 6, TILES = 8, COLUMNS = 16 };

besra_cpu_features besra_cpu_detect_features(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    return BESRA_CPU_AVX2 | BESRA_CPU_FMA | BESRA_CPU_AVX512F | BESRA_CPU_AVX512_CORE |
           BESRA_CPU_AVX512_VNNI | BESRA_CPU_AVX512_BF16 | BESRA_CPU_AMX;
}

bool besra_cpu_request_amx(void) { return true; }

/* FP32 layers run on AVX2. */
const besra_cpu_kernel *const besra_cpu_avx512_kernels[] = {NULL};

typedef union {
    uint8_t bytes[AMX_ROW_BYTES];
    uint32_t words[COLUMNS];
    float reals[COLUMNS];
} tile_row;

static _Thread_local tile_row tiles[TILES][AMX_ROWS];
static _Thread_local int depth; /* 0 while the tiles are released. */

static int rows_of(int tile) {
    if (!depth) abort();
    return tile >= FIRST_WEIGHTS ? depth / 4 : AMX_ROWS;
}

static size_t row_bytes_of(int tile) {
    return tile >= FIRST_INPUTS && tile < FIRST_WEIGHTS ? (size_t)depth : AMX_ROW_BYTES;
}

void amx_begin(int bytes) {
    if (depth || bytes <= 0 || bytes > AMX_ROW_BYTES || bytes % 4) abort();
    depth = bytes;
    memset(tiles, 0, sizeof tiles);
}

void amx_end(void) { depth = 0; }

void amx_load(int tile, const void *from, int64_t stride) {
    for (int row = 0; row < rows_of(tile); row++)
        memcpy(&tiles[tile][row], (const char *)from + row * stride, row_bytes_of(tile));
}

void amx_stream(int tile, const void *from, int64_t stride) { amx_load(tile, from, stride); }

void amx_store(int tile, void *to, int64_t stride) {
    for (int row = 0; row < rows_of(tile); row++)
        memcpy((char *)to + row * stride, &tiles[tile][row], row_bytes_of(tile));
}

void amx_zero(int tile) { memset(tiles[tile], 0, (size_t)rows_of(tile) * sizeof(tile_row)); }

static void check_roles(int sums, int inputs, int weights) {
    if (!depth || sums >= FIRST_INPUTS || inputs < FIRST_INPUTS || inputs >= FIRST_WEIGHTS ||
        weights < FIRST_WEIGHTS)
        abort();
}

void amx_dot_bf16(int sums, int inputs, int weights) {
    check_roles(sums, inputs, weights);
    const uint32_t high = 0xffff0000;
    for (int row = 0; row < AMX_ROWS; row++) {
        tile_row sum = tiles[sums][row];
        for (int k = 0; k < depth / 4; k++) {
            uint32_t x = tiles[inputs][row].words[k];
            const uint32_t *w = tiles[weights][k].words;
            for (int n = 0; n < COLUMNS; n++)
                sum.reals[n] += besra_bits_float(x << 16) * besra_bits_float(w[n] << 16) +
                                besra_bits_float(x & high) * besra_bits_float(w[n] & high);
        }
        tiles[sums][row] = sum;
    }
}

static void dot_bytes(int sums, int inputs, int weights, bool are_inputs_signed) {
    check_roles(sums, inputs, weights);
    for (int row = 0; row < AMX_ROWS; row++) {
        tile_row sum = tiles[sums][row];
        for (int k = 0; k < depth; k++) {
            uint8_t byte = tiles[inputs][row].bytes[k];
            int32_t x = are_inputs_signed ? (int8_t)byte : byte;
            const uint32_t *w = tiles[weights][k / 4].words;
            for (int n = 0; n < COLUMNS; n++)
                sum.words[n] += (uint32_t)(x * (int8_t)(w[n] >> (k % 4 * 8)));
        }
        tiles[sums][row] = sum;
    }
}

void amx_dot_u8(int sums, int inputs, int weights) { dot_bytes(sums, inputs, weights, false); }
void amx_dot_i8(int sums, int inputs, int weights) { dot_bytes(sums, inputs, weights, true); }
