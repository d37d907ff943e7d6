#include "http/connections.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/clock.h"

/* At the limit, a connection that has made no whole request for so long gives way to a new one. */
#define PATIENCE_SECONDS 2.0
#define GRACE_SECONDS 5.0
enum { DRAIN_POLL_MS = 5 };

static http_connection *longest_waiting(const http_connections *list, bool is_excess) {
    http_connection *oldest = NULL, *each;
    LIST_FOREACH(each, &list->all, link) {
        if (each->is_leaving || each->is_excess != is_excess) continue;
        if (each->phase == HTTP_HANDLING || each->phase == HTTP_STREAMING) continue;
        if (!oldest || each->since < oldest->since) oldest = each;
    }
    return oldest;
}

static size_t *count_of(http_connections *list, const http_connection *connection) {
    return connection->is_excess ? &list->excess : &list->admitted;
}

static void stop_counting(http_connections *list, http_connection *connection) {
    if (!connection->is_leaving) --*count_of(list, connection);
    connection->is_leaving = true;
}

bool http_connection_has_left(const http_connection *connection) {
    struct pollfd watched = {.fd = connection->socket, .events = POLLRDHUP};
    return poll(&watched, 1, 0) > 0;
}

/* A client may close one connection and open the next before the first one's thread has noticed. */
static void discount_those_that_left(http_connections *list) {
    http_connection *each;
    LIST_FOREACH(each, &list->all, link) {
        if (!each->is_leaving && each->phase != HTTP_HANDLING && http_connection_has_left(each))
            stop_counting(list, each);
    }
}

static void evict(http_connections *list, bool is_excess, double not_after) {
    http_connection *oldest = longest_waiting(list, is_excess);
    if (!oldest || oldest->since > not_after) return;
    shutdown(oldest->socket, SHUT_RDWR);
    stop_counting(list, oldest);
}

http_connection *http_connection_add(http_connections *list, int socket) {
    http_connection *connection = malloc(sizeof *connection);
    if (!connection) return NULL;
    double now = besra_clock_seconds();
    pthread_mutex_lock(&list->lock);
    if (list->admitted == list->limit) discount_those_that_left(list);
    if (list->admitted == list->limit) evict(list, false, now - PATIENCE_SECONDS);
    bool is_excess = list->admitted == list->limit;
    if (is_excess && list->excess >= HTTP_MAX_EXCESS) evict(list, true, now);
    *connection = (http_connection){.socket = socket, .is_excess = is_excess, .since = now};
    ++*count_of(list, connection);
    LIST_INSERT_HEAD(&list->all, connection, link);
    pthread_mutex_unlock(&list->lock);
    return connection;
}

void http_connection_remove(http_connections *list, http_connection *connection) {
    pthread_mutex_lock(&list->lock);
    stop_counting(list, connection);
    LIST_REMOVE(connection, link);
    pthread_mutex_unlock(&list->lock);
    free(connection);
}

bool http_connection_begin(http_connections *list, http_connection *connection) {
    pthread_mutex_lock(&list->lock);
    bool is_open = !list->is_draining;
    if (is_open) connection->phase = HTTP_RECEIVING;
    pthread_mutex_unlock(&list->lock);
    return is_open;
}

void http_connection_set_phase(http_connections *list, http_connection *connection,
                               http_phase phase) {
    pthread_mutex_lock(&list->lock);
    if (connection->phase == HTTP_HANDLING) connection->since = besra_clock_seconds();
    connection->phase = phase;
    pthread_mutex_unlock(&list->lock);
}

static bool is_worth_waiting_for(const http_connection *connection, double draining_since) {
    double now = besra_clock_seconds();
    switch (connection->phase) {
    case HTTP_HANDLING: return true;
    case HTTP_RECEIVING: return now < draining_since + GRACE_SECONDS;
    case HTTP_REPLYING: return now < connection->since + GRACE_SECONDS;
    default: return false;
    }
}

void http_connections_drain(http_connections *list) {
    double start = besra_clock_seconds();
    for (;;) {
        bool is_busy = false;
        const http_connection *each;
        pthread_mutex_lock(&list->lock);
        list->is_draining = true;
        LIST_FOREACH(each, &list->all, link) { is_busy |= is_worth_waiting_for(each, start); }
        pthread_mutex_unlock(&list->lock);
        if (!is_busy) return;
        poll(NULL, 0, DRAIN_POLL_MS);
    }
}
