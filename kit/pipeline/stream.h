/* A source that is read on threads of its own, beside the others. */
#ifndef KIT_PIPELINE_STREAM_H
#define KIT_PIPELINE_STREAM_H

#include "pipeline/feed_video.h"

typedef struct pipeline_stream pipeline_stream;

/* Takes the feed, and adds it to a list that starts as NULL. A turn that it holds is given up. */
void pipeline_stream_start(pipeline_video_feed *feed, pipeline_stream **list);
/* Waits for the end of each, and frees it. */
void pipeline_streams_finish(pipeline_stream *list);

#endif
