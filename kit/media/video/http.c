#include "media/video/http.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/portable.h"
#include "media/video/request.h"

enum { MAX_REDIRECTS = 10, HTTP_PARTIAL_CONTENT = 206 };
/* Up to here, reading on is quicker than another request. */
enum { LONGEST_SKIP = 1 << 20 };

struct media_http {
    media_request request;
    media_http_info info;
    char *address; /* Where the last redirect led. */
    int64_t first, end;
    long status;
    bool accepts_ranges, has_body;
    /* What came last. The offset is its place in the server's file. */
    uint8_t *buffer;
    size_t buffered, capacity;
    int64_t offset;
};

static size_t take_header(char *line, size_t one, size_t size, void *context) {
    static const char ranges[] = "Accept-Ranges: bytes";
    media_http *http = context;
    curl_easy_getinfo(http->request.curl, CURLINFO_RESPONSE_CODE, &http->status);
    if (size >= strlen(ranges) && strncasecmp(line, ranges, strlen(ranges)) == 0)
        http->accepts_ranges = true;
    return one * size;
}

static size_t take_body(char *data, size_t one, size_t size, void *context) {
    media_http *http = context;
    if (http->status / 100 != 2) return one * size;
    if (http->buffered + size > http->capacity) {
        uint8_t *larger = realloc(http->buffer, 2 * (http->buffered + size));
        if (!larger) return 0;
        http->buffer = larger;
        http->capacity = 2 * (http->buffered + size);
    }
    if (size) memcpy(http->buffer + http->buffered, data, size);
    http->buffered += size;
    http->has_body = true;
    return size;
}

static void set_unescaped(CURL *curl, CURLoption option, const char *text, const char *end) {
    char *plain = end > text ? curl_easy_unescape(curl, text, (int)(end - text), NULL) : NULL;
    curl_easy_setopt(curl, option, plain);
    curl_free(plain);
}

/* libcurl refuses the spaces and the @ in passwords that people type, so it gets the parts. */
static besra_status set_address(CURL *curl, const char *address, besra_error *error) {
    kit_address_parts parts = kit_address_split(address);
    const char *at = parts.host == parts.user ? parts.user : parts.host - 1;
    const char *colon = memchr(parts.user, ':', (size_t)(at - parts.user));
    set_unescaped(curl, CURLOPT_USERNAME, parts.user, colon ? colon : at);
    set_unescaped(curl, CURLOPT_PASSWORD, colon ? colon + 1 : at, at);
    char *url = NULL;
    size_t size;
    FILE *out = open_memstream(&url, &size);
    if (!out) return BESRA_OUT_OF_MEMORY(error);
    fwrite(address, 1, (size_t)(parts.user - address), out);
    for (const char *c = parts.host; *c; c++) fprintf(out, *c == ' ' ? "%%%X" : "%c", *c);
    bool is_set = fclose(out) == 0 && curl_easy_setopt(curl, CURLOPT_URL, url) == CURLE_OK;
    free(url);
    return is_set ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static bool is_same_origin(const char *one, const char *other) {
    kit_address_parts first = kit_address_split(one);
    kit_address_parts second = kit_address_split(other);
    size_t length = (size_t)(first.path - first.host);
    return first.user - one == second.user - other && second.host + length == second.path &&
           strncasecmp(first.host, second.host, length) == 0;
}

/* The user and password follow only to the same scheme, host and port. */
static besra_status redirect(media_http *http, const char *next, besra_error *error) {
    bool is_secure = kit_address_has_scheme(http->address, "https");
    if (!kit_address_has_scheme(next, is_secure ? "https" : "http|https"))
        return BESRA_FAIL(error, BESRA_ERR_IO, "the server redirects to an address that is not %s",
                          is_secure ? "https" : "http or https");
    char *address;
    int length = is_same_origin(http->address, next)
                     ? asprintf(&address, "%.*s%s",
                                (int)(kit_address_split(http->address).host - http->address),
                                http->address, kit_address_split(next).host)
                     : asprintf(&address, "%s", next);
    if (length < 0) return BESRA_OUT_OF_MEMORY(error);
    free(http->address);
    http->address = address;
    return BESRA_OK;
}

static besra_status check_status(long status, besra_error *error) {
    if (status / 100 == 2) return BESRA_OK;
    const char *advice = "";
    if (status == 401 || status == 403) advice = "; check the user and password";
    if (status == 400 || status == 404) advice = "; check the address";
    return BESRA_FAIL(error, BESRA_ERR_IO, "the server answered %ld%s", status, advice);
}

/* Returns when the body begins. Redirects are followed here, since older libcurls pass credentials
 * on to another port. */
static besra_status send_request(media_http *http, int64_t offset, besra_error *error) {
    media_request *request = &http->request;
    char range[48];
    int length = snprintf(range, sizeof range, "%" PRId64 "-", offset);
    if (http->end)
        snprintf(range + length, sizeof range - (size_t)length, "%" PRId64, http->end - 1);
    curl_easy_setopt(request->curl, CURLOPT_RANGE, offset || http->end ? range : NULL);
    for (int redirects = 0; redirects < MAX_REDIRECTS; redirects++) {
        BESRA_TRY(set_address(request->curl, http->address, error));
        media_request_start(request);
        http->buffered = 0;
        http->has_body = false;
        while (!http->has_body && !request->is_done) BESRA_TRY(media_request_step(request, error));
        if (!http->has_body) BESRA_TRY(media_request_result(request, error));
        /* A server that ignores the range sends it all. */
        http->offset = http->status == HTTP_PARTIAL_CONTENT ? offset : 0;
        char *next = NULL;
        curl_easy_getinfo(request->curl, CURLINFO_REDIRECT_URL, &next);
        if (http->status / 100 != 3 || !next) return check_status(http->status, error);
        BESRA_TRY(redirect(http, next, error));
    }
    return BESRA_FAIL(error, BESRA_ERR_IO, "the server redirects more than %d times",
                      MAX_REDIRECTS);
}

static besra_status configure(media_http *http, media_session *session, besra_error *error) {
    if (!session->cookies) {
        if (!(session->cookies = curl_share_init())) return BESRA_OUT_OF_MEMORY(error);
        curl_share_setopt(session->cookies, CURLSHOPT_SHARE, CURL_LOCK_DATA_COOKIE);
        curl_share_setopt(session->cookies, CURLSHOPT_SHARE, CURL_LOCK_DATA_CONNECT);
    }
    CURL *curl = http->request.curl;
    curl_easy_setopt(curl, CURLOPT_SHARE, session->cookies);
    curl_easy_setopt(curl, CURLOPT_COOKIEFILE, "");
    /* HTTP/2 would feed one body while another is read. */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BASIC | CURLAUTH_DIGEST);
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "identity");
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, http);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, http);
    return BESRA_OK;
}

static besra_status start(media_http *http, media_session *session, besra_error *error) {
    if (!http->address) return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(media_request_open(&http->request, session, error));
    BESRA_TRY(configure(http, session, error));
    BESRA_TRY(send_request(http, http->first, error));
    curl_off_t length = -1;
    const char *type = NULL;
    curl_easy_getinfo(http->request.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    curl_easy_getinfo(http->request.curl, CURLINFO_CONTENT_TYPE, &type);
    media_http_info *info = &http->info;
    info->size = length < 0 ? -1 : http->offset + length - http->first;
    if (http->end) info->size = http->end - http->first;
    info->can_seek = info->size >= 0 && http->accepts_ranges;
    info->location = strdup(http->address);
    info->mime_type = type ? strdup(type) : NULL;
    return info->location ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status media_http_open(media_session *session, const char *address, int64_t first,
                             int64_t end, media_http **out, media_http_info *info,
                             besra_error *error) {
    *out = NULL;
    media_http *http = malloc(sizeof *http);
    if (!http) return BESRA_OUT_OF_MEMORY(error);
    *http = (media_http){.address = strdup(address), .first = first, .end = end};
    besra_status status = start(http, session, error);
    if (status != BESRA_OK) {
        media_http_close(http);
        return status;
    }
    *info = http->info;
    *out = http;
    return BESRA_OK;
}

void media_http_close(media_http *http) {
    if (!http) return;
    media_request_close(&http->request);
    free(http->info.location);
    free(http->info.mime_type);
    free(http->address);
    free(http->buffer);
    free(http);
}

/* Replaces the buffer with what comes next. */
static besra_status receive(media_http *http, besra_error *error) {
    http->offset += (int64_t)http->buffered;
    http->buffered = 0;
    double began = besra_clock_seconds();
    while (!http->buffered && !http->request.is_done)
        BESRA_TRY(media_request_step(&http->request, error));
    http->request.session->waited += besra_clock_seconds() - began;
    return BESRA_OK;
}

besra_status media_http_read(media_http *http, int64_t position, uint8_t *to, size_t *size,
                             besra_error *error) {
    size_t capacity = *size;
    *size = 0;
    int64_t wanted = http->first + position;
    if (http->end || http->info.can_seek) {
        if (position >= http->info.size) return BESRA_OK;
        capacity = BESRA_MIN(capacity, (size_t)(http->info.size - position));
    }
    int64_t skip = wanted - http->offset - (int64_t)http->buffered;
    if (wanted < http->offset || (http->info.can_seek && skip > LONGEST_SKIP))
        BESRA_TRY(send_request(http, wanted, error));
    while (wanted >= http->offset + (int64_t)http->buffered) {
        if (http->request.is_done) return media_request_result(&http->request, error);
        BESRA_TRY(receive(http, error));
    }
    size_t at = (size_t)(wanted - http->offset);
    *size = BESRA_MIN(capacity, http->buffered - at);
    memcpy(to, http->buffer + at, *size);
    return BESRA_OK;
}

bool media_http_was_cut_off(const media_http *http) {
    return http->request.is_done && http->request.result != CURLE_OK;
}

void media_http_end_session(media_session *session) {
    if (session->cookies) curl_share_cleanup(session->cookies);
    session->cookies = NULL;
}
