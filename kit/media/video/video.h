/* What the pipeline needs of video beyond its public header. */
#ifndef MEDIA_VIDEO_H
#define MEDIA_VIDEO_H

#include <besra/kit/video.h>

#include "base/file.h"
#include "media/video/extras.h"
#include "media/video/frame.h"
#include "media/video/samples.h"

/* Whether FFmpeg finds video in a file, going by its content alone. */
bool media_is_video_file(const char *path);

/* `start` has been read from the pipe already. The pipe stays the caller's. */
besra_status media_video_open_pipe(int pipe, besra_bytes start, const besra_video_options *options,
                                   besra_video **out, besra_error *error);
bool media_video_is_picture(const besra_video *video);
/* True if what was opened is one still picture. *data is then the caller's to decode and free, and
 * the video has no frames. */
bool media_video_take_picture(besra_video *video, uint8_t **data, size_t *size);
/* Opens a live source again, and may be repeated after a failure. Its times start anew. If it is
 * then no longer live, it has proved to be a file, which was read to its end already. */
besra_status media_video_reconnect(besra_video *video, besra_error *error);

/* Those of NVDEC that can be used, on the GPU with this number. */
int media_video_count_gpu_decoders(int device);
/* Before the first frame is read. */
besra_status media_video_set_extras(besra_video *video, media_video_extras extras,
                                    besra_error *error);
/* What has been read and not yet taken, up to `end` in the frames' time. */
media_samples media_video_take_sound(besra_video *video, double end);

/* As besra_video_read, but unconverted. At the end the frame is empty. */
besra_status media_video_decode(besra_video *video, media_video_frame *frame, besra_error *error);
/* For a caller that stops before the end, where damage is otherwise reported. */
besra_status media_video_check_so_far(const besra_video *video, besra_error *error);

#endif
