#include "hub/settings.h"

#include <strings.h>

#include "base/portable.h"

static bool is_true(const char *name) {
    static const char *const words[] = {"1", "on", "yes", "true"};
    const char *value = hub_environment(name);
    for (size_t i = 0; value && i < BESRA_COUNT(words); i++)
        if (strcasecmp(value, words[i]) == 0) return true;
    return false;
}

hub_text hub_endpoint(void) {
    const char *given = hub_environment("HF_ENDPOINT");
    hub_text endpoint = hub_format("%s", given ? given : "https://huggingface.co");
    while (hub_ends_with(endpoint.text, "/")) endpoint.text[strlen(endpoint.text) - 1] = '\0';
    return endpoint;
}

static hub_text with_home_expanded(const char *path) {
    const char *home = hub_environment("HOME");
    if (home && strncmp(path, "~/", 2) == 0) return hub_format("%s%s", home, path + 1);
    return hub_format("%s", path);
}

/* Where `hf auth login` leaves it. */
static hub_text token_path(void) {
    const char *path = hub_environment("HF_TOKEN_PATH");
    if (path) return with_home_expanded(path);
    const char *folder = hub_environment("HF_HOME");
    if (folder) return hub_format("%s/token", with_home_expanded(folder).text);
    return hub_user_cache("huggingface/token");
}

static hub_text first_word(const char *text) {
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    return hub_format("%.*s", (int)strcspn(text, blanks), text);
}

hub_text hub_token(void) {
    hub_text content = {""};
    if (is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return content;
    const char *given = hub_environment("HF_TOKEN");
    if (!given) given = hub_environment("HUGGING_FACE_HUB_TOKEN");
    if (given) return first_word(given);
    FILE *file = fopen(token_path().text, "re");
    if (!file) return content;
    content.text[fread(content.text, 1, sizeof content.text - 1, file)] = '\0';
    fclose(file);
    return first_word(content.text);
}

besra_status hub_check_online(besra_error *error) {
    const char *name =
        hub_environment("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    if (!is_true(name)) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO, "it is not in the cache, and %s is set", name);
}
