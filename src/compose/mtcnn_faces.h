/* The faces that pass from one of MTCNN's stages to the next. Their corners are inclusive, so a
 * side is x2 - x1 + 1. */
#ifndef BESRA_COMPOSE_MTCNN_FACES_H
#define BESRA_COMPOSE_MTCNN_FACES_H

#include "import/mtcnn.h"
#include "post/box.h"

typedef struct {
    besra_box box;
    float score;
    int32_t index;
    float points[BESRA_MTCNN_LANDMARKS][3]; /* x, y and a score. */
} besra_face;

/* A zeroed one is empty. */
typedef struct {
    besra_face *at;
    size_t count, capacity;
} besra_faces;

besra_status besra_faces_add(besra_faces *faces, const besra_face *face, besra_error *error);
void besra_faces_release(besra_faces *faces);

/* NMS of the faces from `first` on, which it leaves by falling score. */
besra_status besra_faces_suppress(besra_faces *faces, size_t first, float iou, besra_error *error);
/* The same for all, by their intersection over the smaller of two. */
void besra_faces_suppress_inner(besra_faces *faces, float threshold);
/* To whole pixels within the bounds. */
void besra_faces_clip(besra_faces *faces, besra_box bounds);

#endif
