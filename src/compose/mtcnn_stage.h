/* One of MTCNN's networks, which takes batches of views of a frame and gives raw tensors. */
#ifndef BESRA_COMPOSE_MTCNN_STAGE_H
#define BESRA_COMPOSE_MTCNN_STAGE_H

#include "engine/buffer.h"
#include "engine/network.h"
#include "import/mtcnn.h"
#include "post/stages.h"

/* P-Net slides a window over each level of the pyramid. Levels are cut into tiles of one size, so
 * that one batch holds them all, and no size of picture needs a network of its own. */
enum { BESRA_PNET_WINDOW = 12, BESRA_PNET_STRIDE = 2, BESRA_PNET_TILE = 64 };
enum { BESRA_PNET_TILE_CELLS = (BESRA_PNET_TILE - BESRA_PNET_WINDOW) / BESRA_PNET_STRIDE + 1 };

typedef struct {
    besra_model model;       /* A view of the cascade's, which owns nothing. */
    besra_compiler compiler; /* Likewise, so that the stages share threads and arena. */
    besra_network *network;
    int cells_across;   /* Of its outputs, which are square. */
    bool is_transposed; /* It was trained in MATLAB, whose pictures lie column by column. */
    bool is_not_finite; /* In any run since it was last cleared. */

    besra_frame *frames; /* The batch that is being filled. */
    besra_frame_job *jobs;
    int count;
    besra_resize_job resize;
    besra_stage only_stage;
    besra_growing_buffer results;
    besra_tensor outputs[BESRA_MTCNN_OUTPUTS];
} besra_mtcnn_network;

/* Fills a zeroed stage, which must not move. Release it whether this fails or not. */
besra_status besra_mtcnn_network_open(besra_mtcnn_network *stage, const besra_compiler *compiler,
                                      int number, besra_error *error);
void besra_mtcnn_network_release(besra_mtcnn_network *stage);

/* Where the input lies in a resized region. Zeros stand for the whole. */
typedef struct {
    int32_t x, y, width, height; /* The last two are the resized region's. */
} besra_mtcnn_tile;

/* Adds the region of a checked frame to the batch, which is not full. */
void besra_mtcnn_network_add(besra_mtcnn_network *stage, const besra_frame *frame,
                             besra_mtcnn_tile tile);
/* Runs the batch, and empties it. */
besra_status besra_mtcnn_network_run(besra_mtcnn_network *stage, besra_error *error);

static inline int besra_mtcnn_channels(int output) {
    if (output == BESRA_MTCNN_LOGITS) return 2;
    return output == BESRA_MTCNN_OFFSETS ? 4 : 2 * BESRA_MTCNN_LANDMARKS;
}

/* One number of the last run. The cell is an upright one, and 0, 0 for R-Net and O-Net. */
static inline float besra_mtcnn_network_read(const besra_mtcnn_network *stage, int output, int view,
                                             int channel, int x, int y) {
    int64_t side = stage->cells_across;
    int64_t cell = stage->is_transposed ? x * side + y : y * side + x;
    const float *numbers = stage->outputs[output].data;
    return numbers[((int64_t)view * besra_mtcnn_channels(output) + channel) * side * side + cell];
}

/* The logarithm of the odds of a face. Its sigmoid is the softmax of the two logits. */
static inline float besra_mtcnn_network_logit(const besra_mtcnn_network *stage, int view, int x,
                                              int y) {
    return besra_mtcnn_network_read(stage, BESRA_MTCNN_LOGITS, view, 1, x, y) -
           besra_mtcnn_network_read(stage, BESRA_MTCNN_LOGITS, view, 0, x, y);
}

#endif
