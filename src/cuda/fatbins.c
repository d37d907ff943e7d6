#include "cuda/fatbins.h"

#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n.balign 16\n.globl besra_fatbin_" #name                         \
            "\n.hidden besra_fatbin_" #name "\nbesra_fatbin_" #name ":\n.incbin \"" BESRA_FATBINS  \
            "/" #name ".fatbin\"\n.popsection");                                                   \
    extern const unsigned char besra_fatbin_##name[];
BESRA_CUDA_MODULES(EMBED)

#define ADDRESS(name) besra_fatbin_##name,
const unsigned char *const besra_cuda_fatbins[BESRA_MODULE_COUNT] = {BESRA_CUDA_MODULES(ADDRESS)};
