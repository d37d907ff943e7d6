/* PTX for Hopper's mbarriers, TMA and clusters. Places in shared memory are 32-bit addresses. */
#pragma once

#include "cuda/kernels/common.cuh"

struct Barrier {
    unsigned address;

    BESRA_DEVICE void init(int arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
    }
    BESRA_DEVICE void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }
    BESRA_DEVICE void arrive_expect_tx(int bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address),
                     "r"(bytes)
                     : "memory");
    }
    /* For the end of the phase of this parity. A new barrier counts as just past parity 1. */
    BESRA_DEVICE void wait(unsigned parity) const {
        asm volatile("{\n.reg .pred done;\nagain:\n"
                     "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                     "@!done bra again;\n}" ::"r"(address),
                     "r"(parity)
                     : "memory");
    }
};

BESRA_DEVICE void fence_barrier_init() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
}

/* True in one thread of the warp. The compiler keeps what follows in uniform registers. */
BESRA_DEVICE bool elect_one() {
    unsigned elected;
    asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.u32 %0, 1, 0, p;\n}"
                 : "=r"(elected));
    return elected;
}

BESRA_DEVICE void prefetch_tensor_map(const besra_tensor_map *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

BESRA_DEVICE void bulk_load(unsigned to, const void *from, int bytes, Barrier done) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(done.address)
                 : "memory");
}

BESRA_DEVICE void tma_load_tile(unsigned to, const besra_tensor_map *map, int channel, Position at,
                                Barrier done) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to),
                 "l"(map), "r"(done.address), "r"(channel), "r"(at.x), "r"(at.y), "r"(at.image)
                 : "memory");
}

/* One tap of a run of windows, which starts with the window at `corner`. */
BESRA_DEVICE void tma_load_im2col(unsigned to, const besra_tensor_map *map, int channel,
                                  Position corner, uint16_t down, uint16_t across, Barrier done) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::"
                 "bytes [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
                 "l"(map), "r"(done.address), "r"(channel), "r"(corner.x), "r"(corner.y),
                 "r"(corner.image), "h"(across), "h"(down)
                 : "memory");
}

/* It orders no memory, which would take a fence. Threads that have returned count as arrived. */
BESRA_DEVICE void cluster_sync() {
    asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

/* From a place in this block's shared memory to the same place in another's. */
BESRA_DEVICE unsigned address_in_block(unsigned address, int rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

/* Both addresses are in one block of the cluster, whose barrier counts the bytes. */
BESRA_DEVICE void store_async(unsigned address, float4 four, unsigned barrier) {
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], "
                 "{%1, %2, %3, %4}, [%5];" ::"r"(address),
                 "f"(four.x), "f"(four.y), "f"(four.z), "f"(four.w), "r"(barrier)
                 : "memory");
}

BESRA_DEVICE float4 load_shared(unsigned address) {
    float4 four;
    asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(four.x), "=f"(four.y), "=f"(four.z), "=f"(four.w)
                 : "r"(address)
                 : "memory");
    return four;
}

BESRA_DEVICE void store_shared(unsigned address, float4 four) {
    asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(address), "f"(four.x),
                 "f"(four.y), "f"(four.z), "f"(four.w)
                 : "memory");
}
