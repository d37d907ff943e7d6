#include "media/pictures/containers.h"

#include <math.h>

#include "base/portable.h"

/* ---- JPEG: ITU-T T.81, annex B --------------------------------------------------------------- */

enum { FIRST_FRAME = 0xc0, HUFFMAN_TABLES = 0xc4, CONDITIONS = 0xcc, LAST_FRAME = 0xcf };
enum { FIRST_RESTART = 0xd0, LAST_RESTART = 0xd7, END_OF_IMAGE = 0xd9, APP1 = 0xe1, APP2 = 0xe2 };

/* The place of the next marker's code, past any coded data; or the file's size. */
static size_t next_marker(besra_bytes file, size_t at) {
    while (at < file.size) {
        const uint8_t *found = memchr(file.data + at, 0xff, file.size - at - 1);
        if (!found) break;
        at = (size_t)(found - file.data) + 1;
        uint8_t code = file.data[at];
        if (code != 0 && code != 0xff && (code < FIRST_RESTART || code > LAST_RESTART)) return at;
    }
    return file.size;
}

typedef struct {
    size_t end; /* Past its end marker; 0 if it has none. */
    double width, height;
    uint32_t attachments; /* The pictures after it that it lists, such as depth and gain maps. */
} jpeg_outline;

static const uint8_t *find_in(besra_bytes bytes, const char *text, size_t size) {
    return memmem(bytes.data, bytes.size, text, size);
}

/* By the tag NumberOfImages of CIPA's Multi-Picture Format, in either byte order. */
static uint32_t count_listed(besra_bytes segment) {
    enum { TAG_SIZE = 8 };
    const uint8_t *big = find_in(segment, "\xb0\x01\0\x04\0\0\0\x01", TAG_SIZE);
    const uint8_t *little = find_in(segment, "\x01\xb0\x04\0\x01\0\0\0", TAG_SIZE);
    if (big) return media_big_endian_at(segment, (size_t)(big - segment.data) + TAG_SIZE, 4) - 1;
    if (!little) return UINT32_MAX;
    return media_little_endian_at(segment, (size_t)(little - segment.data) + TAG_SIZE, 4) - 1;
}

/* The segment starts with its length. */
static void read_segment(uint8_t code, besra_bytes segment, jpeg_outline *outline) {
    enum { HEIGHT = 3, WIDTH = 5, NAME = 2 };
    static const char google_directory[] = "Container:Directory";
    if (code >= FIRST_FRAME && code <= LAST_FRAME && code != HUFFMAN_TABLES && code != CONDITIONS) {
        outline->height = media_big_endian_at(segment, HEIGHT, 2);
        outline->width = media_big_endian_at(segment, WIDTH, 2);
    }
    if (code == APP2 && media_text_at(segment, NAME, "MPF"))
        outline->attachments = count_listed(segment);
    if (code == APP1 && find_in(segment, google_directory, strlen(google_directory)))
        outline->attachments = UINT32_MAX;
}

static jpeg_outline outline_at(besra_bytes file, size_t start) {
    jpeg_outline outline = {0};
    for (size_t at = next_marker(file, start + 2); at < file.size && !outline.end;) {
        size_t length = BESRA_MIN(media_big_endian_at(file, at + 1, 2), file.size - at - 1);
        if (file.data[at] == END_OF_IMAGE) outline.end = at + 1;
        read_segment(file.data[at], (besra_bytes){file.data + at + 1, length}, &outline);
        at = outline.end ? at : next_marker(file, at + 1 + length);
    }
    return outline;
}

/* One of another shape has bars, and is far smaller. */
static bool is_preview(jpeg_outline other, jpeg_outline photo) {
    const double largest_with_bars = 0.25;
    const double rounding = 0.02;
    double share = other.width * other.height / (photo.width * photo.height);
    double stretch = other.width * photo.height / (other.height * photo.width);
    return share <= largest_with_bars || (share < 1 && fabs(stretch - 1) < rounding);
}

size_t media_past_padding(besra_bytes file, size_t at) {
    while (at < file.size && strchr("\r\n", file.data[at])) at++; /* It finds zeros too. */
    return at;
}

bool media_jpeg_lists_attachments(besra_bytes file) { return outline_at(file, 0).attachments > 0; }

bool media_jpeg_is_stream(besra_bytes file) {
    enum { MOST_PREVIEWS = 2 };
    jpeg_outline first = outline_at(file, 0);
    size_t end = first.end;
    for (uint64_t count = 1; end; count++) {
        size_t start = media_past_padding(file, end);
        if (!media_text_at(file, start, "\xff\xd8\xff")) break;
        jpeg_outline next = outline_at(file, start);
        if (count > (uint64_t)first.attachments + MOST_PREVIEWS) return true;
        if (count > first.attachments && !is_preview(next, first)) return true;
        end = next.end;
    }
    return false;
}

/* ---- PNG and WebP ---------------------------------------------------------------------------- */

enum { CHUNK_HEADER = 8, PNG_SIGNATURE = 8, PNG_CHECKSUM = 4, RIFF_HEADER = 12 };

/* The place of the first chunk of either type, or one past the end. */
static size_t find_png_chunk(besra_bytes file, const char *type, const char *other_type) {
    size_t at = PNG_SIGNATURE;
    while (at < file.size && !media_text_at(file, at + 4, type) &&
           !media_text_at(file, at + 4, other_type))
        at += CHUNK_HEADER + (size_t)media_big_endian_at(file, at, 4) + PNG_CHECKSUM;
    return at;
}

besra_bytes media_png_chunk(besra_bytes file, const char *type) {
    size_t at = find_png_chunk(file, type, "IDAT");
    size_t size = media_big_endian_at(file, at, 4);
    if (!media_text_at(file, at + 4, type) || at + CHUNK_HEADER + size > file.size)
        return (besra_bytes){0};
    return (besra_bytes){file.data + at + CHUNK_HEADER, size};
}

bool media_png_reaches_pixels(besra_bytes start) {
    return find_png_chunk(start, "IDAT", "IDAT") < start.size;
}

size_t media_png_length(besra_bytes file) {
    return find_png_chunk(file, "IEND", "IEND") + CHUNK_HEADER + PNG_CHECKSUM;
}

bool media_png_is_animation(besra_bytes file) {
    uint32_t frame_count = media_big_endian_at(media_png_chunk(file, "acTL"), 0, 4);
    /* Without an fcTL before it, the ordinary picture is a stand-in, and no frame. */
    if (frame_count > 1 || (frame_count == 1 && !media_png_chunk(file, "fcTL").size)) return true;
    return media_text_at(file, media_png_length(file), "\x89PNG");
}

besra_bytes media_webp_chunk(besra_bytes file, const char *type) {
    for (size_t at = RIFF_HEADER; at + CHUNK_HEADER <= file.size;) {
        size_t size = media_little_endian_at(file, at + 4, 4);
        size_t body = at + CHUNK_HEADER;
        if (size > file.size - body) break;
        if (media_text_at(file, at, type)) return (besra_bytes){file.data + body, size};
        at = body + size + size % 2;
    }
    return (besra_bytes){0};
}

bool media_webp_is_animation(besra_bytes file) {
    enum { ANIMATION_FLAG = 2 };
    return media_little_endian_at(media_webp_chunk(file, "VP8X"), 0, 1) & ANIMATION_FLAG;
}

size_t media_webp_length(besra_bytes file) {
    return CHUNK_HEADER + (size_t)media_little_endian_at(file, 4, 4);
}

/* ---- BMP ------------------------------------------------------------------------------------- */

size_t media_bmp_length(besra_bytes file) { return media_little_endian_at(file, 2, 4); }

/* ---- GIF89a ---------------------------------------------------------------------------------- */

static size_t colour_table_size(besra_bytes file, size_t flags_at) {
    uint32_t flags = media_little_endian_at(file, flags_at, 1);
    return flags & 0x80 ? (size_t)MEDIA_RGB_BYTES << ((flags & 7) + 1) : 0;
}

/* The frames that are there in full. One that is cut short is counted in *begun alone. */
static size_t count_gif_frames(besra_bytes file, size_t *begun) {
    enum { SCREEN_FLAGS = 10, SCREEN_END = 13, IMAGE_FLAGS = 9, IMAGE_END = 11, EXTENSION_END = 2 };
    size_t complete = *begun = 0;
    size_t at = SCREEN_END + colour_table_size(file, SCREEN_FLAGS);
    while (media_text_at(file, at, ",") || media_text_at(file, at, "!")) {
        bool is_image = file.data[at] == ',';
        *begun += is_image;
        at += is_image ? IMAGE_END + colour_table_size(file, at + IMAGE_FLAGS) : EXTENSION_END;
        while (at < file.size && file.data[at] != 0) at += 1 + (size_t)file.data[at];
        complete += is_image && at < file.size;
        at++;
    }
    return complete;
}

size_t media_gif_frame_count(besra_bytes file) { return count_gif_frames(file, &(size_t){0}); }

bool media_gif_is_animation(besra_bytes file) {
    size_t begun;
    count_gif_frames(file, &begun);
    return begun > 1;
}

/* ---- Netpbm: pbm(5), pgm(5), ppm(5) and pam(5) ----------------------------------------------- */

/* The next number, past blanks and comments; 0 if there is none. */
static uint32_t take_number(besra_bytes file, size_t *at) {
    bool is_comment = false;
    for (; *at < file.size; ++*at) {
        uint8_t byte = file.data[*at];
        is_comment = byte == '#' || (is_comment && byte != '\n');
        if (!is_comment && byte > ' ') break;
    }
    uint64_t number = 0;
    for (; *at < file.size && file.data[*at] >= '0' && file.data[*at] <= '9'; ++*at)
        number = BESRA_MIN(number * 10 + (uint64_t)(file.data[*at] - '0'), UINT32_MAX);
    return (uint32_t)number;
}

/* The place after a key that begins a line of a PAM header, or the header's size. */
static size_t after_key(besra_bytes header, const char *key) {
    const uint8_t *found = memmem(header.data, header.size, key, strlen(key));
    return found ? (size_t)(found - header.data) + strlen(key) : header.size;
}

static uint32_t pam_value(besra_bytes header, const char *key) {
    size_t at = after_key(header, key);
    return take_number(header, &at);
}

bool media_read_netpbm_header(besra_bytes file, media_netpbm_header *header) {
    enum { MAX_CHANNELS = 4 };
    uint8_t kind = file.data[1];
    size_t at = 2;
    header->channels = kind == '6' ? 3 : 1;
    if (kind == '7') {
        at = after_key(file, "\nENDHDR");
        besra_bytes lines = {file.data, at};
        header->width = pam_value(lines, "\nWIDTH");
        header->height = pam_value(lines, "\nHEIGHT");
        header->maxval = pam_value(lines, "\nMAXVAL");
        header->channels = pam_value(lines, "\nDEPTH");
    } else {
        header->width = take_number(file, &at);
        header->height = take_number(file, &at);
        header->maxval = kind == '1' || kind == '4' ? 1 : take_number(file, &at);
    }
    size_t row = (size_t)header->width * header->channels * (header->maxval > UINT8_MAX ? 2 : 1);
    if (kind == '4') row = (row + 7) / 8;
    header->end = at + 1 + (kind >= '4' ? row * header->height : 0);
    return header->width && header->height && header->maxval && header->maxval <= UINT16_MAX &&
           header->channels >= 1 && header->channels <= MAX_CHANNELS;
}

bool media_netpbm_is_stream(besra_bytes file) {
    media_netpbm_header header;
    return media_read_netpbm_header(file, &header) && header.end < file.size - 2 &&
           memcmp(file.data + header.end, file.data, 2) == 0;
}

/* ---- HEIF: ISO/IEC 23008-12 ------------------------------------------------------------------ */

bool media_heif_is_sequence(besra_bytes file) {
    enum { MAJOR_BRAND = 8, BRAND_SIZE = 4 };
    size_t end = BESRA_MIN(media_big_endian_at(file, 0, 4), file.size);
    for (size_t at = MAJOR_BRAND; at + BRAND_SIZE <= end; at += BRAND_SIZE)
        if (media_text_at(file, at, "msf1") || media_text_at(file, at, "avis")) return true;
    return false;
}
