/* multipart/form-data (RFC 7578), read in place. libmicrohttpd's own reader misses a field whose
 * name has no quotes, which is how .NET writes it. */
#ifndef KIT_HTTP_FORM_H
#define KIT_HTTP_FORM_H

#include <stdbool.h>

#include "base/file.h"

/* `type` is the Content-Type header, or NULL. */
bool http_is_form(const char *type);
/* The first field of that name. Its data is NULL if there is none. */
besra_bytes http_form_field(const char *type, besra_bytes body, const char *name);

#endif
