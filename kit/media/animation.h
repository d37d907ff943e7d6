/* The animations that FFmpeg cannot read: animated WebP, and the pages of a TIFF or HEIF file. */
#ifndef MEDIA_ANIMATION_H
#define MEDIA_ANIMATION_H

#include "media/picture.h"

typedef struct media_animation media_animation;

/* Whether a file that begins with these BESRA_PICTURE_SIGNATURE_BYTES is for this reader. */
bool media_animation_takes(besra_bytes start);
/* The bytes must outlive the animation. options may be NULL. */
besra_status media_animation_open(besra_bytes file, const besra_picture_options *options,
                                  media_animation **out, besra_error *error);
void media_animation_close(media_animation *animation); /* NULL is allowed. */
size_t media_animation_frame_count(const media_animation *animation);
/* The frame has no pixels after the last. Pages are a second apart, and may differ in size. */
besra_status media_animation_next(media_animation *animation, besra_picture *frame, double *seconds,
                                  besra_error *error);

#endif
