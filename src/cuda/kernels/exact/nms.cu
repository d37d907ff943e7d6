/* The suppression kernels. Each has a block for each image, unless it says otherwise. */
#include "cuda/kernels/exact/nms_index.cuh"

/* For top_k_per_class. The grid is classes by images. */
BESRA_KERNEL(BESRA_NMS_BLOCK) cut_classes(const besra_nms_params p) {
    await_earlier_kernels();
    const besra_nms_job &job = p.job;
    KeyList list = Walk(job, blockIdx.y).list;
    if (list.length <= job.top_k_per_class) return;
    auto is_mine = [&](uint64_t key) {
        return besra_key_class(&job, blockIdx.y, key) == (int)blockIdx.x;
    };
    KeyRange range;
    list.each([&](uint64_t key, int) {
        if (is_mine(key)) range.add(key);
    });
    range.add_block();
    int most = job.top_k_per_class;
    uint64_t cutoff = range.count > most ? find_cutoff(list, range, most, most, is_mine) : 0;
    if (threadIdx.x == 0)
        job.class_cutoffs[(int64_t)blockIdx.y * job.class_count + blockIdx.x] = cutoff;
}

template <bool KEEPS_MANY> BESRA_DEVICE void find_rows(const besra_nms_params &p) {
    await_earlier_kernels();
    int image = blockIdx.x;
    Walk walk(p.job, image);
    suppress<KEEPS_MANY>(walk);
    for (int row = threadIdx.x; row < p.job.max_kept; row += BESRA_NMS_BLOCK)
        besra_sink_row(&p.job, &p.sink, image, row, walk.kept_count);
    if (threadIdx.x != 0) return;
    p.job.tallies[image].kept_count = walk.kept_count;
    if (p.sink.counts) p.sink.counts[image] = walk.kept_count;
    if (p.sink.truncated) p.sink.truncated[image] = walk.truncated;
}

BESRA_KERNEL(BESRA_NMS_BLOCK) nms_to_arrays(const besra_nms_params p) { find_rows<false>(p); }
BESRA_KERNEL(BESRA_NMS_BLOCK) nms_to_long_arrays(const besra_nms_params p) { find_rows<true>(p); }

BESRA_KERNEL(BESRA_CUDA_BLOCK) write_onnx_rows(const besra_nms_params p) {
    __shared__ besra_onnx_place place;
    await_earlier_kernels();
    if (threadIdx.x == 0) place = besra_sink_onnx_place(&p.job, p.batch, blockIdx.x);
    __syncthreads();
    for (int row = threadIdx.x; row < p.job.max_kept; row += BESRA_CUDA_BLOCK)
        besra_sink_onnx_row(&p.job, &p.sink, blockIdx.x, row, place);
}

template <bool COUNTS_CLASSES, bool KEEPS_MANY>
BESRA_DEVICE void find_detections(const besra_select_job &p) {
    int image = blockIdx.x;
    const besra_frame_job frame = p.frames[image];
    await_earlier_kernels();
    besra_nms_job job = p.nms;
    besra_frame_set_overlap(&frame, &job.overlap);
    /* The engine uses none of these, and saying so drops their code. */
    job.class_ids = nullptr;
    if (!COUNTS_CLASSES) job.class_tallies = nullptr;
    job.type = BESRA_F32;
    job.soft = job.centre_boxes = job.boxes_per_class = 0;

    Walk walk(job, image);
    unsigned not_finite = job.tallies[image].not_finite;
    suppress<KEEPS_MANY>(walk);
    /* Scattered stores would each cross the bus alone, so a warp's rows leave as whole lines. */
    constexpr int words = sizeof(besra_detection) / 4;
    static_assert(sizeof(Chunk) >= BESRA_NMS_BLOCK * sizeof(besra_detection));
    besra_detection *rows =
        reinterpret_cast<besra_detection *>(&block_chunk()) + threadIdx.x / 32 * 32;
    for (int first = threadIdx.x / 32 * 32; first < walk.kept_count; first += BESRA_NMS_BLOCK) {
        int count = min(walk.kept_count - first, 32);
        if (lane_id() < count)
            rows[lane_id()] =
                besra_frame_detection(&frame, &job, image, walk.kept[first + lane_id()].key);
        __syncwarp();
        int *to = reinterpret_cast<int *>(p.detections + (int64_t)image * job.max_kept + first);
        for (int word = lane_id(); word < count * words; word += 32)
            to[word] = reinterpret_cast<int *>(rows)[word];
        __syncwarp();
    }
    if (threadIdx.x != 0) return;
    job.tallies[image].kept_count = walk.kept_count;
    *reinterpret_cast<uint4 *>(&p.reports[image]) = {0, not_finite, (unsigned)walk.kept_count,
                                                     walk.truncated};
}

BESRA_KERNEL(BESRA_NMS_BLOCK) nms_to_detections(const besra_select_job p) {
    find_detections<false, false>(p);
}

/* For max_per_class. */
BESRA_KERNEL(BESRA_NMS_BLOCK) nms_to_few_of_a_class(const besra_select_job p) {
    find_detections<true, false>(p);
}

BESRA_KERNEL(BESRA_NMS_BLOCK) nms_to_many_detections(const besra_select_job p) {
    find_detections<true, true>(p);
}
