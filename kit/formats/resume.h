/* A job's results file together with its checkpoint. The checkpoint's file is also the lock that
 * keeps a second job off the results. */
#ifndef KIT_FORMATS_RESUME_H
#define KIT_FORMATS_RESUME_H

#include <besra/kit/formats.h>
#include <pthread.h>

#include "base/checkpoint.h"
#include "formats/sink.h"

/* Start from zeros, and close it whether opening fails or not. It must not move. */
typedef struct {
    const besra_writer_options *options;
    const besra_model *model;
    besra_sources *sources;
    size_t source_count;
    char *path;
    int file;
    bool is_locked;
    bool is_resumable; /* The sources can be read again. Otherwise the file stays empty. */
    bool is_ours;      /* The file describes this job, as `stored` does. */
    bool begins_again; /* It resumes a job that had finished no source. */
    kit_checkpoint stored;
    kit_checkpoint done;              /* As of the last source that ended. */
    uint64_t next_paths, next_states; /* Its hashes, with the source that is being read. */
    /* The model's files are read beside the engines' creation, to cost no time. */
    pthread_t model_reader;
    bool is_reading_model;
    uint64_t model_hash;
} kit_resume;

/* Opens the sink, afresh or after the sources that are done, which `done` then counts. The
 * arguments must outlive it. */
besra_status kit_resume_open(kit_resume *resume, const besra_writer_options *options,
                             const besra_model *model, besra_sources *sources, besra_files *files,
                             kit_sink *sink, const char *closing, besra_error *error);
besra_status kit_resume_begin_source(kit_resume *resume, besra_error *error);
/* Once all its records are in the sink, and all its files are saved. */
void kit_resume_end_source(kit_resume *resume, kit_sink *sink, uint64_t entries, uint64_t failures);
/* Flushes the sink, and keeps the checkpoint true at every moment. Earlier results are replaced
 * only if `has_results`. */
besra_status kit_resume_flush(kit_resume *resume, kit_sink *sink, bool has_results, bool is_last,
                              besra_error *error);
bool kit_resume_is_unfinished(const kit_resume *resume);
void kit_resume_close(kit_resume *resume);

#endif
