#include "pipeline/share.h"

#include <besra/kit/hub.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/folders.h"

/* libjpeg-turbo on one slow core. */
#define JPEG_BYTES_PER_SECOND 21e6
/* Of that time: checking a picture for nvJPEG. */
#define CHECK_RATIO 0.3
/* A smaller share is not worth the stalls of waiting for it. */
#define MIN_CPU_SHARE 0.25

enum { TIMED_BATCHES = 4 };

/* FNV-1a, with the finaliser of SplitMix64, since paths differ only in their last bytes. */
static uint64_t hash_text(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++) hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

bool pipeline_suits_cpu(const char *path, size_t file_bytes, double core_seconds) {
    double time_ratio = core_seconds * JPEG_BYTES_PER_SECOND / (double)file_bytes;
    double share = (time_ratio - CHECK_RATIO) / (1 - CHECK_RATIO);
    return share > MIN_CPU_SHARE && (double)hash_text(path) / 0x1p64 < share;
}

static double best_milliseconds(besra_engine *engine, const besra_frame *frames, size_t count,
                                besra_results *results) {
    double best = INFINITY;
    for (int i = 0; i < TIMED_BATCHES; i++) {
        if (besra_engine_detect(engine, frames, count, results, NULL) != BESRA_OK) return 0;
        best = fmin(best, besra_results_milliseconds(results));
    }
    return best;
}

/* On black frames of the network's own size. */
static long measure_nanoseconds(besra_engine *engine, const besra_engine_info *info,
                                besra_results *results) {
    size_t size = (size_t)info->width * info->height * 3;
    uint8_t *black = calloc(1, size);
    besra_frame *frames = calloc(info->batch, sizeof *frames);
    double milliseconds = 0;
    if (black && frames) {
        for (size_t i = 0; i < info->batch; i++)
            frames[i] = (besra_frame){.struct_size = sizeof *frames,
                                      .width = info->width,
                                      .height = info->height,
                                      .data = black,
                                      .size = size};
        milliseconds = best_milliseconds(engine, frames, info->batch, results);
    }
    free(frames);
    free(black);
    return lround(milliseconds * 1e6 / info->batch);
}

/* To free; NULL if there is no cache. */
static char *record_path(const besra_engine_info *info) {
    char *folder, *path;
    if (besra_hub_tuning_folder(&folder, NULL) != BESRA_OK) return NULL;
    int length = asprintf(&path, "%s/pace-v1-%016" PRIx64 "-%" PRIu64 "-%u-%d", folder,
                          hash_text(info->device_name), info->flops, info->batch, info->precision);
    free(folder);
    return length < 0 ? NULL : path;
}

/* The number is the target of a symbolic link, which is made whole, and by one job only. */
static long read_record(const char *path) {
    char digits[24] = "";
    if (!path || readlink(path, digits, sizeof digits - 1) < 0) return 0;
    return strtol(digits, NULL, 10);
}

/* Returns what the record then holds. */
static long offer_record(const char *path, long nanoseconds) {
    char digits[24];
    snprintf(digits, sizeof digits, "%ld", nanoseconds);
    if (path && besra_make_folders_for(path) && symlink(digits, path) == 0) return nanoseconds;
    return read_record(path);
}

/* Without a cache, only a pace that is reckoned from the GPU's clocks is the same in every run. */
static double reckon_seconds(const besra_engine *engine, const besra_engine_info *info) {
    double milliseconds = 0;
    besra_layer_info layer;
    for (size_t i = 0; i < info->layer_count; i++)
        if (besra_engine_get_layer(engine, i, &layer, sizeof layer, NULL) == BESRA_OK)
            milliseconds += layer.floor_ms;
    return milliseconds * 1e-3 / info->batch;
}

double pipeline_engine_pace(besra_engine *engine, besra_results *results) {
    besra_engine_info info;
    besra_engine_get_info(engine, &info, sizeof info);
    char *path = record_path(&info);
    long nanoseconds = read_record(path);
    if (nanoseconds <= 0) {
        long measured = measure_nanoseconds(engine, &info, results);
        if (measured > 0) nanoseconds = offer_record(path, measured);
    }
    free(path);
    return nanoseconds > 0 ? (double)nanoseconds * 1e-9 : reckon_seconds(engine, &info);
}
