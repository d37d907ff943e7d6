/* The limit on replies that clients leave unread. */
#include <arpa/inet.h>
#include <besra/kit/http.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/check.h"

/* A large reply is more than a socket's buffers take. With it, a huge one passes the limit. */
enum { SMALL = 1 << 20, LARGE = 64 << 20, HUGE_SIZE = (1 << 30) - (32 << 20) };
enum { STATUS_OK = 200, STATUS_TOO_MANY = 429, RETRIES = 600, RETRY_MS = 50 };

/* The path is the size. */
static void reply_with_zeros(void *zeros, besra_http_request *request) {
    size_t size = strtoul(request->path + 1, NULL, 10);
    besra_http_reply(request, STATUS_OK, "application/octet-stream", NULL, zeros, size);
}

/* Reads the reply's status, and leaves the rest unread on *client. */
static long ask(const besra_http *http, int size, int *client) {
    uint16_t port = (uint16_t)strtol(strrchr(besra_http_url(http), ':') + 1, NULL, 10);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    *client = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(*client >= 0 && connect(*client, (struct sockaddr *)&address, sizeof address) == 0,
            "cannot connect");
    dprintf(*client, "GET /%d HTTP/1.1\r\nHost: localhost\r\n\r\n", size);
    char line[sizeof "HTTP/1.1 200"] = "";
    assert_int_equal(recv(*client, line, sizeof line - 1, MSG_WAITALL), sizeof line - 1);
    return strtol(line + strlen("HTTP/1.1"), NULL, 10);
}

static long status_for(const besra_http *http, int size) {
    int client;
    long status = ask(http, size, &client);
    close(client);
    return status;
}

static void test_unread_replies_are_bounded(void **state) {
    (void)state;
    void *zeros = mmap(NULL, HUGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(zeros != MAP_FAILED);
    besra_access access = {.struct_size = sizeof access, .no_api_key = 1};
    besra_http_options options = {.struct_size = sizeof options,
                                  .address = "0",
                                  .access = &access,
                                  .handle = reply_with_zeros,
                                  .context = zeros};
    besra_http *http;
    CHECK(besra_http_open(&options, &http, &last_error));
    CHECK(besra_http_start(http, &last_error));
    int stalled;
    assert_int_equal(ask(http, LARGE, &stalled), STATUS_OK);
    assert_int_equal(status_for(http, HUGE_SIZE), STATUS_TOO_MANY);
    assert_int_equal(status_for(http, SMALL), STATUS_OK);
    close(stalled);
    for (int tries = 0; status_for(http, HUGE_SIZE) != STATUS_OK; tries++) {
        assert_true(tries < RETRIES);
        poll(NULL, 0, RETRY_MS);
    }
    besra_http_close(http);
    munmap(zeros, HUGE_SIZE);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_unread_replies_are_bounded)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
