#include "cli/output/preview.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "cli/stop.h"

enum { MOST_VIEWERS = 64, MOST_VIEWS = 64, REQUEST_BYTES = 8192, REQUEST_SECONDS = 10 };
#define LEAST_FRAME_SECONDS (1.0 / 60)
#define BOUNDARY "--frame\r\n"

typedef struct {
    size_t source; /* 0 for all that is not live; otherwise one more than the input's number. */
    cli_text part;
    size_t version, viewers;
    double shown_at;
} view;

typedef struct {
    int socket;
    cli_text request, reply;
    size_t sent, version;
    double connected_at;
    bool is_answered;
    view *view; /* NULL if the reply is all that it gets. */
} viewer;

struct cli_preview {
    int listener, bell;
    bool is_loopback;
    atomic_bool is_closing;
    pthread_t thread;
    pthread_mutex_t lock; /* Guards the views. */
    view views[MOST_VIEWS];
    size_t view_count;
    viewer viewers[MOST_VIEWERS];
    size_t viewer_count;
};

/* A web page could reach loopback through a name of its own that it points there. */
static bool names_loopback(const char *request) {
    static const char *const names[] = {"localhost", "[::1]"};
    const char *header = strcasestr(request, "\nHost:");
    if (!header) return true;
    const char *host = header + 6 + strspn(header + 6, " ");
    size_t length = *host == '[' ? strcspn(host, "]") + 1 : strcspn(host, ":\r\n");
    for (size_t i = 0; i < CLI_COUNT(names); i++)
        if (strlen(names[i]) == length && strncasecmp(host, names[i], length) == 0) return true;
    return strncmp(host, "127.", 4) == 0 && strspn(host, "0123456789.") == length;
}

static void add_page(const cli_preview *p, cli_text *reply) {
    cli_text_add(reply,
                 "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nCache-Control: no-store\r\n\r\n"
                 "<!doctype html><title>Besra</title><body "
                 "style='margin:0;background:#222;text-align:center'>");
    size_t count = CLI_MAX(p->view_count, 1);
    for (size_t i = 0; i < count; i++)
        cli_text_printf(reply,
                        "<img src='/stream/%zu' alt='' style='max-width:%s;max-height:100vh'>", i,
                        count > 1 ? "50%" : "100%");
}

static void answer(cli_preview *p, viewer *v) {
    const char *request = v->request.data;
    char *end = NULL;
    size_t number =
        strncmp(request, "GET /stream/", 12) == 0 ? strtoul(request + 12, &end, 10) : MOST_VIEWS;
    v->is_answered = true;
    if (p->is_loopback && !names_loopback(request)) {
        cli_text_add(&v->reply, "HTTP/1.0 403 Forbidden\r\n\r\nUse localhost or 127.0.0.1.\n");
    } else if (strncmp(request, "GET / ", 6) == 0) {
        add_page(p, &v->reply);
    } else if (number < MOST_VIEWS && strchr(" ?", *end)) {
        v->view = &p->views[number];
        v->view->viewers++;
        cli_text_add(
            &v->reply,
            "HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n"
            "Cache-Control: no-store\r\n\r\n" BOUNDARY);
    } else {
        cli_text_add(&v->reply,
                     "HTTP/1.0 404 Not Found\r\n\r\nThere are / and /stream/0, /stream/1...\n");
    }
}

/* False once the viewer is done with. */
static bool serve(cli_preview *p, viewer *v) {
    char bytes[1024];
    ssize_t size = recv(v->socket, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN)) return false;
    if (!v->is_answered) {
        cli_text_append(&v->request, bytes, (size_t)CLI_MAX(size, 0));
        if (!strstr(v->request.data, "\r\n\r\n") && !strstr(v->request.data, "\n\n"))
            return v->request.size < REQUEST_BYTES &&
                   cli_seconds() - v->connected_at < REQUEST_SECONDS;
        answer(p, v);
    }
    for (;;) {
        if (v->sent == v->reply.size) {
            if (!v->view || v->version == v->view->version) return v->view != NULL;
            v->sent = v->reply.size = 0, v->version = v->view->version;
            cli_text_append(&v->reply, v->view->part.data, v->view->part.size);
        }
        size = send(v->socket, v->reply.data + v->sent, v->reply.size - v->sent,
                    MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0) return errno == EAGAIN;
        v->sent += (size_t)size;
    }
}

static void dismiss(cli_preview *p, viewer *v) {
    if (v->view) v->view->viewers--;
    close(v->socket);
    free(v->request.data), free(v->reply.data);
    *v = p->viewers[--p->viewer_count];
}

static void *run_server(void *argument) {
    cli_preview *p = argument;
    while (!p->is_closing) {
        bool has_room = p->viewer_count < MOST_VIEWERS;
        struct pollfd waits[MOST_VIEWERS + 2] = {{p->bell, POLLIN},
                                                 {p->listener, has_room ? POLLIN : 0}};
        for (size_t i = 0; i < p->viewer_count; i++)
            waits[i + 2] = (struct pollfd){
                p->viewers[i].socket,
                p->viewers[i].sent < p->viewers[i].reply.size ? POLLIN | POLLOUT : POLLIN};
        poll(waits, p->viewer_count + 2, 1000);
        eventfd_read(p->bell, &(eventfd_t){0});
        int socket = has_room ? accept4(p->listener, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (socket >= 0)
            p->viewers[p->viewer_count++] = (viewer){socket, .connected_at = cli_seconds()};
        pthread_mutex_lock(&p->lock);
        for (size_t i = p->viewer_count; i-- > 0;)
            if (!serve(p, &p->viewers[i])) dismiss(p, &p->viewers[i]);
        pthread_mutex_unlock(&p->lock);
    }
    return NULL;
}

static int listen_at(const struct addrinfo *place, const char *address, cli_preview *p) {
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    p->listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (p->listener < 0 ||
        setsockopt(p->listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(p->listener, place->ai_addr, place->ai_addrlen) != 0 ||
        listen(p->listener, MOST_VIEWERS) != 0 ||
        getsockname(p->listener, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0 ||
        (p->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
        return cli_say(EXIT_FAILED, "--preview %s: %s; choose another port, or 0 for any", address,
                       strerror(errno));
    p->is_loopback = strncmp(host, "127.", 4) == 0 || strcmp(host, "::1") == 0;
    bool is_ipv6 = place->ai_family == AF_INET6;
    return cli_say(EXIT_DONE, "the preview is at http://%s%s%s:%s/%s", is_ipv6 ? "[" : "", host,
                   is_ipv6 ? "]" : "", port,
                   p->is_loopback ? ""
                                  : " for anyone who can reach this machine, without a password");
}

int cli_preview_open(const char *address, cli_preview **preview) {
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    size_t bracket = *address == '[';
    char *host =
        colon && colon > address + 2 * bracket
            ? cli_format("%.*s", (int)((size_t)(colon - address) - 2 * bracket), address + bracket)
            : cli_format("127.0.0.1");
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV},
                    *place = NULL;
    bool is_valid = *port && strspn(port, "0123456789") == strlen(port) &&
                    strtol(port, NULL, 10) <= UINT16_MAX &&
                    getaddrinfo(host, port, &wanted, &place) == 0;
    free(host);
    if (!is_valid)
        return cli_say(EXIT_USAGE, "--preview is `%s`; expected a port such as 8080, or HOST:PORT",
                       address);
    cli_preview *p = cli_allocate(1, sizeof *p);
    int status = listen_at(place, address, p);
    freeaddrinfo(place);
    if (status != EXIT_DONE) return close(p->listener), free(p), status;
    pthread_mutex_init(&p->lock, NULL);
    p->thread = cli_start_thread(run_server, p);
    *preview = p;
    return EXIT_DONE;
}

static view *view_of(cli_preview *p, const cli_item *item) {
    size_t source = item->report.is_live ? item->input + 1 : 0;
    for (size_t i = 0; i < p->view_count; i++)
        if (p->views[i].source == source) return &p->views[i];
    if (p->view_count == MOST_VIEWS) return NULL;
    p->views[p->view_count].source = source;
    return &p->views[p->view_count++];
}

bool cli_preview_wants(cli_preview *p, const cli_item *item) {
    pthread_mutex_lock(&p->lock);
    const view *v = view_of(p, item);
    bool wants = v && v->viewers && cli_seconds() - v->shown_at >= LEAST_FRAME_SECONDS;
    pthread_mutex_unlock(&p->lock);
    return wants;
}

/* The boundary follows each frame, since a browser shows none until it has seen the next one's. */
void cli_preview_show(cli_preview *p, const cli_item *item) {
    char *jpeg;
    size_t size;
    if (media_image_to_jpeg(&item->image, &jpeg, &size, &(besra_error){""})) {
        pthread_mutex_lock(&p->lock);
        view *v = view_of(p, item);
        v->part.size = 0, v->version++, v->shown_at = cli_seconds();
        cli_text_printf(&v->part, "Content-Type: image/jpeg\r\nContent-Length: %zu\r\n\r\n", size);
        cli_text_append(&v->part, jpeg, size);
        cli_text_add(&v->part, "\r\n" BOUNDARY);
        pthread_mutex_unlock(&p->lock);
        eventfd_write(p->bell, 1);
    }
    free(jpeg);
}

void cli_preview_close(cli_preview *p) {
    if (!p) return;
    p->is_closing = true;
    eventfd_write(p->bell, 1);
    pthread_join(p->thread, NULL);
    while (p->viewer_count) dismiss(p, p->viewers);
    for (size_t i = 0; i < p->view_count; i++) free(p->views[i].part.data);
    close(p->listener), close(p->bell);
    free(p);
}
