#include "formats/preview/preview.h"

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/escape.h"
#include "base/observer.h"
#include "base/portable.h"
#include "formats/preview/tally.h"
#include "http/stream.h"

enum { MAX_VIEWS = 256, MAX_BODY_BYTES = 4096 };
enum { STATUS_OK = 200, STATUS_NO_CONTENT = 204, STATUS_NOT_FOUND = 404 };
#define MIN_FRAME_SECONDS (1.0 / 60)
/* A browser opens six connections at most, so the page's requests must not wait long. */
#define FRAME_WAIT_SECONDS 0.25
#define STREAM_WAIT_SECONDS 2.0
#define BOUNDARY "--frame\r\n"

static const unsigned char page[] = {
#include <grid.html.inc>
};

typedef struct {
    bool is_live;
    uint64_t tag; /* Of its source, if that is live. */
    preview_tally tally;
    void *jpeg; /* The latest frame that was asked for. */
    size_t size, version;
    bool is_asked_for;
    double shown_at;
} view;

struct kit_preview {
    besra_http *http;
    pthread_mutex_t lock; /* Guards all below. */
    pthread_cond_t changed;
    bool is_closing;
    view views[MAX_VIEWS];
    size_t view_count;
};

/* Each has a thread of its own, and a copy of the part that it is being sent. */
typedef struct {
    kit_preview *preview;
    view *view;
    const besra_http_request *request;
    char *part;
    size_t size, sent, version;
} viewer;

/* ---- Serving --------------------------------------------------------------------------------- */

/* With the lock held. Asks for a frame, and returns whether there is one after `version`. */
static bool wait_for_frame(kit_preview *preview, view *wanted, size_t version, double seconds) {
    double end = besra_clock_seconds() + seconds;
    struct timespec until = {.tv_sec = (time_t)end, .tv_nsec = (long)(fmod(end, 1) * 1e9)};
    wanted->is_asked_for = true;
    while (wanted->version == version && !preview->is_closing &&
           pthread_cond_clockwait(&preview->changed, &preview->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    return wanted->version != version;
}

/* The boundary follows each frame, since a browser shows none until it has seen the next one's. */
static char *make_part(const view *shown, size_t *size) {
    char *part = NULL;
    FILE *out = open_memstream(&part, size);
    if (!out) return NULL;
    fprintf(out, "Content-Type: image/jpeg\r\nContent-Length: %zu\r\n\r\n", shown->size);
    bool is_complete =
        fwrite(shown->jpeg, shown->size, 1, out) == 1 && fputs("\r\n" BOUNDARY, out) >= 0;
    if (fclose(out) == 0 && is_complete) return part;
    free(part);
    return NULL;
}

/* False once the viewer is done with. */
static bool take_part(viewer *v) {
    kit_preview *preview = v->preview;
    free(v->part);
    v->part = NULL;
    bool has_frame = false;
    pthread_mutex_lock(&preview->lock);
    while (!has_frame && !preview->is_closing && !besra_http_has_left(v->request))
        has_frame = wait_for_frame(preview, v->view, v->version, STREAM_WAIT_SECONDS);
    if (has_frame) v->part = make_part(v->view, &v->size);
    v->version = v->view->version;
    v->sent = 0;
    pthread_mutex_unlock(&preview->lock);
    return v->part != NULL;
}

static ssize_t read_stream(void *context, uint64_t position, char *buffer, size_t capacity) {
    viewer *v = context;
    if (position == 0) return snprintf(buffer, capacity, BOUNDARY);
    if (v->sent == v->size && !take_part(v)) return HTTP_STREAM_END;
    size_t count = BESRA_MIN(capacity, v->size - v->sent);
    memcpy(buffer, v->part + v->sent, count);
    v->sent += count;
    return (ssize_t)count;
}

static void dismiss(void *context) {
    viewer *v = context;
    free(v->part);
    free(v);
}

static void reply_with_stream(kit_preview *preview, besra_http_request *request, view *wanted) {
    viewer *v = malloc(sizeof *v);
    if (!v) return;
    *v = (viewer){.preview = preview, .view = wanted, .request = request};
    http_reply_stream(request, "multipart/x-mixed-replace; boundary=frame", read_stream, dismiss,
                      v);
}

/* The next frame if it comes soon, and otherwise the last. */
static void reply_with_frame(kit_preview *preview, besra_http_request *request, view *wanted) {
    pthread_mutex_lock(&preview->lock);
    wait_for_frame(preview, wanted, wanted->version, FRAME_WAIT_SECONDS);
    besra_http_reply(request, wanted->jpeg ? STATUS_OK : STATUS_NO_CONTENT, "image/jpeg", NULL,
                     wanted->jpeg, wanted->size);
    pthread_mutex_unlock(&preview->lock);
}

static void reply_with_sources(kit_preview *preview, besra_http_request *request) {
    json_t *sources = json_array();
    pthread_mutex_lock(&preview->lock);
    for (size_t i = 0; i < preview->view_count; i++)
        json_array_append_new(sources,
                              preview_tally_json(&preview->views[i].tally, besra_clock_seconds()));
    pthread_mutex_unlock(&preview->lock);
    char *text = besra_json_dump(sources, JSON_COMPACT | JSON_REAL_PRECISION(4));
    if (text) besra_http_reply(request, STATUS_OK, "application/json", NULL, text, strlen(text));
    free(text);
    json_decref(sources);
}

/* The view whose number follows the prefix, or NULL. */
static view *view_at(kit_preview *preview, const char *path, const char *prefix) {
    if (strncmp(path, prefix, strlen(prefix)) != 0) return NULL;
    const char *digits = path + strlen(prefix);
    char *end;
    size_t number = strtoul(digits, &end, 10);
    return end != digits && !*end && number < MAX_VIEWS ? &preview->views[number] : NULL;
}

static void handle(void *context, besra_http_request *request) {
    static const char unknown[] = "There are /, /sources, /frame/N and /stream/N.\n";
    kit_preview *preview = context;
    const char *path = strcmp(request->method, "GET") == 0 ? request->path : "";
    view *streamed = view_at(preview, path, "/stream/");
    view *framed = view_at(preview, path, "/frame/");
    if (streamed)
        reply_with_stream(preview, request, streamed);
    else if (framed)
        reply_with_frame(preview, request, framed);
    else if (strcmp(path, "/sources") == 0)
        reply_with_sources(preview, request);
    else if (strcmp(path, "/") == 0)
        besra_http_reply(request, STATUS_OK, "text/html; charset=utf-8", NULL, page, sizeof page);
    else
        besra_http_reply(request, STATUS_NOT_FOUND, "text/plain", NULL, unknown, strlen(unknown));
}

/* ---- Opening --------------------------------------------------------------------------------- */

besra_status kit_preview_create(const char *address, const besra_access *access,
                                const besra_observer *observer, kit_preview **out,
                                besra_error *error) {
    kit_preview *preview = calloc(1, sizeof *preview);
    if (!preview) return BESRA_OUT_OF_MEMORY(error);
    pthread_mutex_init(&preview->lock, NULL);
    pthread_cond_init(&preview->changed, NULL);
    besra_http_options options = {.struct_size = sizeof options,
                                  .address = address,
                                  .access = access,
                                  .max_body = MAX_BODY_BYTES,
                                  .handle = handle,
                                  .context = preview};
    besra_status status = besra_http_open(&options, &preview->http, error);
    if (status == BESRA_OK) status = besra_http_start(preview->http, error);
    if (status != BESRA_OK) {
        besra_error_prefix(error, "the preview");
        kit_preview_close(preview);
        return status;
    }
    kit_notice(observer, "the preview is at %s", besra_http_url(preview->http));
    *out = preview;
    return BESRA_OK;
}

void kit_preview_close(kit_preview *preview) {
    if (!preview) return;
    pthread_mutex_lock(&preview->lock);
    preview->is_closing = true;
    pthread_cond_broadcast(&preview->changed);
    pthread_mutex_unlock(&preview->lock);
    besra_http_close(preview->http);
    for (size_t i = 0; i < preview->view_count; i++) {
        free(preview->views[i].jpeg);
        preview_tally_free(&preview->views[i].tally);
    }
    pthread_cond_destroy(&preview->changed);
    pthread_mutex_destroy(&preview->lock);
    free(preview);
}

/* ---- Showing --------------------------------------------------------------------------------- */

static view *view_of(kit_preview *preview, const besra_item *item) {
    bool is_live = item->is_live != 0;
    for (size_t i = 0; i < preview->view_count; i++) {
        view *found = &preview->views[i];
        if (found->is_live == is_live && (!is_live || found->tag == item->tag)) return found;
    }
    if (preview->view_count == MAX_VIEWS) return NULL;
    view *fresh = &preview->views[preview->view_count++];
    fresh->is_live = is_live;
    fresh->tag = item->tag;
    fresh->is_asked_for = true; /* So that a source that stalls at once has a picture. */
    return fresh;
}

bool kit_preview_count(kit_preview *preview, const besra_item *item, const besra_record *record) {
    double now = besra_clock_seconds();
    pthread_mutex_lock(&preview->lock);
    view *shown = view_of(preview, item);
    if (shown) preview_tally_add(&shown->tally, record, now);
    bool is_seen = shown && shown->is_asked_for && now - shown->shown_at >= MIN_FRAME_SECONDS;
    pthread_mutex_unlock(&preview->lock);
    return is_seen;
}

besra_status kit_preview_show(kit_preview *preview, const besra_item *item,
                              const besra_picture *picture, besra_error *error) {
    void *jpeg;
    size_t size;
    BESRA_TRY(besra_picture_encode(picture, BESRA_ENCODING_JPEG, &jpeg, &size, error));
    pthread_mutex_lock(&preview->lock);
    view *shown = view_of(preview, item);
    free(shown->jpeg);
    shown->jpeg = jpeg;
    shown->size = size;
    shown->version++;
    shown->is_asked_for = false;
    shown->shown_at = besra_clock_seconds();
    pthread_cond_broadcast(&preview->changed);
    pthread_mutex_unlock(&preview->lock);
    return BESRA_OK;
}
