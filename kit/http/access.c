#include "http/access.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "base/text.h"

#define KEY_VARIABLE "BESRA_API_KEY"

enum { MAX_KEY_BYTES = 512, MAX_FILE_BYTES = 1 << 16, MAX_CREDENTIAL_BYTES = 4 * MAX_KEY_BYTES };

/* ---- Reading the options --------------------------------------------------------------------- */

/* It may be a pipe. The message leaves out the path, since a key may have been typed in its place.
 */
static besra_status read_secret(const char *path, const char *what, char **text,
                                besra_error *error) {
    *text = calloc(MAX_FILE_BYTES + 1, 1);
    if (!*text) return BESRA_OUT_OF_MEMORY(error);
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(*text, 1, MAX_FILE_BYTES, file) : 0;
    int cause = !file || ferror(file) ? errno : 0;
    if (file) fclose(file);
    if (cause)
        return BESRA_FAIL(error, BESRA_ERR_IO, "the file of %s cannot be read: %s", what,
                          strerror(cause));
    if (size == MAX_FILE_BYTES || strlen(*text) != size)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "the file of %s is not text of under %d bytes; save it as UTF-8", what,
                          MAX_FILE_BYTES);
    return BESRA_OK;
}

static besra_status trim_key(char *key, besra_error *error) {
    char *start = besra_text_trim(besra_text_tidy(key));
    size_t length = 0;
    while (start[length] > ' ' && start[length] <= '~') length++;
    const char *rest = start + length;
    if (length == 0 || length > MAX_KEY_BYTES || rest[strspn(rest, " \t\n")])
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "the API key is not one word of 1 to %d ASCII characters; make one "
                          "with: openssl rand -hex 16",
                          MAX_KEY_BYTES);
    memmove(key, start, length);
    key[length] = '\0';
    return BESRA_OK;
}

static besra_status read_key(const besra_access *given, char **key, besra_error *error) {
    BESRA_REQUIRE(error, !(given->no_api_key && given->api_key_file),
                  "`no_api_key` contradicts `api_key_file`; give one of them");
    const char *variable = getenv(KEY_VARIABLE);
    if (given->api_key_file) {
        BESRA_TRY(read_secret(given->api_key_file, "the API key", key, error));
    } else if (!given->no_api_key && variable && *variable) {
        *key = strdup(variable);
        if (!*key) return BESRA_OUT_OF_MEMORY(error);
    }
    return *key ? trim_key(*key, error) : BESRA_OK;
}

besra_status http_access_read(const besra_access *given, const char *address, bool is_loopback,
                              http_access *access, besra_error *error) {
    besra_access ours = {0};
    if (given) BESRA_TRY(besra_sized_read(&ours, sizeof ours, given, "besra_access", error));
    access->is_loopback = is_loopback;
    BESRA_TRY(read_key(&ours, &access->key, error));
    BESRA_REQUIRE(error, is_loopback || access->key || ours.no_api_key,
                  "other machines can reach %s, and there is no API key; set " KEY_VARIABLE
                  ", give `api_key_file`, or let anyone in with `no_api_key`",
                  address);
    access->hosts = ours.allow_host ? strdup(ours.allow_host) : NULL;
    if (ours.allow_host && !access->hosts) return BESRA_OUT_OF_MEMORY(error);
    BESRA_REQUIRE(error, !ours.tls_cert == !ours.tls_key,
                  "HTTPS needs both `tls_cert` and `tls_key`");
    if (!ours.tls_cert) return BESRA_OK;
    BESRA_TRY(read_secret(ours.tls_cert, "the TLS certificate", &access->tls_cert, error));
    return read_secret(ours.tls_key, "the TLS key", &access->tls_key, error);
}

void http_access_free(http_access *access) {
    free(access->key);
    free(access->hosts);
    free(access->tls_cert);
    free(access->tls_key);
}

/* ---- Host and Origin ------------------------------------------------------------------------- */

/* The length of HOST in HOST[:PORT], which may be followed by a comma. */
static size_t name_length(const char *host) {
    const char *bracket = *host == '[' ? strchr(host, ']') : NULL;
    return bracket ? (size_t)(bracket + 1 - host) : strcspn(host, ":, ");
}

static bool is_listed(const char *list, const char *host) {
    size_t length = name_length(host);
    while (list && *list) {
        list += strspn(list, ", ");
        if (length && name_length(list) == length && strncasecmp(list, host, length) == 0)
            return true;
        list += strcspn(list, ",");
    }
    return false;
}

static bool is_allowed_number(const http_access *access, const char *host) {
    char number[INET6_ADDRSTRLEN];
    int length = (int)name_length(host);
    if (length >= (int)sizeof number) return false;
    if (*host == '[') {
        struct in6_addr address;
        snprintf(number, sizeof number, "%.*s", length - 2, host + 1);
        return inet_pton(AF_INET6, number, &address) == 1 &&
               (!access->is_loopback || IN6_IS_ADDR_LOOPBACK(&address));
    }
    uint8_t address[sizeof(struct in_addr)];
    snprintf(number, sizeof number, "%.*s", length, host);
    return inet_pton(AF_INET, number, address) == 1 &&
           (!access->is_loopback || address[0] == IN_LOOPBACKNET);
}

/* Against DNS rebinding: a web page can reach any address through a name of its own that it points
 * there. A server on the network has names that it does not know, and its key protects it. */
bool http_allows_host(const http_access *access, const char *host) {
    if (!host || (access->key && !access->is_loopback)) return true;
    return is_listed("localhost", host) || is_listed(access->hosts, host) ||
           is_allowed_number(access, host);
}

/* A browser lets any site's page post here, though not read the reply. */
bool http_allows_origin(const http_access *access, const char *host, const char *origin) {
    if (!origin) return true;
    const char *site = strstr(origin, "://");
    if (!site) return false;
    site += strlen("://");
    return (host && strcasecmp(site, host) == 0) || is_listed(access->hosts, site);
}

/* ---- Keys ------------------------------------------------------------------------------------ */

bool http_is_key(const http_access *access, const char *text, size_t length) {
    return text && length == strlen(access->key) && CRYPTO_memcmp(text, access->key, length) == 0;
}

static const char *after_scheme(const char *authorization, const char *scheme) {
    size_t length = strlen(scheme);
    if (!authorization || strncasecmp(authorization, scheme, length) != 0) return NULL;
    return authorization + length + strspn(authorization + length, " ");
}

/* RFC 6750's token, or the password of RFC 7617, which is what a browser can be asked for. */
bool http_authorization_has_key(const http_access *access, const char *authorization) {
    const char *token = after_scheme(authorization, "Bearer ");
    if (token) return http_is_key(access, token, strlen(token));
    const char *encoded = after_scheme(authorization, "Basic ");
    if (!encoded || strlen(encoded) >= MAX_CREDENTIAL_BYTES) return false;
    char decoded[MAX_CREDENTIAL_BYTES] = "";
    if (EVP_DecodeBlock((uint8_t *)decoded, (const uint8_t *)encoded, (int)strlen(encoded)) < 0)
        return false;
    const char *colon = strchr(decoded, ':');
    return colon && http_is_key(access, colon + 1, strlen(colon + 1));
}
