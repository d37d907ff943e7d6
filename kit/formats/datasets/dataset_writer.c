#include "formats/datasets/dataset_writer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/array.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"
#include "formats/datasets/contents.h"
#include "formats/datasets/earlier.h"
#include "formats/datasets/pictures.h"
#include "formats/datasets/xml_writer.h"
#include "formats/labels/dataset.h"
#include "media/results/maps.h"

/* Ultralytics has a classifier's pictures in a folder for each class, in this one. */
#define CLASS_FOLDERS "val"

struct kit_dataset_writer {
    const besra_writer_options *options;
    const kit_dataset_layout *layout;
    besra_files *files;
    bool may_copy, is_resumed;
    besra_region memory;
    kit_dataset_contents contents;
    besra_draft *list_files[KIT_DATASET_LISTS]; /* They are never committed. */
    kit_stems stems;
    struct dirent **earlier_classes; /* The class folders that were there before. */
    int earlier_class_count;
    kit_earlier_pictures earlier_pictures;
    bool is_broken; /* Its lists may end in half a picture. */
};

typedef struct {
    char text[2 * PATH_MAX];
} path_text;

typedef struct {
    char text[2 * NAME_MAX];
} folder_text;

/* `stem` and `extension` may be empty. */
static path_text path_in(const kit_dataset_writer *w, const char *folder, const char *stem,
                         const char *extension) {
    path_text path;
    snprintf(path.text, sizeof path.text, "%s/%s%s%s%s", w->options->save_dataset, folder,
             *stem ? "/" : "", stem, extension);
    return path;
}

static bool has_task(const kit_dataset_writer *w, uint32_t tasks) {
    return tasks >> w->contents.task & 1;
}

static bool is_ultralytics(const kit_dataset_writer *w) {
    return w->layout == &kit_ultralytics_layout;
}

static bool has_class_folders(const kit_dataset_writer *w) {
    return is_ultralytics(w) && w->contents.task == BESRA_TASK_CLASSIFY;
}

/* ---- Printing -------------------------------------------------------------------------------- */

static FILE *open_stream(const besra_draft *draft) {
    int file = fcntl(besra_draft_descriptor(draft), F_DUPFD_CLOEXEC, 0);
    FILE *stream = file < 0 ? NULL : fdopen(file, "w+");
    if (file >= 0 && !stream) close(file);
    return stream;
}

static besra_status print_to(kit_dataset_writer *w, kit_dataset_printer *print, FILE *out,
                             const char *path, besra_error *error) {
    locale_t callers = uselocale(besra_c_locale());
    bool is_printed = print(&w->contents, out);
    uselocale(callers);
    if (fflush(out) != 0 || ferror(out)) return besra_cannot_write(path, error);
    return is_printed ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status write_file(kit_dataset_writer *w, const kit_dataset_file *file,
                               besra_error *error) {
    if (!has_task(w, file->tasks)) return BESRA_OK;
    path_text path = file->extension ? path_in(w, file->path, w->contents.stem, file->extension)
                                     : path_in(w, file->path, "", "");
    besra_draft *draft;
    BESRA_TRY(besra_draft_create(w->files, path.text, BESRA_PATH_DERIVED, &draft, error));
    FILE *out = open_stream(draft);
    besra_status status = out ? print_to(w, file->print, out, path.text, error)
                              : besra_cannot_write(path.text, error);
    if (status == BESRA_OK) status = besra_draft_commit(draft, error);
    int cause = errno;
    if (out) fclose(out);
    errno = cause;
    besra_draft_destroy(draft);
    return status;
}

static besra_status write_files(kit_dataset_writer *w, const kit_dataset_file *files,
                                besra_error *error) {
    for (int i = 0; i < KIT_DATASET_FILES; i++) BESRA_TRY(write_file(w, &files[i], error));
    return BESRA_OK;
}

/* A model may not tell how many classes it has, so they are named as they turn up. */
static besra_status name_classes(kit_dataset_writer *w, size_t count, besra_error *error) {
    kit_dataset_contents *c = &w->contents;
    if (count > KIT_MAX_CLASSES)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "the model has the class %zu; a dataset holds up to %d classes",
                          count - 1, KIT_MAX_CLASSES);
    const besra_record named = {.struct_size = sizeof named, .model = c->model};
    while (c->class_count < count) {
        media_label_buffer buffer;
        char *valid = besra_escape(media_record_label(&named, (int32_t)c->class_count, &buffer),
                                   BESRA_ESCAPE_LINE);
        const char *label = valid ? besra_region_format(&w->memory, "%s", valid) : NULL;
        free(valid);
        if (!label) return BESRA_OUT_OF_MEMORY(error);
        BESRA_TRY(KIT_APPEND(c->labels, c->class_count, label, error));
    }
    return BESRA_OK;
}

/* ---- Before the job -------------------------------------------------------------------------- */

static besra_status check_options(const kit_dataset_writer *w, besra_error *error) {
    const char *task = besra_task_name(w->contents.task), *format = w->layout->name;
    BESRA_REQUIRE(error, has_task(w, KIT_FOR_ALL),
                  "`save_dataset` has no form for this model, whose task is %s; use %s", task,
                  media_task_maps(w->contents.task) ? "`save_maps=DIR`" : "`format=jsonl`");
    BESRA_REQUIRE(error, has_task(w, w->layout->tasks),
                  "`dataset_format=%s` has no form for this model, whose task is %s; use "
                  "`dataset_format=ultralytics`, cvat or label-studio",
                  format, task);
    size_t most = w->contents.task == BESRA_TASK_SEGMENT ? w->layout->most_mask_classes : 0;
    BESRA_REQUIRE(error, !most || w->contents.class_count <= most,
                  "`dataset_format=%s` holds masks of up to %zu classes, and this model has %zu; "
                  "use `dataset_format=coco`",
                  format, most, w->contents.class_count);
    BESRA_REQUIRE(error, !w->options->second_model,
                  "`save_dataset` has no place for a second model's results; use `format=jsonl`");
    BESRA_REQUIRE(error, !w->options->resume || is_ultralytics(w),
                  "`dataset_format=%s` lists all its pictures in one file, so its job cannot be "
                  "resumed; leave out `resume`, or use `dataset_format=ultralytics`",
                  format);
    return w->layout->needs_xml ? kit_xml_load(error) : BESRA_OK;
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

/* A model's labels must not get among those that people made, even under other names. */
static besra_status check_label_folder(kit_dataset_writer *w, const kit_dataset_file *file,
                                       besra_error *error) {
    DIR *folder = opendir(path_in(w, file->path, "", "").text);
    besra_status status = BESRA_OK;
    for (const struct dirent *entry; folder && status == BESRA_OK && (entry = readdir(folder));) {
        status = kit_check_cancelled(w->options->observer, error);
        if (status != BESRA_OK || !is_visible(entry)) continue;
        if (besra_path_has_extension(entry->d_name, file->extension))
            status = besra_files_check(w->files, path_in(w, file->path, entry->d_name, "").text,
                                       BESRA_PATH_DERIVED, error);
    }
    if (folder) closedir(folder);
    return status;
}

/* The label files of an earlier job hold class ids, which another list of names would garble. */
static besra_status check_description(kit_dataset_writer *w, besra_error *error) {
    const kit_dataset_file *file = w->layout->whole_files;
    path_text path = path_in(w, file->path, "", "");
    char *earlier, *own = NULL;
    if (besra_text_read(&w->memory, path.text, &earlier, NULL) != BESRA_OK) return BESRA_OK;
    size_t size = 0;
    FILE *out = open_memstream(&own, &size);
    if (!out) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = print_to(w, file->print, out, path.text, error);
    fclose(out);
    if (status == BESRA_OK && w->contents.class_count && strcmp(own, earlier) != 0)
        status = BESRA_FAIL(error, BESRA_ERR_EXISTS,
                            "%s: is of a dataset with other classes or another task; choose "
                            "another folder",
                            path.text);
    free(own);
    return status;
}

static besra_status check_files(kit_dataset_writer *w, besra_error *error) {
    bool overwrites = besra_files_overwrites(w->files);
    for (int i = 0; i < KIT_DATASET_FILES; i++) {
        const kit_dataset_file *whole = &w->layout->whole_files[i];
        if (has_task(w, whole->tasks))
            BESRA_TRY(besra_files_check(w->files, path_in(w, whole->path, "", "").text,
                                        BESRA_PATH_DERIVED, error));
        if (!overwrites && has_task(w, w->layout->picture_files[i].tasks))
            BESRA_TRY(check_label_folder(w, &w->layout->picture_files[i], error));
    }
    if (has_class_folders(w))
        w->earlier_class_count =
            scandir(path_in(w, CLASS_FOLDERS, "", "").text, &w->earlier_classes, is_visible, NULL);
    else if (is_ultralytics(w))
        kit_earlier_pictures_list(&w->earlier_pictures,
                                  path_in(w, w->layout->pictures, "", "").text);
    return is_ultralytics(w) && !overwrites ? check_description(w, error) : BESRA_OK;
}

static besra_status open_lists(kit_dataset_writer *w, besra_error *error) {
    path_text path = path_in(w, ".besra-list", "", "");
    for (int i = 0; i < KIT_DATASET_LISTS; i++) {
        BESRA_TRY(
            besra_draft_create(w->files, path.text, BESRA_PATH_DERIVED, &w->list_files[i], error));
        w->contents.lists[i] = open_stream(w->list_files[i]);
        if (!w->contents.lists[i]) return besra_cannot_write(w->options->save_dataset, error);
    }
    return BESRA_OK;
}

/* So that later pictures get the names that they would in one run. */
static besra_status take_stems_of_done_sources(kit_dataset_writer *w, besra_sources *sources,
                                               size_t count, besra_error *error) {
    for (size_t i = 0; i < count; i++) {
        besra_source source;
        BESRA_TRY(besra_sources_get(sources, i, &source, sizeof source, error));
        besra_item item = {.name = source.name, .is_first = true};
        BESRA_TRY(kit_stems_take(&w->stems, &item, &(kit_file_name){""}, error));
    }
    return BESRA_OK;
}

besra_status kit_dataset_writer_open(const besra_writer_options *options, const besra_model *model,
                                     besra_files *files, besra_sources *sources,
                                     size_t first_source, kit_dataset_writer **out,
                                     besra_error *error) {
    static const kit_dataset_layout *const layouts[] = {
        [BESRA_DATASET_ULTRALYTICS] = &kit_ultralytics_layout,
        [BESRA_DATASET_COCO] = &kit_coco_layout,
        [BESRA_DATASET_VOC] = &kit_voc_layout,
        [BESRA_DATASET_CVAT] = &kit_cvat_layout,
        [BESRA_DATASET_LABEL_STUDIO] = &kit_label_studio_layout};
    BESRA_REQUIRE(error, options->dataset_format < BESRA_COUNT(layouts),
                  "besra_writer_options: dataset_format is none of BESRA_DATASET_*");
    BESRA_REQUIRE(error, options->save_dataset || !options->dataset_format,
                  "`dataset_format` is for a dataset; add `save_dataset=DIR`");
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    /* The engine says why a model has no task. */
    if (!options->save_dataset || info.task == BESRA_TASK_NONE) return BESRA_OK;
    kit_dataset_writer *w = *out = malloc(sizeof *w);
    if (!w) return BESRA_OUT_OF_MEMORY(error);
    /* A pushed frame may have been made from the file that its source names. */
    *w = (kit_dataset_writer){
        .options = options,
        .layout = layouts[options->dataset_format],
        .files = files,
        .may_copy = sources && !options->blur,
        .is_resumed = first_source > 0,
        .contents = {.model = model, .task = info.task, .keypoint_count = info.keypoint_count}};
    size_t count = info.class_count;
    while (besra_model_class_name(model, (int32_t)count)) count++;
    BESRA_TRY(name_classes(w, count, error));
    BESRA_TRY(check_options(w, error));
    BESRA_TRY(check_files(w, error));
    BESRA_TRY(take_stems_of_done_sources(w, sources, first_source, error));
    return open_lists(w, error);
}

/* ---- Pictures -------------------------------------------------------------------------------- */

/* Someone may have moved the picture to another class's folder, to correct it. */
static besra_status find_class_folder(kit_dataset_writer *w, folder_text *folder,
                                      besra_error *error) {
    const kit_dataset_contents *c = &w->contents;
    kit_file_name name;
    BESRA_TRY(kit_plain_file_name(c->labels[kit_best_class(c->record)], &name, error));
    for (int i = 0; i < w->earlier_class_count; i++) {
        const char *other = w->earlier_classes[i]->d_name;
        snprintf(folder->text, sizeof folder->text, CLASS_FOLDERS "/%s", other);
        path_text path = path_in(w, folder->text, c->file_name, "");
        if (strcmp(other, name.text) != 0 && besra_file_exists(path.text))
            return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                              "%s: is there already, so it is not added to the class %s too",
                              path.text, name.text);
    }
    snprintf(folder->text, sizeof folder->text, CLASS_FOLDERS "/%s", name.text);
    return BESRA_OK;
}

static besra_status write_picture(kit_dataset_writer *w, const besra_item *item,
                                  const kit_picture_file *file, besra_error *error) {
    folder_text folder;
    snprintf(folder.text, sizeof folder.text, "%s", w->layout->pictures);
    if (has_class_folders(w)) BESRA_TRY(find_class_folder(w, &folder, error));
    if (is_ultralytics(w) && w->may_copy && !item->is_video)
        BESRA_TRY(kit_check_outside_subfolders(path_in(w, w->layout->pictures, "", "").text,
                                               item->source, error));
    const char *name = w->contents.file_name;
    const char *namesake = kit_earlier_namesake(&w->earlier_pictures, name);
    path_text path = path_in(w, folder.text, namesake ? namesake : name, "");
    /* Ultralytics turns a picture upright as Besra does, so any that is in place can stay. */
    bool can_stay = file->is_copy || (is_ultralytics(w) && w->may_copy && !item->is_video);
    if (can_stay && kit_is_same_file(path.text, item->source)) return BESRA_OK;
    if (namesake && strcmp(namesake, name) != 0)
        return BESRA_FAIL(error, BESRA_ERR_EXISTS,
                          "%s: would share its labels with %s, so %s is not added; choose another "
                          "folder",
                          path.text, name, item->source);
    if (!besra_files_overwrites(w->files))
        BESRA_TRY(kit_check_same_picture(path.text, file, item->source, error));
    return besra_files_write(w->files, path.text, BESRA_PATH_DERIVED, file->data, file->size,
                             error);
}

static size_t count_classes_in(const besra_record *record) {
    size_t count = record->class_score_count;
    for (size_t i = 0; i < record->count; i++)
        count = BESRA_MAX(count, (size_t)record->detections[i].class_id + 1);
    media_class_area areas[MEDIA_MAP_CLASSES];
    for (size_t i = record->class_map ? media_class_areas(record, areas) : 0; i-- > 0;)
        count = BESRA_MAX(count, (size_t)areas[i].class_id + 1);
    return count;
}

static besra_status add_to_lists(kit_dataset_writer *w, besra_error *error) {
    w->is_broken = true;
    for (int i = 0; i < KIT_DATASET_LISTS && w->layout->add_to_list[i]; i++)
        BESRA_TRY(print_to(w, w->layout->add_to_list[i], w->contents.lists[i],
                           w->options->save_dataset, error));
    w->is_broken = false;
    w->contents.picture_count++;
    return BESRA_OK;
}

static besra_status add_picture(kit_dataset_writer *w, const besra_item *item, const char *stem,
                                besra_error *error) {
    kit_dataset_contents *c = &w->contents;
    BESRA_TRY(name_classes(w, count_classes_in(c->record), error));
    kit_picture_file file;
    char file_name[2 * NAME_MAX];
    besra_status status =
        kit_picture_file_make(item, w->may_copy, w->layout->needs_jpeg, &file, error);
    if (status == BESRA_OK) {
        snprintf(file_name, sizeof file_name, "%s%s", stem, file.extension);
        c->stem = stem;
        c->file_name = file_name;
        status = write_picture(w, item, &file, error);
    }
    free(file.data);
    if (status == BESRA_OK) status = write_files(w, w->layout->picture_files, error);
    if (status == BESRA_OK) status = add_to_lists(w, error);
    c->stem = c->file_name = NULL;
    return status;
}

/* A picture that is labelled where it lies keeps its name, even a frame's. */
static void keep_own_stem(const kit_dataset_writer *w, const char *source, kit_file_name *stem) {
    const char *name = besra_path_name(source);
    if (kit_earlier_namesake(&w->earlier_pictures, name) &&
        kit_is_same_file(path_in(w, w->layout->pictures, name, "").text, source))
        snprintf(stem->text, sizeof stem->text, "%.*s", (int)besra_path_stem_length(name), name);
}

besra_status kit_dataset_writer_add(kit_dataset_writer *w, const besra_item *item,
                                    const besra_record *record, uint64_t *failures,
                                    besra_error *error) {
    if (!w) return BESRA_OK;
    kit_file_name stem = {""};
    BESRA_TRY(kit_stems_take(&w->stems, item, &stem, error));
    if (!record) return BESRA_OK;
    if (!item->is_video) keep_own_stem(w, item->source, &stem);
    w->contents.record = record;
    besra_status status = add_picture(w, item, stem.text, error);
    if (status != BESRA_ERR_EXISTS) return status;
    ++*failures;
    kit_notice(w->options->observer, "%s", error->message);
    return BESRA_OK;
}

/* A job that saved no picture leaves an earlier dataset as it is. */
besra_status kit_dataset_writer_finish(kit_dataset_writer *w, besra_error *error) {
    if (!w || !(w->contents.picture_count || w->is_resumed) || w->is_broken) return BESRA_OK;
    BESRA_TRY(write_files(w, w->layout->whole_files, error));
    /* Ultralytics takes a classifier's names from `train`, and would otherwise split the folder. */
    path_text train = path_in(w, "train", "", "");
    if (has_class_folders(w) && symlink(CLASS_FOLDERS, train.text) != 0 && errno != EEXIST)
        kit_notice(w->options->observer, "%s: cannot be made a link to " CLASS_FOLDERS ": %s",
                   train.text, strerror(errno));
    return BESRA_OK;
}

void kit_dataset_writer_close(kit_dataset_writer *w) {
    if (!w) return;
    for (int i = 0; i < KIT_DATASET_LISTS; i++) {
        if (w->contents.lists[i]) fclose(w->contents.lists[i]);
        besra_draft_destroy(w->list_files[i]);
    }
    for (int i = 0; i < w->earlier_class_count; i++) free(w->earlier_classes[i]);
    free(w->earlier_classes);
    kit_earlier_pictures_free(&w->earlier_pictures);
    kit_stems_free(&w->stems);
    free(w->contents.labels);
    besra_region_free(&w->memory);
    free(w);
}
