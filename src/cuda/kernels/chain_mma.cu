/* Chains for sm_80 and later, on mma.sync. */
#if __CUDA_ARCH__ >= 800
#include "cuda/kernels/chain.cuh"

struct Mma {
    static BESRA_DEVICE void fence_copies() {}

    static BESRA_DEVICE void run(const besra_chain_layer &layer, Position tile, unsigned warp) {
        switch (layer.unit) { BESRA_CHAIN_UNITS(RUN_UNIT) }
    }
};

BESRA_KERNEL(BESRA_CHAIN_THREADS, 1) chain_mma(const __grid_constant__ besra_chain_params p) {
    run_chain<Mma>(p);
}
#endif
