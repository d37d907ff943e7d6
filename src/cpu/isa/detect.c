#include "cpu/isa/detect.h"

#if defined(__x86_64__)

#include <cpuid.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From Linux's Documentation/arch/x86/xstate.rst. Older headers lack them. */
enum { GET_SUPPORTED_STATE = 0x1021, REQUEST_STATE = 0x1023, TILE_DATA = 18 };
/* Bits of CPUID's leaf 7, which older compilers have no names for. */
enum { EAX_1_AVX_VNNI = 4, EAX_1_AVX512_BF16 = 5, EDX_0_AMX_BF16 = 22, EDX_0_AMX_INT8 = 25 };

typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

static besra_cpu_features detected;
static bool is_amx_allowed;

static cpuid_leaf extended_features(unsigned subleaf) {
    cpuid_leaf leaf = {0};
    __get_cpuid_count(7, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

static bool linux_saves_tiles(void) {
    uint64_t state = 0;
    return syscall(SYS_arch_prctl, GET_SUPPORTED_STATE, &state) == 0 && (state >> TILE_DATA & 1);
}

/* The compiler's tests include the operating system's support for the registers. */
static void detect(void) {
    cpuid_leaf first = extended_features(0);
    cpuid_leaf second = first.eax >= 1 ? extended_features(1) : (cpuid_leaf){0};
    if (__builtin_cpu_supports("fma")) detected |= BESRA_CPU_FMA;
    if (!__builtin_cpu_supports("avx2")) return;
    detected |= BESRA_CPU_AVX2;
    if (second.eax >> EAX_1_AVX_VNNI & 1) detected |= BESRA_CPU_AVX_VNNI;
    if (!__builtin_cpu_supports("avx512f")) return;
    detected |= BESRA_CPU_AVX512F;
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        detected |= BESRA_CPU_AVX512_CORE;
    if (__builtin_cpu_supports("avx512vnni")) detected |= BESRA_CPU_AVX512_VNNI;
    if (second.eax >> EAX_1_AVX512_BF16 & 1) detected |= BESRA_CPU_AVX512_BF16;
    if (first.edx >> EDX_0_AMX_INT8 & 1) detected |= BESRA_CPU_AMX_INT8;
    if (first.edx >> EDX_0_AMX_BF16 & 1) detected |= BESRA_CPU_AMX_BF16;
    if ((detected & BESRA_CPU_AMX) && !linux_saves_tiles()) detected &= ~BESRA_CPU_AMX;
}

/* Once, because CPUID is slow in a virtual machine. */
besra_cpu_features besra_cpu_detect_features(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect);
    return detected;
}

static void request_amx(void) {
    is_amx_allowed = syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA) == 0;
}

bool besra_cpu_request_amx(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, request_amx);
    return is_amx_allowed;
}

#else

#include <sys/auxv.h>

besra_cpu_features besra_cpu_detect_features(void) {
    besra_cpu_features features = 0;
#if defined(__aarch64__)
    /* Bits from Linux's asm/hwcap.h. Older headers lack them. */
    enum { CAP_DOTPROD = 20, CAP_FHM = 23, CAP2_I8MM = 13 };
    features |= BESRA_CPU_NEON; /* Every AArch64 processor has it. */
    if (getauxval(AT_HWCAP) >> CAP_DOTPROD & 1) features |= BESRA_CPU_DOTPROD;
    if (getauxval(AT_HWCAP) >> CAP_FHM & 1) features |= BESRA_CPU_FHM;
    if (getauxval(AT_HWCAP2) >> CAP2_I8MM & 1) features |= BESRA_CPU_I8MM;
#endif
    return features;
}

bool besra_cpu_request_amx(void) { return false; }

#endif
