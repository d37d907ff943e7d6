#include "media/video/samples.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_SAMPLES = 600 * BESRA_SOUND_RATE };

void media_samples_free(media_samples *samples) {
    free(samples->data);
    *samples = (media_samples){0};
}

int16_t *media_samples_extend(media_samples *samples, size_t count) {
    if (count > MOST_SAMPLES - samples->count) return NULL;
    if (samples->count + count >= samples->capacity) {
        size_t capacity = 2 * samples->count + count + 1;
        int16_t *larger = reallocarray(samples->data, capacity, MEDIA_SAMPLE_BYTES);
        if (!larger) return NULL;
        samples->data = larger;
        samples->capacity = capacity;
    }
    return samples->data + MEDIA_SOUND_CHANNELS * samples->count;
}

media_samples media_samples_take(media_samples *samples, size_t count) {
    media_samples taken = *samples;
    *samples = (media_samples){0};
    size_t left = count < taken.count ? taken.count - count : 0;
    if (left && media_samples_extend(samples, left)) {
        memcpy(samples->data, taken.data + MEDIA_SOUND_CHANNELS * count, left * MEDIA_SAMPLE_BYTES);
        samples->count = left;
        taken.count = count;
    }
    samples->time = taken.time + (double)taken.count / BESRA_SOUND_RATE;
    return taken;
}

void media_samples_join(media_samples *earlier, media_samples *later) {
    int16_t *end = earlier->count ? media_samples_extend(earlier, later->count) : NULL;
    if (end) {
        if (later->count) memcpy(end, later->data, later->count * MEDIA_SAMPLE_BYTES);
        earlier->count += later->count;
        media_samples_free(later);
        *later = *earlier;
        earlier->data = NULL;
    }
    media_samples_free(earlier);
}
