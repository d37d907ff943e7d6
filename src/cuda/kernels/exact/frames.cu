/* From pixels to the network's input, and from a YOLO head to candidates. */
#include "cuda/kernels/pieces.cuh"
#include "cuda/post_params.h"

/* The grid's y axis is the image, here and below. A thread makes a short column of pixels. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) preprocess(const besra_preprocess_params p) {
    int image = blockIdx.y, top = blockIdx.x * blockDim.x + threadIdx.x;
    const besra_frame_job frame = p.frames[image];
    await_earlier_kernels();
    if (top == 0) p.tallies[image] = {};
    int x = take_remainder(top, p.width);
    top *= BESRA_PREPROCESS_LINES;
    if (top >= p.input.h) return;
    besra_colour colours[BESRA_PREPROCESS_LINES];
#pragma unroll
    for (int i = 0; i < BESRA_PREPROCESS_LINES; i++)
        colours[i] = besra_frame_input(&frame, &p.normaliser, x, min(top + i, p.input.h - 1));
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

template <class T> BESRA_DEVICE bool pieces_are_finite(const T *fields, int count) {
    bool finite = true;
    for (int first = lane_id() * Piece<T>::lanes; first < count; first += 32 * Piece<T>::lanes) {
        Piece<T> piece = Piece<T>::load(fields, first);
#pragma unroll
        for (int i = 0; i < Piece<T>::lanes; i++)
            finite &= first + i >= count || besra_is_finite(piece[i]);
    }
    return finite;
}

/* This lane's share of a cell's fields. */
BESRA_DEVICE bool cell_is_finite(besra_yolo_row row) {
    const besra_yolo_level *level = row.level;
    int count = level->form.anchor_count * besra_yolo_fields(&level->form),
        size = level->is_half ? 2 : 4;
    const char *fields = static_cast<const char *>(level->data) + row.start * size;
    if (level->field_stride == 1 && ((uintptr_t)fields | level->cell_stride * size) % 16 == 0)
        return level->is_half ? pieces_are_finite((const half *)fields, count)
                              : pieces_are_finite((const float *)fields, count);
    bool finite = true;
    for (int field = lane_id(); field < count; field += 32)
        finite &= besra_is_finite(besra_yolo_field(row, field));
    return finite;
}

BESRA_DEVICE void gather_row(const besra_gather_params &p, besra_yolo_row row, float objectness,
                             int image) {
    const besra_nms_job &job = p.job;
    besra_yolo_scorer scorer = besra_yolo_scorer_for(row, objectness);
    int number = besra_yolo_row_number(row);
    bool any_passed = false;
    for (int first = 0; first < job.class_count; first += 32) {
        int class_id = first + lane_id();
        bool wanted = class_id < job.class_count && (!p.class_wanted || p.class_wanted[class_id]);
        float score = wanted ? besra_yolo_score(row, scorer, class_id) : 0;
        bool passes = wanted && score > p.score_threshold;
        unsigned passed = __ballot_sync(WHOLE_WARP, passes), place = 0;
        if (!passed) continue;
        any_passed = true;
        if (lane_id() == 0) place = atomicAdd(&job.tallies[image].key_count, __popc(passed));
        place = __shfl_sync(WHOLE_WARP, place, 0) + __popc(passed & ((1u << lane_id()) - 1));
        if (passes)
            job.keys[(int64_t)image * job.key_capacity + place] =
                besra_key(score, number * job.class_count + class_id);
    }
    if (any_passed && lane_id() == 0)
        ((besra_box *)job.boxes)[(int64_t)image * job.box_count + number] =
            besra_frame_box(&p.frames[image], besra_yolo_corners(row));
}

/* A warp for each cell. */
BESRA_KERNEL(BESRA_CUDA_BLOCK) gather_yolo(const besra_gather_params p) {
    int image = blockIdx.y, cell = blockIdx.x * (BESRA_CUDA_BLOCK / 32) + threadIdx.x / 32;
    bool has_work = cell < p.cell_count && p.frames[image].data;
    const besra_yolo_level *level = p.levels;
    while (has_work && cell >= level->cell_count) cell -= level++->cell_count;
    bool has_anchor = lane_id() < level->form.anchor_count;
    besra_yolo_row first = besra_yolo_row_at(level, image, cell, 0);
    await_earlier_kernels();
    if (!has_work) return;

    float objectness =
        has_anchor ? besra_yolo_objectness(besra_yolo_row_at(level, image, cell, lane_id())) : 0;
    if (!cell_is_finite(first)) p.job.tallies[image].not_finite = 1;
    unsigned anchors = __ballot_sync(
        WHOLE_WARP, has_anchor && besra_yolo_may_pass(&level->form, objectness, p.score_threshold));
    for (; anchors; anchors &= anchors - 1) {
        int anchor = __ffs(anchors) - 1;
        gather_row(p, besra_yolo_row_at(level, image, cell, anchor),
                   __shfl_sync(WHOLE_WARP, objectness, anchor), image);
    }
}
