/* One video on its way into the ring. */
#ifndef KIT_PIPELINE_FEED_VIDEO_H
#define KIT_PIPELINE_FEED_VIDEO_H

#include "pipeline/ring.h"

typedef struct {
    pipeline_ring *ring;
    uint64_t tag;
    char *path, *label, *name; /* The label is the path as it may be shown. */
    bool may_be_file;          /* It is an address that holds a turn. */
    besra_video *video;        /* NULL until it is open. */
    besra_video_info info;
    uint64_t frames_read, frames_fed;
    double sound_end;         /* When the frame that max_frames stops at should end, or infinity. */
    media_video_frame latest; /* That was fed, if the engines take the previous frame. */
    uint32_t first_width, first_height; /* Of the first frame that was fed. */
} pipeline_video_feed;

void pipeline_video_feed_destroy(pipeline_video_feed *feed); /* NULL is allowed. */

/* If there are no frames to read, these return false. The failure has then gone to the ring, or the
 * picture that an address turned out to hold. */
bool pipeline_video_feed_open(pipeline_video_feed *feed);
bool pipeline_video_feed_open_pipe(pipeline_video_feed *feed, int file, besra_bytes start);

/* The next frame as work. False at the end, and *status then says whether that was a failure. */
bool pipeline_video_feed_read(pipeline_video_feed *feed, pipeline_work *work, besra_status *status,
                              besra_error *error);
/* False once max_frames is reached or the job stops. */
bool pipeline_video_feed_add(pipeline_video_feed *feed, pipeline_work *work);
void pipeline_video_feed_end(pipeline_video_feed *feed, besra_status status,
                             const besra_error *error);
/* Every frame, however long the ring takes, and then the end. */
void pipeline_video_feed_all(pipeline_video_feed *feed);

#endif
