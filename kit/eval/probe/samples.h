/* The pictures that a probe uses. */
#ifndef KIT_EVAL_PROBE_SAMPLES_H
#define KIT_EVAL_PROBE_SAMPLES_H

#include <besra/kit/probe.h>

typedef struct {
    besra_picture *pictures;
    besra_picture *thumbnails;
    size_t count, repeated, failed;
} kit_samples;

/* Reads pictures from all over the list, and protects every file in it. Fails if none can be used.
 * Start from zeros, and free the samples either way. */
besra_status kit_samples_read(kit_samples *samples, besra_sources *sources,
                              const besra_probe_options *options, besra_files *files,
                              besra_error *error);
void kit_samples_free(kit_samples *samples);

#endif
