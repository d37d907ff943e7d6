/* The features of this processor that the kernels use. */
#ifndef BESRA_CPU_ISA_DETECT_H
#define BESRA_CPU_ISA_DETECT_H

#include <stdbool.h>
#include <stdint.h>

/* Each is detected, and can be taken away, by itself. */
typedef uint32_t besra_cpu_features;
enum {
    BESRA_CPU_AVX2 = 1 << 0,
    BESRA_CPU_FMA = 1 << 1,
    BESRA_CPU_AVX_VNNI = 1 << 2,
    BESRA_CPU_AVX512F = 1 << 3,
    BESRA_CPU_AVX512_CORE = 1 << 4, /* BW, DQ and VL, which come together. */
    BESRA_CPU_AVX512_VNNI = 1 << 5,
    BESRA_CPU_AVX512_BF16 = 1 << 6,
    BESRA_CPU_AMX_INT8 = 1 << 7,
    BESRA_CPU_AMX_BF16 = 1 << 8,
    BESRA_CPU_NEON = 1 << 9,
    BESRA_CPU_DOTPROD = 1 << 10,
    BESRA_CPU_I8MM = 1 << 11,
    BESRA_CPU_FHM = 1 << 12, /* Products of FP16, added to FP32 sums. */
    BESRA_CPU_AMX = BESRA_CPU_AMX_INT8 | BESRA_CPU_AMX_BF16
};

/* Those that both the processor and the operating system support. It changes nothing. */
besra_cpu_features besra_cpu_detect_features(void);

/* Asks Linux to let this process use AMX's tiles, which enlarges its signal frames for good. So it
 * is called only when an AMX kernel is about to be chosen. Linux refuses if a thread has a signal
 * stack that is too small. The first answer stands. */
bool besra_cpu_request_amx(void);

#endif
