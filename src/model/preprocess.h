/* How a picture becomes the network's input, and the ways that are in common use. */
#ifndef BESRA_MODEL_PREPROCESS_H
#define BESRA_MODEL_PREPROCESS_H

#include <stdbool.h>

#include "model/settings.h"

#define BESRA_PAD_WITH_MEAN (-1.0f)

/* The kinds of resizing. Zero is the commonest. */
typedef enum {
    BESRA_SAMPLE_AS_OPENCV,     /* Half-pixel centres, and an 8-bit result. */
    BESRA_SAMPLE_AS_DARKNET,    /* Aligned corners; boxes come back by Darknet's rule too. */
    BESRA_SAMPLE_AS_PILLOW,     /* As OpenCV, but a picture that shrinks is averaged. */
    BESRA_SAMPLE_AS_TENSORFLOW, /* The first pixels are aligned, and the result is not rounded. */
    BESRA_SAMPLE_BY_AREA,       /* A picture that shrinks is averaged as by OpenCV's INTER_AREA. */
    BESRA_SAMPLE_BICUBIC,       /* Pillow's bicubic, which also averages. */
} besra_sampling;

/* How the training framework turned a picture into the network's input. */
typedef struct {
    besra_resize resize;
    besra_channel_order channel_order;
    float mean[3], std[3];
    float pad_value;
    besra_sampling sampling;
    /* If not 0, the input's size follows each picture's shape: the short side gets this length,
     * unless the long one would then pass its limit. */
    int short_side, long_side_limit;
    int size_divisor; /* If not 0, both of those sides are rounded down to a multiple of it. */
    /* In place of that, as in transformers' DPT: the side that needs less scaling gets the short
     * side's length, and both are rounded to the nearest multiple. */
    bool scales_least;
    /* In place of those, as in MMDetection and PaddleDetection: both sides are rounded to the
     * nearest pixel, and then padded at their ends to a multiple of this. */
    int padded_divisor;
    /* If not 0, a letterbox is padded only as far as a multiple of it: Ultralytics' smallest
     * rectangle. */
    int rectangle_stride;
    /* For a centre crop: how much of the resized short side is kept, such as 224 / 256. 0 is all.
     */
    float crop_fraction;
    bool floors_crop; /* An odd margin's extra pixel is cut at the end. torchvision alternates. */
    bool rounds_size; /* A letterboxed side is rounded to the nearest pixel, not down. */
} besra_preprocess;

/* The parts of a preprocessing, as bits. A model cannot detect until the first four are known. */
enum {
    BESRA_PREPROCESS_RESIZE = 1, /* With the crop fraction. */
    BESRA_PREPROCESS_CHANNELS = 2,
    BESRA_PREPROCESS_MEAN = 4,
    BESRA_PREPROCESS_STD = 8,
    BESRA_PREPROCESS_PAD = 16,
    BESRA_PREPROCESS_SAMPLING = 32,  /* With rounds_size. */
    BESRA_PREPROCESS_SIZE_RULE = 64, /* The short side, its limit and the divisor. */
    BESRA_PREPROCESS_NORMALISING = BESRA_PREPROCESS_MEAN | BESRA_PREPROCESS_STD,
    BESRA_PREPROCESS_NEEDED =
        BESRA_PREPROCESS_RESIZE | BESRA_PREPROCESS_CHANNELS | BESRA_PREPROCESS_NORMALISING,
    BESRA_PREPROCESS_ALL = 127
};

/* What came with a model. */
typedef struct {
    besra_preprocess rule;
    unsigned parts;     /* Those of the rule that are stated. */
    const char *source; /* The last thing that stated any, in words or as a path. */
} besra_stated_preprocess;

/* Takes some parts of a rule, in place of what was stated before. */
void besra_state_preprocess(besra_stated_preprocess *stated, const besra_preprocess *rule,
                            unsigned parts, const char *source);

typedef struct {
    const char *name, *users;
    besra_preprocess rule;
} besra_known_preprocess;

const besra_known_preprocess *besra_known_preprocess_at(size_t index); /* NULL past the last. */
const besra_known_preprocess *besra_known_preprocess_named(const char *name);

/* Joins the settings, what was stated, and the known variants of a family, in that order of rank.
 * `variants` are names between |, or NULL. Returns the needed parts that remain unknown. */
unsigned besra_resolve_preprocess(const besra_settings *settings, const char *variants,
                                  besra_stated_preprocess *stated);
/* What to give for the unknown parts, for each variant. NULL if out of memory. */
const char *besra_preprocess_advice(besra_region *region, const char *variants, besra_task task,
                                    unsigned unknown);
const char *besra_sampling_name(besra_sampling sampling);

/* The input for a picture of this size, by a rule with a short side. */
void besra_preprocess_size(const besra_preprocess *rule, int64_t source_width,
                           int64_t source_height, int *width, int *height);
/* The part of that which the picture fills, by a rule with a padded divisor. */
void besra_preprocess_unpadded_size(const besra_preprocess *rule, int64_t source_width,
                                    int64_t source_height, int *width, int *height);

#endif
