#include "media/video/tunnel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/address.h"
#include "base/error.h"
#include "base/observer.h"
#include "media/video/request.h"

enum { RELAY_BYTES = 1 << 14 }; /* The largest TLS record. */

struct media_tunnel {
    char *server; /* As libcurl knows it: https://host:port. */
    char *plain_address;
    int listener;
    pthread_t thread;
    bool has_thread;
    besra_cancel *closing;
    media_session session; /* The thread's own. Its failure may be read once has_failed is set. */
    atomic_bool has_failed;
};

static bool is_closing(const media_tunnel *tunnel) {
    return besra_cancel_is_requested(tunnel->closing);
}

static bool wait_for(int socket, short events) {
    return poll(&(struct pollfd){.fd = socket, .events = events}, 1, KIT_CANCEL_POLL_MS) > 0;
}

static bool send_to_server(const media_tunnel *tunnel, CURL *curl, int server, const char *data,
                           size_t size) {
    while (size && !is_closing(tunnel)) {
        size_t sent = 0;
        CURLcode code = curl_easy_send(curl, data, size, &sent);
        if (code != CURLE_OK && code != CURLE_AGAIN) return false;
        if (code == CURLE_AGAIN) wait_for(server, POLLOUT);
        data += sent;
        size -= sent;
    }
    return !size;
}

static bool send_to_client(const media_tunnel *tunnel, int client, const char *data, size_t size) {
    while (size && !is_closing(tunnel)) {
        ssize_t sent = send(client, data, size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN) return false;
        if (sent < 0) {
            wait_for(client, POLLOUT);
            continue;
        }
        data += sent;
        size -= (size_t)sent;
    }
    return !size;
}

/* Until either side hangs up. The TLS library may hold data that poll cannot see. */
static void relay(const media_tunnel *tunnel, CURL *curl, int client) {
    curl_socket_t server = CURL_SOCKET_BAD;
    curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &server);
    char data[RELAY_BYTES];
    while (!is_closing(tunnel)) {
        ssize_t asked = recv(client, data, sizeof data, 0);
        if (asked == 0 || (asked < 0 && errno != EAGAIN)) return;
        if (asked > 0 && !send_to_server(tunnel, curl, server, data, (size_t)asked)) return;
        size_t answered = 0;
        CURLcode code = curl_easy_recv(curl, data, sizeof data, &answered);
        if (code != CURLE_AGAIN && (!answered || !send_to_client(tunnel, client, data, answered)))
            return;
        struct pollfd both[] = {{.fd = client, .events = POLLIN}, {.fd = server, .events = POLLIN}};
        if (code == CURLE_AGAIN) poll(both, 2, KIT_CANCEL_POLL_MS);
    }
}

static besra_status connect_to_server(media_tunnel *tunnel, media_request *request,
                                      besra_error *error) {
    BESRA_TRY(media_request_open(request, &tunnel->session, error));
    curl_easy_setopt(request->curl, CURLOPT_URL, tunnel->server);
    curl_easy_setopt(request->curl, CURLOPT_CONNECT_ONLY, 1L);
    /* This is not HTTP, so neither its protocol names nor its proxies apply. */
    curl_easy_setopt(request->curl, CURLOPT_SSL_ENABLE_ALPN, 0L);
    curl_easy_setopt(request->curl, CURLOPT_PROXY, "");
    media_request_start(request);
    while (!request->is_done) BESRA_TRY(media_request_step(request, error));
    return media_request_result(request, error);
}

/* One connection after another, since RTMP connects anew to authenticate. */
static void *serve(void *argument) {
    media_tunnel *tunnel = argument;
    while (!is_closing(tunnel)) {
        if (!wait_for(tunnel->listener, POLLIN)) continue;
        int client = accept4(tunnel->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client < 0) continue;
        setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        media_request request;
        besra_error error;
        besra_status status = connect_to_server(tunnel, &request, &error);
        if (status == BESRA_OK) relay(tunnel, request.curl, client);
        media_session_note(&tunnel->session, status, &error);
        if (status != BESRA_OK) tunnel->has_failed = true;
        media_request_close(&request);
        close(client);
    }
    return NULL;
}

static besra_status name_ends(media_tunnel *tunnel, const char *address, int port,
                              besra_error *error) {
    kit_address_parts parts = kit_address_split(address);
    int host_length = (int)(parts.path - parts.host);
    bool has_port = memchr(parts.host, ':', (size_t)host_length) && parts.path[-1] != ']';
    bool is_rtsp = kit_address_has_scheme(address, "rtsps");
    bool is_bare = kit_address_has_scheme(address, "tls");
    /* RTSPS has port 322. RTMPS has 443, as libcurl assumes. */
    char *text;
    if (asprintf(&text, "https://%.*s%s", host_length, parts.host,
                 is_rtsp && !has_port ? ":322" : "") < 0)
        return BESRA_OUT_OF_MEMORY(error);
    tunnel->server = text;
    int length = is_bare ? asprintf(&text, "tcp://127.0.0.1:%d", port)
                         : asprintf(&text, "%s://%.*s127.0.0.1:%d%s", is_rtsp ? "rtsp" : "rtmp",
                                    (int)(parts.host - parts.user), parts.user, port, parts.path);
    if (length < 0) return BESRA_OUT_OF_MEMORY(error);
    tunnel->plain_address = text;
    return BESRA_OK;
}

static besra_status start(media_tunnel *tunnel, const char *address, besra_error *error) {
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof local;
    tunnel->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (tunnel->listener < 0 || bind(tunnel->listener, (struct sockaddr *)&local, size) != 0 ||
        listen(tunnel->listener, 1) != 0 ||
        getsockname(tunnel->listener, (struct sockaddr *)&local, &size) != 0)
        return BESRA_FAIL(error, BESRA_ERR_IO, "TLS needs a port on the loopback address: %s",
                          strerror(errno));
    BESRA_TRY(name_ends(tunnel, address, ntohs(local.sin_port), error));
    BESRA_TRY(besra_cancel_create(&tunnel->closing, error));
    tunnel->session.cancel = tunnel->closing;
    /* The thread inherits this mask, so a TLS library's SIGPIPE cannot end the process. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    tunnel->has_thread = pthread_create(&tunnel->thread, NULL, serve, tunnel) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return tunnel->has_thread ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status media_tunnel_open(const media_session *session, const char *address,
                               media_tunnel **out, const char **plain_address, besra_error *error) {
    *out = NULL;
    media_tunnel *tunnel = calloc(1, sizeof *tunnel);
    if (!tunnel) return BESRA_OUT_OF_MEMORY(error);
    tunnel->session.tls_trust = session->tls_trust;
    besra_status status = start(tunnel, address, error);
    if (status != BESRA_OK) {
        media_tunnel_close(tunnel);
        return status;
    }
    *plain_address = tunnel->plain_address;
    *out = tunnel;
    return BESRA_OK;
}

besra_status media_tunnel_check(media_tunnel *tunnel, besra_error *error) {
    if (!tunnel->has_failed) return BESRA_OK;
    return BESRA_FAIL(error, tunnel->session.status, "%s", tunnel->session.failure.message);
}

void media_tunnel_close(media_tunnel *tunnel) {
    if (!tunnel) return;
    if (tunnel->has_thread) {
        besra_cancel_request(tunnel->closing);
        shutdown(tunnel->listener, SHUT_RDWR); /* Wakes the thread. */
        pthread_join(tunnel->thread, NULL);
    }
    if (tunnel->listener >= 0) close(tunnel->listener);
    besra_cancel_destroy(tunnel->closing);
    free(tunnel->server);
    free(tunnel->plain_address);
    free(tunnel);
}
