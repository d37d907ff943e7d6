/* Finding out how a model takes its pixels, by trying the known ways on unlabelled pictures.
 * docs/preprocessing.md explains the evidence. */
#ifndef BESRA_KIT_PROBE_H
#define BESRA_KIT_PROBE_H

#include <besra/kit/files.h>
#include <besra/kit/picture.h>
#include <besra/kit/pipeline.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct besra_probe besra_probe; /* One thread at a time. */

typedef struct {
    uint32_t struct_size;
    uint32_t max_pictures; /* Taken evenly from the sources. Default 64. */
    /* What it says of the preprocessing is not tried, but taken as it is. Default NULL. */
    const besra_model_options *model;
    const besra_picture_options *picture; /* Default NULL. */
    const char *device;                   /* Default NULL: "auto". */
    const besra_observer *observer;       /* It hears of each source that cannot be used. */
    uint64_t threads;                     /* As for an engine. */
} besra_probe_options;

BESRA_API void besra_probe_options_init(besra_probe_options *options, size_t size);
/* Runs the model twice on each picture, for each of about twelve trials. It protects the sources
 * and the model in `files`, which may be NULL, and so may options. On failure *out is NULL. */
BESRA_API besra_status besra_probe_run(const char *model_path, besra_sources *sources,
                                       const besra_probe_options *options, besra_files *files,
                                       besra_probe **out, besra_error *error);
BESRA_API void besra_probe_destroy(besra_probe *probe); /* NULL is allowed. */

typedef int32_t besra_verdict;
enum {
    BESRA_VERDICT_CHOSEN,   /* Every other trial is ruled out. */
    BESRA_VERDICT_POSSIBLE, /* The pictures do not rule it out. */
    BESRA_VERDICT_WORSE,    /* Another finds more, picture by picture. */
    BESRA_VERDICT_BROKEN    /* The network gives noise, or fails. */
};

/* One way of taking pixels, and how it fared. Its pointers live as long as the probe. */
typedef struct {
    besra_verdict verdict;
    besra_channel_order channel_order;
    float mean[3], std[3];
    /* The boxes that are found again in a mirrored and shifted picture, each counted by the product
     * of its two scores and their IoU; and that as a share of all boxes, counted alike. */
    double confirmed, agreement;
    /* The median standard deviation within a channel, over the first convolutions. Trained networks
     * have about 0.1 to 2. NaN if it cannot be measured. */
    double spread;
    const besra_picture *sheet; /* The first pictures, with their boxes. */
} besra_trial;

/* Its strings live as long as the probe. */
typedef struct {
    uint64_t pictures; /* That were used. */
    uint64_t repeated; /* Left out, because they look like another. */
    uint64_t failed;   /* Sources that could not be read, or are no picture files. */
    uint64_t trial_count;
    const char *doubt; /* Why no trial is chosen, and what would help; otherwise NULL. */
    /* The text of a settings file, if a trial is chosen and `resize` is known; otherwise NULL. */
    const char *settings;
    const char *settings_path; /* Where the model looks for that. */
    /* Pictures do not show it. It is from the options, the model or its family; or else
     * BESRA_RESIZE_DEFAULT. */
    besra_resize resize;
    uint32_t reserved;
} besra_probe_info;

BESRA_API void besra_probe_get_info(const besra_probe *probe, besra_probe_info *info, size_t size);
/* The trials are in the order of their verdicts, and then of what they confirmed. */
BESRA_API besra_status besra_probe_get_trial(const besra_probe *probe, size_t index,
                                             besra_trial *trial, size_t size, besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
