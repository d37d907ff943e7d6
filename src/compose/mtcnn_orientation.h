#ifndef BESRA_COMPOSE_MTCNN_ORIENTATION_H
#define BESRA_COMPOSE_MTCNN_ORIENTATION_H

#include "compose/mtcnn_stage.h"

/* Sets is_transposed, or fails if the weights do not show it. */
besra_status besra_mtcnn_find_orientation(besra_mtcnn_network *stage, int number,
                                          besra_error *error);

#endif
