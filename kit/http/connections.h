/* The open connections: which are admitted, and which have a request in hand. */
#ifndef KIT_HTTP_CONNECTIONS_H
#define KIT_HTTP_CONNECTIONS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* So many connections past the limit are kept, to be told of it. */
enum { HTTP_MAX_EXCESS = 128 };

typedef enum {
    HTTP_IDLE,
    HTTP_RECEIVING,
    HTTP_HANDLING,
    HTTP_REPLYING,
    HTTP_STREAMING /* A reply without an end, which closing does not wait for. */
} http_phase;

typedef struct http_connection {
    int socket;
    bool is_excess;  /* It came past the limit. */
    bool is_leaving; /* It was evicted or has hung up, and no longer counts. */
    http_phase phase;
    double since; /* When it was opened, or last had a reply made. */
    LIST_ENTRY(http_connection) link;
} http_connection;

typedef struct {
    pthread_mutex_t lock;
    LIST_HEAD(, http_connection) all;
    size_t limit, admitted, excess;
    bool is_draining;
} http_connections;

/* NULL if memory ran out. */
http_connection *http_connection_add(http_connections *list, int socket);
void http_connection_remove(http_connections *list, http_connection *connection);
bool http_connection_has_left(const http_connection *connection);
/* Takes a request in hand, unless the server is draining. */
bool http_connection_begin(http_connections *list, http_connection *connection);
void http_connection_set_phase(http_connections *list, http_connection *connection,
                               http_phase phase);
/* Returns once every request in hand is answered, or only slow clients are left. */
void http_connections_drain(http_connections *list);

#endif
