/* The paths and addresses that the downloader puts together, and the environment. */
#ifndef HUB_TEXT_H
#define HUB_TEXT_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum { HUB_SHA256_DIGITS = 64, HUB_SHA1_DIGITS = 40 };

/* One that did not fit is empty, which nothing opens. */
typedef struct {
    char text[4096];
} hub_text;

hub_text hub_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The first 16 digits of its SHA-256, for a file's name. */
hub_text hub_short_hash(const char *text);
bool hub_ends_with(const char *text, const char *end);
bool hub_is_hex(const char *text, size_t digits);

/* NULL if it is unset or empty. */
const char *hub_environment(const char *name);
/* $XDG_CACHE_HOME/NAME or ~/.cache/NAME. Empty without a home. */
hub_text hub_user_cache(const char *name);

#endif
