/* src/cpu/isa/amx.h in plain C. What would fault on the processor aborts here. */
#ifndef BESRA_CPU_ISA_AMX_H
#define BESRA_CPU_ISA_AMX_H

#include <stdint.h>

enum { AMX_ROWS = 16, AMX_ROW_BYTES = 64 };

void amx_begin(int depth);
void amx_end(void);
void amx_load(int tile, const void *from, int64_t stride);
void amx_stream(int tile, const void *from, int64_t stride);
void amx_store(int tile, void *to, int64_t stride);
void amx_zero(int tile);
void amx_dot_bf16(int sums, int inputs, int weights);
void amx_dot_u8(int sums, int inputs, int weights);
void amx_dot_i8(int sums, int inputs, int weights);

#endif
