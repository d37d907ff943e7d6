/* What the structure of a picture file says, where its decoder does not tell. */
#ifndef MEDIA_CONTAINERS_H
#define MEDIA_CONTAINERS_H

#include "media/pictures/decoder.h"

/* Each takes a file of its own format, or the start of one. */
bool media_jpeg_is_stream(besra_bytes file);
bool media_jpeg_lists_attachments(besra_bytes file);

/* Where the first picture of a file ends, by its own account. */
size_t media_png_length(besra_bytes file);
size_t media_webp_length(besra_bytes file);
size_t media_bmp_length(besra_bytes file);
/* Cameras put zeros or line ends between their frames. */
size_t media_past_padding(besra_bytes file, size_t at);

bool media_png_is_animation(besra_bytes file);
bool media_webp_is_animation(besra_bytes file);
bool media_gif_is_animation(besra_bytes file);
bool media_netpbm_is_stream(besra_bytes file);
bool media_heif_is_sequence(besra_bytes file);

/* The body of the first such chunk, which for PNG must come before the pixels; or nothing. */
besra_bytes media_png_chunk(besra_bytes file, const char *type);
besra_bytes media_webp_chunk(besra_bytes file, const char *type);
/* Whether the start of a PNG holds all the chunks that come before its pixels. */
bool media_png_reaches_pixels(besra_bytes start);
/* How many frames are there in full. */
size_t media_gif_frame_count(besra_bytes file);

typedef struct {
    uint32_t width, height, channels, maxval;
    size_t end; /* Of the first picture. For samples written as text, of its header. */
} media_netpbm_header;

bool media_read_netpbm_header(besra_bytes file, media_netpbm_header *header);

#endif
