#include "track/kalman.h"

/* Standard deviations, in box sizes. Those of the process grow with the root of the seconds. */
#define CENTRE_ERROR 0.03
#define SIDE_ERROR 0.05
#define DRIFT 0.05
#define ACCELERATION 0.75
#define FIRST_SPEED 2.0

/* A box does not go on growing: the velocity of its sides decays in this time. */
#define GROWTH_SECONDS 0.25
/* Errors follow Student's t. Its heavy tails allow for an edge that jumps, as when an arm is raised
 * or the legs are hidden. */
#define DEGREES_OF_FREEDOM 2.0
/* The share of an unexpected error that is taken for such a jump, and so not for a velocity. */
#define JUMP_SHARE 0.1
#define LEARNING_RATE 0.01
#define AGILITY_RANGE 30.0
#define REACH_DEVIATIONS 4.0
#define MOST_SHRINKING 0.5 /* Of a side, in one prediction. */

static double square(double x) { return x * x; }

static bool is_side(int axis) { return axis >= BESRA_AXIS_WIDTH; }

static double area_of(const besra_kalman *filter) {
    return filter->axes[BESRA_AXIS_WIDTH].value * filter->axes[BESRA_AXIS_HEIGHT].value;
}

static void measure(besra_box box, double *values) {
    values[BESRA_AXIS_X] = ((double)box.x1 + box.x2) / 2;
    values[BESRA_AXIS_Y] = ((double)box.y1 + box.y2) / 2;
    values[BESRA_AXIS_WIDTH] = (double)box.x2 - box.x1;
    values[BESRA_AXIS_HEIGHT] = (double)box.y2 - box.y1;
}

/* The weakest boxes are twice as far off as the strongest. */
static double measurement_variance(int axis, double area, double confidence) {
    return area * square((is_side(axis) ? SIDE_ERROR : CENTRE_ERROR) * (2 - confidence));
}

besra_kalman besra_kalman_start(besra_box box, double confidence) {
    double values[BESRA_AXIS_COUNT];
    measure(box, values);
    double area = values[BESRA_AXIS_WIDTH] * values[BESRA_AXIS_HEIGHT];
    besra_kalman filter;
    for (int i = 0; i < BESRA_AXIS_COUNT; i++)
        filter.axes[i] = (besra_kalman_axis){
            .value = values[i],
            .variance = measurement_variance(i, area, confidence),
            .velocity_variance = area * square(is_side(i) ? ACCELERATION : FIRST_SPEED)};
    return filter;
}

/* The velocity acts for `travel` seconds, and `kept` of it remains. */
static void predict_axis(besra_kalman_axis *axis, double seconds, double travel, double kept,
                         double noise) {
    double drift = noise * square(DRIFT);
    double acceleration = noise * square(ACCELERATION);
    axis->value += travel * axis->velocity;
    axis->velocity *= kept;
    axis->variance += 2 * travel * axis->covariance + square(travel) * axis->velocity_variance;
    axis->variance += seconds * (drift + acceleration * square(travel) / 3);
    axis->covariance = kept * (axis->covariance + travel * axis->velocity_variance);
    axis->covariance += acceleration * square(travel) / 2;
    axis->velocity_variance *= square(kept);
    axis->velocity_variance += acceleration * travel * (1 + kept) / 2;
}

void besra_kalman_predict(besra_kalman *filter, double seconds, const besra_agility *agility) {
    double area = area_of(filter);
    double kept = exp(-seconds / GROWTH_SECONDS);
    for (int i = 0; i < BESRA_AXIS_COUNT; i++) {
        besra_kalman_axis *axis = &filter->axes[i];
        double noise = area * agility->factors[i];
        if (is_side(i)) {
            double least = axis->value * MOST_SHRINKING;
            predict_axis(axis, seconds, (1 - kept) * GROWTH_SECONDS, kept, noise);
            axis->value = BESRA_MAX(axis->value, least);
        } else {
            predict_axis(axis, seconds, seconds, 1, noise);
        }
    }
}

void besra_kalman_move(besra_kalman *filter, const float *transform) {
    const float *t = transform;
    besra_kalman_axis x = filter->axes[BESRA_AXIS_X];
    besra_kalman_axis y = filter->axes[BESRA_AXIS_Y];
    const double scales[] = {hypotf(t[0], t[3]), hypotf(t[1], t[4])};
    for (int i = 0; i < BESRA_AXIS_COUNT; i++) {
        besra_kalman_axis *axis = &filter->axes[i];
        double scale = scales[i % 2];
        if (is_side(i)) {
            axis->value *= scale;
            axis->velocity *= scale;
        } else {
            const float *row = i == BESRA_AXIS_X ? t : t + 3;
            axis->value = row[0] * x.value + row[1] * y.value + row[2];
            axis->velocity = row[0] * x.velocity + row[1] * y.velocity;
        }
        axis->variance *= square(scale);
        axis->covariance *= square(scale);
        axis->velocity_variance *= square(scale);
    }
}

/* `surprise` is the squared error over its variance. Weighted as Student's t, its mean is 1. */
static void learn(double *factor, double surprise) {
    double weighted = surprise * (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + surprise);
    *factor *= 1 + LEARNING_RATE * (weighted - 1);
    *factor = BESRA_MIN(BESRA_MAX(*factor, 1 / AGILITY_RANGE), AGILITY_RANGE);
}

void besra_kalman_correct(besra_kalman *filter, besra_box box, double confidence,
                          besra_agility *agility) {
    double values[BESRA_AXIS_COUNT];
    measure(box, values);
    double area = area_of(filter);
    for (int i = 0; i < BESRA_AXIS_COUNT; i++) {
        besra_kalman_axis *axis = &filter->axes[i];
        double error = values[i] - axis->value;
        double noise = measurement_variance(i, area, confidence);
        double expected = axis->variance + noise;
        if (agility) learn(&agility->factors[i], square(error) / expected);
        axis->variance += JUMP_SHARE * BESRA_MAX(square(error) - expected, 0);
        double gain = axis->variance / (axis->variance + noise);
        double velocity_gain = axis->covariance / (axis->variance + noise);
        axis->value += gain * error;
        axis->velocity += velocity_gain * error;
        axis->velocity_variance -= velocity_gain * axis->covariance;
        axis->covariance *= 1 - gain;
        axis->variance *= 1 - gain;
    }
}

besra_box besra_kalman_box(const besra_kalman *filter) {
    const besra_kalman_axis *axes = filter->axes;
    return besra_box_from_centre((float)axes[BESRA_AXIS_X].value, (float)axes[BESRA_AXIS_Y].value,
                                 (float)axes[BESRA_AXIS_WIDTH].value,
                                 (float)axes[BESRA_AXIS_HEIGHT].value);
}

float besra_kalman_reach(const besra_kalman *filter) {
    double deviation =
        sqrt(filter->axes[BESRA_AXIS_X].variance + filter->axes[BESRA_AXIS_Y].variance);
    return (float)(sqrt(area_of(filter)) + REACH_DEVIATIONS * deviation);
}

/* The four edges are judged, not the centre and the sides, since they go wrong one at a time. */
double besra_kalman_log_likelihood(const besra_kalman *filter, besra_box box, double confidence) {
    double values[BESRA_AXIS_COUNT], variances[BESRA_AXIS_COUNT];
    measure(box, values);
    double area = area_of(filter);
    double spread = 1, tails = 1;
    for (int i = 0; i < BESRA_AXIS_COUNT; i++) {
        variances[i] = filter->axes[i].variance + measurement_variance(i, area, confidence);
        spread *= variances[i] / area;
    }
    for (int centre = BESRA_AXIS_X; centre <= BESRA_AXIS_Y; centre++) {
        int side = centre + BESRA_AXIS_WIDTH;
        double shift = values[centre] - filter->axes[centre].value;
        double growth = (values[side] - filter->axes[side].value) / 2;
        double scale = DEGREES_OF_FREEDOM * (variances[centre] + variances[side] / 4);
        tails *= (1 + square(shift - growth) / scale) * (1 + square(shift + growth) / scale);
    }
    return -(log(spread) + (DEGREES_OF_FREEDOM + 1) * log(tails)) / 2;
}
