/* multipart/form-data (RFC 7578), read in place. libmicrohttpd's own reader misses a field whose
 * name has no quotes, which is how .NET writes it. */
#ifndef KIT_HTTP_FORM_H
#define KIT_HTTP_FORM_H

#include <stdbool.h>

#include "base/file.h"

/* `type` is the Content-Type header, or NULL. */
bool http_is_form(const char *type);
/* A field of that name, counted from 0. Its data is NULL if there is none. */
besra_bytes http_form_field(const char *type, besra_bytes body, const char *name, size_t index);

#endif
