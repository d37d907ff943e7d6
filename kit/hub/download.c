#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include "hub/digest.h"
#include "hub/http.h"

enum { FRUITLESS_TRIES = 3 };

typedef struct {
    const char *url, *name, *checksum;
    const hub_listener *listener;
    int file;
    uint64_t done, total;
    besra_error why; /* Set if it was this end that stopped the transfer. */
} download;

static bool cannot_write(download *d) {
    return hub_fail(&d->why, "%s cannot be stored: %s. Free some space, or set BESRA_CACHE",
                    d->name, strerror(errno));
}

static bool is_web_page(const char *data, size_t size) {
    hub_text start = hub_format("%.*s", size < 256 ? (int)size : 256, data);
    const char *text = start.text + strspn(start.text, "\xef\xbb\xbf \t\r\n");
    return strncasecmp(text, "<!doctype html", 14) == 0 || strncasecmp(text, "<html", 5) == 0;
}

typedef struct {
    download *download;
    bool has_begun;
} attempt;

static bool receive(void *context, const hub_response *response, const char *data, size_t size) {
    attempt *a = context;
    download *d = a->download;
    if (!a->has_begun) {
        a->has_begun = true;
        if (response->offset == 0 && is_web_page(data, size))
            return hub_fail(&d->why,
                            "the server sent a web page instead of %s; is there a proxy or a "
                            "sign-in page in the way?",
                            d->name);
        if (response->offset > d->done)
            return hub_fail(&d->why, "the server sent the wrong part of %s", d->name);
        d->done = response->offset; /* A server may ignore the range, and begin again. */
        if (ftruncate(d->file, (off_t)d->done) != 0) return cannot_write(d);
    }
    while (size > 0) {
        ssize_t written = pwrite(d->file, data, size, (off_t)d->done);
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) return cannot_write(d);
        data += written, size -= (size_t)written, d->done += (uint64_t)written;
    }
    return !d->listener->progress ||
           d->listener->progress(d->listener->context, d->name, d->done, d->total) ||
           hub_fail(&d->why, "the download was cancelled");
}

static bool transfer(download *d, besra_error *error) {
    uint64_t furthest = d->done;
    for (int fruitless = 0; !d->total || d->done < d->total;) {
        attempt a = {d};
        hub_response response;
        besra_error cause = {"the server ended it early"};
        bool ended = hub_http(&(hub_request){d->url, d->done, receive, &a}, &response, &cause);
        if (*d->why.message) return *error = d->why, false;
        if (ended && d->done >= d->total) break;
        fruitless = d->done > furthest ? 0 : fruitless + 1;
        if (d->done > furthest) furthest = d->done;
        if (response.may_recover && fruitless < FRUITLESS_TRIES) {
            usleep((useconds_t)fruitless * 200000);
            continue;
        }
        if (!d->done) return hub_fail(error, "%s: %s", d->name, cause.message);
        return hub_fail(
            error, "%s stopped at byte %llu of %llu: %s. The next try goes on from there", d->name,
            (unsigned long long)d->done, (unsigned long long)d->total, cause.message);
    }
    return true;
}

static bool is_intact(const download *d, besra_error *error) {
    if (!d->done || (d->total && d->done != d->total))
        return hub_fail(error, "%s has %llu bytes; expected %llu", d->name,
                        (unsigned long long)d->done, (unsigned long long)d->total);
    hub_digest found;
    if (!d->checksum) return true;
    if (!hub_digest_file(d->file, strlen(d->checksum), &found))
        return hub_fail(error, "%s cannot be read back: %s", d->name, strerror(errno));
    return strcmp(found.text, d->checksum) == 0 ||
           hub_fail(error, "%s has the checksum %s; expected %s. It was discarded, so try again",
                    d->name, found.text, d->checksum);
}

bool hub_download(const char *url, const char *path, const char *sha256,
                  const hub_listener *listener, besra_error *error) {
    download d = {url, strrchr(path, '/') + 1, sha256, listener};
    hub_response about;
    besra_error cause;
    if (!hub_http(&(hub_request){url}, &about, &cause))
        return hub_fail(error, "%s: %s", d.name, cause.message);
    d.total = about.size;
    if (!sha256 && about.is_from_hub &&
        (hub_is_hex(about.etag, HUB_SHA256_DIGITS) || hub_is_hex(about.etag, HUB_SHA1_DIGITS)))
        d.checksum = about.etag;
    /* The name says which version of the file this is a part of. */
    const char *version = d.checksum ? d.checksum : about.etag;
    hub_text part = hub_format("%s.%.16s.part", path, hub_sha256(version).text);
    d.file =
        open(part.text, O_RDWR | O_CREAT | O_CLOEXEC | (*version && d.total ? 0 : O_TRUNC), 0666);
    if (d.file < 0) return cannot_write(&d), *error = d.why, false;
    d.done = (uint64_t)lseek(d.file, 0, SEEK_END);
    bool has_arrived = transfer(&d, error), done = has_arrived && is_intact(&d, error);
    if (!done && (has_arrived || !d.done)) unlink(part.text);
    if (done && (fsync(d.file) != 0 || rename(part.text, path) != 0))
        done = cannot_write(&d), *error = d.why;
    close(d.file);
    return done;
}
