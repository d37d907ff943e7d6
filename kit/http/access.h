/* Who is let in: the rule for addresses, keys, and the Host and Origin headers. */
#ifndef KIT_HTTP_ACCESS_H
#define KIT_HTTP_ACCESS_H

#include <besra/kit/http.h>
#include <stdbool.h>

/* Start from zeros. */
typedef struct {
    bool is_loopback;
    char *key;                /* NULL if none is asked for. */
    char *hosts;              /* NULL, or names between commas. */
    char *tls_cert, *tls_key; /* The files' text, or NULL. */
} http_access;

/* `given` may be NULL. `address` is for messages. Free the access either way. */
besra_status http_access_read(const besra_access *given, const char *address, bool is_loopback,
                              http_access *access, besra_error *error);
void http_access_free(http_access *access);

/* Each header may be NULL. */
bool http_allows_host(const http_access *access, const char *host);
bool http_allows_origin(const http_access *access, const char *host, const char *origin);
bool http_authorization_has_key(const http_access *access, const char *authorization);
bool http_is_key(const http_access *access, const char *text, size_t length);

#endif
