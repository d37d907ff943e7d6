/* The server's life, and the way of each request: admitted, received, handled. Each connection has
 * a thread, so a slow one holds up no other. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sized.h"
#include "http/exchange.h"
#include "http/form.h"
#include "http/listener.h"

enum {
    DEFAULT_MAX_CONNECTIONS = 512,
    DEFAULT_MAX_BODY = 32000000,
    IDLE_SECONDS = 30,
    UPLOAD_SECONDS = 120,
    BUFFER_BYTES = 1 << 17, /* For each connection's headers and reads. */
    MAX_MESSAGE_BYTES = 256,
    CONTENT_TOO_LARGE = 413 /* libmicrohttpd has renamed it twice. */
};
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct besra_http {
    besra_http_options options; /* Its address and access serve only while it is opened. */
    http_calls calls;
    http_access access;
    http_budget budget;
    http_connections connections;
    int listener; /* -1 once the daemon has taken it over. */
    struct MHD_Daemon *daemon;
    char url[HTTP_MAX_URL_BYTES];
};

/* ---- Refusing -------------------------------------------------------------------------------- */

/* Returns false. */
__attribute__((format(printf, 4, 5))) static bool
refuse(const besra_http *http, http_exchange *exchange, unsigned status, const char *format, ...) {
    char message[MAX_MESSAGE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    if (http->options.refuse)
        http->options.refuse(http->options.context, &exchange->request, status, message);
    else
        besra_http_reply(&exchange->request, status, "text/plain", NULL, message, strlen(message));
    return false;
}

static bool refuse_without_key(const besra_http *http, http_exchange *exchange) {
    return refuse(http, exchange, MHD_HTTP_UNAUTHORIZED,
                  "the API key is missing or wrong; send it as `Authorization: Bearer KEY`");
}

static bool check_body(const besra_http *http, http_exchange *exchange) {
    switch (exchange->body_status) {
    case HTTP_BODY_TOO_LARGE:
        return refuse(http, exchange, CONTENT_TOO_LARGE,
                      "the request is over the limit of %zu bytes; send a smaller one",
                      http->budget.max_body);
    case HTTP_BODY_NO_MEMORY:
        return refuse(http, exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                      "too many large requests are in hand; try again");
    case HTTP_BODY_DAMAGED:
        return refuse(http, exchange, MHD_HTTP_BAD_REQUEST,
                      "the body is not what its Content-Encoding says; expected gzip or deflate");
    default: return true;
    }
}

/* ---- Admitting, by the headers --------------------------------------------------------------- */

static bool has_key_or_needs_none(const besra_http *http, const besra_http_request *request) {
    if (!http->access.key) return true;
    for (const char *const *path = http->options.open_paths; path && *path; path++)
        if (strcmp(*path, request->path) == 0) return true;
    const char *key = besra_http_header(request, "X-API-Key");
    if (key && http_is_key(&http->access, key, strlen(key))) return true;
    return http_authorization_has_key(&http->access,
                                      besra_http_header(request, MHD_HTTP_HEADER_AUTHORIZATION));
}

static bool check_access(const besra_http *http, http_exchange *exchange) {
    const besra_http_request *request = &exchange->request;
    const char *host = besra_http_header(request, MHD_HTTP_HEADER_HOST);
    if (!http_allows_host(&http->access, host))
        return refuse(http, exchange, MHD_HTTP_FORBIDDEN,
                      "the Host header is not a name of this server; use its address, or start it "
                      "with that name as an allowed host");
    if (!http_allows_origin(&http->access, host, besra_http_header(request, "Origin")))
        return refuse(http, exchange, MHD_HTTP_FORBIDDEN,
                      "the request comes from another site's page; start the server with that "
                      "site as an allowed host");
    exchange->awaits_key = !has_key_or_needs_none(http, request);
    if (exchange->awaits_key &&
        !http_is_form(besra_http_header(request, MHD_HTTP_HEADER_CONTENT_TYPE)))
        return refuse_without_key(http, exchange);
    return true;
}

static bool admit(besra_http *http, http_exchange *exchange) {
    const besra_http_request *request = &exchange->request;
    const char *length = besra_http_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    unsigned long long size = length ? strtoull(length, NULL, 10) : 0;
    exchange->has_unread_body =
        size > 0 || besra_http_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    if (exchange->connection->is_excess)
        return refuse(http, exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                      "the server is at its limit of %zu connections; try again",
                      http->connections.limit);
    if (!check_access(http, exchange)) return false;
    if (!http_read_query(exchange))
        return refuse(http, exchange, MHD_HTTP_BAD_REQUEST, "the query has more than %d parameters",
                      HTTP_MAX_QUERY);
    if (size > http->budget.max_body) exchange->body_status = HTTP_BODY_TOO_LARGE;
    if (!check_body(http, exchange)) return false;
    if (!http_connection_begin(&http->connections, exchange->connection))
        return refuse(http, exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "the server is stopping");
    return true;
}

/* ---- Receiving and handling ------------------------------------------------------------------ */

/* libmicrohttpd cannot reply in the middle of an upload, so past a limit the rest is dropped. */
static void receive(besra_http *http, http_exchange *exchange, const char *data, size_t size) {
    if (exchange->body_status != HTTP_BODY_OK) return;
    exchange->body_status = http_body_append(&http->budget, &exchange->body, data, size);
    if (exchange->body_status != HTTP_BODY_OK) http_body_free(&http->budget, &exchange->body);
}

static bool complete_request(besra_http *http, http_exchange *exchange) {
    besra_http_request *request = &exchange->request;
    const char *encoding = besra_http_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING);
    bool is_compressed = encoding && strcasecmp(encoding, "identity") != 0;
    if (is_compressed && exchange->body_status == HTTP_BODY_OK)
        exchange->body_status = http_body_inflate(&http->budget, &exchange->body);
    if (!check_body(http, exchange)) return false;
    if (exchange->body.data) request->body = exchange->body.data;
    request->size = exchange->body.size;
    if (!exchange->awaits_key) return true;
    size_t size;
    const char *key = besra_http_field(request, "api_key", &size);
    return http_is_key(&http->access, key, size) || refuse_without_key(http, exchange);
}

static void handle(besra_http *http, http_exchange *exchange) {
    exchange->has_unread_body = false;
    http_connection_set_phase(&http->connections, exchange->connection, HTTP_HANDLING);
    if (complete_request(http, exchange))
        http->options.handle(http->options.context, &exchange->request);
    if (exchange->is_reply_too_large)
        refuse(http, exchange, MHD_HTTP_TOO_MANY_REQUESTS,
               "too many large replies are waiting to be read; try again");
    http_body_free(&http->budget, &exchange->body);
    http_connection_set_phase(&http->connections, exchange->connection,
                              exchange->is_stream ? HTTP_STREAMING : HTTP_REPLYING);
}

static http_exchange *create_exchange(besra_http *http, struct MHD_Connection *handle,
                                      const char *method, const char *path) {
    http_connection *connection =
        http->calls.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
            ->socket_context;
    http_exchange *exchange = connection ? malloc(sizeof *exchange) : NULL;
    if (exchange)
        *exchange = (http_exchange){.request = {.method = method, .path = path, .body = ""},
                                    .calls = &http->calls,
                                    .handle = handle,
                                    .connection = connection,
                                    .budget = &http->budget,
                                    .started_at = besra_clock_seconds()};
    return exchange;
}

/* Called with the headers, with each piece of the body, and at its end. MHD_NO hangs up. */
static http_result on_request(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state) {
    (void)version;
    besra_http *http = context;
    http_exchange *exchange = *state;
    if (!exchange) {
        *state = exchange = create_exchange(http, connection, method, path);
        return exchange && (admit(http, exchange) || exchange->is_answered) ? MHD_YES : MHD_NO;
    }
    if (*upload_size) {
        receive(http, exchange, upload, *upload_size);
        *upload_size = 0;
        return besra_clock_seconds() - exchange->started_at < UPLOAD_SECONDS ? MHD_YES : MHD_NO;
    }
    handle(http, exchange);
    return exchange->is_answered ? MHD_YES : MHD_NO;
}

static void on_request_end(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode cause) {
    (void)connection;
    (void)cause;
    besra_http *http = context;
    http_exchange *exchange = *state;
    if (!exchange) return;
    if (exchange->is_answered && exchange->has_unread_body) http_linger(exchange);
    http_connection_set_phase(&http->connections, exchange->connection, HTTP_IDLE);
    http_body_free(&http->budget, &exchange->body);
    http_reply_release(&http->budget, exchange->reply_size);
    free(exchange);
    *state = NULL;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event) {
    besra_http *http = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        const union MHD_ConnectionInfo *info =
            http->calls.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
        *state = http_connection_add(&http->connections, info->connect_fd);
    } else if (*state) {
        http_connection_remove(&http->connections, *state);
        *state = NULL;
    }
}

/* ---- Opening and closing --------------------------------------------------------------------- */

static besra_status open_server(besra_http *http, const besra_http_options *given,
                                besra_error *error) {
    besra_http_options *options = &http->options;
    BESRA_TRY(besra_sized_read(options, sizeof *options, given, "besra_http_options", error));
    BESRA_REQUIRE(error, options->address && options->handle,
                  "besra_http_options needs an address and a handler");
    http->budget.max_body = options->max_body ? options->max_body : DEFAULT_MAX_BODY;
    http->connections.limit =
        options->max_connections ? options->max_connections : DEFAULT_MAX_CONNECTIONS;
    BESRA_TRY(http_load(&http->calls, error));
    return http_listen(options->address, options->access, &http->access, &http->listener, http->url,
                       error);
}

besra_status besra_http_open(const besra_http_options *options, besra_http **out,
                             besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, options);
    besra_http *http = malloc(sizeof *http);
    if (!http) return BESRA_OUT_OF_MEMORY(error);
    *http = (besra_http){.listener = -1, .connections.lock = PTHREAD_MUTEX_INITIALIZER};
    besra_status status = open_server(http, options, error);
    if (status == BESRA_OK)
        *out = http;
    else
        besra_http_close(http);
    return status;
}

besra_status besra_http_start(besra_http *http, besra_error *error) {
    BESRA_REQUIRE(error, http && http->listener >= 0, "%s: the server is not newly opened",
                  __func__);
    const http_access *access = &http->access;
    struct MHD_OptionItem tls[] = {
        {.option = MHD_OPTION_HTTPS_MEM_CERT, .ptr_value = access->tls_cert},
        {.option = MHD_OPTION_HTTPS_MEM_KEY, .ptr_value = access->tls_key},
        {.option = MHD_OPTION_HTTPS_PRIORITIES, .ptr_value = TLS_PRIORITIES},
        {.option = MHD_OPTION_END}};
    if (!access->tls_cert) tls[0].option = MHD_OPTION_END;
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    if (access->tls_cert) flags |= MHD_USE_TLS;
    /* Those that are leaving count until their threads have ended. */
    unsigned most = (unsigned)http->connections.limit + 2 * HTTP_MAX_EXCESS;
    int listener = http->listener;
    http->listener = -1;
    http->daemon = http->calls.MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, http, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, most, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)BUFFER_BYTES, MHD_OPTION_NOTIFY_COMPLETED,
        on_request_end, http, MHD_OPTION_NOTIFY_CONNECTION, on_connection, http, MHD_OPTION_ARRAY,
        tls, MHD_OPTION_END);
    if (http->daemon) return BESRA_OK;
    if (!access->tls_cert) return BESRA_FAIL(error, BESRA_ERR_IO, "the HTTP server did not start");
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "HTTPS did not start; expected a PEM certificate in `tls_cert`, and its "
                      "private key, without a password, in `tls_key`");
}

const char *besra_http_url(const besra_http *http) { return http->url; }

void besra_http_close(besra_http *http) {
    if (!http) return;
    if (http->daemon) {
        http->listener = http->calls.MHD_quiesce_daemon(http->daemon);
        /* New clients are refused at once, though the daemon's thread may still hold the socket. */
        shutdown(http->listener, SHUT_RDWR);
        http_connections_drain(&http->connections);
        http->calls.MHD_stop_daemon(http->daemon);
    }
    if (http->listener >= 0) close(http->listener);
    http_access_free(&http->access);
    free(http);
}
