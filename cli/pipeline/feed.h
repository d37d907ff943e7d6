/* The first stage: from inputs to work in the ring. */
#ifndef CLI_PIPELINE_FEED_H
#define CLI_PIPELINE_FEED_H

#include "cli/pipeline/ring.h"

typedef struct {
    cli_ring *ring;
    size_t input;
    char *address, *shown, *name; /* `shown` is the address without its secrets. */
    media_video_source source;
    media_video *video; /* NULL while it is not open. */
    media_video_info info;
    uint64_t frames_read, frames_fed;
} cli_video_feed;

cli_video_feed *cli_video_feed_create(cli_ring *ring, const cli_input *input, size_t number);
void cli_video_feed_destroy(cli_video_feed *feed);
/* If it fails, the failure has gone to the ring. */
bool cli_video_feed_open(cli_video_feed *feed);
/* The next frame as work. False at the end, as from media_video_read. */
bool cli_video_feed_read(cli_video_feed *feed, cli_work *work, besra_error *error);
/* False once --max-frames is reached or the job stops. */
bool cli_video_feed_add(cli_video_feed *feed, cli_work work);
/* `failure` is empty if there was none. */
void cli_video_feed_end(cli_video_feed *feed, const char *failure);
/* Every frame, however long the ring takes, and then the end. */
void cli_video_feed_all(cli_video_feed *feed);

/* A source that is read on threads of its own, which open it if need be. It takes the feed. */
typedef struct cli_stream cli_stream;
cli_stream *cli_stream_start(cli_video_feed *feed);
/* Waits for its end, and frees it. */
void cli_stream_finish(cli_stream *stream);

#endif
