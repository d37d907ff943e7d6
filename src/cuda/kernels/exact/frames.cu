/* From pixels to the network's input, from a head to candidates, and from kept rows to fields. */
#include "cuda/kernels/pieces.cuh"
#include "cuda/post_params.h"

/* The grid's y axis is the image, here and below. A thread makes a short column of pixels. */
template <bool AVERAGES> BESRA_DEVICE void make_input(const besra_preprocess_params &p) {
    /* Backwards, so that the first layer starts with what is still in the cache. */
    int image = gridDim.y - 1 - blockIdx.y, top = blockIdx.x * blockDim.x + threadIdx.x;
    const besra_frame_job frame = p.job.frames[image];
    await_earlier_kernels();
    if (top == 0 && p.job.tallies) p.job.tallies[image] = {};
    int x = take_remainder(top, p.width);
    top *= BESRA_PREPROCESS_LINES;
    if (top >= p.input.h) return;
    besra_colour colours[BESRA_PREPROCESS_LINES];
    besra_normaliser normaliser = p.job.normaliser;
    normaliser.averages = AVERAGES;
#pragma unroll
    for (int i = 0; i < BESRA_PREPROCESS_LINES; i++)
        colours[i] = besra_frame_input(&frame, &normaliser, x, min(top + i, p.input.h - 1));
#pragma unroll
    for (int i = 0; i < BESRA_PREPROCESS_LINES; i++) {
        float values[4] = {colours[i].r, colours[i].g, colours[i].b, 0};
        unsigned offset = cell_offset(p.input, image, min(top + i, p.input.h - 1), x);
        if (p.type == BESRA_F16)
            Piece<half, 4>::of(values).store(p.input.data, offset, 4);
        else
            Piece<float>::of(values).store(p.input.data, offset, 4);
    }
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) preprocess(const besra_preprocess_params p) { make_input<false>(p); }
BESRA_KERNEL(BESRA_CUDA_BLOCK) preprocess_averaging(const besra_preprocess_params p) {
    make_input<true>(p);
}

/* What one lane has seen of a cell's fields. A sum of x * 0 is 0 only if every x is finite. */
struct Scan {
    int lane, lanes; /* Among those that share the cell. */
    float zero = 0, largest = -INFINITY;

    BESRA_DEVICE void add(float field) {
        zero = fmaf(field, 0, zero), largest = fmaxf(largest, field);
    }

    template <class T> BESRA_DEVICE void add_run(const T *fields, int count, int stride) {
        constexpr int length = Piece<T>::lanes, in_flight = 3;
        int vector_end = stride == 1 && (uintptr_t)fields % 16 == 0 ? count / length * length : 0;
#pragma unroll 2
        for (int field = vector_end + lane; field < count; field += lanes)
            add(fields[(int64_t)field * stride]);
#pragma unroll 1
        for (int first = lane * length; first < vector_end; first += in_flight * lanes * length) {
            Piece<T> pieces[in_flight];
#pragma unroll
            for (int i = 0; i < in_flight; i++)
                pieces[i] =
                    Piece<T>::load(fields, min(first + i * lanes * length, vector_end - length));
#pragma unroll
            for (int i = 0; i < in_flight * length; i++) add(pieces[i / length][i % length]);
        }
    }

    /* Leaves the largest of this plane alone. */
    BESRA_DEVICE void add_plane(besra_level_row row, int which, besra_plane_runs runs) {
        const besra_plane &plane = row.level->planes[which];
        largest = -INFINITY;
#pragma unroll 1
        for (row.anchor = 0; row.anchor < runs.count; row.anchor++) {
            int64_t start = besra_plane_start(&plane, row);
            if (plane.type == BESRA_F16)
                add_run(static_cast<const half *>(plane.data) + start, runs.length,
                        plane.field_stride);
            else
                add_run(static_cast<const float *>(plane.data) + start, runs.length,
                        plane.field_stride);
        }
    }
};

/* A block's keys. An image has one counter, at which thousands of warps would otherwise queue. */
struct KeyStore {
    static constexpr int capacity = 512;
    uint64_t keys[capacity];
    unsigned count;

    static BESRA_DEVICE uint64_t *claim(const besra_nms_job &job, int image, unsigned count) {
        unsigned place = lane_id() == 0 ? atomicAdd(&job.tallies[image].key_count, count) : 0;
        return job.keys + (int64_t)image * job.key_capacity + __shfl_sync(WHOLE_WARP, place, 0);
    }

    /* `passed` has the lanes that have a key. What does not fit goes straight to the image's list.
     */
    BESRA_DEVICE void add(const besra_nms_job &job, int image, unsigned passed, uint64_t key) {
        unsigned first =
            __shfl_sync(WHOLE_WARP, lane_id() == 0 ? atomicAdd(&count, __popc(passed)) : 0, 0);
        unsigned mine = first + __popc(passed & ((1u << lane_id()) - 1)),
                 end = first + __popc(passed), spilled = max(first, capacity);
        uint64_t *outside = end > capacity ? claim(job, image, end - spilled) : nullptr;
        if (passed >> lane_id() & 1)
            *(mine < capacity ? &keys[mine] : &outside[mine - spilled]) = key;
    }

    BESRA_DEVICE void flush(const besra_nms_job &job, int image) {
        unsigned stored = min(count, capacity);
        uint64_t *to = stored ? claim(job, image, stored) : nullptr;
        for (unsigned i = lane_id(); i < stored; i += 32) to[i] = keys[i];
    }
};

/* A box of distributions over bins, by the whole warp: 8 lanes for each side. */
BESRA_DEVICE besra_box corners_from_bins(besra_level_row row) {
    const besra_level *level = row.level;
    int bins = level->form.bins, side = lane_id() / 8;
    float largest = -INFINITY, sum = 0, total = 0;
    for (int bin = lane_id() % 8; bin < bins; bin += 8)
        largest = fmaxf(largest, besra_level_field(row, side * bins + bin));
    for (int step = 4; step; step /= 2)
        largest = fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, step));
    for (int bin = lane_id() % 8; bin < bins; bin += 8) {
        float share = __expf(besra_level_field(row, side * bins + bin) - largest);
        sum += share, total += bin * share;
    }
    for (int step = 4; step; step /= 2)
        sum += __shfl_xor_sync(WHOLE_WARP, sum, step),
            total += __shfl_xor_sync(WHOLE_WARP, total, step);
    float point = (side % 2 ? row.cell / level->columns : row.cell % level->columns) + 0.5f +
                  level->form.point_shift;
    float edge = (side < 2 ? point - total / sum : point + total / sum) *
                 (side % 2 ? level->cell_height : level->cell_width);
    return {__shfl_sync(WHOLE_WARP, edge, 0), __shfl_sync(WHOLE_WARP, edge, 8),
            __shfl_sync(WHOLE_WARP, edge, 16), __shfl_sync(WHOLE_WARP, edge, 24)};
}

BESRA_DEVICE void decode_row(const besra_select_job &p, KeyStore &store, besra_threshold threshold,
                             besra_level_row row, float objectness) {
    const besra_nms_job &job = p.nms;
    besra_level_scorer scorer = besra_level_scorer_for(row, objectness);
    int first_pair = besra_level_row_number(row) * job.class_count;
    bool any_passed = false;
    auto offer = [&](bool is_real, int class_id, float score) {
        bool passes = is_real && besra_passes(threshold, score) && besra_select_wants(&p, class_id);
        unsigned passed = __ballot_sync(WHOLE_WARP, passes);
        if (passed) store.add(job, row.image, passed, besra_key(score, first_pair + class_id));
        any_passed |= passed != 0;
    };
    uint64_t best = 0;
    for (int first = 0; first < job.class_count; first += 32) {
        int class_id = first + lane_id();
        bool is_real = class_id < job.class_count;
        float score = is_real ? besra_level_score(row, scorer, class_id) : 0;
        if (!p.best_class)
            offer(is_real, class_id, score);
        else if (is_real)
            best = max(best, besra_key(score, class_id));
    }
    if (p.best_class) {
        for (int step = 16; step; step /= 2)
            best = max(best, __shfl_xor_sync(WHOLE_WARP, best, step));
        offer(lane_id() == 0, besra_key_pair(best), besra_key_score(best));
    }
    if (!any_passed) return;
    const besra_level_form &form = row.level->form;
    besra_box box = form.box == BESRA_YOLO_DISTANCES && form.bins > 1 ? corners_from_bins(row)
                                                                      : besra_level_corners(row);
    if (lane_id() == 0) besra_select_store_box(&p, row, box);
}

/* Whether this lane's share of a cell shows that it may have a candidate. */
BESRA_DEVICE bool screen_cell(const besra_select_job &p, besra_frame_thresholds thresholds,
                              besra_level_row row, Scan scan) {
    const besra_level *level = row.level;
    const besra_level_form &form = level->form;
    bool may_pass = false;
#pragma unroll 1
    for (row.anchor = scan.lane; row.anchor < form.anchor_count && form.objectness;
         row.anchor += scan.lanes)
        may_pass |= besra_level_may_pass(&form, besra_level_objectness(row), thresholds.score);
#pragma unroll 1
    for (int plane = 0; plane < (level->is_packed ? 1 : BESRA_PLANE_COUNT); plane++)
        scan.add_plane(row, plane, besra_level_runs(level, plane));
    if (scan.zero != 0) p.nms.tallies[row.image].not_finite = 1;
    return form.objectness ? may_pass : scan.largest >= besra_select_floor(&form, thresholds);
}

/* By the whole warp, with a lane for each anchor. */
BESRA_DEVICE void decode_cell(const besra_select_job &p, KeyStore &store,
                              besra_frame_thresholds thresholds, besra_level_row row) {
    const besra_level_form &form = row.level->form;
    besra_threshold threshold = besra_select_threshold(&p, thresholds);
    bool has_anchor = lane_id() < form.anchor_count;
    float objectness = has_anchor ? besra_level_objectness(row) : 0;
    unsigned anchors = __ballot_sync(
        WHOLE_WARP, has_anchor && besra_level_may_pass(&form, objectness, threshold.value));
    for (; anchors; anchors &= anchors - 1) {
        row.anchor = __ffs(anchors) - 1;
        decode_row(p, store, threshold, row, __shfl_sync(WHOLE_WARP, objectness, row.anchor));
    }
}

/* `cell` counts through all levels. */
BESRA_DEVICE besra_level_row find_cell(const besra_level *level, int image, int cell) {
    while (cell >= level->cell_count) cell -= level++->cell_count;
    return {level, image, cell, lane_id()};
}

/* After a kernel's wait, the L1 cache is empty too. Each line of these small tables would then be a
 * trip to L2, one after another. So the block copies them first, and changes its job to match. */
BESRA_DEVICE void copy_tables(besra_select_job &job, int image) {
    constexpr int most_levels = 8;
    __shared__ besra_level levels[most_levels];
    __shared__ besra_frame_job frame;
    auto copy = [](void *to, const void *from, int size) {
        for (int word = threadIdx.x; word < size / 4; word += BESRA_CUDA_BLOCK)
            static_cast<int *>(to)[word] = static_cast<const int *>(from)[word];
    };
    if (job.level_count <= most_levels) {
        copy(levels, job.levels, job.level_count * sizeof *levels);
        job.levels = levels;
    }
    copy(&frame, &job.frames[image], sizeof frame);
    job.frames = &frame - image;
    __syncthreads();
}

/* Each warp screens as many cells at once as the grid leaves it, and then decodes those that may
 * have candidates. */
BESRA_KERNEL(BESRA_CUDA_BLOCK, BESRA_DECODE_BLOCKS_PER_SM) decode_levels(besra_select_job p) {
    __shared__ KeyStore store;
    if (threadIdx.x == 0) store.count = 0;
    copy_tables(p, blockIdx.y);
    constexpr int warps = BESRA_CUDA_BLOCK / 32;
    int shift = 5; /* A cell has 1 << shift lanes. */
    while (gridDim.x * BESRA_CUDA_BLOCK >> shift < p.cell_count) shift--;
    /* A block's warps take its cells in turn, since those with candidates are neighbours. */
    int first_cell = (blockIdx.x * BESRA_CUDA_BLOCK >> shift) + threadIdx.x / 32;
    int image = blockIdx.y, cell = first_cell + (lane_id() >> shift) * warps;
    bool has_work = cell < p.cell_count && p.frames[image].data;
    besra_frame_thresholds thresholds = p.frames[image].thresholds;
    besra_level_row row = find_cell(p.levels, image, has_work ? cell : 0);
    await_earlier_kernels();
    Scan scan = {lane_id() % (1 << shift), 1 << shift};
    unsigned wanted = __ballot_sync(WHOLE_WARP, has_work && screen_cell(p, thresholds, row, scan));
    while (wanted) {
        int own = (__ffs(wanted) - 1) >> shift;
        wanted &= (uint64_t)WHOLE_WARP << ((own + 1) << shift);
        decode_cell(p, store, thresholds, find_cell(p.levels, image, first_cell + own * warps));
    }
    __syncthreads();
    if (threadIdx.x < 32) store.flush(p.nms, image);
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) gather_field(besra_gather_job p) {
    copy_tables(p.selected, blockIdx.y);
    await_earlier_kernels();
    besra_gather_items(&p, blockIdx.y, blockIdx.x * BESRA_CUDA_BLOCK + threadIdx.x,
                       gridDim.x * BESRA_CUDA_BLOCK);
}
