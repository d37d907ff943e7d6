/* AMX's eight tiles, each of 16 rows of up to 64 bytes. They are named by literal numbers:
 *
 *     0 to 3    sums      16 pixels by 16 filters, of 32 bits each
 *     4 and 5   inputs    16 pixels by `depth` bytes
 *     6 and 7   weights   depth / 4 rows, with 4 bytes of each of 16 filters
 *
 * This is assembly, because GCC's intrinsics do not tell the compiler which memory they touch. */
#ifndef BESRA_CPU_ISA_AMX_H
#define BESRA_CPU_ISA_AMX_H

#include <stdint.h>

enum { AMX_ROWS = 16, AMX_ROW_BYTES = 64 };

/* A task that uses tiles begins with this, and ends with amx_end. Nothing is assumed between tasks:
 * the caller's thread may run another library's tiles. The depth is a multiple of 4. */
static inline void amx_begin(int depth) {
    enum { FULL = AMX_ROW_BYTES };
    uint16_t bytes = (uint16_t)depth;
    uint8_t rows = (uint8_t)(depth / 4);
    struct {
        _Alignas(64) uint8_t palette;
        uint8_t reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config = {.palette = 1,
                .row_bytes = {FULL, FULL, FULL, FULL, bytes, bytes, FULL, FULL},
                .rows = {AMX_ROWS, AMX_ROWS, AMX_ROWS, AMX_ROWS, AMX_ROWS, AMX_ROWS, rows, rows}};
    __asm__ volatile("ldtilecfg %0" : : "m"(config));
}

/* Tiles left in use would slow every context switch, and keep the core from sleeping deeply. */
static inline void amx_end(void) { __asm__ volatile("tilerelease"); }

#define AMX_MOVE(text, address, stride)                                                            \
    __asm__ volatile("" text : : "r"(address), "r"((int64_t)(stride)) : "memory")

/* Strides are in bytes, and may be 0. */
#define amx_load(tile, from, stride) AMX_MOVE("tileloadd (%0,%1,1), %%tmm" #tile, from, stride)
/* For data that is not worth a place in the first-level cache. */
#define amx_stream(tile, from, stride) AMX_MOVE("tileloaddt1 (%0,%1,1), %%tmm" #tile, from, stride)
#define amx_store(tile, to, stride) AMX_MOVE("tilestored %%tmm" #tile ", (%0,%1,1)", to, stride)
#define amx_zero(tile) __asm__ volatile("tilezero %tmm" #tile)

#define AMX_DOT(name, sums, inputs, weights)                                                       \
    __asm__ volatile(#name " %tmm" #weights ", %tmm" #inputs ", %tmm" #sums)

#define amx_dot_bf16(sums, inputs, weights) AMX_DOT(tdpbf16ps, sums, inputs, weights)
/* Signed weights, by unsigned or signed inputs. */
#define amx_dot_u8(sums, inputs, weights) AMX_DOT(tdpbusd, sums, inputs, weights)
#define amx_dot_i8(sums, inputs, weights) AMX_DOT(tdpbssd, sums, inputs, weights)

#endif
