/* One request and its reply. */
#ifndef KIT_HTTP_EXCHANGE_H
#define KIT_HTTP_EXCHANGE_H

#include <besra/kit/http.h>

#include "http/body.h"
#include "http/connections.h"
#include "http/microhttpd.h"

enum { HTTP_MAX_QUERY = 16 };

typedef struct {
    besra_http_request request; /* First, so that a request leads to its exchange. */
    const http_calls *calls;
    struct MHD_Connection *handle;
    http_connection *connection;
    besra_http_pair query[HTTP_MAX_QUERY];
    http_budget *budget;
    http_body body;
    http_body_status body_status;
    size_t reply_size; /* As reserved in the budget. */
    bool is_reply_too_large;
    double started_at;
    bool awaits_key; /* It may yet be in the form. */
    bool is_answered, is_stream;
    bool has_unread_body;
} http_exchange;

/* False if there are more than HTTP_MAX_QUERY parameters. */
bool http_read_query(http_exchange *exchange);
/* Reads and drops what the client still sends, for a short time. A socket that is closed on unread
 * data is reset, and the client may then never see the reply (RFC 9112, 9.6). */
void http_linger(const http_exchange *exchange);

#endif
