/* The first stage: it takes the sources in turn, and adds their work to the ring. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "pipeline/listing.h"
#include "pipeline/pipe.h"
#include "pipeline/stages.h"
#include "pipeline/stream.h"
#include "pipeline/turns.h"

/* Then the next source is opened too, so that an address that hangs holds up no camera. */
#define OPENING_ALONE_SECONDS 0.25

typedef struct {
    pipeline_ring *ring;
    uint64_t next_tag;
    kit_address_labels labels;
    pipeline_stream *streams;
} feeder;

static void feed_sources(feeder *f, const besra_sources *sources, size_t first);

/* A source that gives one item. */
static pipeline_work single_work(feeder *f, const besra_source *source) {
    return (pipeline_work){.item = {.source = source->path,
                                    .name = source->name,
                                    .tag = f->next_tag++,
                                    .is_first = true,
                                    .is_last = true}};
}

static void feed_picture(feeder *f, const besra_source *source) {
    pipeline_work work = single_work(f, source);
    pipeline_add(f->ring, &work);
}

static void feed_failure(feeder *f, const besra_source *source, const char *cause) {
    pipeline_work work = single_work(f, source);
    work.item.name = "";
    pipeline_work_fail(f->ring, &work, BESRA_ERR_IO, cause);
    pipeline_add(f->ring, &work);
}

/* If memory has run out, it stops the job and returns NULL. */
static pipeline_video_feed *create_video_feed(feeder *f, const besra_source *source) {
    pipeline_video_feed *feed = malloc(sizeof *feed);
    if (feed) {
        *feed = (pipeline_video_feed){
            .ring = f->ring, .tag = f->next_tag++, .path = strdup(source->path)};
        bool is_address = source->kind == BESRA_SOURCE_ADDRESS;
        feed->label =
            is_address ? kit_address_label(&f->labels, source->path) : strdup(source->path);
        if (feed->label)
            feed->name = is_address ? kit_address_name(feed->label) : strdup(source->name);
        if (feed->path && feed->name) return feed;
    }
    pipeline_video_feed_destroy(feed);
    pipeline_stop_for_memory(f->ring);
    return NULL;
}

/* Streams run side by side, and an HTTP address may prove to be one. */
static void feed_video(feeder *f, const besra_source *source) {
    pipeline_ring *ring = f->ring;
    pipeline_video_feed *feed = create_video_feed(f, source);
    if (!feed) return;
    uint64_t tag = feed->tag;
    if (source->kind == BESRA_SOURCE_VIDEO && ring->files_at_once == 1) {
        if (pipeline_video_feed_open(feed)) pipeline_video_feed_all(feed);
        pipeline_video_feed_destroy(feed);
    } else if (source->kind == BESRA_SOURCE_VIDEO) {
        pipeline_turn_take(ring, tag, ring->files_at_once);
        pipeline_stream_start(feed, &f->streams);
    } else if (kit_address_has_scheme(source->path, "http|https|ftp")) {
        feed->may_be_file = true;
        pipeline_turn_take(ring, tag, PIPELINE_MAX_TURNS);
        pipeline_stream_start(feed, &f->streams);
        pipeline_turn_wait_for_verdict(ring, tag, OPENING_ALONE_SECONDS);
    } else {
        pipeline_stream_start(feed, &f->streams);
    }
}

/* Lines are fed as they come, so that another program can ask and wait for the answer. */
static void feed_piped_list(feeder *f, pipeline_pipe *in) {
    besra_observer observer = f->ring->observer;
    observer.cancel = f->ring->stop;
    besra_sources_options options = f->ring->sources->options;
    options.struct_size = sizeof options;
    options.observer = &observer;
    for (char *lines; !pipeline_is_stopping(f->ring) && (lines = pipeline_pipe_take_lines(in));) {
        besra_sources *listed;
        if (besra_sources_create(&options, &listed, NULL) == BESRA_OK &&
            pipeline_sources_add_lines(listed, lines, NULL) == BESRA_OK)
            feed_sources(f, listed, 0);
        else
            pipeline_stop_for_memory(f->ring);
        besra_sources_destroy(listed);
        free(lines);
    }
}

static void feed_piped_picture(feeder *f, const besra_source *source, pipeline_pipe *in) {
    pipeline_work work = single_work(f, source);
    work.encoded = pipeline_pipe_bytes(in);
    work.owned_bytes = (uint8_t *)in->bytes;
    in->bytes = NULL;
    pipeline_add(f->ring, &work);
}

static void feed_piped_video(feeder *f, const besra_source *source, const pipeline_pipe *in) {
    pipeline_video_feed *feed = create_video_feed(f, source);
    if (feed && pipeline_video_feed_open_pipe(feed, in->file, pipeline_pipe_bytes(in)))
        pipeline_video_feed_all(feed);
    pipeline_video_feed_destroy(feed);
}

static void feed_pipe(feeder *f, besra_source source) {
    pipeline_pipe in;
    pipeline_pipe_content content = pipeline_pipe_open(&in, f->ring, source.path);
    if (in.is_standard) source.name = "stdin";
    if (content == PIPE_LIST) feed_piped_list(f, &in);
    if (content == PIPE_PICTURE) feed_piped_picture(f, &source, &in);
    if (content == PIPE_VIDEO) feed_piped_video(f, &source, &in);
    if (in.fault == EILSEQ)
        feed_failure(f, &source,
                     "has zero bytes in its lines, as UTF-16 does; expected a list in UTF-8 text. "
                     "Save the file as UTF-8");
    else if (in.fault)
        feed_failure(f, &source, strerror(in.fault));
    else if (content == PIPE_EMPTY)
        feed_failure(f, &source, "is empty; expected a picture, a video or a list of paths");
    pipeline_pipe_close(&in);
}

static void feed_sources(feeder *f, const besra_sources *sources, size_t first) {
    pipeline_cursor cursor = {0};
    besra_source source;
    while (!pipeline_is_stopping(f->ring) && pipeline_sources_next(sources, &cursor, &source)) {
        if (cursor.index <= first) continue;
        bool may_be_live =
            source.kind == BESRA_SOURCE_ADDRESS || source.kind == BESRA_SOURCE_CAMERA;
        if (!may_be_live && f->ring->files_at_once == 1) pipeline_turn_wait(f->ring, f->next_tag);
        switch (source.kind) {
        case BESRA_SOURCE_PICTURE: feed_picture(f, &source); break;
        case BESRA_SOURCE_FAILED: feed_failure(f, &source, source.failure); break;
        case BESRA_SOURCE_PIPE: feed_pipe(f, source); break;
        default: feed_video(f, &source); break;
        }
    }
}

void *pipeline_feed(void *argument) {
    pipeline_ring *ring = argument;
    feeder f = {.ring = ring, .next_tag = ring->options.first_source};
    feed_sources(&f, ring->sources, ring->options.first_source);
    pipeline_streams_finish(f.streams);
    kit_address_labels_free(&f.labels);
    pipeline_end_inputs(ring);
    return NULL;
}
