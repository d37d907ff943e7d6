#include "hub/http.h"

#include <curl/curl.h>
#include <pthread.h>
#include <strings.h>

enum { MAX_REDIRECTS = 10, CONNECT_SECONDS = 20, STALL_SECONDS = 60 };

typedef struct {
    const hub_request *request;
    hub_response *response;
    bool is_linked; /* The hub has described the file; its storage's own headers say less. */
    CURL *curl;
} transfer;

hub_text hub_endpoint(void) {
    const char *given = hub_environment("HF_ENDPOINT");
    hub_text endpoint = hub_format("%s", given ? given : "https://huggingface.co");
    while (hub_ends_with(endpoint.text, "/")) endpoint.text[strlen(endpoint.text) - 1] = '\0';
    return endpoint;
}

/* scheme://host:port, without any password. Empty if the address is not valid. */
static hub_text origin_of(const char *address) {
    CURLU *url = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool is_valid = url && !curl_url_set(url, CURLUPART_URL, address, 0) &&
                    !curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) &&
                    !curl_url_get(url, CURLUPART_HOST, &host, 0) &&
                    !curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    hub_text origin = is_valid ? hub_format("%s://%s:%s", scheme, host, port) : (hub_text){""};
    curl_free(scheme), curl_free(host), curl_free(port);
    curl_url_cleanup(url);
    return origin;
}

static const char *value_of(const char *line, const char *name) {
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) != 0 || line[length] != ':') return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

static void set_etag(hub_response *response, const char *value) {
    if (strncmp(value, "W/", 2) == 0) value += 2;
    value += *value == '"';
    snprintf(response->etag, sizeof response->etag, "%.*s", (int)strcspn(value, "\"\r\n"), value);
}

static size_t take_header(char *data, size_t one, size_t size, void *context) {
    transfer *t = context;
    hub_response *response = t->response;
    hub_text line = hub_format("%.*s", (int)size, data);
    const char *value;
    curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &response->status);
    if (value_of(line.text, "X-Repo-Commit")) response->is_from_hub = true;
    if ((value = value_of(line.text, "X-Linked-Etag")))
        set_etag(response, value), t->is_linked = true;
    if ((value = value_of(line.text, "X-Linked-Size"))) response->size = strtoull(value, NULL, 10);
    if (response->status / 100 != 2) return one * size;
    if ((value = value_of(line.text, "ETag")) && !t->is_linked) set_etag(response, value);
    if ((value = value_of(line.text, "Content-Length")) && response->status == 200 &&
        !response->size)
        response->size = strtoull(value, NULL, 10);
    if ((value = value_of(line.text, "Content-Range")) && response->status == 206)
        response->offset = strtoull(value + strcspn(value, "0123456789"), NULL, 10);
    return one * size;
}

static size_t take_body(char *data, size_t one, size_t size, void *context) {
    transfer *t = context;
    if (t->response->status / 100 != 2) return one * size;
    return t->request->receive(t->request->context, t->response, data, size) ? size : 0;
}

/* libcurl reads the proxy variables itself, but not these. */
static void choose_certificates(CURL *curl) {
    static const char *const bundles[] = {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"};
    const char *bundle = NULL, *folder = hub_environment("SSL_CERT_DIR");
    for (size_t i = 0; !bundle && i < sizeof bundles / sizeof *bundles; i++)
        bundle = hub_environment(bundles[i]);
    if (bundle) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    if (folder) curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
}

static void configure(transfer *t) {
    CURL *curl = t->curl;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, hub_format("besra/%s", besra_version()).text);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)!t->request->receive);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    if (t->request->offset)
        curl_easy_setopt(curl, CURLOPT_RANGE,
                         hub_format("%llu-", (unsigned long long)t->request->offset).text);
    choose_certificates(curl);
}

static bool perform(transfer *t, const char *url, besra_error *error) {
    hub_text origin = origin_of(url);
    if (strncmp(origin.text, "http://", 7) != 0 && strncmp(origin.text, "https://", 8) != 0)
        return hub_fail(error, "the address is not an http or https one; check HF_ENDPOINT");
    const char *token = hub_environment("HF_TOKEN");
    struct curl_slist *headers = NULL;
    if (token && strcasecmp(origin.text, origin_of(hub_endpoint().text).text) == 0)
        headers = curl_slist_append(
            NULL,
            hub_format("Authorization: Bearer %.*s", (int)strcspn(token, "\r\n"), token).text);
    curl_easy_setopt(t->curl, CURLOPT_URL, url);
    curl_easy_setopt(t->curl, CURLOPT_HTTPHEADER, headers);
    t->response->status = 0;
    CURLcode code = curl_easy_perform(t->curl);
    curl_easy_setopt(t->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    long status = t->response->status;
    t->response->may_recover =
        status / 100 == 5 || (status / 100 == 2 && code != CURLE_WRITE_ERROR);
    if (code != CURLE_OK)
        return hub_fail(error, "%s: %s%s", origin.text, curl_easy_strerror(code),
                        code == CURLE_PEER_FAILED_VERIFICATION
                            ? " (to trust another authority, set CURL_CA_BUNDLE)"
                            : "");
    if (status < 400) return true;
    return hub_fail(error, "%s answered %ld%s", origin.text, status,
                    status == 401 || status == 403
                        ? " (check the name; a private or gated model needs HF_TOKEN)"
                    : status == 404 ? " (not found; check the name)"
                                    : "");
}

/* Redirects are followed here, since older libcurls pass credentials on to another port. */
static bool follow(transfer *t, besra_error *error) {
    hub_text url = hub_format("%s", t->request->url);
    for (int redirects = 0; redirects < MAX_REDIRECTS; redirects++) {
        if (!perform(t, url.text, error)) return false;
        char *next = NULL;
        curl_easy_getinfo(t->curl, CURLINFO_REDIRECT_URL, &next);
        /* Storage need not answer HEAD, and has nothing to add. */
        if (t->response->status / 100 == 2 || (t->is_linked && !t->request->receive)) return true;
        if (!next) return hub_fail(error, "the server answered %ld", t->response->status);
        if (strncasecmp(url.text, "https:", 6) == 0 && strncasecmp(next, "https:", 6) != 0)
            return hub_fail(error, "the server redirects from https to %s", origin_of(next).text);
        url = hub_format("%s", next);
    }
    return hub_fail(error, "the server redirects more than %d times", MAX_REDIRECTS);
}

static void start_curl(void) { curl_global_init(CURL_GLOBAL_DEFAULT); }

bool hub_http(const hub_request *request, hub_response *response, besra_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *response = (hub_response){0};
    const char *offline = hub_environment("HF_HUB_OFFLINE");
    if (offline && strchr("1tTyY", *offline)) return hub_fail(error, "HF_HUB_OFFLINE is set");
    pthread_once(&once, start_curl);
    transfer t = {.request = request, .response = response, .curl = curl_easy_init()};
    if (!t.curl) return hub_fail(error, "libcurl could not be started");
    configure(&t);
    bool done = follow(&t, error);
    curl_easy_cleanup(t.curl);
    return done;
}
