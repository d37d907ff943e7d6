/* How far a job has come, as it is kept beside the results in FILE.resume: a heading, then each
 * field as a line of 16 hex digits. Being always the same size, it can be written over in place,
 * which needs no space on a full disk. */
#ifndef KIT_BASE_CHECKPOINT_H
#define KIT_BASE_CHECKPOINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIT_CHECKPOINT_SUFFIX ".resume"
#define KIT_CHECKPOINT_HEADING "besra-resume "
enum { KIT_CHECKPOINT_VERSION = 2, KIT_CHECKPOINT_SIZE = 15 + 12 * 17 };

/* The fields are in the file's order. */
typedef struct {
    uint64_t settings;      /* A hash of the caller's settings. */
    uint64_t sources_done;  /* How many sources are finished, */
    uint64_t source_paths;  /* and a hash of their paths. */
    uint64_t bytes;         /* Of their results, without the format's closing. */
    uint64_t entries;       /* As kit_formatter counts them. */
    uint64_t failures;      /* Version 1 ends with this field. */
    uint64_t outputs;       /* A hash of the format, and of the folders that are saved to. */
    uint64_t model;         /* Of the bytes of the model's files, the calibration and the labels. */
    uint64_t source_states; /* Of the finished sources' sizes and modification times. */
    uint64_t results;       /* Of the first `bytes` bytes of the results. */
    uint64_t max_bytes;     /* What the job may have written, counting unfinished sources. */
    uint64_t is_finished;
} kit_checkpoint;

/* Returns the version, or 0 for any other text. Fields that the version lacks are 0. */
int kit_checkpoint_parse(const char *text, size_t size, kit_checkpoint *checkpoint);
void kit_checkpoint_print(const kit_checkpoint *checkpoint, char text[KIT_CHECKPOINT_SIZE + 1]);

/* Whether the checkpoint beside these results says so. */
bool kit_job_is_unfinished(const char *results_path);
/* Removes the checkpoint of such a job, once other results have replaced its own. */
void kit_job_forget(const char *results_path);

/* Adds text to a hash, which starts from 0. Stored checkpoints depend on this arithmetic. */
uint64_t kit_checkpoint_hash(uint64_t before, const char *text);

#endif
