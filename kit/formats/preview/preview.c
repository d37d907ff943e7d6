#include "formats/preview/preview.h"

#include <dlfcn.h>
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/observer.h"
#include "base/portable.h"

enum { MAX_VIEWERS = 64, MAX_VIEWS = 64, REQUEST_SECONDS = 10, BLOCK_BYTES = 1 << 16 };
#define MIN_FRAME_SECONDS (1.0 / 60)
#define BOUNDARY "--frame\r\n"
#define STREAM_PATH "/stream/"

/* The library is opened only for a preview: linking it, with its TLS, would slow every start. */
#define LIBRARY "libmicrohttpd.so.12"
#define HTTP_CALLS(X)                                                                              \
    X(MHD_add_response_header)                                                                     \
    X(MHD_create_response_from_buffer)                                                             \
    X(MHD_create_response_from_callback)                                                           \
    X(MHD_destroy_response)                                                                        \
    X(MHD_get_connection_info)                                                                     \
    X(MHD_lookup_connection_value)                                                                 \
    X(MHD_queue_response)                                                                          \
    X(MHD_set_connection_option)                                                                   \
    X(MHD_set_response_options)                                                                    \
    X(MHD_start_daemon)                                                                            \
    X(MHD_stop_daemon)

typedef struct {
#define DECLARE(name) __typeof__(name) *(name);
    HTTP_CALLS(DECLARE)
} http_calls;

/* An int before version 0.9.71, and an enum since. */
typedef __typeof__(MHD_queue_response(NULL, 0, NULL)) http_result;

typedef struct {
    bool is_live;
    uint64_t tag; /* Of its source, if that is live. */
    char *part;   /* The latest frame, as a part of multipart/x-mixed-replace. */
    size_t size, version, viewers;
    double shown_at;
} view;

struct kit_preview {
    http_calls http;
    struct MHD_Daemon *server;
    bool is_loopback;
    pthread_mutex_t lock; /* Guards all below. */
    pthread_cond_t changed;
    bool is_closing;
    view views[MAX_VIEWS];
    size_t view_count;
};

/* Each has a thread of its own, and a copy of the part that it is being sent. */
typedef struct {
    kit_preview *preview;
    view *view;
    int socket;
    char *part;
    size_t size, sent, version;
} viewer;

/* ---- Serving --------------------------------------------------------------------------------- */

/* A web page could reach loopback through a name of its own that it points there. */
static bool names_loopback(const char *host) {
    static const char *const names[] = {"localhost", "[::1]"};
    size_t length = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":");
    for (size_t i = 0; i < BESRA_COUNT(names); i++)
        if (strlen(names[i]) == length && strncasecmp(host, names[i], length) == 0) return true;
    return strncmp(host, "127.", 4) == 0 && strspn(host, "0123456789.") == length;
}

static bool has_left(const viewer *v) {
    char byte;
    ssize_t count = recv(v->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT);
    return count == 0 || (count < 0 && errno != EAGAIN);
}

/* False once the viewer is done with. */
static bool wait_for_part(viewer *v) {
    kit_preview *preview = v->preview;
    free(v->part);
    v->part = NULL;
    pthread_mutex_lock(&preview->lock);
    while (v->version == v->view->version && !preview->is_closing && !has_left(v)) {
        struct timespec deadline = {.tv_sec = time(NULL) + 2};
        pthread_cond_timedwait(&preview->changed, &preview->lock, &deadline);
    }
    if (v->version != v->view->version) v->part = malloc(v->view->size);
    if (v->part) memcpy(v->part, v->view->part, v->view->size);
    v->size = v->view->size;
    v->version = v->view->version;
    v->sent = 0;
    pthread_mutex_unlock(&preview->lock);
    return v->part != NULL;
}

static ssize_t read_stream(void *context, uint64_t position, char *buffer, size_t capacity) {
    viewer *v = context;
    if (position == 0) return snprintf(buffer, capacity, BOUNDARY);
    if (v->sent == v->size && !wait_for_part(v)) return MHD_CONTENT_READER_END_OF_STREAM;
    size_t count = BESRA_MIN(capacity, v->size - v->sent);
    memcpy(buffer, v->part + v->sent, count);
    v->sent += count;
    return (ssize_t)count;
}

static void dismiss(void *context) {
    viewer *v = context;
    pthread_mutex_lock(&v->preview->lock);
    v->view->viewers--;
    pthread_mutex_unlock(&v->preview->lock);
    free(v->part);
    free(v);
}

static http_result respond(const http_calls *http, struct MHD_Connection *connection,
                           unsigned status, const char *type, struct MHD_Response *response) {
    if (!response) return MHD_NO;
    http->MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    http->MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    /* Without chunks, which simple readers of Motion JPEG do not know. */
    http->MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    http_result result = http->MHD_queue_response(connection, status, response);
    http->MHD_destroy_response(response);
    return result;
}

static http_result respond_with_text(const http_calls *http, struct MHD_Connection *connection,
                                     unsigned status, const char *text) {
    return respond(
        http, connection, status, status == MHD_HTTP_OK ? "text/html" : "text/plain",
        http->MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY));
}

static http_result respond_with_page(kit_preview *preview, struct MHD_Connection *connection) {
    pthread_mutex_lock(&preview->lock);
    size_t count = BESRA_MAX(preview->view_count, 1);
    pthread_mutex_unlock(&preview->lock);
    char page[MAX_VIEWS * 100] = "<!doctype html><title>Besra</title>"
                                 "<body style='margin:0;background:#222;text-align:center'>";
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(page);
        snprintf(page + length, sizeof page - length,
                 "<img src='" STREAM_PATH "%zu' alt='' style='max-width:%s;max-height:100vh'>", i,
                 count > 1 ? "50%" : "100%");
    }
    return respond_with_text(&preview->http, connection, MHD_HTTP_OK, page);
}

static http_result respond_with_stream(kit_preview *preview, struct MHD_Connection *connection,
                                       view *wanted) {
    const http_calls *http = &preview->http;
    viewer *v = malloc(sizeof *v);
    if (!v) return MHD_NO;
    *v = (viewer){.preview = preview,
                  .view = wanted,
                  .socket =
                      http->MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                          ->connect_fd};
    pthread_mutex_lock(&preview->lock);
    wanted->viewers++;
    pthread_mutex_unlock(&preview->lock);
    /* A camera may be away for any time. */
    http->MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0u);
    struct MHD_Response *response = http->MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_stream, v, dismiss);
    if (!response) dismiss(v);
    return respond(http, connection, MHD_HTTP_OK, "multipart/x-mixed-replace; boundary=frame",
                   response);
}

static http_result answer(void *context, struct MHD_Connection *connection, const char *url,
                          const char *method, const char *version, const char *upload,
                          size_t *upload_size, void **state) {
    (void)version;
    (void)upload;
    (void)upload_size;
    (void)state;
    kit_preview *preview = context;
    const http_calls *http = &preview->http;
    const char *host =
        http->MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_HOST);
    if (preview->is_loopback && host && !names_loopback(host))
        return respond_with_text(http, connection, MHD_HTTP_FORBIDDEN,
                                 "Use localhost or 127.0.0.1.\n");
    bool is_get = strcmp(method, MHD_HTTP_METHOD_GET) == 0;
    if (is_get && strcmp(url, "/") == 0) return respond_with_page(preview, connection);
    if (is_get && strncmp(url, STREAM_PATH, strlen(STREAM_PATH)) == 0) {
        char *end;
        size_t number = strtoul(url + strlen(STREAM_PATH), &end, 10);
        if (number < MAX_VIEWS && !*end)
            return respond_with_stream(preview, connection, &preview->views[number]);
    }
    return respond_with_text(http, connection, MHD_HTTP_NOT_FOUND,
                             "There are / and /stream/0, /stream/1...\n");
}

/* ---- Opening --------------------------------------------------------------------------------- */

static besra_status load(http_calls *http, besra_error *error) {
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NODELETE);
    bool is_complete = library != NULL;
#define LOAD(name) is_complete = is_complete && (*(void **)&http->name = dlsym(library, #name));
    HTTP_CALLS(LOAD)
    if (!is_complete)
        besra_error_write(error,
                          "the preview needs " LIBRARY ", which did not load (%s); "
                          "install libmicrohttpd",
                          dlerror());
    if (library) dlclose(library);
    return is_complete ? BESRA_OK : BESRA_ERR_UNSUPPORTED;
}

static besra_status resolve(const char *address, struct addrinfo **place, besra_error *error) {
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    ptrdiff_t bracket = *address == '[';
    char host[NI_MAXHOST] = "127.0.0.1";
    if (colon && colon - address > 2 * bracket)
        snprintf(host, sizeof host, "%.*s", (int)(colon - address - 2 * bracket),
                 address + bracket);
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    BESRA_REQUIRE(
        error,
        *port && strspn(port, "0123456789") == strlen(port) &&
            strtol(port, NULL, 10) <= UINT16_MAX && getaddrinfo(host, port, &wanted, place) == 0,
        "the preview's address is `%s`; expected a port such as 8080, or HOST:PORT", address);
    return BESRA_OK;
}

static besra_status serve(kit_preview *preview, const struct addrinfo *place, const char *address,
                          const besra_observer *observer, besra_error *error) {
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    int listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool is_listening =
        listener >= 0 &&
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, place->ai_addr, place->ai_addrlen) == 0 &&
        listen(listener, MAX_VIEWERS) == 0 &&
        getsockname(listener, (struct sockaddr *)&bound, &size) == 0 &&
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0;
    if (!is_listening) {
        besra_error_write(error,
                          "the preview cannot listen at %s: %s; choose another port, or 0 for any",
                          address, strerror(errno));
        if (listener >= 0) close(listener);
        return BESRA_ERR_IO;
    }
    preview->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    /* The server takes over the socket. */
    preview->server = preview->http.MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        answer, preview, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)MAX_VIEWERS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)REQUEST_SECONDS,
        MHD_OPTION_END);
    if (!preview->server)
        return BESRA_FAIL(error, BESRA_ERR_IO, "the preview's server did not start");
    bool is_ipv6 = place->ai_family == AF_INET6;
    kit_notice(observer, "the preview is at http://%s%s%s:%s/%s", is_ipv6 ? "[" : "", host,
               is_ipv6 ? "]" : "", port,
               preview->is_loopback ? ""
                                    : " for anyone who can reach this machine, without a password");
    return BESRA_OK;
}

besra_status kit_preview_open(const char *address, const besra_observer *observer,
                              kit_preview **out, besra_error *error) {
    kit_preview *preview = calloc(1, sizeof *preview);
    if (!preview) return BESRA_OUT_OF_MEMORY(error);
    pthread_mutex_init(&preview->lock, NULL);
    pthread_cond_init(&preview->changed, NULL);
    struct addrinfo *place = NULL;
    besra_status status = resolve(address, &place, error);
    if (status == BESRA_OK) status = load(&preview->http, error);
    if (status == BESRA_OK) status = serve(preview, place, address, observer, error);
    if (place) freeaddrinfo(place);
    if (status == BESRA_OK)
        *out = preview;
    else
        kit_preview_close(preview);
    return status;
}

void kit_preview_close(kit_preview *preview) {
    if (!preview) return;
    pthread_mutex_lock(&preview->lock);
    preview->is_closing = true;
    pthread_cond_broadcast(&preview->changed);
    pthread_mutex_unlock(&preview->lock);
    if (preview->server) preview->http.MHD_stop_daemon(preview->server);
    for (size_t i = 0; i < preview->view_count; i++) free(preview->views[i].part);
    pthread_cond_destroy(&preview->changed);
    pthread_mutex_destroy(&preview->lock);
    free(preview);
}

/* ---- Showing --------------------------------------------------------------------------------- */

static view *view_of(kit_preview *preview, const besra_item *item) {
    bool is_live = item->is_live != 0;
    for (size_t i = 0; i < preview->view_count; i++) {
        view *found = &preview->views[i];
        if (found->is_live == is_live && (!is_live || found->tag == item->tag)) return found;
    }
    if (preview->view_count == MAX_VIEWS) return NULL;
    view *fresh = &preview->views[preview->view_count++];
    fresh->is_live = is_live;
    fresh->tag = item->tag;
    return fresh;
}

bool kit_preview_wants(kit_preview *preview, const besra_item *item) {
    pthread_mutex_lock(&preview->lock);
    const view *shown = view_of(preview, item);
    bool wants =
        shown && shown->viewers && besra_clock_seconds() - shown->shown_at >= MIN_FRAME_SECONDS;
    pthread_mutex_unlock(&preview->lock);
    return wants;
}

/* The boundary follows each frame, since a browser shows none until it has seen the next one's. */
static char *make_part(const void *jpeg, size_t jpeg_size, size_t *size) {
    char *part = NULL;
    FILE *out = open_memstream(&part, size);
    if (!out) return NULL;
    fprintf(out, "Content-Type: image/jpeg\r\nContent-Length: %zu\r\n\r\n", jpeg_size);
    bool is_complete = fwrite(jpeg, jpeg_size, 1, out) == 1 && fputs("\r\n" BOUNDARY, out) >= 0;
    if (fclose(out) == 0 && is_complete) return part;
    free(part);
    return NULL;
}

besra_status kit_preview_show(kit_preview *preview, const besra_item *item,
                              const besra_picture *picture, besra_error *error) {
    void *jpeg;
    size_t jpeg_size, size;
    BESRA_TRY(besra_picture_encode(picture, BESRA_ENCODING_JPEG, &jpeg, &jpeg_size, error));
    char *part = make_part(jpeg, jpeg_size, &size);
    free(jpeg);
    if (!part) return BESRA_OUT_OF_MEMORY(error);
    pthread_mutex_lock(&preview->lock);
    view *shown = view_of(preview, item);
    free(shown->part);
    shown->part = part;
    shown->size = size;
    shown->version++;
    shown->shown_at = besra_clock_seconds();
    pthread_cond_broadcast(&preview->changed);
    pthread_mutex_unlock(&preview->lock);
    return BESRA_OK;
}
