#include "cuda/fatbins.h"

#define LABEL(name) ".globl " name "\n.hidden " name "\n" name ":\n"
// clang-format off
#define EMBED(name) \
    __asm__(".pushsection .rodata\n.balign 16\n" LABEL("besra_fatbin_" #name) \
            ".incbin \"" BESRA_FATBINS "/" #name ".fatbin\"\n" \
            LABEL("besra_fatbin_end_" #name) ".popsection"); \
    extern const unsigned char besra_fatbin_##name[], besra_fatbin_end_##name[];
// clang-format on
BESRA_CUDA_MODULES(EMBED)

#define START(name) besra_fatbin_##name,
#define END(name) besra_fatbin_end_##name,
const unsigned char *const besra_cuda_fatbins[BESRA_MODULE_COUNT] = {BESRA_CUDA_MODULES(START)};
const unsigned char *const besra_cuda_fatbin_ends[BESRA_MODULE_COUNT] = {BESRA_CUDA_MODULES(END)};
