/* The steps between MTCNN's networks, shared by the CPU and the GPU. The arithmetic is that of
 * tensorrt_demos. Corners are inclusive, so a side is x2 - x1 + 1.
 *
 * A network sees a list of views, a batch at a time: P-Net the tiles of the pyramid, and the others
 * a crop for each candidate. After a batch, its faces are gathered. After the list's last batch
 * they go through NMS, and the survivors become the next network's list. Where the cascade stands
 * is kept on the device, so the host queues all three networks without knowing what they will find.
 * The steps of a network whose turn has not come do nothing. */
#ifndef BESRA_POST_CASCADE_H
#define BESRA_POST_CASCADE_H

#include "post/crop.h"
#include "post/level.h"

enum { BESRA_MTCNN_PNET, BESRA_MTCNN_RNET, BESRA_MTCNN_ONET, BESRA_MTCNN_STAGES };
/* A stage's outputs. Only O-Net has the last. */
enum { BESRA_MTCNN_LOGITS, BESRA_MTCNN_OFFSETS, BESRA_MTCNN_POINTS, BESRA_MTCNN_OUTPUTS };
enum { BESRA_MTCNN_LANDMARKS = 5, BESRA_PNET_WINDOW = 12, BESRA_PNET_STRIDE = 2 };

typedef struct {
    besra_detection detection;
    float points[BESRA_MTCNN_LANDMARKS][3]; /* x, y and a score. */
} besra_face;

typedef struct {
    int32_t stage; /* Whose turn it is; BESRA_MTCNN_STAGES at the end. */
    /* Of its list: the batch's first view, and their number. At the end, `count` is that of the
     * faces; or if it is above the face_capacity, the capacity that is needed. */
    int32_t first, count;
    uint32_t found; /* The faces that it has gathered. */
    uint32_t not_finite;
} besra_cascade_progress;

/* The host writes it at the start of a frame. */
typedef struct {
    besra_frame_job picture; /* All of it. */
    besra_box bounds;        /* The first and last pixels of the frame's region. */
    float least_scores[BESRA_MTCNN_STAGES];
    float most_shared; /* Of the smaller of two final boxes. */
    besra_cascade_progress progress;
} besra_cascade_state;

typedef struct {
    int32_t batch, side; /* Of its input. */
    int32_t cells_across;
    int32_t is_transposed; /* It was trained in MATLAB, whose pictures lie column by column. */
} besra_cascade_network;

typedef int32_t besra_cascade_step;
enum {
    BESRA_CASCADE_GATHER,    /* From a batch's outputs to boxes and keys. */
    BESRA_CASCADE_END_BATCH, /* Hands the keys to NMS, if that was the last. */
    BESRA_CASCADE_RELIST,    /* Hands what NMS has kept to the next NMS. */
    BESRA_CASCADE_PASS_ON    /* Describes the next batch of crops, or gives the faces. */
};

/* The arrays without a length have one item for each of P-Net's cells. */
typedef struct {
    besra_cascade_step step;
    int32_t stage;
    besra_cascade_network networks[BESRA_MTCNN_STAGES];
    besra_plane outputs[BESRA_MTCNN_OUTPUTS]; /* A cell is a column, and an anchor is a row. */
    besra_cascade_state *state;
    besra_cascade_progress *report; /* In host memory. */
    /* P-Net's batch. The box_scale of an axis is the level's pixel, in the picture's. */
    const besra_frame_job *tiles;
    besra_frame_job *crops; /* The batch of either other network. */
    besra_box *squares;     /* Their list. */
    besra_nms_job nms;      /* Its boxes are numbered as the cells or the squares are. */
    int32_t *marks;         /* First each cell's level; at last, whether a face is dropped. */
    int32_t face_capacity;
    besra_face *candidates; /* [face_capacity]: the points that O-Net gives for each square. */
    besra_face *faces;      /* [face_capacity], in host memory. */
} besra_cascade_job;

BESRA_INLINE int32_t besra_cascade_crop_capacity(const besra_cascade_job *job) {
    return BESRA_MAX(job->networks[BESRA_MTCNN_RNET].batch, job->networks[BESRA_MTCNN_ONET].batch);
}

/* On the host, one thread does all but the gathering. */
BESRA_INLINE void besra_cascade_barrier(void) {
#ifdef __CUDACC__
    __syncthreads();
#endif
}

BESRA_INLINE uint32_t besra_cascade_count(uint32_t *counter) {
#ifdef __CUDACC__
    return atomicAdd(counter, 1u);
#else
    return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
#endif
}

/* ---- Gathering */

typedef struct {
    int32_t view, x, y; /* The cell is an upright one. */
} besra_cascade_cell;

BESRA_INLINE float besra_cascade_read(const besra_cascade_job *job, int output,
                                      besra_cascade_cell cell, int32_t channel) {
    bool is_transposed = job->networks[job->stage].is_transposed;
    besra_level_row row = {.level = NULL,
                           .image = cell.view,
                           .cell = is_transposed ? cell.y : cell.x,
                           .anchor = is_transposed ? cell.x : cell.y};
    float value = besra_plane_read(&job->outputs[output], row, channel);
    if (!isfinite(value)) besra_cascade_count(&job->state->progress.not_finite);
    return value;
}

/* The offsets count in the box's sides. */
BESRA_INLINE besra_box besra_cascade_moved(const besra_cascade_job *job, besra_cascade_cell cell,
                                           besra_box box) {
    float width = box.x2 - box.x1 + 1;
    float height = box.y2 - box.y1 + 1;
    return besra_box_of(box.x1 + besra_cascade_read(job, BESRA_MTCNN_OFFSETS, cell, 0) * width,
                        box.y1 + besra_cascade_read(job, BESRA_MTCNN_OFFSETS, cell, 1) * height,
                        box.x2 + besra_cascade_read(job, BESRA_MTCNN_OFFSETS, cell, 2) * width,
                        box.y2 + besra_cascade_read(job, BESRA_MTCNN_OFFSETS, cell, 3) * height);
}

/* False if the cell's window passes the edge of its level. */
BESRA_INLINE bool besra_cascade_propose(const besra_cascade_job *job, besra_cascade_cell cell,
                                        int32_t number, besra_box *box) {
    besra_frame_job tile = job->tiles[cell.view];
    if (job->networks[BESRA_MTCNN_PNET].is_transposed) besra_frame_transpose(&tile);
    int32_t left = cell.x * BESRA_PNET_STRIDE - tile.x.start;
    int32_t top = cell.y * BESRA_PNET_STRIDE - tile.y.start;
    if (left + BESRA_PNET_WINDOW > tile.x.size || top + BESRA_PNET_WINDOW > tile.y.size)
        return false;
    besra_box window = besra_box_of((float)left, (float)top, (float)(left + BESRA_PNET_WINDOW - 1),
                                    (float)(top + BESRA_PNET_WINDOW - 1));
    window = besra_cascade_moved(job, cell, window);
    float x = (float)tile.x.region_start;
    float y = (float)tile.y.region_start;
    float scale = tile.x.box_scale;
    *box = besra_box_of(x + window.x1 * scale, y + window.y1 * scale, x + window.x2 * scale,
                        y + window.y2 * scale);
    job->marks[number] = tile.x.size; /* No two levels have one width. */
    return true;
}

BESRA_INLINE void besra_cascade_read_points(const besra_cascade_job *job, besra_cascade_cell cell,
                                            besra_box square, besra_face *face) {
    for (int32_t i = 0; i < BESRA_MTCNN_LANDMARKS; i++) {
        float x = besra_cascade_read(job, BESRA_MTCNN_POINTS, cell, i);
        float y = besra_cascade_read(job, BESRA_MTCNN_POINTS, cell, BESRA_MTCNN_LANDMARKS + i);
        face->points[i][0] = truncf(square.x1 + x * (square.x2 - square.x1));
        face->points[i][1] = truncf(square.y1 + y * (square.y2 - square.y1));
        face->points[i][2] = 1;
    }
}

BESRA_INLINE int32_t besra_cascade_cells_of_view(const besra_cascade_job *job) {
    return job->networks[job->stage].cells_across * job->networks[job->stage].cells_across;
}

/* The item is one cell of one view of the batch. */
BESRA_INLINE void besra_cascade_gather(const besra_cascade_job *job, int32_t item) {
    besra_cascade_progress *progress = &job->state->progress;
    const besra_cascade_network *network = &job->networks[job->stage];
    int32_t cells = besra_cascade_cells_of_view(job);
    besra_cascade_cell cell = {.view = item / cells,
                               .x = item % network->cells_across,
                               .y = item % cells / network->cells_across};
    if (progress->stage != job->stage || cell.view >= network->batch ||
        progress->first + cell.view >= progress->count)
        return;
    /* This is the softmax of the two logits. */
    float score = besra_sigmoid(besra_cascade_read(job, BESRA_MTCNN_LOGITS, cell, 1) -
                                besra_cascade_read(job, BESRA_MTCNN_LOGITS, cell, 0));
    if (!(score >= job->state->least_scores[job->stage])) return;
    int32_t number = progress->first * cells + item;
    besra_box box;
    if (job->stage != BESRA_MTCNN_PNET)
        box = besra_cascade_moved(job, cell, job->squares[number]);
    else if (!besra_cascade_propose(job, cell, number, &box))
        return;
    if (!(box.x1 <= box.x2 && box.y1 <= box.y2 && isfinite(box.x2 - box.x1 + box.y2 - box.y1)))
        return;
    if (job->stage == BESRA_MTCNN_ONET)
        besra_cascade_read_points(job, cell, job->squares[number], &job->candidates[number]);
    ((besra_box *)job->nms.boxes)[number] = box;
    job->nms.keys[besra_cascade_count(&progress->found)] = besra_key(score, (uint32_t)number);
}

/* ---- The other steps, which the threads of one block share */

typedef struct {
    int32_t index, count;
} besra_cascade_thread;

BESRA_INLINE void besra_cascade_end_batch(const besra_cascade_job *job) {
    besra_cascade_progress *progress = &job->state->progress;
    besra_nms_tally tally = {.key_count = 0};
    if (progress->stage == job->stage) {
        progress->first += job->networks[job->stage].batch;
        if (progress->first >= progress->count) tally.key_count = progress->found;
    }
    *job->nms.tallies = tally;
}

BESRA_INLINE void besra_cascade_relist(const besra_cascade_job *job, besra_cascade_thread thread) {
    int32_t count = job->nms.tallies->kept_count;
    for (int32_t i = thread.index; i < count; i += thread.count)
        job->nms.keys[i] = job->nms.kept[i].key;
    if (thread.index == 0) job->nms.tallies->key_count = (uint32_t)count;
}

BESRA_INLINE besra_box besra_cascade_kept_box(const besra_cascade_job *job, int32_t rank) {
    return ((const besra_box *)job->nms.boxes)[besra_key_pair(job->nms.kept[rank].key)];
}

/* To whole pixels within the bounds. */
BESRA_INLINE besra_box besra_cascade_clipped(besra_box box, besra_box bounds) {
    return besra_box_of(besra_clamp(truncf(box.x1), bounds.x1, bounds.x2),
                        besra_clamp(truncf(box.y1), bounds.y1, bounds.y2),
                        besra_clamp(truncf(box.x2), bounds.x1, bounds.x2),
                        besra_clamp(truncf(box.y2), bounds.y1, bounds.y2));
}

BESRA_INLINE besra_box besra_cascade_squared(besra_box box) {
    float width = box.x2 - box.x1 + 1;
    float height = box.y2 - box.y1 + 1;
    float side = BESRA_MAX(width, height);
    float left = box.x1 + (width - side) / 2;
    float top = box.y1 + (height - side) / 2;
    return besra_box_of(truncf(left), truncf(top), truncf(left + side - 1), truncf(top + side - 1));
}

BESRA_INLINE float besra_cascade_area(besra_box box) {
    return BESRA_MAX(box.x2 - box.x1 + 1, 0) * BESRA_MAX(box.y2 - box.y1 + 1, 0);
}

/* The last NMS goes by the intersection over the smaller of two boxes, which the general one has
 * only sorted. It compares all pairs, which costs far less than O-Net has for each face. */
BESRA_INLINE int32_t besra_cascade_give_faces(const besra_cascade_job *job, int32_t count,
                                              besra_cascade_thread thread) {
    const besra_cascade_state *state = job->state;
    int32_t *is_dropped = job->marks;
    for (int32_t i = thread.index; i < count; i += thread.count) is_dropped[i] = false;
    besra_cascade_barrier();
    int32_t face_count = 0;
    for (int32_t i = 0; i < count; i++) {
        if (is_dropped[i]) continue;
        besra_box box = besra_cascade_kept_box(job, i);
        for (int32_t later = i + 1 + thread.index; later < count; later += thread.count) {
            besra_box other = besra_cascade_kept_box(job, later);
            float smaller = BESRA_MIN(besra_cascade_area(box), besra_cascade_area(other));
            if (besra_cascade_area(besra_box_common(box, other)) > state->most_shared * smaller)
                is_dropped[later] = true;
        }
        if (thread.index == thread.count - 1) {
            uint64_t key = job->nms.kept[i].key;
            besra_face face = job->candidates[besra_key_pair(key)];
            besra_detection_set_box(&face.detection, besra_cascade_clipped(box, state->bounds));
            face.detection.score = besra_key_score(key);
            face.detection.class_id = 0;
            face.detection.index = (int32_t)besra_key_pair(key);
            job->faces[face_count] = face;
        }
        face_count++;
        besra_cascade_barrier();
    }
    return face_count;
}

/* From a list that has been through NMS to the next. */
BESRA_INLINE besra_cascade_progress besra_cascade_next_list(const besra_cascade_job *job,
                                                            besra_cascade_thread thread) {
    besra_cascade_progress next = {.stage = job->stage + 1,
                                   .first = 0,
                                   .count = job->nms.tallies->kept_count,
                                   .found = 0,
                                   .not_finite = job->state->progress.not_finite};
    if (job->stage == BESRA_MTCNN_ONET) {
        next.count = besra_cascade_give_faces(job, next.count, thread);
        return next;
    }
    if (next.count == 0 || (next.stage == BESRA_MTCNN_ONET && next.count > job->face_capacity))
        next.stage = BESRA_MTCNN_STAGES;
    for (int32_t i = thread.index; i < next.count; i += thread.count)
        job->squares[i] = besra_cascade_squared(
            besra_cascade_clipped(besra_cascade_kept_box(job, i), job->state->bounds));
    return next;
}

BESRA_INLINE void besra_cascade_describe_crops(const besra_cascade_job *job,
                                               besra_cascade_progress progress,
                                               besra_cascade_thread thread) {
    bool has_crops = progress.stage == BESRA_MTCNN_RNET || progress.stage == BESRA_MTCNN_ONET;
    const besra_cascade_network *network = &job->networks[has_crops ? progress.stage : 0];
    int32_t count = has_crops ? progress.count - progress.first : 0;
    /* A network may run before its turn, and must not then read an earlier frame's pixels. */
    for (int32_t view = thread.index; view < besra_cascade_crop_capacity(job);
         view += thread.count) {
        besra_frame_job crop = job->state->picture;
        if (view < count)
            crop = besra_frame_crop(&crop, job->squares[progress.first + view], network->side);
        else
            crop.data = NULL;
        if (network->is_transposed) besra_frame_transpose(&crop);
        job->crops[view] = crop;
    }
}

BESRA_INLINE void besra_cascade_pass_on(const besra_cascade_job *job, besra_cascade_thread thread) {
    besra_cascade_progress progress = job->state->progress;
    if (progress.stage != job->stage) return;
    if (progress.first >= progress.count) progress = besra_cascade_next_list(job, thread);
    besra_cascade_barrier();
    besra_cascade_describe_crops(job, progress, thread);
    if (thread.index == 0) *job->report = job->state->progress = progress;
}

BESRA_INLINE void besra_cascade_take_step(const besra_cascade_job *job,
                                          besra_cascade_thread thread) {
    if (job->step == BESRA_CASCADE_END_BATCH && thread.index == 0) besra_cascade_end_batch(job);
    if (job->step == BESRA_CASCADE_RELIST) besra_cascade_relist(job, thread);
    if (job->step == BESRA_CASCADE_PASS_ON) besra_cascade_pass_on(job, thread);
}

#endif
