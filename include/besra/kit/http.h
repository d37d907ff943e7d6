/* The HTTP server under `besra serve` and the preview, with their one rule for who is let in.
 * docs/serving.md describes the rule and the limits. It needs libmicrohttpd. */
#ifndef BESRA_KIT_HTTP_H
#define BESRA_KIT_HTTP_H

#include <besra/besra.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Who is let in. Start from {.struct_size = sizeof(besra_access)}, which is safe: an address other
 * than loopback is then refused unless there is a key. */
typedef struct {
    uint32_t struct_size;
    uint32_t no_api_key; /* Non-zero: ask for no key, on any address. */
    /* The key that clients must send. Default NULL: $BESRA_API_KEY, if it is set. */
    const char *api_key_file;
    const char *allow_host;         /* Further names for the Host header, between commas. */
    const char *tls_cert, *tls_key; /* PEM files, for HTTPS. */
} besra_access;

/* This struct never changes. */
typedef struct {
    const char *name, *value;
} besra_http_pair;

/* It is valid during the callback that gets it. Fields are only appended. */
typedef struct {
    const char *method, *path;
    const besra_http_pair *query;
    size_t query_count;
    const void *body; /* Never NULL. It is whole, and no longer compressed. */
    size_t size;
} besra_http_request;

/* Each connection calls these on a thread of its own, so they may block. Each must reply once. */
typedef void besra_http_handler(void *context, besra_http_request *request);
typedef void besra_http_refuser(void *context, besra_http_request *request, unsigned status,
                                const char *message);

/* Start from {.struct_size = sizeof(besra_http_options)}. Nothing that it points to is needed after
 * the server is opened, but for the context and open_paths. */
typedef struct {
    uint32_t struct_size;
    uint32_t max_connections;      /* Default 0: 512. */
    const char *address;           /* [HOST:]PORT. The default host is 127.0.0.1; port 0 is any. */
    const besra_access *access;    /* Default NULL. */
    const char *const *open_paths; /* They need no key. It ends with NULL. Default NULL. */
    size_t max_body;               /* In bytes. Default 0: 32 million. */
    besra_http_handler *handle;
    /* Words the reply to a request that is not let in, or is past a limit. Default NULL: text. */
    besra_http_refuser *refuse;
    void *context;
} besra_http_options;

typedef struct besra_http besra_http;

/* Binds the address. Connections wait until the server is started. On failure *out is NULL. */
BESRA_API besra_status besra_http_open(const besra_http_options *options, besra_http **out,
                                       besra_error *error);
BESRA_API besra_status besra_http_start(besra_http *http, besra_error *error);
/* As "http://127.0.0.1:8080/". It lives as long as the server. */
BESRA_API const char *besra_http_url(const besra_http *http);
/* Takes no more requests, and answers those in hand. A client that is still sending or receiving
 * gets five seconds. NULL is allowed. */
BESRA_API void besra_http_close(besra_http *http);

/* NULL if the request has none of that name. */
BESRA_API const char *besra_http_header(const besra_http_request *request, const char *name);
/* A field of a multipart/form-data body, without a terminating zero; or NULL. */
BESRA_API const char *besra_http_field(const besra_http_request *request, const char *name,
                                       size_t *size);
/* Non-zero if the form has several fields of that name. */
BESRA_API int besra_http_repeats_field(const besra_http_request *request, const char *name);
/* Non-zero if the client has hung up. Any thread may ask. */
BESRA_API int besra_http_has_left(const besra_http_request *request);
/* The body is copied. `header` is one more header, or NULL. Zero if the reply is not sent: while
 * unread replies take too much memory, the request is refused with status 429 instead. */
BESRA_API int besra_http_reply(besra_http_request *request, unsigned status, const char *type,
                               const besra_http_pair *header, const void *body, size_t size);

#ifdef __cplusplus
}
#endif
#endif
