/* Replays HTTP requests against a port on the loopback address, for serving.py.
 *
 *     http_load PORT CONNECTIONS COUNT FILE...
 *
 * A file holds a line with the expected status, a line that the reply's body must contain, and the
 * request's bytes. With status 0 the client hangs up without waiting. It prints one JSON object. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_BYTES = 1 << 22, MAX_CONNECTIONS = 1024 };

typedef struct {
    long status;
    const char *expected, *request;
    size_t size;
} exchange;

static struct sockaddr_in server = {.sin_family = AF_INET};
static exchange *exchanges;
static size_t exchange_count, total;
static atomic_size_t next, wrong;
static double *seconds_taken;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void require(bool condition, const char *what) {
    if (condition) return;
    perror(what);
    exit(1);
}

static exchange load(const char *path) {
    FILE *file = fopen(path, "rb");
    char *text = calloc(MAX_BYTES, 1);
    require(file && text, path);
    size_t size = fread(text, 1, MAX_BYTES - 1, file);
    fclose(file);
    char *rest = text;
    exchange loaded = {.status = strtol(strsep(&rest, "\n"), NULL, 10)};
    loaded.expected = strsep(&rest, "\n");
    loaded.request = rest;
    loaded.size = size - (size_t)(rest - text);
    return loaded;
}

static int open_connection(void) {
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(connection, (struct sockaddr *)&server, sizeof server) == 0, "connect");
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connection;
}

/* Returns the body, after `reply`'s headers, or NULL if the server hung up first. */
static const char *read_reply(int connection, char *reply) {
    for (size_t size = 0;;) {
        ssize_t count = recv(connection, reply + size, MAX_BYTES - 1 - size, 0);
        if (count <= 0) return NULL;
        size += (size_t)count;
        reply[size] = '\0';
        const char *end = strstr(reply, "\r\n\r\n");
        const char *length = end ? strcasestr(reply, "Content-Length:") : NULL;
        if (!length) continue;
        const char *body = end + strlen("\r\n\r\n");
        if (reply + size >= body + strtol(strchr(length, ':') + 1, NULL, 10)) return body;
    }
}

/* Returns whether the connection may be used again. */
static bool replay(int connection, const exchange *e, char *reply) {
    send(connection, e->request, e->size, MSG_NOSIGNAL);
    if (e->status == 0) return false;
    const char *body = read_reply(connection, reply);
    bool is_right = body && strtol(reply + strlen("HTTP/1.1 "), NULL, 10) == e->status &&
                    strstr(body, e->expected);
    if (!is_right && wrong++ == 0)
        fprintf(stderr, "expected %ld %s, got %s\n", e->status, e->expected, body ? reply : "none");
    return body && !strcasestr(reply, "Connection: close");
}

static void *run_client(void *unused) {
    char *reply = malloc(MAX_BYTES);
    require(reply, "malloc");
    int connection = -1;
    for (size_t i; (i = next++) < total;) {
        if (connection < 0) connection = open_connection();
        double start = now();
        bool is_open = replay(connection, &exchanges[i % exchange_count], reply);
        seconds_taken[i] = now() - start;
        if (is_open) continue;
        close(connection);
        connection = -1;
    }
    if (connection >= 0) close(connection);
    free(reply);
    return unused;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **words) {
    enum { FIRST_FILE = 4 };
    require(count > FIRST_FILE, "usage: http_load PORT CONNECTIONS COUNT FILE...");
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server.sin_port = htons((uint16_t)strtol(words[1], NULL, 10));
    size_t connections = strtoul(words[2], NULL, 10);
    total = strtoul(words[3], NULL, 10);
    exchange_count = (size_t)count - FIRST_FILE;
    exchanges = calloc(exchange_count, sizeof *exchanges);
    seconds_taken = calloc(total, sizeof *seconds_taken);
    require(exchanges && seconds_taken && connections <= MAX_CONNECTIONS, "too many");
    for (size_t i = 0; i < exchange_count; i++) exchanges[i] = load(words[FIRST_FILE + i]);

    pthread_t clients[MAX_CONNECTIONS];
    double start = now();
    for (size_t i = 0; i < connections; i++)
        require(pthread_create(&clients[i], NULL, run_client, NULL) == 0, "pthread_create");
    for (size_t i = 0; i < connections; i++) pthread_join(clients[i], NULL);
    double seconds = now() - start;
    qsort(seconds_taken, total, sizeof *seconds_taken, compare);
    printf("{\"rate\": %f, \"median_ms\": %f, \"p99_ms\": %f, \"wrong\": %zu}\n",
           (double)total / seconds, seconds_taken[total / 2] * 1e3,
           seconds_taken[total * 99 / 100] * 1e3, (size_t)wrong);
    return 0;
}
