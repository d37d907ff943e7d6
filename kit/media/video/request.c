#include "media/video/request.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/error.h"
#include "base/observer.h"

/* As RFC 7469 pins a key: the base64 of the SHA-256 of its SubjectPublicKeyInfo. */
static void put_pin(FILE *pins, X509 *certificate) {
    unsigned char *key = NULL;
    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key);
    if (size <= 0) return;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    unsigned char base64[2 * SHA256_DIGEST_LENGTH];
    EVP_EncodeBlock(base64, SHA256(key, (size_t)size, digest), sizeof digest);
    fprintf(pins, "%ssha256//%s", ftell(pins) ? ";" : "", base64);
    OPENSSL_free(key);
}

static besra_status read_pins(const char *path, char **out, besra_error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return BESRA_FAIL(error, BESRA_ERR_IO, "the file of `tls_trust`, %s, cannot be opened: %s",
                          path, strerror(errno));
    size_t size = 0;
    FILE *pins = open_memstream(out, &size);
    for (X509 *certificate; pins && (certificate = PEM_read_X509(file, NULL, NULL, NULL));) {
        put_pin(pins, certificate);
        X509_free(certificate);
    }
    ERR_clear_error();
    fclose(file);
    if (!pins || fclose(pins) != 0) return BESRA_OUT_OF_MEMORY(error);
    if (size) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "the file of `tls_trust`, %s, holds no certificate; expected PEM, which has "
                      "a line BEGIN CERTIFICATE",
                      path);
}

besra_status media_request_open(media_request *request, media_session *session,
                                besra_error *error) {
    *request = (media_request){.session = session, .curl = kit_curl_create()};
    if (request->curl) request->multi = curl_multi_init();
    if (!request->multi) return BESRA_OUT_OF_MEMORY(error);
    if (!session->tls_trust || media_session_trusts_any(session)) return BESRA_OK;
    return read_pins(session->tls_trust, &request->pins, error);
}

void media_request_close(media_request *request) {
    if (request->multi) {
        curl_multi_remove_handle(request->multi, request->curl);
        curl_multi_cleanup(request->multi);
    }
    curl_easy_cleanup(request->curl);
    free(request->pins);
    *request = (media_request){0};
}

/* A pinned key stands for its server under any name, since a camera's own certificate seldom has
 * the name or number by which it is reached. */
static void start(media_request *request) {
    CURL *curl = request->curl;
    const char *pins = request->trust == TRUST_PINNED_KEY ? request->pins : NULL;
    curl_multi_remove_handle(request->multi, curl);
    bool needs_authority = !pins && !media_session_trusts_any(request->session);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, needs_authority ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, needs_authority ? 2L : 0L);
    if (request->trust == TRUST_GIVEN_AUTHORITY)
        curl_easy_setopt(curl, CURLOPT_CAINFO, request->session->tls_trust);
    /* If this libcurl cannot pin, the transfer must not go on unverified. */
    request->result = curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, pins);
    if (!pins) request->result = CURLE_OK;
    if (request->result == CURLE_OK && curl_multi_add_handle(request->multi, curl) != CURLM_OK)
        request->result = CURLE_OUT_OF_MEMORY;
    request->is_done = request->result != CURLE_OK;
}

void media_request_start(media_request *request) {
    request->trust = TRUST_PINNED_KEY;
    start(request);
}

besra_status media_request_step(media_request *request, besra_error *error) {
    BESRA_TRY(media_session_check(request->session, error));
    int count;
    if (curl_multi_poll(request->multi, NULL, 0, KIT_CANCEL_POLL_MS, NULL) != CURLM_OK ||
        curl_multi_perform(request->multi, &count) != CURLM_OK)
        return BESRA_OUT_OF_MEMORY(error);
    const CURLMsg *message = curl_multi_info_read(request->multi, &count);
    if (!message) return BESRA_OK;
    request->is_done = true;
    request->result = message->data.result;
    bool is_distrusted = request->result == CURLE_SSL_PINNEDPUBKEYNOTMATCH ||
                         request->result == CURLE_PEER_FAILED_VERIFICATION;
    if (is_distrusted && request->pins && request->trust != TRUST_GIVEN_AUTHORITY) {
        request->trust++;
        start(request);
    }
    return BESRA_OK;
}

static const char *cause_of(CURLcode code) {
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
        return "the server's certificate is not from a trusted authority, is for another name or "
               "has expired; to trust that one, save it and give it as `tls_trust`";
    case CURLE_SSL_CACERT_BADFILE:
        return "the certificates of the authorities cannot be read; check SSL_CERT_FILE";
    case CURLE_SSL_CONNECT_ERROR: return "the server does not speak TLS; check the scheme and port";
    case CURLE_URL_MALFORMAT:
        return "the address is not valid; in a password, write / ? # as %2F %3F %23";
    case CURLE_COULDNT_RESOLVE_HOST: return "no host has that name";
    case CURLE_COULDNT_CONNECT: return "nothing listens there; check the host and port";
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY: return "the server does not speak HTTP; check the scheme";
    case CURLE_PARTIAL_FILE: return "the server hung up before the end";
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR: return "the server hung up";
    default: return curl_easy_strerror(code);
    }
}

besra_status media_request_result(const media_request *request, besra_error *error) {
    if (request->result == CURLE_OK) return BESRA_OK;
    if (request->result == CURLE_OUT_OF_MEMORY) return BESRA_OUT_OF_MEMORY(error);
    return BESRA_FAIL(error, BESRA_ERR_IO, "%s", cause_of(request->result));
}
