/* NMS of oriented boxes. A candidate that was dropped still suppresses, so each one's fate depends
 * on no other's, and the whole GPU can decide them at once, unsorted. The ordinary walk then orders
 * the survivors. Between these two kernels, a tally's kept_count is the number of candidates. */
#include "cuda/kernels/exact/nms_walk.cuh"

/* A block for each image. It moves the keys that are within the limits to job.oriented. */
BESRA_KERNEL(BESRA_NMS_BLOCK) list_oriented(const __grid_constant__ besra_oriented_params p) {
    __shared__ int count;
    const besra_nms_job &job = p.job;
    int image = blockIdx.x;
    if (threadIdx.x == 0) count = 0;
    await_earlier_kernels();
    Walk walk(job, image);
    walk.limit_candidates();
    __syncthreads();
    besra_oriented_candidate *candidates = job.oriented + (int64_t)image * job.top_k;
#pragma unroll 1
    for (int i = threadIdx.x; i < walk.list.length; i += BESRA_NMS_BLOCK) {
        uint64_t key = walk.list.keys[i];
        if (key) candidates[atomicAdd(&count, 1)] = besra_key_oriented(&job, image, key);
    }
    __syncthreads();
    if (threadIdx.x != 0) return;
    job.tallies[image].key_count = 0;
    job.tallies[image].kept_count = count;
    job.tallies[image].truncated = walk.truncated;
}

/* A warp for each candidate, which goes back among the keys unless a better one overlaps it. The
 * grid's y axis is the image. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) drop_oriented(const __grid_constant__ besra_oriented_params p) {
    constexpr int warps = BESRA_CUDA_BLOCK / 32;
    const besra_nms_job &job = p.job;
    int image = blockIdx.y;
    besra_overlap_rule rule = job.overlap;
    if (p.frames) besra_frame_set_overlap(&p.frames[image], &rule);
    float reach = besra_gaussian_reach(rule.threshold);
    await_earlier_kernels();
    const besra_oriented_candidate *candidates = job.oriented + (int64_t)image * job.top_k;
    int count = job.tallies[image].kept_count;
    for (int i = blockIdx.x * warps + threadIdx.x / 32; i < count; i += gridDim.x * warps) {
        besra_oriented_candidate own = candidates[i];
        bool is_dropped = false;
        for (int first = 0; first < count && !is_dropped; first += 32) {
            besra_oriented_candidate other = candidates[min(first + lane_id(), count - 1)];
            is_dropped =
                __any_sync(WHOLE_WARP, other.key > own.key && other.group == own.group &&
                                           besra_gaussian_suppresses(&rule, reach, other.gaussian,
                                                                     own.gaussian));
        }
        if (is_dropped || lane_id() != 0) continue;
        unsigned place = atomicAdd(&job.tallies[image].key_count, 1);
        job.keys[(int64_t)image * job.key_capacity + place] = own.key;
    }
}
