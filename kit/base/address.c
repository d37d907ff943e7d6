#include "base/address.h"

#include <besra/kit/video.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define HIDDEN "***"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { LONGEST_NAME = 100 };

/* With its "://". 0 if there is none. */
static size_t scheme_length(const char *text) {
    size_t length = strspn(text, LETTERS DIGITS "+");
    return length > 0 && strncmp(text + length, "://", 3) == 0 ? length + 3 : 0;
}

bool kit_is_address(const char *text) { return scheme_length(text) > 0; }

bool kit_address_has_scheme(const char *text, const char *schemes) {
    while (*schemes) {
        size_t length = strcspn(schemes, "|");
        if (scheme_length(text) == length + 3 && strncasecmp(text, schemes, length) == 0)
            return true;
        schemes += length + (schemes[length] == '|');
    }
    return false;
}

static kit_address_parts split_authority(const char *authority) {
    size_t length = strcspn(authority, "/?#");
    const char *at = memrchr(authority, '@', length);
    return (kit_address_parts){
        .user = authority, .host = at ? at + 1 : authority, .path = authority + length};
}

kit_address_parts kit_address_split(const char *address) {
    return split_authority(address + scheme_length(address));
}

/* Whether it could not as well be a user and the start of a password. */
static bool is_surely_host(const char *host, const char *end) {
    size_t name = strspn(host, LETTERS DIGITS ".-");
    if (host + name == end && memchr(host, '.', name)) return true;
    if (*host == '[' || (name > 0 && strspn(host, DIGITS ".") == name && memchr(host, '.', name)))
        return true;
    return name == strlen("localhost") && strncmp(host, "localhost", name) == 0;
}

/* People leave / ? # and @ unescaped in passwords, so an @ after the host may still end one. NULL
 * if that @ could be in a parameter's value too, so that nothing is safe to show. */
static const char *after_user(kit_address_parts parts) {
    const char *at = strrchr(parts.path, '@');
    if (!at) return parts.host;
    bool may_be_in_value = memchr(parts.path, '=', (size_t)(at - parts.path));
    bool has_user = parts.host != parts.user;
    if (is_surely_host(parts.host, parts.path) && (may_be_in_value || !has_user)) return parts.host;
    return may_be_in_value ? NULL : at + 1;
}

/* Cameras take parameters in the path too: /user=admin&password=secret. */
static void put_without_values(FILE *out, const char *text) {
    size_t plain = strcspn(text, "?#;&=");
    fwrite(text, 1, plain, out);
    text += plain;
    while (*text) {
        size_t length = 1 + strcspn(text + 1, "&");
        size_t name = *text == '=' ? 0 : 1 + strspn(text + 1, LETTERS DIGITS "_-.");
        /* What is not name=value may be a token by itself. So may base64, which ends in =. */
        bool has_name = text[name] == '=' && name + 1 < length && text[name + 1] != '=';
        fwrite(text, 1, has_name ? name + 1 : 1, out);
        if (length > 1) fputs(HIDDEN, out);
        text += length;
    }
}

/* RTMP's path is an application and then a stream's name, which services use as the key. */
static void put_without_stream_key(FILE *out, const char *text) {
    const char *application = text + strcspn(text, "/?#;&=");
    const char *key = *application == '/' ? strpbrk(application + 1, "/?#;&=") : NULL;
    if (key && *key == '/' && key[1])
        fprintf(out, "%.*s/" HIDDEN, (int)(key - text), text);
    else
        put_without_values(out, text);
}

/* A path is known by its first part, which is on the disk even if the rest is mistyped. */
static bool is_path(const char *source) {
    if (kit_is_address(source)) return false;
    char first[FILENAME_MAX];
    size_t slashes = strspn(source, "/");
    snprintf(first, sizeof first, "%.*s", (int)(slashes + strcspn(source + slashes, "/")), source);
    return !strpbrk(source, "@?=") || access(first, F_OK) == 0;
}

char *kit_address_show(const char *source) {
    if (is_path(source)) return strdup(source);
    char *shown = NULL;
    size_t size;
    FILE *out = open_memstream(&shown, &size);
    if (!out) return NULL;
    kit_address_parts parts = kit_address_split(source);
    const char *rest = after_user(parts);
    fwrite(source, 1, (size_t)(parts.user - source), out);
    if (rest != parts.user) fputs(rest ? HIDDEN "@" : HIDDEN, out);
    if (rest && strncasecmp(source, "rtmp", strlen("rtmp")) == 0)
        put_without_stream_key(out, rest);
    else if (rest)
        put_without_values(out, rest);
    if (fclose(out) == 0) return shown;
    free(shown);
    return NULL;
}

size_t besra_address_show(const char *source, char *shown, size_t size) {
    char *text = kit_address_show(source ? source : "");
    int length = snprintf(shown, shown ? size : 0, "%s", text ? text : HIDDEN);
    free(text);
    return (size_t)length;
}

typedef struct {
    char *shown;
    size_t count;
} label_entry;

static int by_shown(const void *left, const void *right) {
    return strcmp(((const label_entry *)left)->shown, ((const label_entry *)right)->shown);
}

static void free_entry(void *entry) {
    if (entry) free(((label_entry *)entry)->shown);
    free(entry);
}

char *kit_address_label(kit_address_labels *labels, const char *source) {
    char *shown = kit_address_show(source);
    if (!shown || strcmp(shown, source) == 0) return shown;
    label_entry *entry = malloc(sizeof *entry);
    if (!entry) {
        free(shown);
        return NULL;
    }
    *entry = (label_entry){.shown = shown};
    label_entry **found = tsearch(entry, &labels->tree, by_shown);
    if (!found || *found != entry) free_entry(entry);
    if (!found) return NULL;
    entry = *found;
    if (++entry->count == 1) return strdup(entry->shown);
    char *label;
    return asprintf(&label, "%s#%zu", entry->shown, entry->count) < 0 ? NULL : label;
}

void kit_address_labels_free(kit_address_labels *labels) {
    tdestroy(labels->tree, free_entry);
    labels->tree = NULL;
}

char *kit_address_name(const char *label) {
    const char *start = label + scheme_length(label);
    if (strncmp(start, HIDDEN "@", strlen(HIDDEN "@")) == 0) start += strlen(HIDDEN "@");
    size_t length = strcspn(start, "?#&;=");
    char *name = strndup(start, length < LONGEST_NAME ? length : LONGEST_NAME);
    for (char *c = name; c && *c; c++)
        if (strchr("/:*\\ ", *c) || (c == name && *c == '.')) *c = '_';
    return name;
}
