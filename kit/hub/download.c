#include "hub/download.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <strings.h>
#include <unistd.h>

#include "base/files.h"
#include "base/observer.h"
#include "base/portable.h"
#include "hub/entry.h"
#include "hub/http.h"

/* A broken transfer is tried again until this many tries in a row have brought nothing new. */
enum { FRUITLESS_TRIES = 3 };
static const double PAUSE_SECONDS = 0.2;

typedef struct {
    const char *url, *name;
    const char *checksum; /* With 64 digits a SHA-256, with 40 the name of a Git blob; or NULL. */
    const besra_observer *observer;
    int file;
    uint64_t done, total;
    bool has_begun; /* The body of the current response. */
} download;

static bool is_web_page(const char *data, size_t size) {
    hub_text start = hub_format("%.*s", (int)BESRA_MIN(size, 256), data);
    const char *text = start.text + strspn(start.text, "\xef\xbb\xbf \t\r\n");
    return strncasecmp(text, "<!doctype html", 14) == 0 || strncasecmp(text, "<html", 5) == 0;
}

static besra_status begin_body(download *d, const hub_response *response, const char *data,
                               size_t size, besra_error *error) {
    d->has_begun = true;
    if (response->offset == 0 && is_web_page(data, size))
        return BESRA_FAIL(error, BESRA_ERR_IO,
                          "the server sent a web page instead; is there a proxy or a sign-in page "
                          "in the way?");
    if (response->offset > d->done)
        return BESRA_FAIL(error, BESRA_ERR_IO, "the server sent the wrong part of it");
    d->done = response->offset; /* A server may ignore the range, and begin again. */
    if (ftruncate(d->file, (off_t)d->done) != 0 || lseek(d->file, 0, SEEK_END) < 0)
        return hub_cannot_store("it", error);
    return BESRA_OK;
}

static besra_status receive(void *context, const hub_response *response, const char *data,
                            size_t size, besra_error *error) {
    download *d = context;
    if (!d->has_begun) BESRA_TRY(begin_body(d, response, data, size, error));
    size_t written = besra_write_all(d->file, data, size);
    d->done += written;
    if (written < size) return hub_cannot_store("it", error);
    kit_progress(d->observer, d->name, d->done, d->total);
    return BESRA_OK;
}

static besra_status transfer(download *d, besra_error *error) {
    uint64_t furthest = d->done;
    for (int fruitless = 0; !d->total || d->done < d->total;) {
        d->has_begun = false;
        hub_request request = {.url = d->url,
                               .offset = d->done,
                               .receive = receive,
                               .context = d,
                               .observer = d->observer};
        hub_response response;
        besra_error cause = {"the server ended it early"};
        besra_status status = hub_http(&request, &response, &cause);
        if (status == BESRA_OK && d->done >= d->total) break;
        BESRA_TRY(kit_check_cancelled(d->observer, error));
        fruitless = d->done > furthest ? 0 : fruitless + 1;
        furthest = BESRA_MAX(furthest, d->done);
        if (response.may_resume && fruitless < FRUITLESS_TRIES) {
            BESRA_TRY(kit_pause(d->observer, fruitless * PAUSE_SECONDS, error));
            continue;
        }
        if (!d->done) return BESRA_FAIL(error, BESRA_ERR_IO, "%s", cause.message);
        return BESRA_FAIL(error, BESRA_ERR_IO,
                          "stopped at byte %" PRIu64 " of %" PRIu64
                          ": %s. The next try goes on from there",
                          d->done, d->total, cause.message);
    }
    return BESRA_OK;
}

static besra_status hash_file(const download *d, EVP_MD_CTX *hasher, hub_text *digits,
                              besra_error *error) {
    bool is_blob = strlen(d->checksum) == HUB_SHA1_DIGITS;
    if (!hasher || !EVP_DigestInit_ex(hasher, is_blob ? EVP_sha1() : EVP_sha256(), NULL))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "OpenSSL cannot compute its checksum");
    hub_text header = hub_format("blob %" PRIu64, d->done);
    if (is_blob) EVP_DigestUpdate(hasher, header.text, strlen(header.text) + 1);
    uint8_t block[1 << 15];
    for (uint64_t at = 0; at < d->done;) {
        BESRA_TRY(kit_check_cancelled(d->observer, error));
        ssize_t size = pread(d->file, block, sizeof block, (off_t)at);
        if (size <= 0) return BESRA_FAIL(error, BESRA_ERR_IO, "cannot be read back");
        EVP_DigestUpdate(hasher, block, (size_t)size);
        at += (uint64_t)size;
    }
    unsigned size = 0;
    EVP_DigestFinal_ex(hasher, block, &size);
    for (size_t i = 0; i < size; i++) snprintf(digits->text + 2 * i, 3, "%02x", block[i]);
    return BESRA_OK;
}

/* BESRA_ERR_MALFORMED if what arrived is wrong. */
static besra_status check_content(const download *d, besra_error *error) {
    if (!d->done || (d->total && d->done != d->total))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "has %" PRIu64 " bytes; expected %" PRIu64,
                          d->done, d->total);
    if (!d->checksum) return BESRA_OK;
    hub_text found = {""};
    EVP_MD_CTX *hasher = EVP_MD_CTX_new();
    besra_status status = hash_file(d, hasher, &found, error);
    EVP_MD_CTX_free(hasher);
    if (status != BESRA_OK || strcmp(found.text, d->checksum) == 0) return status;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "has the checksum %s; expected %s. It was discarded, so try again",
                      found.text, d->checksum);
}

static besra_status download_to(download d, const char *path, besra_error *error) {
    hub_response about;
    BESRA_TRY(hub_http(&(hub_request){.url = d.url, .observer = d.observer}, &about, error));
    d.total = about.size;
    if (!d.checksum && about.is_from_hub &&
        (hub_is_hex(about.etag, HUB_SHA256_DIGITS) || hub_is_hex(about.etag, HUB_SHA1_DIGITS)))
        d.checksum = about.etag;
    /* The name says which version of the file this is a part of. */
    const char *version = d.checksum ? d.checksum : about.etag;
    hub_text part = hub_format("%s.%s.part", path, hub_short_hash(version).text);
    bool can_resume = *version && d.total;
    d.file = open(part.text, O_RDWR | O_CREAT | O_CLOEXEC | (can_resume ? 0 : O_TRUNC), 0666);
    if (d.file < 0) return hub_cannot_store("it", error);
    d.done = (uint64_t)lseek(d.file, 0, SEEK_END);
    besra_status status = transfer(&d, error);
    if (status == BESRA_OK) status = check_content(&d, error);
    if (status == BESRA_ERR_MALFORMED || !d.done) unlink(part.text);
    if (status == BESRA_OK && (fsync(d.file) != 0 || rename(part.text, path) != 0))
        status = hub_cannot_store("it", error);
    close(d.file);
    return status;
}

besra_status hub_download(const char *url, const char *path, const char *sha256,
                          const besra_observer *observer, besra_error *error) {
    download d = {
        .url = url, .name = strrchr(path, '/') + 1, .checksum = sha256, .observer = observer};
    besra_status status = download_to(d, path, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", d.name);
    return status;
}
