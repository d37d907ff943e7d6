/* An engine's networks: its first, and for a model whose input follows each picture's shape, one
 * for each of the latest shapes. An engine that shrinks its batches has one for each batch size. */
#ifndef BESRA_ENGINE_SHAPES_H
#define BESRA_ENGINE_SHAPES_H

#include "engine/geometry.h"

enum { BESRA_MOST_SHAPES = 128 }; /* More than an engine's slots, each of which holds one. */

typedef struct {
    besra_network *first;
    bool has_several_networks;
    besra_network *recent[BESRA_MOST_SHAPES]; /* The most recently used first. */
    int recent_count;
} besra_shapes;

/* Fills zeroed shapes. Release them whether this fails or not. */
besra_status besra_shapes_open(besra_shapes *shapes, const besra_compiler *compiler,
                               const besra_engine_options *options, besra_error *error);
void besra_shapes_release(besra_shapes *shapes);
/* For a source of this size. */
besra_input_size besra_shapes_size_for(const besra_shapes *shapes, uint32_t width, uint32_t height);
/* A network for the first *taken of these checked frames, which is at least one. It lasts until the
 * next call, or for as long as it has users. */
besra_status besra_shapes_choose(besra_shapes *shapes, const besra_frame *frames, int count,
                                 besra_network **network, int *taken, besra_error *error);

#endif
