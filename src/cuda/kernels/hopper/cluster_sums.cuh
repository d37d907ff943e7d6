/* Split-K on Hopper. Each block of a cluster has partial sums of a whole tile, and finishes a share
 * of it. An item is one piece of each of a warp's threads, and the blocks own the items in turn.
 *
 * A warp stores each item into its owner's shared memory, with st.async. The owner waits on an
 * mbarrier that counts those bytes. That is one trip across the cluster, where loading the sums
 * would take a fence, a barrier, a trip each way, and a barrier before any block may end.
 *
 * The parts are added in the order of the blocks, so that results repeat. */
#pragma once

#include "cuda/kernels/epilogue.cuh"
#include "cuda/kernels/hopper/producer.cuh"

constexpr int HALF_ITEM_BYTES = 32 * sizeof(float4), ITEM_BYTES = 2 * HALF_ITEM_BYTES;

/* Where this thread's first four sums of an item lie in its owner's inbox, as block `rank` has
 * them. split_k is a power of two. */
BESRA_DEVICE unsigned place_of_part(Inbox inbox, int split_k, int item, int rank) {
    return inbox.address + ((item & -split_k) + rank) * ITEM_BYTES + lane_id() * sizeof(float4);
}

template <class Accumulators>
BESRA_DEVICE void send_sums(Inbox inbox, int split_k, Accumulators &acc, int first_item) {
#pragma unroll
    for (int piece = 0; piece < acc.rows * acc.spans; piece++) {
        typename Accumulators::Accumulator sums[8];
        acc.read(piece / acc.spans, piece % acc.spans, sums);
        int owner = (first_item + piece) & (split_k - 1);
        unsigned place = place_of_part(inbox, split_k, first_item + piece, blockIdx.y);
        if (owner == blockIdx.y) {
            store_shared(place, bits_of_four(sums));
            store_shared(place + HALF_ITEM_BYTES, bits_of_four(sums + 4));
        } else {
            unsigned there = address_in_block(place, owner);
            unsigned full = address_in_block(inbox.full.address, owner);
            store_async(there, bits_of_four(sums), full);
            store_async(there + HALF_ITEM_BYTES, bits_of_four(sums + 4), full);
        }
    }
}

template <class Accumulator>
BESRA_DEVICE void add_parts(Inbox inbox, int split_k, int item, float (&x)[8]) {
    Accumulator total[8] = {};
#pragma unroll 1
    for (int rank = 0; rank < split_k; rank += 2) {
        float4 parts[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            parts[i] = load_shared(place_of_part(inbox, split_k, item, rank) + i * HALF_ITEM_BYTES);
#pragma unroll
        for (int i = 0; i < 4; i++) add_four(total + i % 2 * 4, parts[i]);
    }
#pragma unroll
    for (int i = 0; i < 8; i++) x[i] = (float)total[i];
}

/* In place of `whole`, the epilogue of an unsplit tile, which says where the sums go. */
template <class Accumulators, class WholeEpilogue>
BESRA_DEVICE void sum_in_cluster(const besra_wgmma_params &p, Inbox inbox, int split_k,
                                 Accumulators &acc, const WholeEpilogue &whole, int warp) {
    constexpr int spans = Accumulators::spans, pieces = Accumulators::rows * spans;
    static_assert(Accumulators::rows == 2);
    /* An inbox that lies over the pipelines is free only when every main loop has ended. */
    if (!p.has_own_inbox) cluster_sync();
    int first_item = warp * pieces;
    send_sums(inbox, split_k, acc, first_item);
    auto no_extra = [](int) { return 0; };
#pragma unroll 1
    for (int piece = (blockIdx.y - first_item) & (split_k - 1); piece < pieces; piece += split_k) {
        int pixel = piece < spans ? whole.pixels[0] : whole.pixels[1];
        int channel = whole.first_channel + piece % spans * 32;
        bool is_real = pixel >= 0 && channel < p.conv.filters;
        VectorEpilogue<1, Accumulators::is_integer> vector = {p.conv};
        if (p.conv.residual.data)
            vector.load_residual(&pixel, channel, no_extra, [&](int) { return is_real; });
        inbox.full.wait(0);
        if (!is_real) continue;
        add_parts<typename Accumulators::Accumulator>(inbox, split_k, first_item + piece, vector.x);
        if (Accumulators::is_integer) vector.scale(0, channel);
        vector.activate_and_add();
        vector.store(&pixel, channel, no_extra, p.conv.filters - channel);
    }
}
