/* The listening socket. */
#ifndef KIT_HTTP_LISTENER_H
#define KIT_HTTP_LISTENER_H

#include "http/access.h"

enum { HTTP_MAX_URL_BYTES = 128 };

/* Reads the access rule and binds [HOST:]PORT, if the rule allows that address. Free the access
 * either way. `url` gets HTTP_MAX_URL_BYTES at most. */
besra_status http_listen(const char *address, const besra_access *given, http_access *access,
                         int *listener, char *url, besra_error *error);

#endif
