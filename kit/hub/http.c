#include "hub/http.h"

#include <inttypes.h>
#include <strings.h>

#include "base/curl.h"
#include "base/observer.h"
#include "base/portable.h"
#include "hub/settings.h"

enum { MAX_REDIRECTS = 10, CONNECT_SECONDS = 20, STALL_SECONDS = 60 };
/* The waits double. The hub's rate limits start anew every five minutes, so a server that asks for
 * much longer is not waited for. */
enum { RETRIES = 5, LONGEST_WAIT_SECONDS = 330 };
static const double FIRST_WAIT_SECONDS = 0.5;

typedef struct {
    const hub_request *request;
    hub_response *response;
    CURL *curl;
    CURLM *multi;
    besra_error *error;
    besra_status refusal; /* The receiver's. */
    bool is_linked;       /* The hub has described the file; its storage's own headers say less. */
    bool is_busy;         /* The server's fault may pass. */
    long asked_wait;      /* In seconds; negative if it did not say. */
} transfer;

/* scheme://host:port, without any password. Empty if the address is not valid. */
static hub_text origin_of(const char *address) {
    CURLU *url = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool is_valid = url && !curl_url_set(url, CURLUPART_URL, address, 0) &&
                    !curl_url_get(url, CURLUPART_SCHEME, &scheme, 0) &&
                    !curl_url_get(url, CURLUPART_HOST, &host, 0) &&
                    !curl_url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT);
    hub_text origin = is_valid ? hub_format("%s://%s:%s", scheme, host, port) : (hub_text){""};
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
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

/* From Retry-After, or from the hub's `RateLimit: "api";r=0;t=SECONDS` once nothing remains. */
static void note_wait(transfer *t, const char *line) {
    const char *seconds = value_of(line, "Retry-After");
    if (value_of(line, "RateLimit") && t->response->status == 429) {
        seconds = strstr(line, "t=");
        if (seconds) seconds += strlen("t=");
    }
    if (seconds && *seconds >= '0' && *seconds <= '9') t->asked_wait = strtol(seconds, NULL, 10);
}

static size_t take_header(char *data, size_t one, size_t size, void *context) {
    transfer *t = context;
    hub_response *response = t->response;
    hub_text line = hub_format("%.*s", (int)size, data);
    const char *value;
    curl_easy_getinfo(t->curl, CURLINFO_RESPONSE_CODE, &response->status);
    if (value_of(line.text, "X-Repo-Commit")) response->is_from_hub = true;
    if ((value = value_of(line.text, "X-Linked-Etag"))) {
        set_etag(response, value);
        t->is_linked = true;
    }
    if ((value = value_of(line.text, "X-Linked-Size"))) response->size = strtoull(value, NULL, 10);
    if (response->status >= 400) note_wait(t, line.text);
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
    t->refusal = t->request->receive(t->request->context, t->response, data, size, t->error);
    return t->refusal == BESRA_OK ? size : 0;
}

static void configure(transfer *t) {
    CURL *curl = t->curl;
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)!t->request->receive);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, t);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    if (t->request->offset)
        curl_easy_setopt(curl, CURLOPT_RANGE, hub_format("%" PRIu64 "-", t->request->offset).text);
}

/* As curl_easy_perform, which would look for a cancellation only once a second. */
static CURLcode run(const transfer *t) {
    if (curl_multi_add_handle(t->multi, t->curl) != CURLM_OK) return CURLE_OUT_OF_MEMORY;
    int running = 0;
    while (!kit_is_cancelled(t->request->observer) &&
           curl_multi_perform(t->multi, &running) == CURLM_OK && running)
        curl_multi_poll(t->multi, NULL, 0, KIT_CANCEL_POLL_MS, NULL);
    const CURLMsg *outcome = curl_multi_info_read(t->multi, &(int){0});
    CURLcode code = outcome ? outcome->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(t->multi, t->curl);
    return code;
}

static const char *advice_for(long status) {
    switch (status) {
    case 401:
    case 403:
        return " (check the name; a private or gated model needs HF_TOKEN or `hf auth login`)";
    case 404: return " (not found; check the name)";
    case 429: return " (too many requests; try later, or sign in with HF_TOKEN)";
    default: return status / 100 == 5 ? " (it has a fault of its own; try later)" : "";
    }
}

static besra_status judge(transfer *t, const char *origin, CURLcode code) {
    BESRA_TRY(t->refusal);
    BESRA_TRY(kit_check_cancelled(t->request->observer, t->error));
    long status = t->response->status;
    bool has_hung_up = status == 0 && (code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR);
    t->is_busy = status == 408 || status == 429 || status / 100 == 5 || has_hung_up;
    t->response->may_resume = status / 100 == 2;
    if (status >= 400)
        return BESRA_FAIL(t->error, BESRA_ERR_IO, "%s answered %ld%s", origin, status,
                          advice_for(status));
    if (code == CURLE_OK) return BESRA_OK;
    bool is_distrusted = code == CURLE_PEER_FAILED_VERIFICATION;
    return BESRA_FAIL(t->error, BESRA_ERR_IO, "%s: %s%s", origin, curl_easy_strerror(code),
                      is_distrusted ? " (to trust another authority, set CURL_CA_BUNDLE)" : "");
}

static besra_status perform(transfer *t, const char *url) {
    hub_text origin = origin_of(url);
    if (strncmp(origin.text, "http://", 7) != 0 && strncmp(origin.text, "https://", 8) != 0)
        return BESRA_FAIL(t->error, BESRA_ERR_IO,
                          "the address is not an http or https one; check HF_ENDPOINT");
    hub_text token = hub_token();
    struct curl_slist *headers = NULL;
    if (*token.text && strcasecmp(origin.text, origin_of(hub_endpoint().text).text) == 0)
        headers = curl_slist_append(NULL, hub_format("Authorization: Bearer %s", token.text).text);
    curl_easy_setopt(t->curl, CURLOPT_URL, url);
    curl_easy_setopt(t->curl, CURLOPT_HTTPHEADER, headers);
    t->response->status = 0;
    CURLcode code = run(t);
    curl_easy_setopt(t->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    return judge(t, origin.text, code);
}

/* Redirects are followed here, since older libcurls pass credentials on to another port. */
static besra_status follow(transfer *t) {
    hub_text url = hub_format("%s", t->request->url);
    for (int redirects = 0; redirects < MAX_REDIRECTS; redirects++) {
        BESRA_TRY(perform(t, url.text));
        /* Storage need not answer HEAD, and has nothing to add. */
        if (t->response->status / 100 == 2 || (t->is_linked && !t->request->receive))
            return BESRA_OK;
        char *next = NULL;
        curl_easy_getinfo(t->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next)
            return BESRA_FAIL(t->error, BESRA_ERR_IO, "the server answered %ld",
                              t->response->status);
        if (strncasecmp(url.text, "https:", 6) == 0 && strncasecmp(next, "https:", 6) != 0)
            return BESRA_FAIL(t->error, BESRA_ERR_IO, "the server redirects from https to %s",
                              origin_of(next).text);
        url = hub_format("%s", next);
    }
    return BESRA_FAIL(t->error, BESRA_ERR_IO, "the server redirects more than %d times",
                      MAX_REDIRECTS);
}

static besra_status follow_patiently(transfer *t) {
    for (int retries = 0;; retries++) {
        *t->response = (hub_response){0};
        t->is_linked = t->is_busy = false;
        t->asked_wait = -1;
        besra_status status = follow(t);
        if (!t->is_busy || retries == RETRIES || t->asked_wait > LONGEST_WAIT_SECONDS)
            return status;
        double seconds =
            t->asked_wait >= 0 ? (double)t->asked_wait : FIRST_WAIT_SECONDS * (1 << retries);
        kit_notice(t->request->observer, "the server is busy; trying again in %.0f s",
                   ceil(seconds));
        BESRA_TRY(kit_pause(t->request->observer, seconds, t->error));
    }
}

besra_status hub_http(const hub_request *request, hub_response *response, besra_error *error) {
    *response = (hub_response){0};
    transfer t = {
        .request = request, .response = response, .curl = kit_curl_create(), .error = error};
    if (!t.curl) return BESRA_FAIL(error, BESRA_ERR_IO, "libcurl could not be started");
    configure(&t);
    t.multi = curl_multi_init();
    besra_status status = t.multi ? follow_patiently(&t) : BESRA_OUT_OF_MEMORY(error);
    curl_multi_cleanup(t.multi);
    curl_easy_cleanup(t.curl);
    return status;
}
