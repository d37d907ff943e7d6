/* A box's motion: a Kalman filter with a position and a velocity for each of the centre's x and y,
 * the width and the height. All noise is in proportion to the box, so its units do not matter. */
#ifndef BESRA_TRACK_KALMAN_H
#define BESRA_TRACK_KALMAN_H

#include "post/box.h"

enum { BESRA_AXIS_X, BESRA_AXIS_Y, BESRA_AXIS_WIDTH, BESRA_AXIS_HEIGHT, BESRA_AXIS_COUNT };

typedef struct {
    double value, velocity;
    double variance, covariance, velocity_variance;
} besra_kalman_axis;

typedef struct {
    besra_kalman_axis axes[BESRA_AXIS_COUNT];
} besra_kalman;

/* How far a video's objects stray from straight paths: a factor on each axis's process noise. It is
 * learnt from the filters' errors, so that one set of constants suits both cars and dancers. */
typedef struct {
    double factors[BESRA_AXIS_COUNT];
} besra_agility;

#define BESRA_USUAL_AGILITY ((besra_agility){{1, 1, 1, 1}})

/* Here and below a box is not empty, and its confidence is from 0 to 1. */
besra_kalman besra_kalman_start(besra_box box, double confidence);
void besra_kalman_predict(besra_kalman *filter, double seconds, const besra_agility *agility);
/* The transform is as besra_track_step.camera_motion. */
void besra_kalman_move(besra_kalman *filter, const float *transform);
/* The agility learns from the error, unless it is NULL. */
void besra_kalman_correct(besra_kalman *filter, besra_box box, double confidence,
                          besra_agility *agility);

besra_box besra_kalman_box(const besra_kalman *filter);
/* How far from that box, as a point of four coordinates, its detection may lie. */
float besra_kalman_reach(const besra_kalman *filter);
/* The log of the box's probability density, in units of the box's size and up to a constant. */
double besra_kalman_log_likelihood(const besra_kalman *filter, besra_box box, double confidence);

#endif
