/* What the user says about a model: in the options, and in a settings file beside it. */
#ifndef BESRA_MODEL_SETTINGS_H
#define BESRA_MODEL_SETTINGS_H

#include "model/priors.h"

/* In the order of BESRA_INTERPOLATIONS. */
typedef int32_t besra_interpolation;
enum {
    BESRA_INTERPOLATION_DEFAULT,
    BESRA_INTERPOLATION_BILINEAR,
    BESRA_INTERPOLATION_AREA,
    BESRA_INTERPOLATION_ANTIALIASED,
    BESRA_INTERPOLATION_BICUBIC
};
#define BESRA_INTERPOLATIONS "bilinear|area|antialiased|bicubic"

/* Zero, or no numbers, leaves a setting to the model. */
typedef struct {
    const char *path; /* Of the file, if one was read. */
    const char *head, *names_path;
    bool has_names; /* The user gave class names, as a file or as text. */
    besra_task task;
    besra_resize resize;
    besra_channel_order channel_order;
    besra_interpolation interpolation;
    besra_numbers size, mean, std, pad, crop_fraction, conf, iou;
    besra_numbers priors, variances, anchors, camera, min_face;
} besra_settings;

/* The options win over the file. `model_path` is NULL for a model in memory. Files that are read
 * are added to the list, in whose region the settings lie. */
besra_status besra_settings_gather(besra_file_list *files, const char *model_path,
                                   const besra_model_options *options, besra_settings *settings,
                                   besra_error *error);

/* The text of the file at settings->path. */
besra_status besra_settings_parse(besra_file_list *files, char *text, besra_settings *settings,
                                  besra_error *error);

#endif
