/* The steps of post.h before suppression: decoding, compaction, and scores into keys. */
#include "cuda/kernels/pieces.cuh"
#include "cuda/post_params.h"
#include "post/compact.h"
#include "post/decode.h"

BESRA_KERNEL(BESRA_CUDA_BLOCK) decode(const besra_decode_job job) {
    await_earlier_kernels();
    for (int64_t item = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; item < job.item_count;
         item += (int64_t)gridDim.x * blockDim.x)
        besra_decode_item(&job, item);
}

BESRA_DEVICE int mark_words(const besra_compact_job &job) { return (job.row_count + 31) / 32; }

/* A warp for each word of marks. The grid's y axis is the image, here and below. */
BESRA_KERNEL(BESRA_COMPACT_BLOCK) mark_rows(const besra_compact_job job) {
    await_earlier_kernels();
    int row = blockIdx.x * BESRA_COMPACT_BLOCK + threadIdx.x, word = row / 32;
    if (word >= mark_words(job)) return;
    unsigned marks = 0;
    if (job.tested_count < 8) {
        marks = row < job.row_count && besra_compact_passes(&job, blockIdx.y, row, 0, 1)
                    ? 1u << lane_id()
                    : 0;
    } else {
        for (int i = 0; i < min(32, job.row_count - word * 32); i++)
            marks |= (unsigned)besra_compact_passes(&job, blockIdx.y, word * 32 + i, lane_id(), 32)
                     << i;
    }
    for (int step = 16; step; step /= 2) marks |= __shfl_xor_sync(WHOLE_WARP, marks, step);
    if (lane_id() == 0) job.marks[(int64_t)blockIdx.y * mark_words(job) + word] = marks;
}

BESRA_KERNEL(BESRA_COMPACT_BLOCK) place_rows(const besra_compact_job job) {
    constexpr int warps = BESRA_COMPACT_BLOCK / 32;
    __shared__ int before_block, total;
    if (threadIdx.x == 0) before_block = total = 0;
    __syncthreads();
    await_earlier_kernels();
    const uint32_t *marks = job.marks + (int64_t)blockIdx.y * mark_words(job);
    int first_word = blockIdx.x * warps, word = first_word + threadIdx.x / 32, before = 0, all = 0;
    for (int i = threadIdx.x; i < mark_words(job); i += BESRA_COMPACT_BLOCK) {
        all += __popc(marks[i]);
        if (i < first_word) before += __popc(marks[i]);
    }
    if (before) atomicAdd(&before_block, before);
    if (all) atomicAdd(&total, all);
    __syncthreads();

    if (word < mark_words(job)) {
        int place = before_block;
        for (int i = first_word; i < word; i++) place += __popc(marks[i]);
        for (unsigned left = marks[word]; left && place < job.capacity; left &= left - 1)
            besra_compact_place(&job, blockIdx.y, place++, word * 32 + __ffs(left) - 1, lane_id(),
                                32);
    }
    for (int64_t place = (int64_t)total + word; place < job.capacity; place += gridDim.x * warps)
        besra_compact_place(&job, blockIdx.y, place, -1, lane_id(), 32);
    if (blockIdx.x == 0 && threadIdx.x == 0) besra_compact_report(&job, blockIdx.y, total);
}

/* It is first in its chain, so the kernel after it may read the caller's arrays at once. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) clear_tallies(const besra_nms_params p) {
    await_earlier_kernels();
    int image = blockIdx.x * blockDim.x + threadIdx.x;
    if (image < p.batch) p.job.tallies[image] = {};
}

/* Where this thread's `count` keys go. One addition serves the block. */
BESRA_DEVICE uint64_t *reserve_keys(const besra_nms_job &job, int count) {
    __shared__ unsigned block_count, block_start;
    if (threadIdx.x == 0) block_count = 0;
    await_earlier_kernels();
    if (!__syncthreads_or(count)) return nullptr;
    unsigned place = count ? atomicAdd(&block_count, count) : 0;
    __syncthreads();
    if (threadIdx.x == 0) block_start = atomicAdd(&job.tallies[blockIdx.y].key_count, block_count);
    __syncthreads();
    return job.keys + (int64_t)blockIdx.y * job.key_capacity + block_start + place;
}

/* Pieces are counted from the 16-byte boundary at or before the image's first score. */
template <class T> BESRA_DEVICE void select_scores(const besra_nms_params &p) {
    constexpr int lanes = Piece<T>::lanes,
                  rounds = BESRA_SELECT_PER_BLOCK / BESRA_CUDA_BLOCK / lanes;
    int length = p.job.box_count * p.job.class_count;
    const T *scores = static_cast<const T *>(p.source.scores) + (int64_t)blockIdx.y * length;
    int first = blockIdx.x * BESRA_SELECT_PER_BLOCK + threadIdx.x * lanes -
                (uintptr_t)scores % 16 / sizeof(T);
    auto element = [&](int bit) {
        return first + bit / lanes * BESRA_CUDA_BLOCK * lanes + bit % lanes;
    };
    unsigned likely = 0;
    if (first >= 0 && element(rounds * lanes - 1) < length) {
        Piece<T> pieces[rounds];
#pragma unroll
        for (int i = 0; i < rounds; i++) pieces[i] = Piece<T>::load(scores, element(i * lanes));
#pragma unroll
        for (int bit = 0; bit < rounds * lanes; bit++)
            likely |= (pieces[bit / lanes][bit % lanes] >= p.source.threshold.value) << bit;
    } else {
#pragma unroll
        for (int bit = 0; bit < rounds * lanes; bit++)
            if ((unsigned)element(bit) < (unsigned)length)
                likely |= (float(scores[element(bit)]) >= p.source.threshold.value) << bit;
    }
    auto key_of = [&](unsigned bits) {
        int at = element(__ffs(bits) - 1);
        return besra_source_key(&p.job, &p.source, blockIdx.y, at, float(scores[at]));
    };
    unsigned passed = likely;
    if (!p.source.threshold.inclusive || p.source.box_counts || p.source.background_class >= 0)
        for (; likely; likely &= likely - 1)
            if (!key_of(likely)) passed ^= likely & -likely;
    uint64_t *keys = reserve_keys(p.job, __popc(passed));
    for (; passed; passed &= passed - 1) *keys++ = key_of(passed);
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) select_f32(const besra_nms_params p) { select_scores<float>(p); }
BESRA_KERNEL(BESRA_CUDA_BLOCK) select_f16(const besra_nms_params p) { select_scores<half>(p); }

/* A thread for each box where classes lie far apart, otherwise a warp. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) select_best(const besra_nms_params p) {
    int team = p.source.by_class ? 1 : 32, member = threadIdx.x % team;
    int64_t box = ((int64_t)blockIdx.x * blockDim.x + threadIdx.x) / team;
    uint64_t best = box < p.job.box_count
                        ? besra_source_best_key(&p.job, &p.source, blockIdx.y, box, member, team)
                        : 0;
    for (int step = team / 2; step; step /= 2)
        best = max(best, __shfl_xor_sync(WHOLE_WARP, best, step));
    bool writes = best && member == 0;
    uint64_t *keys = reserve_keys(p.job, writes);
    if (writes) *keys = best;
}
