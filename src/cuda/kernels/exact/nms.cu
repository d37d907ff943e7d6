/* The suppression kernels. Each has a block for each image, unless it says otherwise. */
#include "cuda/kernels/exact/nms_walk.cuh"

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

BESRA_KERNEL(BESRA_NMS_BLOCK) nms_to_arrays(const besra_nms_params p) {
    await_earlier_kernels();
    int image = blockIdx.x;
    Walk walk(p.job, image);
    walk.run();
    for (int row = threadIdx.x; row < p.job.max_kept; row += BESRA_NMS_BLOCK)
        besra_sink_row(&p.job, &p.sink, image, row, walk.kept_count);
    if (threadIdx.x != 0) return;
    p.job.tallies[image].kept_count = walk.kept_count;
    if (p.sink.counts) p.sink.counts[image] = walk.kept_count;
    if (p.sink.truncated) p.sink.truncated[image] = walk.truncated;
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) write_onnx_rows(const besra_nms_params p) {
    __shared__ besra_onnx_place place;
    await_earlier_kernels();
    if (threadIdx.x == 0) place = besra_sink_onnx_place(&p.job, p.batch, blockIdx.x);
    __syncthreads();
    for (int row = threadIdx.x; row < p.job.max_kept; row += BESRA_CUDA_BLOCK)
        besra_sink_onnx_row(&p.job, &p.sink, blockIdx.x, row, place);
}

BESRA_KERNEL(BESRA_NMS_BLOCK) nms_to_detections(const besra_detect_params p) {
    await_earlier_kernels();
    int image = blockIdx.x;
    besra_nms_job job = p.job;
    /* The engine uses none of these, and saying so drops their code. */
    job.class_ids = job.class_tallies = nullptr;
    job.soft = job.is_half = job.centre_boxes = job.boxes_per_class = 0;
    job.top_k = job.top_k_per_class = INT32_MAX;
    Walk walk(job, image);
    walk.run();
    for (int row = threadIdx.x; row < walk.kept_count; row += BESRA_NMS_BLOCK)
        p.detections[(int64_t)image * job.max_kept + row] =
            besra_frame_detection(&p.frames[image], &job, image, walk.kept[row].key);
    if (threadIdx.x == 0)
        p.tallies[image] = {0, job.tallies[image].not_finite, walk.kept_count, walk.truncated};
}
