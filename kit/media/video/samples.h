/* A run of sound that grows at its end. */
#ifndef MEDIA_VIDEO_SAMPLES_H
#define MEDIA_VIDEO_SAMPLES_H

#include <besra/kit/video.h>
#include <stdbool.h>

enum { MEDIA_SOUND_CHANNELS = 2, MEDIA_SAMPLE_BYTES = MEDIA_SOUND_CHANNELS * sizeof(int16_t) };

/* A zeroed one is of a source without sound. */
typedef struct {
    bool has_sound;
    double time; /* Of the first sample. */
    int16_t *data;
    size_t count, capacity;
} media_samples;

void media_samples_free(media_samples *samples);
/* Space for that many more, which the caller then counts. NULL if memory ran out, or if the run
 * would pass ten minutes, as when a camera's pictures have stalled but not its sound. */
int16_t *media_samples_extend(media_samples *samples, size_t count);
/* Takes that many from the front, or all if memory ran out. */
media_samples media_samples_take(media_samples *samples, size_t count);
/* Moves the earlier run to the front of the later one. */
void media_samples_join(media_samples *earlier, media_samples *later);

#endif
