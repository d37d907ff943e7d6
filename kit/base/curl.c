#ifdef KIT_HAS_CURL
#include "base/curl.h"

#include <besra/besra.h>
#include <pthread.h>
#include <stdlib.h>

static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* libcurl reads the proxy variables itself, but not these. */
static void choose_authorities(CURL *curl) {
    static const char *const bundles[] = {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"};
    const char *bundle = NULL;
    for (size_t i = 0; !bundle && i < sizeof bundles / sizeof *bundles; i++)
        bundle = environment(bundles[i]);
    if (bundle) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
    const char *folder = environment("SSL_CERT_DIR");
    if (folder) curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
}

static void start_curl(void) { curl_global_init(CURL_GLOBAL_DEFAULT); }

CURL *kit_curl_create(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    CURL *curl = curl_easy_init();
    if (!curl) return NULL;
    char agent[32];
    snprintf(agent, sizeof agent, "besra/%s", besra_version());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, agent);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    choose_authorities(curl);
    return curl;
}
#else
typedef int kit_curl_is_absent; /* C allows no empty file. */
#endif
