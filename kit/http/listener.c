#include "http/listener.h"

#include <errno.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"

static besra_status resolve(const char *address, struct addrinfo **place, besra_error *error) {
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    ptrdiff_t bracket = *address == '[';
    char host[NI_MAXHOST] = "127.0.0.1";
    if (colon && colon - address > 2 * bracket)
        snprintf(host, sizeof host, "%.*s", (int)(colon - address - 2 * bracket),
                 address + bracket);
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    bool is_port =
        *port && strspn(port, "0123456789") == strlen(port) && strtol(port, NULL, 10) <= UINT16_MAX;
    BESRA_REQUIRE(error, is_port && getaddrinfo(host, port, &wanted, place) == 0,
                  "the address to listen at is `%s`; expected a port from 0 to 65535, and an "
                  "address or name of this machine",
                  address);
    return BESRA_OK;
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    in_addr_t number = ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
    return number >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static bool write_url(int listener, bool has_tls, char *url) {
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[INET6_ADDRSTRLEN + IF_NAMESIZE], port[NI_MAXSERV];
    if (getsockname(listener, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    bool is_ipv6 = bound.ss_family == AF_INET6;
    snprintf(url, HTTP_MAX_URL_BYTES, "%s://%s%s%s:%s/", has_tls ? "https" : "http",
             is_ipv6 ? "[" : "", host, is_ipv6 ? "]" : "", port);
    return true;
}

static besra_status bind_to(const struct addrinfo *place, const char *address, bool has_tls,
                            int *listener, char *url, besra_error *error) {
    int made = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made >= 0 && setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(made, place->ai_addr, place->ai_addrlen) == 0 && listen(made, SOMAXCONN) == 0 &&
        write_url(made, has_tls, url)) {
        *listener = made;
        return BESRA_OK;
    }
    besra_error_write(error, "cannot listen at %s: %s; choose another port, or 0 for any", address,
                      strerror(errno));
    if (made >= 0) close(made);
    return BESRA_ERR_IO;
}

besra_status http_listen(const char *address, const besra_access *given, http_access *access,
                         int *listener, char *url, besra_error *error) {
    struct addrinfo *place;
    BESRA_TRY(resolve(address, &place, error));
    besra_status status =
        http_access_read(given, address, is_loopback(place->ai_addr), access, error);
    if (status == BESRA_OK)
        status = bind_to(place, address, access->tls_cert != NULL, listener, url, error);
    freeaddrinfo(place);
    return status;
}
