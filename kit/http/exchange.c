#include "http/exchange.h"

#include <poll.h>

#include "base/clock.h"
#include "http/form.h"
#include "http/stream.h"

enum { BLOCK_BYTES = 1 << 16, LINGER_MS = 2000 };

_Static_assert(HTTP_STREAM_END == MHD_CONTENT_READER_END_OF_STREAM, "readers are passed on");

static const http_exchange *exchange_of(const besra_http_request *request) {
    return (const http_exchange *)request;
}

static http_result add_parameter(void *context, enum MHD_ValueKind kind, const char *name,
                                 const char *value) {
    (void)kind;
    http_exchange *exchange = context;
    if (exchange->request.query_count == HTTP_MAX_QUERY) return MHD_NO;
    exchange->query[exchange->request.query_count++] =
        (besra_http_pair){.name = name, .value = value ? value : ""};
    return MHD_YES;
}

bool http_read_query(http_exchange *exchange) {
    exchange->request.query = exchange->query;
    return exchange->calls->MHD_get_connection_values(exchange->handle, MHD_GET_ARGUMENT_KIND,
                                                      add_parameter, exchange) <= HTTP_MAX_QUERY;
}

const char *besra_http_header(const besra_http_request *request, const char *name) {
    const http_exchange *exchange = exchange_of(request);
    return exchange->calls->MHD_lookup_connection_value(exchange->handle, MHD_HEADER_KIND, name);
}

static besra_bytes find_field(const besra_http_request *request, const char *name, size_t index) {
    besra_bytes body = {.data = request->body, .size = request->size};
    const char *type = besra_http_header(request, MHD_HTTP_HEADER_CONTENT_TYPE);
    return http_form_field(type, body, name, index);
}

const char *besra_http_field(const besra_http_request *request, const char *name, size_t *size) {
    besra_bytes field = find_field(request, name, 0);
    *size = field.size;
    return (const char *)field.data;
}

int besra_http_repeats_field(const besra_http_request *request, const char *name) {
    return find_field(request, name, 1).data != NULL;
}

int besra_http_has_left(const besra_http_request *request) {
    return http_connection_has_left(exchange_of(request)->connection);
}

void http_linger(const http_exchange *exchange) {
    struct pollfd watched = {.fd = exchange->connection->socket, .events = POLLIN};
    double end = besra_clock_ms() + LINGER_MS;
    shutdown(watched.fd, SHUT_WR);
    for (int left = LINGER_MS; left > 0; left = (int)(end - besra_clock_ms())) {
        char dropped[BLOCK_BYTES];
        if (poll(&watched, 1, left) <= 0) return;
        if (recv(watched.fd, dropped, sizeof dropped, MSG_DONTWAIT) <= 0) return;
    }
}

/* It takes the response, which may be NULL. */
static void send_response(http_exchange *exchange, unsigned status, const char *type,
                          struct MHD_Response *response) {
    if (!response) return;
    const http_calls *calls = exchange->calls;
    calls->MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    calls->MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    calls->MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_UNAUTHORIZED)
        calls->MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE,
                                       "Basic realm=\"Besra: the password is the API key\"");
    if (status == MHD_HTTP_TOO_MANY_REQUESTS || status == MHD_HTTP_SERVICE_UNAVAILABLE)
        calls->MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");
    exchange->is_answered =
        calls->MHD_queue_response(exchange->handle, status, response) == MHD_YES;
    calls->MHD_destroy_response(response);
}

int besra_http_reply(besra_http_request *request, unsigned status, const char *type,
                     const besra_http_pair *header, const void *body, size_t size) {
    http_exchange *exchange = (http_exchange *)request;
    const http_calls *calls = exchange->calls;
    exchange->is_reply_too_large = !http_reply_reserve(exchange->budget, size);
    if (exchange->is_reply_too_large) return false;
    exchange->reply_size = size;
    struct MHD_Response *response =
        calls->MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY);
    if (response && header) calls->MHD_add_response_header(response, header->name, header->value);
    send_response(exchange, status, type, response);
    return exchange->is_answered;
}

void http_reply_stream(besra_http_request *request, const char *type, http_stream_reader *read,
                       void (*release)(void *context), void *context) {
    http_exchange *exchange = (http_exchange *)request;
    const http_calls *calls = exchange->calls;
    struct MHD_Response *response = calls->MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, BLOCK_BYTES, read, context, release);
    if (!response) {
        release(context);
        return;
    }
    /* A camera may be away for any time. */
    calls->MHD_set_connection_option(exchange->handle, MHD_CONNECTION_OPTION_TIMEOUT, 0u);
    /* Without chunks, which simple readers of Motion JPEG do not know. */
    calls->MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    exchange->is_stream = true;
    send_response(exchange, MHD_HTTP_OK, type, response);
}
