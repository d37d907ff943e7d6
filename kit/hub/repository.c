#include "hub/repository.h"

#include <ctype.h>
#include <jansson.h>

#include "hub/digest.h"
#include "hub/http.h"

enum { MAX_LISTING_BYTES = 32 << 20, MOST_SHOWN = 8 };

hub_text hub_file_url(const char *repository, const char *commit, const char *file) {
    char escaped[3 * HUB_MAX_NAME + 1] = "", *to = escaped;
    for (const unsigned char *at = (const unsigned char *)file; *at; at++)
        to +=
            sprintf(to, *at < 0x80 && (isalnum(*at) || strchr("/._-", *at)) ? "%c" : "%%%02X", *at);
    return hub_format("%s/%s/resolve/%s/%s", hub_endpoint().text, repository, commit, escaped);
}

static bool collect(void *stream, const hub_response *response, const char *data, size_t size) {
    (void)response;
    return ftell(stream) < MAX_LISTING_BYTES && fwrite(data, 1, size, stream) == size;
}

static json_t *ask_for_listing(const char *repository, besra_error *error) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) return hub_fail(error, "out of memory"), NULL;
    hub_text url = hub_format("%s/api/models/%s", hub_endpoint().text, repository);
    hub_response response;
    bool has_arrived = hub_http(&(hub_request){url.text, 0, collect, stream}, &response, error);
    fclose(stream);
    json_t *listing = has_arrived ? json_loadb(text, size, 0, NULL) : NULL;
    free(text);
    if (has_arrived && !listing)
        hub_fail(error, "the server sent a web page or other text instead of the list of files; is "
                        "there a proxy or a sign-in page in the way?");
    return listing;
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

static bool choose_model(const json_t *files, const char *repository, const char *file,
                         hub_selection *selection, besra_error *error) {
    if (*file ? add_if_listed(files, file, selection)
              : add_if_listed(files, "onnx/model.onnx", selection) ||
                    add_if_listed(files, "model.onnx", selection) ||
                    add_if_listed(files, "model.safetensors", selection))
        return true;
    hub_text found = {""};
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(files); i++)
        if (is_model(name_at(files, i)) && count++ < MOST_SHOWN)
            found = hub_format("%s%s%s", found.text, count > 1 ? ", " : "", name_at(files, i));
    if (!count)
        return hub_fail(error,
                        "it has no model file that Besra reads, such as .onnx or .safetensors");
    if (count == 1 && !*file) return add_if_listed(files, found.text, selection);
    return hub_fail(error, "it has %s%s; write hf:%s/FILE with one of: %s%s",
                    *file ? "no file " : "several models", file, repository, found.text,
                    count > MOST_SHOWN ? ", ..." : "");
}

/* The files that the importers look for around a model. */
static void add_companions(const json_t *files, hub_selection *selection) {
    static const char *const after_stem[] = {".weights", ".names",     ".besra",
                                             ".data",    ".onnx_data", ".onnx.data"};
    static const char *const settings[] = {"config.json", "preprocessor_config.json"};
    hub_text model = hub_format("%s", selection->names[0]);
    const char *dot = strrchr(model.text, '.');
    for (size_t i = 0; dot && i < sizeof after_stem / sizeof *after_stem; i++)
        add_if_listed(files,
                      hub_format("%.*s%s", (int)(dot - model.text), model.text, after_stem[i]).text,
                      selection);
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(model.text, '/');
        *(slash ? slash : model.text) = '\0';
        for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
            add_if_listed(files,
                          hub_format("%s%s%s", model.text, slash ? "/" : "", settings[i]).text,
                          selection);
        if (!slash) break;
    }
}

bool hub_select_files(const char *repository, const char *file, hub_selection *selection,
                      besra_error *error) {
    json_t *listing = ask_for_listing(repository, error);
    if (!listing) return false;
    const json_t *files = json_object_get(listing, "siblings");
    const char *commit = json_string_value(json_object_get(listing, "sha"));
    bool done =
        commit && hub_is_hex(commit, HUB_SHA1_DIGITS)
            ? choose_model(files, repository, file, selection, error)
            : hub_fail(error, "the server's list of files names no commit; check HF_ENDPOINT");
    if (done) {
        memcpy(selection->commit, commit, sizeof selection->commit);
        add_companions(files, selection);
    }
    json_decref(listing);
    return done;
}
