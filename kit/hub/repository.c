#include "hub/repository.h"

#include <ctype.h>
#include <jansson.h>

#include "base/portable.h"
#include "hub/http.h"
#include "hub/settings.h"

enum { MAX_LISTING_BYTES = 32 << 20, MAX_SHOWN = 8 };

hub_text hub_file_url(const char *repository, const char *commit, const char *file) {
    char escaped[3 * HUB_MAX_NAME + 1] = "", *to = escaped;
    for (const unsigned char *at = (const unsigned char *)file; *at; at++)
        to +=
            sprintf(to, *at < 0x80 && (isalnum(*at) || strchr("/._-", *at)) ? "%c" : "%%%02X", *at);
    return hub_format("%s/%s/resolve/%s/%s", hub_endpoint().text, repository, commit, escaped);
}

static besra_status collect(void *stream, const hub_response *response, const char *data,
                            size_t size, besra_error *error) {
    (void)response;
    if (ftell(stream) > MAX_LISTING_BYTES)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "its list of files is over %d bytes long",
                          MAX_LISTING_BYTES);
    return fwrite(data, 1, size, stream) == size ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status ask_for_listing(const hub_entry *entry, const besra_observer *observer,
                                    json_t **listing, besra_error *error) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) return BESRA_OUT_OF_MEMORY(error);
    hub_text url = hub_format("%s/api/models/%s%s%s", hub_endpoint().text, entry->repository.text,
                              *entry->revision.text ? "/revision/" : "", entry->revision.text);
    hub_request request = {
        .url = url.text, .receive = collect, .context = stream, .observer = observer};
    besra_status status = hub_http(&request, &(hub_response){0}, error);
    fclose(stream);
    *listing = status == BESRA_OK ? json_loadb(text, size, 0, NULL) : NULL;
    free(text);
    if (status != BESRA_OK || *listing) return status;
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "the server sent a web page or other text instead of the list of files; is "
                      "there a proxy or a sign-in page in the way?");
}

/* Empty for an entry that could not be stored safely. */
static const char *name_at(const json_t *files, size_t index) {
    const char *name =
        json_string_value(json_object_get(json_array_get(files, index), "rfilename"));
    return name && hub_is_plain_path(name) ? name : "";
}

static bool add_if_listed(const json_t *files, const char *name, hub_selection *selection) {
    for (size_t i = 0; *name && i < json_array_size(files) && selection->count < HUB_MAX_FILES;
         i++) {
        if (strcmp(name_at(files, i), name) != 0) continue;
        snprintf(selection->names[selection->count++], HUB_MAX_NAME, "%s", name_at(files, i));
        return true;
    }
    return false;
}

static bool is_model(const char *name) {
    return hub_ends_with(name, ".onnx") || hub_ends_with(name, ".safetensors") ||
           hub_ends_with(name, ".cfg") || hub_ends_with(name, ".pb") ||
           hub_ends_with(name, ".tflite");
}

static besra_status choose_model(const json_t *files, const hub_entry *entry,
                                 hub_selection *selection, besra_error *error) {
    static const char *const usual[] = {"onnx/model.onnx", "model.onnx", "model.safetensors"};
    const char *file = entry->file;
    if (add_if_listed(files, file, selection)) return BESRA_OK;
    for (size_t i = 0; !*file && i < BESRA_COUNT(usual); i++)
        if (add_if_listed(files, usual[i], selection)) return BESRA_OK;
    hub_text found = {""};
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(files); i++)
        if (is_model(name_at(files, i)) && count++ < MAX_SHOWN)
            found = hub_format("%s%s%s", found.text, count > 1 ? ", " : "", name_at(files, i));
    if (!count)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "it has no model file that Besra reads, such as .onnx or .safetensors");
    if (count == 1 && !*file && add_if_listed(files, found.text, selection)) return BESRA_OK;
    int length_without_file = (int)(file - entry->name) - (*file != '\0');
    return BESRA_FAIL(error, BESRA_ERR_ARGUMENT, "it has %s%s; write %.*s/FILE with one of: %s%s",
                      *file ? "no file " : "several models", file, length_without_file, entry->name,
                      found.text, count > MAX_SHOWN ? ", ..." : "");
}

/* The files that the importers look for around a model. */
static void add_companions(const json_t *files, hub_selection *selection) {
    static const char *const after_stem[] = {".weights", ".names",     ".besra",
                                             ".data",    ".onnx_data", ".onnx.data"};
    static const char *const settings[] = {"config.json", "preprocessor_config.json",
                                           "infer_cfg.yml", "pipeline.json"};
    hub_text model = hub_format("%s", selection->names[0]);
    const char *dot = strrchr(model.text, '.');
    for (size_t i = 0; dot && i < BESRA_COUNT(after_stem); i++)
        add_if_listed(files,
                      hub_format("%.*s%s", (int)(dot - model.text), model.text, after_stem[i]).text,
                      selection);
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(model.text, '/');
        *(slash ? slash : model.text) = '\0';
        for (size_t i = 0; i < BESRA_COUNT(settings); i++)
            add_if_listed(files,
                          hub_format("%s%s%s", model.text, slash ? "/" : "", settings[i]).text,
                          selection);
        if (!slash) break;
    }
}

static besra_status select_from(const json_t *listing, const hub_entry *entry,
                                hub_selection *selection, besra_error *error) {
    const char *commit = json_string_value(json_object_get(listing, "sha"));
    if (!commit || !hub_is_hex(commit, HUB_SHA1_DIGITS))
        return BESRA_FAIL(error, BESRA_ERR_IO,
                          "the server's list of files names no commit; check HF_ENDPOINT");
    const char *pinned = entry->revision.text;
    if (hub_is_hex(pinned, HUB_SHA1_DIGITS) && strcmp(commit, pinned) != 0)
        return BESRA_FAIL(error, BESRA_ERR_IO,
                          "the server offers the commit %s instead; check HF_ENDPOINT", commit);
    memcpy(selection->commit, commit, sizeof selection->commit);
    const json_t *files = json_object_get(listing, "siblings");
    BESRA_TRY(choose_model(files, entry, selection, error));
    add_companions(files, selection);
    return BESRA_OK;
}

besra_status hub_select_files(const hub_entry *entry, const besra_observer *observer,
                              hub_selection *selection, besra_error *error) {
    json_t *listing;
    BESRA_TRY(ask_for_listing(entry, observer, &listing, error));
    besra_status status = select_from(listing, entry, selection, error);
    json_decref(listing);
    return status;
}
