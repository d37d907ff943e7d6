/* From pixels to the network's input, and from a YOLO head to candidates. */
#include "cuda/kernels/pieces.cuh"
#include "cuda/post_params.h"

/* The grid's y axis is the image, here and below. A thread makes a short column of pixels. */
template <bool AVERAGES> BESRA_DEVICE void make_input(const besra_preprocess_params &p) {
    int image = blockIdx.y, top = blockIdx.x * blockDim.x + threadIdx.x;
    const besra_frame_job frame = p.frames[image];
    await_earlier_kernels();
    if (top == 0) p.tallies[image] = {};
    int x = take_remainder(top, p.width);
    top *= BESRA_PREPROCESS_LINES;
    if (top >= p.input.h) return;
    besra_colour colours[BESRA_PREPROCESS_LINES];
    besra_normaliser normaliser = p.normaliser;
    normaliser.averages = AVERAGES;
#pragma unroll
    for (int i = 0; i < BESRA_PREPROCESS_LINES; i++)
        colours[i] = besra_frame_input(&frame, &normaliser, x, min(top + i, p.input.h - 1));
#pragma unroll
    for (int i = 0; i < BESRA_PREPROCESS_LINES; i++) {
        float values[4] = {colours[i].r, colours[i].g, colours[i].b, 0};
        unsigned offset = cell_offset(p.input, image, min(top + i, p.input.h - 1), x);
        if (p.is_half)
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
    float zero = 0, largest = -INFINITY;

    BESRA_DEVICE void add(float field) {
        zero = fmaf(field, 0, zero), largest = fmaxf(largest, field);
    }

    template <class T> BESRA_DEVICE void add_run(const T *fields, int count, int stride) {
        constexpr int lanes = Piece<T>::lanes;
        int whole = stride == 1 && (uintptr_t)fields % 16 == 0 ? count / lanes * lanes : 0;
        if (whole + lane_id() < count) {
#pragma unroll 4
            for (int field = whole + lane_id(); field < count; field += 32)
                add(fields[(int64_t)field * stride]);
        }
#pragma unroll 2
        for (int first = lane_id() * lanes; first < whole; first += 32 * lanes) {
            Piece<T> piece = Piece<T>::load(fields, first);
#pragma unroll
            for (int i = 0; i < lanes; i++) add(piece[i]);
        }
    }

    /* Leaves the largest of this plane alone. */
    BESRA_DEVICE void add_plane(besra_yolo_row row, int which, besra_plane_runs runs) {
        const besra_plane &plane = row.level->planes[which];
        largest = -INFINITY;
#pragma unroll 1
        for (row.anchor = 0; row.anchor < runs.count; row.anchor++) {
            int64_t start = besra_yolo_start(row, which);
            if (plane.is_half)
                add_run(static_cast<const half *>(plane.data) + start, runs.length,
                        plane.field_stride);
            else
                add_run(static_cast<const float *>(plane.data) + start, runs.length,
                        plane.field_stride);
        }
    }
};

BESRA_DEVICE void gather_row(const besra_gather_params &p, besra_yolo_row row, float objectness) {
    const besra_nms_job &job = p.job;
    besra_yolo_scorer scorer = besra_yolo_scorer_for(row, objectness);
    int number = besra_yolo_row_number(row), first = 0, end = job.class_count;
    if (p.picker.best_class) {
        uint64_t best = besra_yolo_best_class(row, scorer, lane_id(), 32);
        for (int step = 16; step; step /= 2)
            best = max(best, __shfl_xor_sync(WHOLE_WARP, best, step));
        first = besra_key_pair(best), end = first + 1;
    }
    bool any_passed = false;
    for (; first < end; first += 32) {
        int class_id = first + lane_id();
        bool wanted = class_id < end && (!p.picker.class_wanted || p.picker.class_wanted[class_id]);
        float score = wanted ? besra_yolo_score(row, scorer, class_id) : 0;
        bool passes = wanted && besra_passes(p.picker.threshold, score);
        unsigned passed = __ballot_sync(WHOLE_WARP, passes), place = 0;
        if (!passed) continue;
        any_passed = true;
        if (lane_id() == 0) place = atomicAdd(&job.tallies[row.image].key_count, __popc(passed));
        place = __shfl_sync(WHOLE_WARP, place, 0) + __popc(passed & ((1u << lane_id()) - 1));
        if (passes)
            job.keys[(int64_t)row.image * job.key_capacity + place] =
                besra_key(score, number * job.class_count + class_id);
    }
    if (any_passed && lane_id() == 0)
        ((besra_box *)job.boxes)[(int64_t)row.image * job.box_count + number] =
            besra_frame_candidate(&p.frames[row.image], besra_yolo_corners(row));
}

/* A warp for each cell. Turing holds only four such blocks. */
BESRA_KERNEL(BESRA_CUDA_BLOCK, __CUDA_ARCH__ == 750 ? 4 : 6)
gather_yolo(const __grid_constant__ besra_gather_params p) {
    int image = blockIdx.y, cell = blockIdx.x * (BESRA_CUDA_BLOCK / 32) + threadIdx.x / 32;
    bool has_work = cell < p.cell_count && p.frames[image].data;
    const besra_yolo_level *level = p.levels;
    while (has_work && cell >= level->cell_count) cell -= level++->cell_count;
    bool has_anchor = lane_id() < level->form.anchor_count;
    int planes = level->is_packed ? 1 : BESRA_PLANE_COUNT;
    besra_yolo_row row = {level, image, cell, lane_id()};
    await_earlier_kernels();
    if (!has_work) return;

    float objectness = has_anchor ? besra_yolo_objectness(row) : 0;
    Scan scan;
#pragma unroll 1
    for (int plane = 0; plane < planes; plane++)
        scan.add_plane(row, plane, besra_yolo_runs(level, plane));
    if (scan.zero != 0) p.job.tallies[image].not_finite = 1;
    if (!level->form.objectness &&
        !__any_sync(WHOLE_WARP, scan.largest >= besra_picker_floor(&p.picker, &level->form)))
        return;
    unsigned anchors =
        __ballot_sync(WHOLE_WARP, has_anchor && besra_yolo_may_pass(&level->form, objectness,
                                                                    p.picker.threshold.value));
    for (; anchors; anchors &= anchors - 1) {
        row.anchor = __ffs(anchors) - 1;
        gather_row(p, row, __shfl_sync(WHOLE_WARP, objectness, row.anchor));
    }
}
