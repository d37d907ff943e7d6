#include "import/names.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>

#include "base/text.h"
#include "import/tensorflow/label_map.h"
#include "model/dataset_names.h"

/* What a list of names is for. */
typedef struct {
    besra_region *region;
    int *class_count; /* If it is 0, the names set it. */
    const char *model_name;
    int background; /* The line that a list may have for the background, or -1. */
} name_request;

static name_request request_of(besra_model *model) {
    besra_head *head = &model->head;
    return (name_request){.region = &model->region,
                          .class_count = &head->class_count,
                          .model_name = model->name,
                          .background = head->has_background ? head->background : -1};
}

static int count_filled_lines(const char *text) {
    int count = 0;
    for (text += strspn(text, "\n \t"); *text; text += strspn(text, "\n \t")) {
        text += strcspn(text, "\n");
        count++;
    }
    return count;
}

/* Blank lines are passed over, unless the count is right only with them, as Darknet reads it. */
static besra_status parse_lines(name_request request, char *text, const char *source,
                                const char ***out, besra_error *error) {
    if (*request.class_count == 0) *request.class_count = count_filled_lines(text);
    int classes = *request.class_count;
    const char **by_line = BESRA_NEW(request.region, const char *, (size_t)classes + 1);
    const char **packed = BESRA_NEW(request.region, const char *, (size_t)classes + 1);
    if (!by_line || !packed) return BESRA_OUT_OF_MEMORY(error);
    int lines = 0, filled = 0, last_filled = 0;
    for (char *line; (line = besra_text_next_line(&text)); lines++) {
        line = besra_text_trim(line);
        if (!*line) continue;
        if (lines <= classes) by_line[lines] = line;
        if (filled <= classes) packed[filled] = line;
        filled++;
        last_filled = lines + 1;
    }
    if (filled == classes || last_filled == classes) {
        *out = filled == classes ? packed : by_line;
        return BESRA_OK;
    }
    if (request.background >= 0 && (filled == classes + 1 || last_filled == classes + 1)) {
        *out = filled == classes + 1 ? packed : by_line;
        for (int i = request.background; i < classes; i++) (*out)[i] = (*out)[i + 1];
        return BESRA_OK;
    }
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: has %d names; expected %d, one a line, for the classes of %s%s. Is it "
                      "this model's names file?",
                      source, filled, classes, request.model_name,
                      request.background >= 0 ? ", or one more for its background" : "");
}

static besra_status parse_names(name_request request, char *text, const char *source,
                                const char ***out, besra_error *error) {
    if (!tf_is_label_map((besra_bytes){(const uint8_t *)text, strlen(text)}))
        return parse_lines(request, text, source, out, error);
    besra_status status = tf_label_map_read(request.region, text, request.class_count, out, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", source);
    return status;
}

/* Darknet takes the path from its working folder, which is usually above the .data file's. */
static const char *resolve_names_path(besra_region *region, const char *data_path, char *written) {
    for (char *at = written; (at = strchr(at, '\\'));) *at = '/';
    int folder = (int)(besra_path_name(data_path) - data_path);
    const char *places[] = {
        *written == '/' ? written
                        : besra_region_format(region, "%.*s%s", folder, data_path, written),
        besra_region_format(region, "%.*s../%s", folder, data_path, written),
        besra_region_format(region, "%.*s%s", folder, data_path, besra_path_name(written)),
        written,
    };
    for (size_t i = 0; i < BESRA_COUNT(places); i++)
        if (places[i] && besra_file_exists(places[i])) return places[i];
    return NULL;
}

static besra_status follow_data_file(besra_region *region, const char **path, besra_error *error) {
    char *text;
    BESRA_TRY(besra_text_read(region, *path, &text, error));
    for (char *line; (line = besra_text_next_line(&text));) {
        char *value = strchr(line, '=');
        if (!value) continue;
        *value++ = 0;
        if (strcmp(besra_text_trim(line), "names") != 0) continue;
        char *comment = strstr(value, " #");
        if (comment) *comment = 0;
        value = besra_text_trim(value);
        const char *found = resolve_names_path(region, *path, value);
        if (!found)
            return BESRA_FAIL(error, BESRA_ERR_IO,
                              "%s: its names file, %s, is not there; put it beside this file",
                              *path, value);
        *path = found;
        return BESRA_OK;
    }
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "%s: has no line `names = FILE`", *path);
}

typedef struct {
    const char **names;
    const char *source, *data_path;
    bool is_built_in;
} name_list;

static besra_status read_names(name_request request, const char *path, name_list *out,
                               besra_error *error) {
    char *text;
    *out = (name_list){0};
    if (besra_is_dataset_name(path) && !besra_file_exists(path)) {
        *out = (name_list){.source = "Besra's own list", .is_built_in = true};
        return besra_dataset_names(request.region, path, request.class_count, &out->names, error);
    }
    if (besra_path_has_extension(path, ".data")) {
        out->data_path = path;
        BESRA_TRY(follow_data_file(request.region, &path, error));
    }
    BESRA_TRY(besra_text_read(request.region, path, &text, error));
    out->source = besra_region_format(request.region, "%s", path);
    if (!out->source) return BESRA_OUT_OF_MEMORY(error);
    return parse_names(request, text, path, &out->names, error);
}

besra_status besra_names_read(besra_region *region, const char *path, int class_count,
                              const char ***names, besra_error *error) {
    name_list list;
    name_request request = {
        .region = region, .class_count = &class_count, .model_name = "the model", .background = -1};
    BESRA_TRY(read_names(request, path, &list, error));
    *names = list.names;
    return BESRA_OK;
}

besra_status besra_model_take_names(besra_model *model, char *text, const char *source,
                                    besra_error *error) {
    besra_error why;
    const char **names;
    if (!model->head.class_count) return BESRA_OK;
    besra_status status = parse_lines(request_of(model), text, source, &names, &why);
    if (status == BESRA_ERR_MEMORY) return BESRA_OUT_OF_MEMORY(error);
    if (status != BESRA_OK) {
        besra_model_warn(model, "no class names: %s", why.message);
        return BESRA_OK;
    }
    model->class_names = names;
    model->names_source = source;
    return BESRA_OK;
}

static bool same_names(const name_list *a, const name_list *b, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(a->names[i] ? a->names[i] : "", b->names[i] ? b->names[i] : "") != 0)
            return false;
    return true;
}

static int is_names_file(const struct dirent *entry) {
    return entry->d_name[0] != '.' && !strstr(entry->d_name, ".onnx.data") &&
           (besra_path_has_extension(entry->d_name, ".names") ||
            besra_path_has_extension(entry->d_name, ".data") ||
            besra_path_has_extension(entry->d_name, ".pbtxt"));
}

/* Label maps belong to TensorFlow's models, and share their extension with its text graphs. */
static bool is_for_another_use(const besra_model *model, const char *path) {
    besra_bytes file;
    if (!besra_path_has_extension(path, ".pbtxt")) return false;
    if (!model->importer->has_label_maps ||
        besra_file_load_start(path, BESRA_SIGNATURE_BYTES, &file, NULL) != BESRA_OK)
        return true;
    bool is_label_map = tf_is_label_map(file);
    besra_file_unload(&file);
    return !is_label_map;
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* What Darknet, its tutorials and TensorFlow's Object Detection API call these files. */
static bool has_conventional_name(const char *name) {
    static const char *const patterns[] = {
        "*.data",        "coco.names",   "voc.names",         "openimages.names", "obj.names",
        "classes.names", "labels.names", "*label_map*.pbtxt", "*labelmap*.pbtxt"};
    for (size_t i = 0; i < BESRA_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, FNM_CASEFOLD) == 0) return true;
    return false;
}

/* A file with a conventional name and the right count, as long as all such files agree. The count
 * alone is no evidence: many unrelated models have 80 classes. */
static name_list search_folder(besra_model *model, const char *folder) {
    struct dirent **entries = NULL;
    int count = scandir(*folder ? folder : ".", &entries, is_names_file, by_name);
    name_list found = {0}, rival = {0}, passed_over = {0};
    besra_error why = {""};
    for (int i = 0; i < count; i++) {
        const char *path = besra_region_format(&model->region, "%s%s", folder, entries[i]->d_name);
        bool is_conventional = has_conventional_name(entries[i]->d_name);
        free(entries[i]);
        name_list list;
        if (!path || is_for_another_use(model, path) ||
            read_names(request_of(model), path, &list, is_conventional ? &why : NULL) != BESRA_OK)
            continue;
        if (!is_conventional)
            passed_over = list;
        else if (!found.names)
            found = list;
        else if (!same_names(&found, &list, model->head.class_count))
            rival = list;
    }
    free((void *)entries);
    if (rival.names) {
        besra_model_warn(
            model, "%s and %s both fit the model, so neither is used; choose with `names_path`",
            found.source, rival.source);
        return (name_list){0};
    }
    if (!found.names && passed_over.names)
        besra_model_warn(model,
                         "no class names: nothing says that %s is this model's; if it is, give it "
                         "with `names_path`",
                         passed_over.source);
    else if (!found.names && *why.message)
        besra_model_warn(model, "no class names: %s", why.message);
    return found;
}

static name_list search_beside(besra_model *model, const char *path) {
    static const char *const extensions[] = {".names", ".data", ".pbtxt"};
    for (size_t i = 0; i < BESRA_COUNT(extensions); i++) {
        const char *own = besra_region_format(
            &model->region, "%.*s%s", (int)besra_path_stem_length(path), path, extensions[i]);
        if (!own || !besra_file_exists(own) || is_for_another_use(model, own)) continue;
        name_list list;
        besra_error why;
        if (read_names(request_of(model), own, &list, &why) == BESRA_OK) return list;
        besra_model_warn(model, "no class names: %s", why.message);
        return (name_list){0};
    }
    const char *folder =
        besra_region_copy(&model->region, path, (size_t)(besra_path_name(path) - path));
    return folder ? search_folder(model, folder) : (name_list){0};
}

static besra_status find_names(besra_model *model, const char *path,
                               const besra_model_options *options, besra_error *error) {
    const char *named = model->settings.names_path;
    model->settings.names_path = NULL; /* It may be the caller's. */
    if (!model->head.kind ||
        (!options->names && !named && (model->class_names || !model->head.class_count)))
        return BESRA_OK;
    name_list list = {0};
    if (options->names) {
        char *text;
        besra_bytes bytes = {(const uint8_t *)options->names, strlen(options->names)};
        list.source = "options.names";
        BESRA_TRY(besra_text_decode(&model->region, bytes, list.source, &text, error));
        BESRA_TRY(parse_names(request_of(model), text, list.source, &list.names, error));
    } else if (named) {
        BESRA_TRY(read_names(request_of(model), named, &list, error));
    } else if (path) {
        list = search_beside(model, path);
    }
    if (list.data_path) BESRA_TRY(besra_file_list_add(&model->files, list.data_path, error));
    if (list.source && !options->names && !list.is_built_in)
        BESRA_TRY(besra_file_list_add(&model->files, list.source, error));
    model->class_names = list.names;
    model->names_source = list.source;
    return BESRA_OK;
}

/* A list may lack the background even where that has a class id, so it is read as for any SSD. */
static besra_status find_names_after_background(besra_model *model, const char *path,
                                                const besra_model_options *options,
                                                besra_error *error) {
    besra_head own = model->head;
    model->head.has_background = true;
    model->head.class_count--;
    besra_status status = find_names(model, path, options, error);
    model->head = own;
    if (status != BESRA_OK || !model->class_names) return status;
    const char **names = BESRA_NEW(&model->region, const char *, (size_t)own.class_count);
    if (!names) return BESRA_OUT_OF_MEMORY(error);
    names[0] = "background";
    for (int i = 1; i < own.class_count; i++) names[i] = model->class_names[i - 1];
    model->class_names = names;
    return BESRA_OK;
}

besra_status besra_model_find_names(besra_model *model, const char *path,
                                    const besra_model_options *options, besra_error *error) {
    if (model->head.numbers_background)
        return find_names_after_background(model, path, options, error);
    return find_names(model, path, options, error);
}
