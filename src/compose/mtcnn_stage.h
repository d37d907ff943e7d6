/* One of MTCNN's networks, which takes batches of views of a frame. */
#ifndef BESRA_COMPOSE_MTCNN_STAGE_H
#define BESRA_COMPOSE_MTCNN_STAGE_H

#include "engine/buffer.h"
#include "engine/network.h"
#include "import/mtcnn.h"
#include "post/stages.h"

/* P-Net slides a window over each level of the pyramid. Levels are cut into tiles of one size, so
 * that one batch holds them all, and no size of picture needs a network of its own. */
enum { BESRA_PNET_TILE = 64 };
enum { BESRA_PNET_TILE_CELLS = (BESRA_PNET_TILE - BESRA_PNET_WINDOW) / BESRA_PNET_STRIDE + 1 };

enum { BESRA_MTCNN_RAW_VERSION = 1 }; /* Of the stages that give raw tensors. */

typedef struct {
    besra_model model;       /* A view of the cascade's, which owns nothing. */
    besra_compiler compiler; /* Likewise, so that the stages share threads and arena. */
    besra_network *network;
    besra_cascade_network form;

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
    float pixel_side;            /* Of its pixels, in the picture's. */
} besra_mtcnn_tile;

/* Adds the region of a checked frame to the batch, which is not full. */
void besra_mtcnn_network_add(besra_mtcnn_network *stage, const besra_frame *frame,
                             besra_mtcnn_tile tile);
/* Empties it. What is returned lasts until more is added. */
besra_batch besra_mtcnn_network_take_batch(besra_mtcnn_network *stage);
/* Runs the batch to raw tensors, and empties it. */
besra_status besra_mtcnn_network_run(besra_mtcnn_network *stage, besra_error *error);
/* A number of the last such run: of the first cell of its first view. */
float besra_mtcnn_network_read(const besra_mtcnn_network *stage, int output, int channel);

#endif
