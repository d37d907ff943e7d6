/* NMS that keeps very many boxes, by one block. The keys that the chunked walk has left are sorted
 * once. Each chunk of them is then tested against post/box_index.h, settled in shared memory, and
 * entered into the index. */
#pragma once

#include "cuda/kernels/exact/nms_walk.cuh"

constexpr int DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, NMS_WARPS = BESRA_NMS_BLOCK / 32;

/* The lanes among `active` that have this lane's digit. */
BESRA_DEVICE unsigned lanes_with_digit(unsigned active, int digit) {
#pragma unroll
    for (int bit = 0; bit < DIGIT_BITS; bit++) {
        unsigned have_bit = __ballot_sync(WHOLE_WARP, digit >> bit & 1);
        active &= digit >> bit & 1 ? have_bit : ~have_bit;
    }
    return active;
}

/* One stable pass of a radix sort into falling order. Each warp owns a segment of the keys, and has
 * a place in the output for each digit. */
BESRA_DEVICE void sort_by_digit(const uint64_t *from, uint64_t *to, int length, int shift) {
    static_assert(sizeof(Chunk) >= NMS_WARPS * DIGITS * sizeof(int));
    auto places = reinterpret_cast<int(*)[DIGITS]>(&block_chunk());
    int warp = threadIdx.x / 32;
    int segment = (length + BESRA_NMS_BLOCK - 1) / BESRA_NMS_BLOCK * 32;
    int begin = min(warp * segment, length);
    int end = min(begin + segment, length);
    auto digit_of = [&](uint64_t key) { return (int)(~key >> shift) & (DIGITS - 1); };
    for (int digit = lane_id(); digit < DIGITS; digit += 32) places[warp][digit] = 0;
    __syncwarp();
    for (int i = begin + lane_id(); i < end; i += 32)
        atomicAdd(&places[warp][digit_of(from[i])], 1);
    __syncthreads();

    bool owns_digit = threadIdx.x < DIGITS;
    int total = 0;
    for (int owner = 0; owns_digit && owner < NMS_WARPS; owner++)
        total += places[owner][threadIdx.x];
    int next = block_sum_before(total);
    for (int owner = 0; owns_digit && owner < NMS_WARPS; owner++) {
        int count = places[owner][threadIdx.x];
        places[owner][threadIdx.x] = next;
        next += count;
    }
    __syncthreads();

    for (int first = begin; first < end; first += 32) {
        bool has_key = first + lane_id() < end;
        uint64_t key = has_key ? from[first + lane_id()] : 0;
        int digit = digit_of(key);
        unsigned peers = lanes_with_digit(__ballot_sync(WHOLE_WARP, has_key), digit);
        int rank = __popc(peers & ((1u << lane_id()) - 1));
        if (has_key) to[places[warp][digit] + rank] = key;
        __syncwarp();
        if (has_key && rank == 0) places[warp][digit] += __popc(peers);
        __syncwarp();
    }
    __syncthreads();
}

/* Holes go last. */
BESRA_DEVICE void sort_keys(KeyList list, uint64_t *spare) {
#pragma unroll 1
    for (int shift = 0; shift < 64; shift += 2 * DIGIT_BITS) {
        sort_by_digit(list.keys, spare, list.length, shift);
        sort_by_digit(spare, list.keys, list.length, shift + DIGIT_BITS);
    }
}

BESRA_DEVICE void add_to_index(besra_box_index &index, const besra_index_box &own, uint64_t key) {
    if (!own.can_overlap) return;
    besra_index_place place = besra_index_place_of(&index, &own);
    int number = atomicAdd(&index.entry_count, 1);
    index.entries[number] =
        besra_index_entry(key, atomicExch(&index.heads[place.slot], number + 1));
    atomicMin(&index.lowest_level, place.level);
    atomicMax(&index.highest_level, place.level);
}

/* For the `count` keys that nothing kept so far suppresses. */
BESRA_DEVICE void walk_with_index(Walk &walk, int count) {
    const besra_nms_job &job = walk.job;
    __shared__ besra_box_index index;
    __shared__ double stretch;
    if (threadIdx.x == 0) index = besra_index_for(&job, walk.image, false);
    __syncthreads();
    sort_keys(walk.list, index.entries);
    if (threadIdx.x == 0) stretch = besra_squaring_stretch(&job, walk.image, walk.list.keys, count);
    auto box_of = [&](uint64_t key) { return besra_stretched_box(&job, walk.image, key, stretch); };
    for (int i = threadIdx.x; i < job.key_capacity; i += BESRA_NMS_BLOCK) index.heads[i] = 0;
    __syncthreads();
    Chunk &chunk = block_chunk();
    uint64_t *sorted = walk.list.keys;
    for (int first = 0; first < count; first += CHUNK) {
        walk.list = {sorted + first, min(count - first, CHUNK)};
        if (threadIdx.x < walk.list.length) {
            besra_index_box own = box_of(walk.list.keys[threadIdx.x]);
            if (besra_index_suppresses(&index, &job, walk.image, &own))
                walk.list.keys[threadIdx.x] = 0;
        }
        walk.take_chunk(chunk, 0, 1, ~0ull);
        bool is_kept = walk.settle(chunk, 0);
        if (is_kept) add_to_index(index, box_of(chunk.keys[threadIdx.x]), chunk.keys[threadIdx.x]);
        if (!walk.keep_survivors(chunk, 0, is_kept)) return;
    }
}

/* The index costs registers, so only the kernels for jobs that have its memory contain it. */
template <bool HAS_INDEX> BESRA_DEVICE void suppress(Walk &walk) {
    for (int i = threadIdx.x; walk.class_tallies && i < walk.job.class_count; i += BESRA_NMS_BLOCK)
        walk.class_tallies[i] = 0;
    KeyRange range = walk.limit_candidates();
    if (walk.job.soft) {
        walk.walk_softly();
    } else {
        int left = walk.walk_greedily<HAS_INDEX>(range);
        if (HAS_INDEX && left) walk_with_index(walk, left);
    }
    __syncthreads();
}
