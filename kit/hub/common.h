/* What the parts of the downloader share. */
#ifndef HUB_COMMON_H
#define HUB_COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hub/hub.h"

/* A path or an address. One that did not fit is empty, which nothing opens. */
typedef struct {
    char text[4096];
} hub_text;

hub_text hub_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Always false. */
bool hub_fail(besra_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
void hub_notice(const hub_listener *listener, const char *message);
/* NULL if it is unset or empty. */
const char *hub_environment(const char *name);
bool hub_ends_with(const char *text, const char *end);
bool hub_is_hex(const char *text, size_t digits);

#endif
