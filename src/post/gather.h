/* The stage from the planes of one field to its rows, for the kept detections only. */
#ifndef BESRA_POST_GATHER_H
#define BESRA_POST_GATHER_H

#include "post/box_3d.h"
#include "post/stages.h"

enum {
    BESRA_KEYPOINT_VALUES = 3, /* x, y and score */
    BESRA_ORIENTED_VALUES = 5,
    BESRA_BOX_3D_VALUES = 7,
    BESRA_CORNER_VALUES = 2,
    BESRA_MOTION_VALUES = 6,
    BESRA_MOST_ITEM_VALUES = BESRA_BOX_3D_VALUES
};

/* How a plane holds keypoints. */
typedef struct {
    int32_t width;        /* A keypoint's values in the plane. */
    int32_t is_decoded;   /* In the boxes' units. */
    float cells_per_unit; /* Otherwise they are offsets from a point in the row's cell, */
    float shift;          /* which is this far from its corner. */
    int32_t has_logits;   /* In place of probabilities. */
} besra_keypoint_code;

/* An item is a keypoint, a cuboid's corner, or else a whole row. */
typedef struct {
    besra_select_job selected;
    const besra_plane *planes; /* One for each level. */
    besra_field field;
    int32_t item_count; /* In a row. */
    int32_t item_values;
    besra_keypoint_code keypoints;
    besra_camera camera; /* All zero for the default one. */
    /* For CenterTrack: where a row's motion starts, after the offset of a 3D centre. Otherwise 0.
     */
    int32_t motion_field;
    float *rows; /* [batch, max_kept, item_count, item_values] */
} besra_gather_job;

BESRA_INLINE float besra_gather_read(const besra_gather_job *job, besra_level_row row,
                                     int32_t field) {
    return besra_plane_read(&job->planes[row.level - job->selected.levels], row, field);
}

BESRA_INLINE void besra_gather_keypoint(const besra_gather_job *job, besra_level_row row,
                                        int32_t item, float *values) {
    const besra_level *level = row.level;
    const besra_keypoint_code *code = &job->keypoints;
    const besra_frame_job *frame = &job->selected.frames[row.image];
    int32_t first = item * code->width;
    float x = besra_gather_read(job, row, first);
    float y = besra_gather_read(job, row, first + 1);
    if (!code->is_decoded) {
        int32_t grid_column = row.cell % level->columns;
        int32_t grid_row = row.cell / level->columns;
        x = (x * code->cells_per_unit + ((float)grid_column + code->shift)) * level->cell_width;
        y = (y * code->cells_per_unit + ((float)grid_row + code->shift)) * level->cell_height;
    }
    values[0] = besra_frame_point(&frame->x, x);
    values[1] = besra_frame_point(&frame->y, y);
    values[2] = code->width > 2 ? besra_gather_read(job, row, first + 2) : 1;
    if (code->has_logits) values[2] = besra_sigmoid(values[2]);
}

/* The box in the picture's pixels, not clipped. */
BESRA_INLINE besra_oriented_box besra_gather_placed(const besra_gather_job *job,
                                                    besra_kept_row kept, float angle) {
    const besra_frame_job *frame = &job->selected.frames[kept.row.image];
    besra_oriented_box box = besra_box_turned(kept.box, angle);
    box.x = besra_frame_point(&frame->x, box.x);
    box.y = besra_frame_point(&frame->y, box.y);
    return besra_oriented_scaled(box, frame->x.box_scale * (float)frame->x.source_size,
                                 frame->y.box_scale * (float)frame->y.source_size);
}

/* It also makes the detection's box enclose the oriented one. */
BESRA_INLINE void besra_gather_oriented(const besra_gather_job *job, besra_kept_row kept,
                                        float *values) {
    const besra_frame_job *frame = &job->selected.frames[kept.row.image];
    besra_oriented_box box = besra_gather_placed(job, kept, besra_gather_read(job, kept.row, 0));
    memcpy(values, &box, sizeof box);
    besra_box around = besra_enclosing_box(box);
    besra_detection *detection = &job->selected.detections[kept.place];
    detection->x1 = besra_frame_clip(&frame->x, around.x1);
    detection->y1 = besra_frame_clip(&frame->y, around.y1);
    detection->x2 = besra_frame_clip(&frame->x, around.x2);
    detection->y2 = besra_frame_clip(&frame->y, around.y2);
}

/* Two fields that count in cells, as a distance in the picture's pixels. */
BESRA_INLINE void besra_gather_shift(const besra_gather_job *job, besra_level_row row,
                                     int32_t field, float *shift) {
    const besra_frame_job *frame = &job->selected.frames[row.image];
    shift[0] = besra_gather_read(job, row, field) * row.level->cell_width * frame->x.box_scale *
               (float)frame->x.source_size;
    shift[1] = besra_gather_read(job, row, field + 1) * row.level->cell_height *
               frame->y.box_scale * (float)frame->y.source_size;
}

BESRA_INLINE void besra_gather_motion(const besra_gather_job *job, besra_kept_row kept,
                                      float *values) {
    const besra_frame_job *frame = &job->selected.frames[kept.row.image];
    const besra_level *level = kept.row.level;
    int32_t grid_column = kept.row.cell % level->columns;
    int32_t grid_row = kept.row.cell / level->columns;
    float shift[2];
    besra_gather_shift(job, kept.row, job->motion_field, shift);
    besra_oriented_box placed = besra_gather_placed(job, kept, 0);
    values[0] = besra_frame_point(&frame->x, (float)grid_column * level->cell_width);
    values[1] = besra_frame_point(&frame->y, (float)grid_row * level->cell_height);
    values[2] = values[0] + shift[0];
    values[3] = values[1] + shift[1];
    values[4] = placed.width;
    values[5] = placed.height;
}

BESRA_INLINE void besra_gather_3d(const besra_gather_job *job, besra_kept_row kept, int32_t item,
                                  float *values) {
    const besra_frame_job *frame = &job->selected.frames[kept.row.image];
    besra_camera camera = job->camera;
    if (camera.p[0][0] == 0)
        camera = besra_default_camera((float)frame->x.picture_size, (float)frame->y.picture_size);
    float fields[sizeof(besra_raw_3d) / sizeof(float)];
    for (int32_t i = 0; i < (int32_t)BESRA_COUNT(fields); i++)
        fields[i] = besra_gather_read(job, kept.row, i);
    besra_raw_3d raw;
    memcpy(&raw, fields, sizeof raw);
    besra_oriented_box placed = besra_gather_placed(job, kept, 0);
    float shift[2] = {0, 0};
    if (job->motion_field) besra_gather_shift(job, kept.row, (int32_t)BESRA_COUNT(fields), shift);
    besra_box_3d box = besra_decode_box_3d(&camera, &raw, placed.x + shift[0], placed.y + shift[1]);
    if (job->field == BESRA_FIELD_CORNERS_3D)
        besra_project_corner(&camera, box, item, values);
    else
        memcpy(values, &box, sizeof box);
}

/* Gathers the items first, first + stride, ... of an image's kept rows. */
BESRA_INLINE void besra_gather_items(const besra_gather_job *job, int image, int64_t first,
                                     int64_t stride) {
    const besra_select_job *selected = &job->selected;
    int64_t count = (int64_t)selected->nms.tallies[image].kept_count * job->item_count;
    for (int64_t at = first; at < count; at += stride) {
        besra_kept_row kept = besra_select_kept_row(selected, image, at / job->item_count);
        int32_t item = (int32_t)(at % job->item_count);
        float values[BESRA_MOST_ITEM_VALUES] = {0};
        if (job->field == BESRA_FIELD_KEYPOINTS)
            besra_gather_keypoint(job, kept.row, item, values);
        else if (job->field == BESRA_FIELD_ORIENTED_BOXES)
            besra_gather_oriented(job, kept, values);
        else if (job->field == BESRA_FIELD_MOTIONS)
            besra_gather_motion(job, kept, values);
        else
            besra_gather_3d(job, kept, item, values);
        float *to = job->rows + (kept.place * job->item_count + item) * job->item_values;
        for (int i = 0; i < job->item_values; i++) {
            to[i] = values[i];
            if (!besra_is_finite(values[i])) selected->reports[image].not_finite = 1;
        }
    }
}

#endif
