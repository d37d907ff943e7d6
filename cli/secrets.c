#include "cli/secrets.h"

#include <besra/kit/video.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SHOWN_BYTES = 1024 };

static struct {
    const char **words;
    size_t count;
} suspects;

static bool has_secrets(const char *word) {
    /* A revision follows the @ of a model's name. */
    if (!strpbrk(word, "@?=#;&") || strncmp(word, "hf:", 3) == 0) return false;
    char shown[MAX_SHOWN_BYTES];
    besra_address_show(word, shown, sizeof shown);
    return strcmp(shown, word) != 0;
}

void cli_secrets_note(int count, char **words) {
    suspects.words = calloc((size_t)count, sizeof *suspects.words);
    for (int i = 0; suspects.words && i < count; i++) {
        const char *value = strncmp(words[i], "--", 2) == 0 ? strchr(words[i], '=') : NULL;
        const char *word = value ? value + 1 : words[i];
        if (has_secrets(word)) suspects.words[suspects.count++] = word;
    }
}

/* The length of the longest typed secret that the text begins with. */
static size_t typed_length(const char *text) {
    size_t longest = 0;
    for (size_t i = 0; i < suspects.count; i++) {
        size_t length = strlen(suspects.words[i]);
        if (length > longest && strncmp(text, suspects.words[i], length) == 0) longest = length;
    }
    return longest;
}

/* In a sentence, an address ends at a space or a quote, less any punctuation. 0 if the text begins
 * with none, or with one whose secrets are hidden already. */
static size_t address_length(const char *text) {
    size_t scheme = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (!scheme || strncmp(text + scheme, "://", 3) != 0) return 0;
    size_t length = strcspn(text, " `\n");
    if (strchr(":;,", text[length - 1])) length--;
    return memmem(text, length, "***", 3) ? 0 : length;
}

void cli_secrets_hide(const char *message, FILE *to) {
    while (*message) {
        size_t length = typed_length(message);
        if (!length) length = address_length(message);
        if (!length) {
            fputc(*message++, to);
            continue;
        }
        char shown[MAX_SHOWN_BYTES] = "***";
        char *address = strndup(message, length);
        if (address) besra_address_show(address, shown, sizeof shown);
        free(address);
        fputs(shown, to);
        message += length;
    }
}
