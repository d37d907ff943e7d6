/* Chains for sm_90a, whose wider layers run on wgmma. The cells come through registers, since
 * ldmatrix can gather them and a matrix descriptor cannot. The weights are read in place, once for
 * four warps. */
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "cuda/kernels/chain.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"

/* The sums are numbered from 2, and the cells' registers follow them. */
#define REGISTER_PRODUCT(filters, count, cells)                                                    \
    if constexpr (N == filters)                                                                    \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #filters "k16.f32.f16.f16 {" PLACES_##count   \
                 "}, {" cells "}, %1, 1, 1, 1, 0;"                                                 \
                 : "+r"(unused), "+l"(b), SUMS_##count("+f", 0)                                    \
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w))

template <int N> BESRA_DEVICE void wgmma_from_registers(float *d, const uint4 &a, uint64_t b) {
    unsigned unused = 0;
    REGISTER_PRODUCT(32, 16, "%18, %19, %20, %21");
    REGISTER_PRODUCT(64, 32, "%34, %35, %36, %37");
    REGISTER_PRODUCT(128, 64, "%66, %67, %68, %69");
}

/* The weights lie as for Dense, which is wgmma's layout without a swizzle. */
template <int BANDS, int FILTERS> struct Warpgroup : Sums<BANDS, FILTERS> {
    static constexpr int warps = 4;

    BESRA_DEVICE void run(const besra_chain_layer &layer, Position tile, Cell patch, int group) {
        unsigned rows[BANDS];
        this->start(layer, patch, rows);
        /* In units of 16 bytes, a piece's neighbours are `filters` on along the sum, and 8 on along
         * the filters. */
        unsigned weights = shared_window(layer.weights) / 16 + group * FILTERS | layer.filters
                                                                                     << 16;
        unsigned table = layer.table + local_lane() / 16 * 2, next = table_entry(table, 0);
        uint4 even[BANDS], odd[BANDS];
        auto multiply_pair = [&](uint4(&a)[BANDS], int pair) {
#pragma unroll
            for (int band = 0; band < BANDS; band++) a[band] = ldmatrix_x4(rows[band] + next);
            next = table_entry(table, pair * 2 + 2);
            wgmma_fence();
#pragma unroll
            for (int band = 0; band < BANDS; band++)
                wgmma_from_registers<FILTERS>(this->product(band, 0), a[band],
                                              descriptor(weights + pair * 2 * layer.filters, 8));
            wgmma_commit();
            wgmma_wait<1>(); /* The other registers are then free. */
        };
        fence_accumulators(this->values());
#pragma unroll 1
        for (int pair = 0;; pair += 2) {
            multiply_pair(even, pair);
            if (pair + 1 == layer.pairs) break;
            multiply_pair(odd, pair + 1);
            if (pair + 2 == layer.pairs) break;
        }
        wgmma_wait<0>();
        fence_accumulators(this->values());
        if (patch.y < layer.box.height) this->run_epilogue(layer, tile, patch, group);
    }
};

struct Wgmma {
    static BESRA_DEVICE void fence_copies() {
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }

    static BESRA_DEVICE void run(const besra_chain_layer &layer, Position tile, unsigned warp) {
        switch (layer.unit) { BESRA_CHAIN_UNITS(RUN_UNIT) BESRA_CHAIN_WGMMA_UNITS(RUN_UNIT) }
    }
};

BESRA_KERNEL(BESRA_CHAIN_THREADS, 1) chain_wgmma(const __grid_constant__ besra_chain_params p) {
    run_chain<Wgmma>(p);
}
#endif
