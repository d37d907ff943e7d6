#include "formats/saver.h"

#include <besra/kit/video.h>
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "base/folders.h"
#include "base/observer.h"
#include "base/portable.h"
#include "formats/records.h"

enum { MAX_LABEL_BYTES = 100, MAX_UTF8_BYTES = 4, FRAME_DIGITS = 6 };

struct kit_saved_source {
    uint64_t tag;
    bool is_live;
    kit_saved_paths saved;
    besra_draft *draft; /* Of its video. */
    besra_video_writer *video;
};

/* ---- Before the job -------------------------------------------------------------------------- */

static besra_status open_folder(const char *given, char **real, besra_error *error) {
    char inside[PATH_MAX];
    snprintf(inside, sizeof inside, "%s/.", given);
    if (besra_make_folders_for(inside)) *real = realpath(inside, NULL);
    if (*real) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO, "%s: cannot be made a folder: %s", given,
                      strerror(errno));
}

/* The file itself may not exist yet. NULL if its folder does not either. */
static char *real_path_of(const char *path) {
    const char *name = besra_path_name(path);
    char folder[PATH_MAX], real_folder[PATH_MAX], *real;
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    if (!realpath(folder, real_folder) || asprintf(&real, "%s/%s", real_folder, name) < 0)
        return NULL;
    return real;
}

static bool has_files(const char *folder) {
    DIR *entries = folder ? opendir(folder) : NULL;
    if (!entries) return false;
    int count = 0;
    while (count <= 2 && readdir(entries)) count++;
    closedir(entries);
    return count > 2; /* Beyond . and .. */
}

/* Any other trouble with a path fails only its source, when that is reached. */
static bool is_refused(kit_saver *saver, const char *path, besra_error *error) {
    return path && besra_files_check(saver->names.files, path, BESRA_PATH_DERIVED, error) ==
                       BESRA_ERR_EXISTS;
}

static bool is_a_frame_refused(kit_saver *saver, const char *folder, const char *extension,
                               besra_error *error) {
    DIR *entries = folder ? opendir(folder) : NULL;
    if (!entries) return false;
    bool is_found = false;
    for (const struct dirent *entry; !is_found && (entry = readdir(entries));) {
        size_t digits = strspn(entry->d_name, "0123456789");
        if (digits < FRAME_DIGITS || strcmp(entry->d_name + digits, extension) != 0) continue;
        char path[PATH_MAX + NAME_MAX + 1];
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        is_found = is_refused(saver, path, error);
    }
    closedir(entries);
    return is_found;
}

static besra_status check_paths(kit_saver *saver, const kit_saved_paths *saved, bool is_video,
                                besra_error *error) {
    if (is_refused(saver, saved->paths[KIT_SAVED_DRAWING], error)) return BESRA_ERR_EXISTS;
    const char *paths[] = {saved->paths[KIT_SAVED_LABELS], saved->paths[KIT_SAVED_MAPS]};
    const char *extensions[] = {".txt", saver->names.map_extension};
    for (size_t i = 0; i < BESRA_COUNT(paths); i++)
        if (is_video ? is_a_frame_refused(saver, paths[i], extensions[i], error)
                     : is_refused(saver, paths[i], error))
            return BESRA_ERR_EXISTS;
    return BESRA_OK;
}

static besra_status claim_source(kit_saver *saver, size_t index, bool checks, besra_error *error) {
    besra_source source;
    BESRA_TRY(kit_check_cancelled(saver->options->observer, error));
    BESRA_TRY(besra_sources_get(saver->names.sources, index, &source, sizeof source, error));
    bool is_video = source.kind == BESRA_SOURCE_VIDEO;
    if (!is_video && source.kind != BESRA_SOURCE_PICTURE) return BESRA_OK;
    kit_saved_paths saved;
    besra_status status = kit_names_claim(&saver->names, source.name, is_video, &saved, error);
    if (status == BESRA_OK && checks) status = check_paths(saver, &saved, is_video, error);
    kit_saved_paths_free(&saved);
    return status;
}

static bool saves_anything(const besra_writer_options *options) {
    return options->save || options->save_labels || options->save_crops || options->save_maps;
}

besra_status kit_saver_open(kit_saver *saver, const besra_writer_options *options, besra_task task,
                            besra_files *files, besra_sources *sources, size_t first_source,
                            besra_error *error) {
    *saver = (kit_saver){.options = options, .names = {.files = files, .sources = sources}};
    saver->names.map_extension = task == BESRA_TASK_DEPTH ? ".npy" : ".png";
    saver->names.cuts_out =
        task == BESRA_TASK_MATTE && !options->drawing->background && !options->no_draw;
    char **folders = saver->names.folders;
    const char *given[] = {[KIT_SAVED_DRAWING] = options->save,
                           [KIT_SAVED_LABELS] = options->save_labels,
                           [KIT_SAVED_CROPS] = options->save_crops,
                           [KIT_SAVED_MAPS] = options->save_maps};
    for (int kind = 0; kind < KIT_SAVED_KINDS; kind++)
        if (given[kind]) BESRA_TRY(open_folder(given[kind], &folders[kind], error));
    if (options->output) saver->results_path = real_path_of(options->output);
    saver->names.results = saver->results_path;
    if (!sources || !saves_anything(options)) return BESRA_OK;
    if (!options->overwrite &&
        (has_files(folders[KIT_SAVED_DRAWING]) || has_files(folders[KIT_SAVED_LABELS]) ||
         has_files(folders[KIT_SAVED_MAPS]))) {
        besra_sources_info info;
        besra_sources_get_info(sources, &info, sizeof info);
        for (size_t i = 0; i < info.count; i++)
            BESRA_TRY(claim_source(saver, i, i >= first_source, error));
        kit_names_reset(&saver->names);
    }
    for (size_t i = 0; i < first_source; i++) BESRA_TRY(claim_source(saver, i, false, error));
    return BESRA_OK;
}

/* ---- One file -------------------------------------------------------------------------------- */

/* A file that cannot be saved is reported. The job ends only if no other could be saved either. */
static besra_status settle(kit_saver *saver, besra_status status, const besra_error *error) {
    if (status == BESRA_OK) return BESRA_OK;
    bool is_disk_unusable = errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EROFS;
    if (status == BESRA_ERR_MEMORY || (status == BESRA_ERR_IO && is_disk_unusable)) return status;
    saver->failures++;
    kit_notice(saver->options->observer, "%s", error->message);
    return BESRA_OK;
}

static void announce(const kit_saver *saver, const char *path) {
    const besra_observer *observer = saver->options->observer;
    if (saver->options->saved) saver->options->saved(observer ? observer->context : NULL, path);
}

/* Writes and frees the bytes that an encoder gave, or passes its failure on. */
static besra_status write_encoded(kit_saver *saver, besra_status status, void *data, size_t size,
                                  const char *path, besra_error *error) {
    if (status == BESRA_OK)
        status = besra_files_write(saver->names.files, path, BESRA_PATH_DERIVED, data, size, error);
    else
        besra_error_prefix(error, "%s", path);
    free(data);
    return status;
}

/* With a matte, it is cut out by that. */
static besra_status write_picture(kit_saver *saver, const besra_picture *picture,
                                  const besra_record *matte, const char *path, besra_error *error) {
    void *data;
    size_t size = 0;
    besra_status status =
        matte ? besra_picture_cut_out(picture, matte, &data, &size, error)
              : besra_picture_encode(picture, besra_encoding_for_path(path), &data, &size, error);
    return write_encoded(saver, status, data, size, path, error);
}

static besra_status write_drawing(kit_saver *saver, const besra_item *item,
                                  const besra_record *matte, const char *path, besra_error *error) {
    besra_picture picture = kit_item_picture(item);
    besra_status status = write_picture(saver, &picture, matte, path, error);
    if (status == BESRA_OK) announce(saver, path);
    return settle(saver, status, error);
}

/* For a video, what was claimed is a folder. */
static void name_frame_file(const besra_record *record, const char *claimed, const char *extension,
                            char path[KIT_FRAME_PATH_MAX]) {
    if (record->is_video)
        snprintf(path, KIT_FRAME_PATH_MAX, "%s/%0*" PRIu64 "%s", claimed, FRAME_DIGITS,
                 record->frame, extension);
    else
        snprintf(path, KIT_FRAME_PATH_MAX, "%s", claimed);
}

static besra_status write_labels(kit_saver *saver, const besra_record *record, const char *claimed,
                                 besra_error *error) {
    char path[KIT_FRAME_PATH_MAX];
    name_frame_file(record, claimed, ".txt", path);
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) return BESRA_OUT_OF_MEMORY(error);
    bool is_printed = kit_print_yolo_labels(record, out);
    besra_status status =
        fclose(out) == 0 && is_printed && text
            ? besra_files_write(saver->names.files, path, BESRA_PATH_DERIVED, text, size, error)
            : BESRA_OUT_OF_MEMORY(error);
    free(text);
    return status;
}

/* One visible folder, whatever the class's name holds. */
static void name_class_folder(const char *label, char folder[MAX_LABEL_BYTES + MAX_UTF8_BYTES]) {
    size_t length = strnlen(label, MAX_LABEL_BYTES);
    while (length < MAX_LABEL_BYTES + MAX_UTF8_BYTES - 1 && (label[length] & 0xc0) == 0x80)
        length++;
    for (size_t i = 0; i < length; i++) {
        bool is_unfit = label[i] == '/' || (uint8_t)label[i] < ' ' || (i == 0 && label[i] == '.');
        folder[i] = (char)(is_unfit ? '_' : label[i]);
    }
    folder[length] = '\0';
}

static besra_status write_crop(kit_saver *saver, const besra_item *item, const besra_record *record,
                               const char *stem, size_t index, besra_error *error) {
    const besra_detection *detection = &record->detections[index];
    media_label_buffer buffer;
    char folder[MAX_LABEL_BYTES + MAX_UTF8_BYTES], frame[32] = "", path[2 * PATH_MAX];
    name_class_folder(media_record_label(record, detection->class_id, &buffer), folder);
    if (record->is_video)
        snprintf(frame, sizeof frame, ".frames/%0*" PRIu64, FRAME_DIGITS, record->frame);
    bool is_input = true;
    for (size_t copy = 1; is_input; copy++) {
        char suffix[24] = "";
        if (copy > 1) snprintf(suffix, sizeof suffix, "-%zu", copy);
        snprintf(path, sizeof path, "%s/%s/%s%s_%zu%s.jpg", saver->names.folders[KIT_SAVED_CROPS],
                 folder, stem, frame, index, suffix);
        BESRA_TRY(kit_names_may_be_input(&saver->names, path, &is_input, error));
    }
    besra_picture picture = kit_item_picture(item), crop = {0};
    BESRA_TRY(besra_picture_crop(&picture, detection, &crop, error));
    besra_status status = write_picture(saver, &crop, NULL, path, error);
    besra_picture_free(&crop);
    return status;
}

/* A recording cannot be made again, so it takes a free name. A part of a file's video still plays,
 * and is kept if it replaces nothing. */
static besra_status keep_video(kit_saver *saver, kit_saved_source *source, bool is_whole,
                               besra_error *error) {
    if (source->is_live && !saver->options->overwrite)
        BESRA_TRY(besra_draft_commit_beside(source->draft, error));
    else if (is_whole || !besra_file_exists(source->saved.paths[KIT_SAVED_DRAWING]))
        BESRA_TRY(besra_draft_commit(source->draft, error));
    else
        return BESRA_OK;
    announce(saver, besra_draft_path(source->draft));
    return BESRA_OK;
}

static besra_status end_video(kit_saver *saver, kit_saved_source *source, bool has_every_frame,
                              besra_error *error) {
    if (!source->draft) return BESRA_OK;
    besra_status status = besra_video_writer_close(source->video, error);
    bool is_closed = status == BESRA_OK;
    if (!is_closed) besra_error_prefix(error, "%s", source->saved.paths[KIT_SAVED_DRAWING]);
    if (lseek(besra_draft_descriptor(source->draft), 0, SEEK_END) > 0) {
        bool is_whole = is_closed && (has_every_frame || source->is_live);
        besra_status kept = keep_video(saver, source, is_whole, is_closed ? error : NULL);
        if (is_closed) status = kept;
    }
    besra_draft_destroy(source->draft);
    source->draft = NULL;
    source->video = NULL;
    return status;
}

static besra_status add_frame(kit_saver *saver, kit_saved_source *source, const besra_item *item,
                              besra_error *error) {
    const char *path = source->saved.paths[KIT_SAVED_DRAWING];
    besra_status status = BESRA_OK;
    if (!source->draft) {
        BESRA_TRY(besra_draft_create(saver->names.files, path, BESRA_PATH_DERIVED, &source->draft,
                                     error));
        status = besra_video_writer_create(besra_draft_descriptor(source->draft), item->rate,
                                           &source->video, error);
    }
    besra_picture picture = kit_item_picture(item);
    besra_frame frame;
    besra_picture_get_frame(&picture, &frame, sizeof frame);
    if (status == BESRA_OK)
        status = besra_video_writer_add_sound(source->video, item->sound, error);
    if (status == BESRA_OK)
        status = besra_video_writer_add(source->video, &frame, item->time, error);
    if (status == BESRA_OK) return BESRA_OK;
    besra_error_prefix(error, "%s", path);
    end_video(saver, source, false, &(besra_error){0});
    return status;
}

/* ---- One item -------------------------------------------------------------------------------- */

static kit_saved_source *find_open(kit_saver *saver, const besra_item *item) {
    for (size_t i = 0; i < saver->open_count; i++)
        if (saver->open[i].tag == item->tag) return &saver->open[i];
    return NULL;
}

/* A pushed frame's name is the caller's text, which must not lead out of the folder. */
static const char *name_inside_folder(const char *name) {
    bool climbs = strncmp(name, "../", 3) == 0 || strstr(name, "/../");
    return climbs || *name == '/' ? besra_path_name(name) : name;
}

static besra_status begin_source(kit_saver *saver, const besra_item *item, besra_error *error) {
    kit_saved_source source = {.tag = item->tag, .is_live = item->is_live};
    besra_status status = kit_names_claim(&saver->names, name_inside_folder(item->name),
                                          item->is_video, &source.saved, error);
    if (status == BESRA_OK) status = KIT_APPEND(saver->open, saver->open_count, source, error);
    if (status != BESRA_OK) kit_saved_paths_free(&source.saved);
    return status;
}

/* Tools pair these files with pictures by name. */
static void report_renaming(const kit_saver *saver, const kit_saved_source *source,
                            const besra_item *item, kit_saved_kind kind) {
    if (source->saved.is_renamed[kind] && !item->is_video)
        kit_notice(saver->options->observer, "the %s of %s %s in %s, because its own name is taken",
                   kind == KIT_SAVED_MAPS ? "map" : "labels", item->source,
                   kind == KIT_SAVED_MAPS ? "is" : "are", source->saved.paths[kind]);
}

besra_status kit_save_map(kit_saver *saver, const besra_item *item, besra_record *record,
                          besra_error *error) {
    if (item->is_first && *item->name && saves_anything(saver->options))
        BESRA_TRY(begin_source(saver, item, error));
    const kit_saved_source *source = find_open(saver, item);
    const char *claimed = source && record ? source->saved.paths[KIT_SAVED_MAPS] : NULL;
    if (!claimed) return BESRA_OK;
    name_frame_file(record, claimed, saver->names.map_extension, saver->map_path);
    void *data;
    size_t size = 0;
    besra_status status = besra_record_encode_map(record, &data, &size, error);
    status = write_encoded(saver, status, data, size, saver->map_path, error);
    if (status != BESRA_OK) return settle(saver, status, error);
    record->map_path = saver->map_path;
    report_renaming(saver, source, item, KIT_SAVED_MAPS);
    return BESRA_OK;
}

besra_status kit_save_before_drawing(kit_saver *saver, const besra_item *item,
                                     const besra_record *record, besra_error *error) {
    const kit_saved_source *source = find_open(saver, item);
    if (!source || !record) return BESRA_OK;
    const char *drawing = source->saved.paths[KIT_SAVED_DRAWING];
    const char *labels = source->saved.paths[KIT_SAVED_LABELS];
    const char *crops = source->saved.paths[KIT_SAVED_CROPS];
    if (drawing && kit_saver_cuts_out(saver, item))
        BESRA_TRY(write_drawing(saver, item, record, drawing, error));
    if (labels) BESRA_TRY(settle(saver, write_labels(saver, record, labels, error), error));
    report_renaming(saver, source, item, KIT_SAVED_LABELS);
    for (size_t i = 0; crops && i < record->count; i++) {
        if (kit_is_cancelled(saver->options->observer)) break;
        BESRA_TRY(settle(saver, write_crop(saver, item, record, crops, i, error), error));
    }
    return BESRA_OK;
}

static besra_status end_source(kit_saver *saver, kit_saved_source *source, bool has_ended,
                               besra_error *error) {
    bool has_every_frame = has_ended && !kit_is_cancelled(saver->options->observer);
    besra_status status = end_video(saver, source, has_every_frame, error);
    kit_saved_paths_free(&source->saved);
    *source = saver->open[--saver->open_count];
    return status;
}

besra_status kit_save_after_drawing(kit_saver *saver, const besra_item *item, besra_error *error) {
    kit_saved_source *source = find_open(saver, item);
    if (!source) return BESRA_OK;
    const char *path = source->saved.paths[KIT_SAVED_DRAWING];
    if (path && item->results && item->is_video)
        BESRA_TRY(add_frame(saver, source, item, error));
    else if (path && item->results && !kit_saver_cuts_out(saver, item))
        BESRA_TRY(write_drawing(saver, item, NULL, path, error));
    /* Closing the video reports a failure to write this. */
    if (item->is_last && source->video)
        besra_video_writer_add_sound(source->video, item->sound, NULL);
    return item->is_last ? end_source(saver, source, true, error) : BESRA_OK;
}

besra_status kit_saver_finish(kit_saver *saver, besra_error *error) {
    besra_status status = BESRA_OK;
    while (saver->open_count) {
        besra_status ended =
            end_source(saver, saver->open, false, status == BESRA_OK ? error : NULL);
        if (status == BESRA_OK) status = ended;
    }
    return status;
}

void kit_saver_free(kit_saver *saver) {
    for (size_t i = 0; i < saver->open_count; i++) {
        besra_video_writer_close(saver->open[i].video, NULL);
        besra_draft_destroy(saver->open[i].draft);
        kit_saved_paths_free(&saver->open[i].saved);
    }
    free(saver->open);
    kit_names_reset(&saver->names);
    for (int kind = 0; kind < KIT_SAVED_KINDS; kind++) free(saver->names.folders[kind]);
    free(saver->results_path);
}
