/* CenterNet's 3D boxes (Zhou et al., Objects as Points, 2019), shared by the CPU and the GPU. The
 * camera's x is to the right, y down and z ahead, as in KITTI. */
#ifndef BESRA_POST_BOX_3D_H
#define BESRA_POST_BOX_3D_H

#include "post/math.h"

typedef struct {
    float p[3][4]; /* The projection matrix. */
} besra_camera;

/* A row of the head. Each of the two bins of rotation has two logits, a sine and a cosine. */
typedef struct {
    float depth, rotation[8], height, width, length;
} besra_raw_3d;

typedef struct {
    float height, width, length;
    float x, y, z; /* Of the bottom face's centre. */
    float yaw;
} besra_box_3d;

#define BESRA_KITTI_FOCAL_LENGTH 707.0493f
#define BESRA_NEAREST_DEPTH 0.1f /* A corner behind the camera has no place in the picture. */
enum { BESRA_CUBOID_CORNERS = 8 };

BESRA_INLINE besra_camera besra_default_camera(float width, float height) {
    besra_camera camera = {.p = {{BESRA_KITTI_FOCAL_LENGTH, 0, width * 0.5f, 0},
                                 {0, BESRA_KITTI_FOCAL_LENGTH, height * 0.5f, 0},
                                 {0, 0, 1, 0}}};
    return camera;
}

/* The object's heading relative to the ray that meets it. */
BESRA_INLINE float besra_observation_angle(const float *rotation) {
    if (rotation[1] > rotation[5]) return besra_atan2(rotation[2], rotation[3]) - BESRA_PI / 2;
    return besra_atan2(rotation[6], rotation[7]) + BESRA_PI / 2;
}

/* (u, v) is the object's centre in the picture. */
BESRA_INLINE besra_box_3d besra_decode_box_3d(const besra_camera *camera, const besra_raw_3d *raw,
                                              float u, float v) {
    const float(*p)[4] = camera->p;
    float depth = besra_exp(-raw->depth); /* That is 1 / sigmoid - 1. */
    float z = depth - p[2][3];
    float yaw = besra_observation_angle(raw->rotation) + besra_atan2(u - p[0][2], p[0][0]);
    if (yaw > BESRA_PI) yaw -= 2 * BESRA_PI;
    if (yaw < -BESRA_PI) yaw += 2 * BESRA_PI;
    besra_box_3d box = {.height = raw->height,
                        .width = raw->width,
                        .length = raw->length,
                        .x = (u * depth - p[0][3] - p[0][2] * z) / p[0][0],
                        .y = (v * depth - p[1][3] - p[1][2] * z) / p[1][1] + raw->height * 0.5f,
                        .z = z,
                        .yaw = yaw};
    return box;
}

/* Writes x and y in the picture. The corners' order is that of BESRA_FIELD_CORNERS_3D. */
BESRA_INLINE void besra_project_corner(const besra_camera *camera, besra_box_3d box, int corner,
                                       float *point) {
    int around = corner % 4;
    float ahead = (around < 2 ? 0.5f : -0.5f) * box.length;
    float aside = (around == 0 || around == 3 ? 0.5f : -0.5f) * box.width;
    besra_direction heading = besra_direction_of(box.yaw);
    float x = box.x + heading.cos * ahead + heading.sin * aside;
    float y = corner < 4 ? box.y : box.y - box.height;
    float z = box.z - heading.sin * ahead + heading.cos * aside;
    z = BESRA_MAX(z, BESRA_NEAREST_DEPTH);
    float projected[3];
    for (int i = 0; i < 3; i++) {
        const float *p = camera->p[i];
        projected[i] = p[0] * x + p[1] * y + p[2] * z + p[3];
    }
    point[0] = projected[0] / projected[2];
    point[1] = projected[1] / projected[2];
}

#endif
