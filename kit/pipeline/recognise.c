#include "pipeline/recognise.h"

#include <besra/kit/pipeline.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/portable.h"
#include "media/video/video.h"

/* Content decides how a file is read. A name says only that a file whose content is not recognised
 * is an error, and not a stray file. So formats that Besra does not read are listed too. */
#define JPEG_EXTENSIONS "jpg jpeg jpe jfif"
#define PICTURE_EXTENSIONS                                                                         \
    JPEG_EXTENSIONS " mpo png apng webp bmp dib gif tif tiff heic heif hif avif ppm pgm pbm pnm "  \
                    "pam pfm jxl jp2 j2k jpf jpx jls jxr psd xcf exr hdr tga pcx qoi dds ico "     \
                    "svg dcm dng cr2 cr3 crw nef nrw arw orf raf rw2 pef srw"
#define VIDEO_EXTENSIONS                                                                           \
    "mp4 m4v mov qt mkv webm avi mpg mpeg mpe m1v m2v ts mts m2ts m2t flv f4v wmv asf 3gp 3g2 "    \
    "ogv mjpeg mjpg h264 h265 264 265 avc hevc vvc av1 obu ivf y4m yuv mxf dav vob dv rm rmvb "    \
    "nut r3d braw"
#define LIST_EXTENSIONS "txt list lst"

enum { TEXT_SAMPLE_BYTES = 512 };

static bool has_extension(const char *path, const char *choices) {
    const char *dot = strrchr(besra_path_name(path), '.');
    if (!dot) return false;
    while (*choices) {
        size_t length = strcspn(choices, " ");
        if (strncasecmp(dot + 1, choices, length) == 0 && !dot[1 + length]) return true;
        choices += length + (choices[length] == ' ');
    }
    return false;
}

int besra_is_picture_name(const char *name) {
    return name && has_extension(name, PICTURE_EXTENSIONS);
}

bool pipeline_is_list_name(const char *path) { return has_extension(path, LIST_EXTENSIONS); }

static bool starts_with(besra_bytes bytes, const char *start) {
    return bytes.size >= strlen(start) && memcmp(bytes.data, start, strlen(start)) == 0;
}

/* An MPEG audio frame begins with 0xff 0xfe too, but has no zeros at every other byte. */
static bool is_utf16(besra_bytes start) {
    if (start.size < 4) return false;
    return (starts_with(start, "\xff\xfe") && start.data[3] < ' ') ||
           (starts_with(start, "\xfe\xff") && start.data[2] < ' ');
}

bool pipeline_is_text(besra_bytes start) {
    if (is_utf16(start)) return true;
    for (size_t i = 0; i < BESRA_MIN(start.size, TEXT_SAMPLE_BYTES); i++) {
        uint8_t byte = start.data[i];
        if (byte < ' ' && byte != '\t' && byte != '\r' && byte != '\n') return false;
    }
    bool is_multipart = starts_with(start, "--") && memmem(start.data, start.size, "image/", 6);
    return !is_multipart && !starts_with(start, "YUV4MPEG") &&
           besra_picture_recognise(start.data, start.size) == BESRA_CONTENT_OTHER;
}

/* Returns how many bytes, or -1. */
static ssize_t read_start(const char *path, uint8_t *start, size_t capacity) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return -1;
    ssize_t size = read(file, start, capacity);
    int cause = errno;
    close(file);
    errno = cause;
    return size;
}

pipeline_file_kind pipeline_recognise_file(const char *path, bool trusts_jpeg_names) {
    if (trusts_jpeg_names && has_extension(path, JPEG_EXTENSIONS)) return FILE_PICTURE;
    uint8_t first_bytes[TEXT_SAMPLE_BYTES];
    ssize_t size = read_start(path, first_bytes, sizeof first_bytes);
    if (size < 0) return FILE_UNREADABLE;
    besra_bytes start = {.data = first_bytes, .size = (size_t)size};
    if (besra_picture_recognise(start.data, start.size) != BESRA_CONTENT_OTHER)
        return besra_picture_recognise_file(path) == BESRA_CONTENT_ANIMATION ? FILE_VIDEO
                                                                             : FILE_PICTURE;
    if (has_extension(path, VIDEO_EXTENSIONS)) return FILE_VIDEO;
    bool is_text = pipeline_is_text(start);
    if (!is_text && media_is_video_file(path)) return FILE_VIDEO;
    if (besra_is_picture_name(path)) return FILE_PICTURE;
    return is_text ? FILE_TEXT : FILE_OTHER;
}
