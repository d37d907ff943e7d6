#include "formats/resume.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/folders.h"
#include "base/observer.h"
#include "base/portable.h"

#define START_AGAIN "; to start again, use `overwrite` without `resume`"

/* ---- What a job is known by ------------------------------------------------------------------ */

/* A sum, so that their order does not count. */
static uint64_t hash_settings(const besra_writer_options *options) {
    uint64_t sum = 0;
    for (size_t i = 0; i < options->setting_count; i++) {
        uint64_t name = kit_checkpoint_hash(0, options->settings[2 * i]);
        sum += kit_checkpoint_hash(name, options->settings[2 * i + 1]);
    }
    return sum;
}

static uint64_t hash_outputs(const besra_writer_options *options, const besra_model *model) {
    const char *folders[] = {options->save, options->save_labels, options->save_crops};
    uint64_t hash = (uint64_t)options->format;
    for (size_t i = 0; i < BESRA_COUNT(folders); i++)
        hash = kit_checkpoint_hash(hash, folders[i] ? folders[i] : "");
    /* These count only where they apply, so that other jobs' earlier checkpoints still match. The
     * task settles the columns of CSV and of labels. */
    if (options->save_maps) hash = kit_checkpoint_hash(hash, options->save_maps);
    if (options->save_dataset) hash = kit_checkpoint_hash(hash, options->save_dataset);
    if (options->blur) hash = kit_checkpoint_hash(hash, options->blur);
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    bool has_columns = options->format == BESRA_FORMAT_CSV || options->save_labels;
    return has_columns && info.task != BESRA_TASK_DETECT ? hash + (uint64_t)info.task : hash;
}

/* They may come from a file, of which the settings have only the path. */
static uint64_t hash_places(const besra_tracker_options *tracker) {
    if (!tracker || !tracker->place_count) return 0;
    besra_hasher hasher = besra_hasher_start();
    for (size_t i = 0; i < tracker->place_count; i++) {
        const besra_place *place = &tracker->places[i];
        besra_hasher_add(&hasher, place->name, strlen(place->name) + 1);
        besra_hasher_add(&hasher, place->points, 2 * place->point_count * sizeof *place->points);
    }
    return besra_hasher_read(&hasher).high;
}

static void add_file(besra_hasher *hasher, const char *path) {
    int file = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (file < 0) return;
    struct stat found;
    if (fstat(file, &found) == 0) besra_hasher_add_file(hasher, file, (uint64_t)found.st_size);
    close(file);
}

static void add_model(besra_hasher *hasher, const besra_model *model) {
    for (size_t i = 0; model && besra_model_file(model, i); i++)
        add_file(hasher, besra_model_file(model, i));
}

/* By content, since newly trained weights have the size of the old, and copies have new times. */
static void *read_model(void *context) {
    kit_resume *resume = context;
    besra_hasher hasher = besra_hasher_start();
    add_model(&hasher, resume->model);
    add_model(&hasher, resume->options->second_model);
    add_file(&hasher, resume->options->calibration_path);
    add_file(&hasher, resume->options->labels);
    add_file(&hasher, resume->options->drawing->background);
    resume->model_hash = besra_hasher_read(&hasher).high;
    return NULL;
}

static void start_reading_model(kit_resume *resume) {
    /* The checkpoint of a single picture is gone as soon as it holds a result. */
    besra_sources_info info;
    besra_sources_get_info(resume->sources, &info, sizeof info);
    if (info.count == 1 && info.pictures == 1 && !resume->options->resume) return;
    resume->is_reading_model = pthread_create(&resume->model_reader, NULL, read_model, resume) == 0;
    if (!resume->is_reading_model) read_model(resume);
}

static uint64_t model_hash(kit_resume *resume) {
    if (resume->is_reading_model) pthread_join(resume->model_reader, NULL);
    resume->is_reading_model = false;
    return resume->model_hash;
}

/* By size and time, as rsync decides: reading every source twice would slow the job. */
besra_status kit_resume_begin_source(kit_resume *resume, besra_error *error) {
    if (!resume->is_resumable) return BESRA_OK;
    const kit_checkpoint *done = &resume->done;
    besra_source source;
    BESRA_TRY(
        besra_sources_get(resume->sources, done->sources_done, &source, sizeof source, error));
    struct stat found;
    char state[64] = "absent";
    if (stat(source.path, &found) == 0)
        snprintf(state, sizeof state, "%jd %jd.%ld", (intmax_t)found.st_size,
                 (intmax_t)found.st_mtim.tv_sec, found.st_mtim.tv_nsec);
    resume->next_paths = kit_checkpoint_hash(done->source_paths, source.path);
    resume->next_states = kit_checkpoint_hash(done->source_states, state);
    return BESRA_OK;
}

static void count_source(kit_resume *resume) {
    kit_checkpoint *done = &resume->done;
    done->sources_done++;
    done->source_paths = resume->next_paths;
    done->source_states = resume->next_states;
    done->is_finished = done->sources_done == resume->source_count;
}

void kit_resume_end_source(kit_resume *resume, kit_sink *sink, uint64_t entries,
                           uint64_t failures) {
    if (!resume->is_resumable) return;
    count_source(resume);
    resume->done.bytes = sink->written + kit_sink_pending_size(sink);
    resume->done.results = besra_hasher_read(&sink->hasher).high;
    resume->done.entries = entries;
    resume->done.failures = failures;
}

/* ---- Opening --------------------------------------------------------------------------------- */

static bool names_file(const char *path, int file) {
    struct stat named, opened;
    return lstat(path, &named) == 0 && fstat(file, &opened) == 0 && named.st_ino == opened.st_ino;
}

/* Where the file cannot be made, the job runs without, unless it was asked to resume. */
static besra_status lock(kit_resume *resume, besra_error *error) {
    const besra_writer_options *options = resume->options;
    /* A job that is ending may remove the file between our opening and our locking it. */
    for (int attempt = 0; attempt < 3 && !resume->is_locked; attempt++) {
        resume->file = open(resume->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (resume->file < 0)
            return options->resume ? besra_cannot_write(resume->path, error) : BESRA_OK;
        if (flock(resume->file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            close(resume->file);
            break;
        }
        resume->is_locked = names_file(resume->path, resume->file);
        if (!resume->is_locked) close(resume->file);
    }
    if (resume->is_locked) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_EXISTS, "%s is being written by another job",
                      options->output);
}

/* Whether the path holds nothing, or what may be a checkpoint. */
static bool is_free_or_checkpoint(const char *path) {
    struct stat found;
    if (lstat(path, &found) != 0) return true;
    if (!S_ISREG(found.st_mode)) return false;
    char heading[sizeof KIT_CHECKPOINT_HEADING - 1];
    FILE *file = fopen(path, "re");
    if (!file) return false;
    size_t size = fread(heading, 1, sizeof heading, file);
    fclose(file);
    return size == 0 || (size == sizeof heading && !memcmp(heading, KIT_CHECKPOINT_HEADING, size));
}

/* The results and the checkpoint are written in place, where no draft applies the rule. */
static besra_status refuse_protected(besra_files *files, const char *path, besra_error *error) {
    bool is_protected;
    BESRA_TRY(besra_files_is_protected(files, path, &is_protected, error));
    if (!is_protected) return BESRA_OK;
    besra_files_check(files, path, BESRA_PATH_GIVEN, error);
    return BESRA_ERR_ARGUMENT;
}

static besra_status take_file(kit_resume *resume, besra_files *files, besra_error *error) {
    if (asprintf(&resume->path, "%s" KIT_CHECKPOINT_SUFFIX, resume->options->output) < 0) {
        resume->path = NULL;
        return BESRA_OUT_OF_MEMORY(error);
    }
    BESRA_TRY(refuse_protected(files, resume->path, error));
    if (!is_free_or_checkpoint(resume->path)) {
        BESRA_TRY(besra_files_check(files, resume->path, BESRA_PATH_DERIVED, error));
        unlink(resume->path);
    }
    if (!besra_make_folders_for(resume->path))
        return besra_cannot_write(resume->options->output, error);
    return lock(resume, error);
}

static besra_status check_sources(kit_resume *resume, int version, besra_error *error) {
    const kit_checkpoint *stored = &resume->stored;
    for (size_t i = 0; i < BESRA_MIN(stored->sources_done, resume->source_count); i++) {
        BESRA_TRY(kit_check_cancelled(resume->options->observer, error));
        BESRA_TRY(kit_resume_begin_source(resume, error));
        count_source(resume);
    }
    if (resume->done.source_paths != stored->source_paths ||
        resume->done.sources_done != stored->sources_done)
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "the first %" PRIu64 " inputs are not those that %s holds" START_AGAIN,
                          stored->sources_done, resume->options->output);
    if (version > 1 && resume->done.source_states != stored->source_states)
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "one of the %" PRIu64 " inputs that %s holds has changed since, by its "
                          "size or its time" START_AGAIN,
                          stored->sources_done, resume->options->output);
    return BESRA_OK;
}

static besra_status reopen_results(kit_resume *resume, int version, kit_sink *sink,
                                   const char *closing, besra_error *error) {
    const char *output = resume->options->output;
    kit_checkpoint *stored = &resume->stored;
    struct stat found = {0};
    stat(output, &found);
    uint64_t size = (uint64_t)found.st_size;
    if (version == 1) stored->max_bytes = size;
    if (size < stored->bytes || size > stored->max_bytes)
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "%s was changed: it has %" PRIu64 " bytes; expected the %" PRIu64
                          " that were written" START_AGAIN,
                          output, size, size < stored->bytes ? stored->bytes : stored->max_bytes);
    BESRA_TRY(kit_sink_reopen(sink, output, closing, stored->bytes, error));
    resume->done.results = besra_hasher_read(&sink->hasher).high;
    if (version > 1 && resume->done.results != stored->results)
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "%s was changed after its job wrote it" START_AGAIN, output);
    return BESRA_OK;
}

static besra_status go_on(kit_resume *resume, int version, kit_sink *sink, const char *closing,
                          besra_error *error) {
    const char *output = resume->options->output;
    kit_checkpoint *stored = &resume->stored, *done = &resume->done;
    if (stored->settings != done->settings || (version > 1 && stored->outputs != done->outputs))
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "%s was begun with other options; give the same ones" START_AGAIN,
                          output);
    if (version > 1 && stored->model != model_hash(resume))
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "%s was begun with another model: one of its files, the calibration or "
                          "the labels has changed since" START_AGAIN,
                          output);
    BESRA_TRY(check_sources(resume, version, error));
    BESRA_TRY(reopen_results(resume, version, sink, closing, error));
    done->bytes = stored->bytes;
    done->entries = stored->entries;
    done->failures = stored->failures;
    done->max_bytes = stored->max_bytes;
    *stored = *done;
    resume->is_ours = true;
    return BESRA_OK;
}

/* Refuses to lose a job, or to begin one afresh where one was to be resumed. */
static besra_status check_earlier_job(const kit_resume *resume, size_t checkpoint_size, int version,
                                      besra_error *error) {
    const besra_writer_options *options = resume->options;
    struct stat found;
    bool has_results = stat(options->output, &found) == 0 && found.st_size > 0;
    if (checkpoint_size && !version && (options->resume || !options->overwrite))
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "%s: is damaged, or from another version of Besra" START_AGAIN,
                          resume->path);
    if (!has_results || options->overwrite) return BESRA_OK;
    if (options->resume && !version)
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "%s has results, but there is no %s to resume from, so its job probably "
                          "ended" START_AGAIN,
                          options->output, resume->path);
    if (!options->resume && version && !resume->stored.is_finished)
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "%s holds an unfinished job; go on with `resume`, or start again with "
                          "`overwrite`",
                          options->output);
    return BESRA_OK;
}

static besra_status look_at_sources(kit_resume *resume, besra_error *error) {
    besra_sources_info info = {0};
    if (resume->sources) besra_sources_get_info(resume->sources, &info, sizeof info);
    resume->source_count = info.count;
    resume->is_resumable = resume->sources && !info.addresses && !info.cameras && !info.pipes;
    BESRA_REQUIRE(error, resume->is_resumable || !resume->options->resume,
                  "`resume` works on files, folders and list files, not on streams or pipes");
    return BESRA_OK;
}

besra_status kit_resume_open(kit_resume *resume, const besra_writer_options *options,
                             const besra_model *model, besra_sources *sources, besra_files *files,
                             kit_sink *sink, const char *closing, besra_error *error) {
    *resume = (kit_resume){.options = options, .model = model, .sources = sources};
    if (strcmp(options->output, "-") == 0 || besra_path_is_stream(options->output))
        return kit_sink_create(sink, files, options->output, closing, error);
    BESRA_TRY(look_at_sources(resume, error));
    BESRA_TRY(refuse_protected(files, options->output, error));
    BESRA_TRY(take_file(resume, files, error));
    char text[KIT_CHECKPOINT_SIZE + 1];
    ssize_t size = resume->is_locked ? pread(resume->file, text, sizeof text, 0) : 0;
    if (size < 0) return besra_cannot_write(resume->path, error);
    int version = kit_checkpoint_parse(text, (size_t)size, &resume->stored);
    BESRA_TRY(check_earlier_job(resume, (size_t)size, version, error));
    besra_files_keep_checkpoint(files);
    /* The other datasets list all their pictures in one file. */
    bool can_go_on = options->dataset_format == BESRA_DATASET_ULTRALYTICS;
    resume->is_resumable = resume->is_resumable && resume->is_locked && can_go_on;
    resume->done.settings = hash_settings(options) + hash_places(options->tracker);
    resume->done.outputs = hash_outputs(options, model);
    resume->done.is_finished = resume->source_count == 0;
    if (resume->is_resumable) start_reading_model(resume);
    if (options->resume && (resume->stored.sources_done || version == 1))
        return go_on(resume, version, sink, closing, error);
    resume->begins_again = options->resume && version;
    resume->stored = resume->done;
    return kit_sink_create(sink, files, options->output, closing, error);
}

/* ---- Keeping the place ----------------------------------------------------------------------- */

static besra_status store(kit_resume *resume, kit_checkpoint checkpoint, besra_error *error) {
    if (!resume->is_resumable) return BESRA_OK;
    checkpoint.model = model_hash(resume);
    char text[KIT_CHECKPOINT_SIZE + 1];
    kit_checkpoint_print(&checkpoint, text);
    lseek(resume->file, 0, SEEK_SET);
    if (besra_write_all(resume->file, text, KIT_CHECKPOINT_SIZE) == KIT_CHECKPOINT_SIZE) {
        resume->stored = checkpoint;
        return BESRA_OK;
    }
    resume->is_resumable = false;
    return resume->options->resume ? besra_cannot_write(resume->path, error) : BESRA_OK;
}

/* The earlier job's checkpoint goes first, so that it never describes these results. */
static besra_status replace_earlier_job(kit_resume *resume, kit_sink *sink, besra_error *error) {
    if (resume->is_locked && ftruncate(resume->file, 0) != 0)
        return besra_cannot_write(resume->path, error);
    resume->is_ours = true;
    BESRA_TRY(store(resume, resume->stored, error));
    return kit_sink_put_in_place(sink, error);
}

static besra_status flush_draft(kit_resume *resume, kit_sink *sink, bool has_results, bool is_last,
                                besra_error *error) {
    struct stat earlier;
    bool loses_nothing =
        resume->begins_again || lstat(sink->path, &earlier) != 0 || earlier.st_size == 0;
    besra_status status = kit_sink_flush(sink, is_last, error);
    if (status == BESRA_OK)
        return has_results || loses_nothing ? replace_earlier_job(resume, sink, error) : BESRA_OK;
    /* What fitted on a full disk is better than nothing, but not than the earlier results. */
    int cause = errno;
    if (loses_nothing && sink->written) replace_earlier_job(resume, sink, NULL);
    errno = cause;
    return status;
}

besra_status kit_resume_flush(kit_resume *resume, kit_sink *sink, bool has_results, bool is_last,
                              besra_error *error) {
    if (sink->is_stream || sink->has_failed) return kit_sink_flush(sink, is_last, error);
    size_t pending = kit_sink_pending_size(sink);
    resume->done.max_bytes = sink->written + pending + strlen(sink->closing);
    if (sink->is_in_place && resume->done.max_bytes > resume->stored.max_bytes) {
        kit_checkpoint before = resume->stored;
        before.max_bytes = resume->done.max_bytes;
        BESRA_TRY(store(resume, before, error));
    }
    if (sink->is_in_place)
        BESRA_TRY(kit_sink_flush(sink, is_last, error));
    else
        BESRA_TRY(flush_draft(resume, sink, has_results, is_last, error));
    return sink->is_in_place && !sink->has_old_tail ? store(resume, resume->done, error) : BESRA_OK;
}

bool kit_resume_is_unfinished(const kit_resume *resume) {
    return resume->is_ours && resume->is_resumable && !resume->stored.is_finished;
}

/* A job that was asked to resume keeps its checkpoint, to record that it is done. */
void kit_resume_close(kit_resume *resume) {
    model_hash(resume);
    if (resume->is_locked) {
        bool is_needed =
            resume->is_resumable && (kit_resume_is_unfinished(resume) || resume->options->resume);
        bool is_empty = lseek(resume->file, 0, SEEK_END) == 0;
        if (is_empty || (resume->is_ours && !is_needed)) unlink(resume->path);
        close(resume->file);
    }
    free(resume->path);
}
