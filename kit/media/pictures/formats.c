/* The table of picture formats: recognising, decoding and encoding by it. */
#include <stdlib.h>
#include <strings.h>

#include "base/portable.h"
#include "media/animation.h"
#include "media/pictures/containers.h"

typedef struct {
    const char *name;
    const char *package; /* What a build needs to read it. NULL for a format that is never read. */
    bool (*is_animation)(besra_bytes file);
    bool may_be_followed; /* By attachments of its kind, which its decoder tells from frames. */
    size_t (*length)(besra_bytes file);
    media_decoder *decode;
    const media_page_reader *pages; /* Without `decode`, it reads single pictures too. */
    media_encoder *encode;
} picture_format;

enum {
    JPEG,
    PNG,
    WEBP,
    TIFF,
    HEIF,
    BMP,
    GIF,
    NETPBM,
    JPEG_XL,
    JPEG_2000,
    PSD,
    EXR,
    RADIANCE,
    PFM,
    RAW
};

static const picture_format formats[] = {
    [JPEG] = {.name = "JPEG",
              .package = "libjpeg-dev",
              .is_animation = media_jpeg_is_stream,
              .may_be_followed = true,
#ifdef MEDIA_HAS_JPEG
              .decode = media_decode_jpeg,
              .encode = media_encode_jpeg
#endif
    },
    [PNG] = {.name = "PNG",
             .package = "libpng-dev",
             .is_animation = media_png_is_animation,
             .length = media_png_length,
#ifdef MEDIA_HAS_PNG
             .decode = media_decode_png,
             .encode = media_encode_png
#endif
    },
    [WEBP] = {.name = "WebP",
              .package = "libwebp-dev",
              .is_animation = media_webp_is_animation,
              .length = media_webp_length,
#ifdef MEDIA_HAS_WEBP
              .decode = media_decode_webp,
              .pages = &media_webp_frames
#endif
    },
    [TIFF] = {.name = "TIFF",
              .package = "libtiff-dev 4.5 or later",
#ifdef MEDIA_HAS_TIFF
              .pages = &media_tiff_pages
#endif
    },
    [HEIF] = {.name = "HEIC or AVIF",
              .package = "libheif-dev",
              .is_animation = media_heif_is_sequence,
#ifdef MEDIA_HAS_HEIF
              .pages = &media_heif_pages
#endif
    },
    [BMP] = {.name = "BMP",
             .package = "libavcodec-dev",
             .length = media_bmp_length,
#ifdef MEDIA_HAS_AVCODEC
             .decode = media_decode_bmp
#endif
    },
    [GIF] = {.name = "GIF",
             .package = "libavcodec-dev",
             .is_animation = media_gif_is_animation,
#ifdef MEDIA_HAS_AVCODEC
             .decode = media_decode_gif
#endif
    },
    [NETPBM] = {.name = "Netpbm",
                .package = "libavcodec-dev",
                .is_animation = media_netpbm_is_stream,
#ifdef MEDIA_HAS_AVCODEC
                .decode = media_decode_netpbm
#endif
    },
    [JPEG_XL] = {.name = "JPEG XL"},
    [JPEG_2000] = {.name = "JPEG 2000"},
    [PSD] = {.name = "Photoshop"},
    [EXR] = {.name = "OpenEXR"},
    [RADIANCE] = {.name = "Radiance HDR"},
    [PFM] = {.name = "PFM"},
    [RAW] = {.name = "camera raw"},
};

#define SIGNATURE(kind, offset, text)                                                              \
    { .format = (kind), .at = (offset), .bytes = (text), .size = sizeof(text) - 1 }

/* The first match counts. */
static const struct {
    int format;
    size_t at;
    const char *bytes;
    size_t size;
} signatures[] = {
    SIGNATURE(JPEG, 0, "\xff\xd8\xff"),
    SIGNATURE(PNG, 0, "\x89PNG"),
    SIGNATURE(WEBP, 8, "WEBPVP8"),
    SIGNATURE(RAW, 0, "II*\0\x10\0\0\0CR"),
    SIGNATURE(RAW, 4, "ftypcrx "),
    SIGNATURE(RAW, 0, "FUJIFILMCCD-RAW"),
    SIGNATURE(TIFF, 0, "II*\0"),
    SIGNATURE(TIFF, 0, "MM\0*"),
    SIGNATURE(TIFF, 0, "II+\0"),
    SIGNATURE(TIFF, 0, "MM\0+"),
    SIGNATURE(HEIF, 4, "ftyphei"),
    SIGNATURE(HEIF, 4, "ftyphev"),
    SIGNATURE(HEIF, 4, "ftypmif"),
    SIGNATURE(HEIF, 4, "ftypmsf1"),
    SIGNATURE(HEIF, 4, "ftypavif"),
    SIGNATURE(HEIF, 4, "ftypavis"),
    SIGNATURE(GIF, 0, "GIF87a"),
    SIGNATURE(GIF, 0, "GIF89a"),
    SIGNATURE(JPEG_XL, 0, "\xff\x0a"),
    SIGNATURE(JPEG_XL, 0, "\0\0\0\x0cJXL "),
    SIGNATURE(JPEG_2000, 16, "ftypjp2 "),
    SIGNATURE(JPEG_2000, 0, "\xff\x4f\xff\x51"),
    SIGNATURE(PSD, 0, "8BPS\0"),
    SIGNATURE(EXR, 0, "\x76\x2f\x31\x01"),
    SIGNATURE(RADIANCE, 0, "#?RADIANCE"),
    SIGNATURE(PFM, 0, "PF\n"),
    SIGNATURE(PFM, 0, "Pf\n"),
};

/* "P6", a blank, then a size, a comment or PAM's first key; unlike a list that begins "P6 a.jpg".
 */
static bool is_netpbm(besra_bytes file) {
    char start[BESRA_PICTURE_SIGNATURE_BYTES + 1] = "";
    memcpy(start, file.data, BESRA_MIN(file.size, BESRA_PICTURE_SIGNATURE_BYTES));
    if (start[0] != 'P' || start[1] < '1' || start[1] > '7') return false;
    if (start[1] == '7') return start[2] == '\n';
    const char *next = start + 2 + strspn(start + 2, " \t\r\n");
    return next > start + 2 &&
           (*next == '#' || media_read_netpbm_header(file, &(media_netpbm_header){0}));
}

static const picture_format *recognise(besra_bytes file) {
    enum { BMP_HEADER_SIZE = 14, LEAST_BMP_HEADER = 12, LARGEST_BMP_HEADER = 124 };
    if (!file.data) return NULL;
    for (size_t i = 0; i < BESRA_COUNT(signatures); i++)
        if (signatures[i].at + signatures[i].size <= file.size &&
            memcmp(file.data + signatures[i].at, signatures[i].bytes, signatures[i].size) == 0)
            return &formats[signatures[i].format];
    /* Two letters alone could begin a text. */
    uint32_t header_size = media_little_endian_at(file, BMP_HEADER_SIZE, 4);
    if (media_text_at(file, 0, "BM") && header_size >= LEAST_BMP_HEADER &&
        header_size <= LARGEST_BMP_HEADER)
        return &formats[BMP];
    return is_netpbm(file) ? &formats[NETPBM] : NULL;
}

bool media_is_picture_format(besra_bytes start) { return recognise(start) != NULL; }

static besra_status not_built_in(const picture_format *format, besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "this build has no %s support; install %s and build again", format->name,
                      format->package);
}

static besra_status find_readable(besra_bytes file, const picture_format **format,
                                  besra_error *error) {
    static const char expected[] =
        "a JPEG, PNG, WebP, TIFF, HEIC, AVIF, BMP, GIF or Netpbm picture";
    if (file.size == 0)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "is empty; expected %s", expected);
    *format = recognise(file);
    if (!*format)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "does not begin as %s does; convert it to one of those", expected);
    if (!(*format)->package)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "is in the %s format, which is not read; convert it to JPEG, PNG or TIFF",
                          (*format)->name);
    return (*format)->decode || (*format)->pages ? BESRA_OK : not_built_in(*format, error);
}

/* ---- Animations and pages -------------------------------------------------------------------- */

struct media_animation {
    const media_page_reader *reader;
    void *state;
    media_range range;
    size_t next, count;
};

bool media_animation_takes(besra_bytes start) {
    const picture_format *format = recognise(start);
    return format == &formats[TIFF] ||
           (format == &formats[WEBP] && media_webp_is_animation(start)) ||
           (format == &formats[HEIF] && !media_heif_is_sequence(start));
}

besra_status media_animation_open(besra_bytes file, const besra_picture_options *options,
                                  media_animation **out, besra_error *error) {
    *out = NULL;
    const picture_format *format;
    media_range range;
    BESRA_TRY(find_readable(file, &format, error));
    BESRA_REQUIRE(error, format->pages, "a %s file has no pages", format->name);
    BESRA_TRY(media_range_of(options, &range, error));
    media_animation *animation = malloc(sizeof *animation);
    if (!animation) return BESRA_OUT_OF_MEMORY(error);
    *animation = (media_animation){.reader = format->pages, .range = range};
    besra_status status = format->pages->open(file, &animation->state, &animation->count, error);
    if (status == BESRA_OK)
        *out = animation;
    else
        media_animation_close(animation);
    return status;
}

void media_animation_close(media_animation *animation) {
    if (animation) animation->reader->close(animation->state);
    free(animation);
}

size_t media_animation_frame_count(const media_animation *animation) { return animation->count; }

besra_status media_animation_next(media_animation *animation, besra_picture *frame, double *seconds,
                                  besra_error *error) {
    besra_picture_free(frame);
    if (animation->next == animation->count) return BESRA_OK;
    *seconds = (double)animation->next++;
    besra_status status =
        animation->reader->next(animation->state, &animation->range, frame, seconds, error);
    if (status != BESRA_OK) besra_picture_free(frame);
    return status;
}

/* ---- Single pictures ------------------------------------------------------------------------- */

besra_content besra_picture_recognise(const void *data, size_t size) {
    besra_bytes file = {data, size};
    const picture_format *format = recognise(file);
    if (!format) return BESRA_CONTENT_OTHER;
    if (format->is_animation && format->is_animation(file)) return BESRA_CONTENT_ANIMATION;
    if (format->decode || !format->pages) return BESRA_CONTENT_PICTURE;
    media_animation *pages;
    bool has_pages = media_animation_open(file, NULL, &pages, NULL) == BESRA_OK && pages->count > 1;
    media_animation_close(pages);
    return has_pages ? BESRA_CONTENT_ANIMATION : BESRA_CONTENT_PICTURE;
}

static besra_status refuse_animation(const picture_format *format, besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "is an animation or has several pages, where one %s picture was expected; "
                      "read it as a video, or save each frame as a picture",
                      format->name);
}

static bool is_followed(const picture_format *format, besra_bytes file) {
    size_t end = format->length ? format->length(file) : 0;
    if (!end || end >= file.size) return false;
    const picture_format *next = recognise((besra_bytes){file.data + end, file.size - end});
    return next && next->package;
}

static besra_status decode_only_page(const picture_format *format, besra_bytes file,
                                     const besra_picture_options *options, besra_picture *picture,
                                     besra_error *error) {
    media_animation *pages;
    BESRA_TRY(media_animation_open(file, options, &pages, error));
    besra_status status = pages->count == 1
                              ? media_animation_next(pages, picture, &(double){0}, error)
                              : refuse_animation(format, error);
    media_animation_close(pages);
    return status;
}

besra_status besra_picture_decode(const void *data, size_t size,
                                  const besra_picture_options *options, besra_picture *picture,
                                  besra_error *error) {
    BESRA_REQUIRE_POINTER(error, picture);
    besra_picture_free(picture);
    BESRA_REQUIRE(error, data || !size, "%s: data is NULL", __func__);
    besra_bytes file = {data, size};
    const picture_format *format;
    media_range range;
    BESRA_TRY(media_range_of(options, &range, error));
    BESRA_TRY(find_readable(file, &format, error));
    if (format->is_animation && !format->may_be_followed && format->is_animation(file))
        return refuse_animation(format, error);
    if (is_followed(format, file))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "holds another picture after its first; give each a file of its own");
    if (!format->decode) return decode_only_page(format, file, options, picture, error);
    besra_status status = format->decode(file, &range, picture, error);
    if (status != BESRA_OK) besra_picture_free(picture);
    return status;
}

besra_encoding besra_encoding_for_path(const char *path) {
    const char *extension = path ? strrchr(path, '.') : NULL;
    bool is_png = extension && strcasecmp(extension, ".png") == 0;
    return is_png ? BESRA_ENCODING_PNG : BESRA_ENCODING_JPEG;
}

static besra_status encode(const picture_format *format, const besra_samples *samples, void **data,
                           size_t *size, besra_error *error) {
    *data = NULL;
    if (!format->encode) return not_built_in(format, error);
    char *bytes = NULL;
    FILE *stream = open_memstream(&bytes, size);
    if (!stream) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = format->encode(stream, samples, error);
    if (fclose(stream) != 0 && status == BESRA_OK) status = BESRA_OUT_OF_MEMORY(error);
    if (status == BESRA_OK)
        *data = bytes;
    else
        free(bytes);
    return status;
}

besra_status besra_picture_encode(const besra_picture *picture, besra_encoding encoding,
                                  void **data, size_t *size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, data);
    *data = NULL;
    BESRA_REQUIRE_POINTER(error, size);
    BESRA_TRY(media_picture_require(picture, error));
    BESRA_REQUIRE(error, encoding == BESRA_ENCODING_JPEG || encoding == BESRA_ENCODING_PNG,
                  "the encoding is %d; expected a BESRA_ENCODING_ value", encoding);
    besra_samples rgb = {.width = picture->width,
                         .height = picture->height,
                         .channels = MEDIA_RGB_BYTES,
                         .data = picture->pixels};
    return encode(&formats[encoding == BESRA_ENCODING_PNG ? PNG : JPEG], &rgb, data, size, error);
}

besra_status media_samples_to_png(const besra_samples *samples, void **data, size_t *size,
                                  besra_error *error) {
    return encode(&formats[PNG], samples, data, size, error);
}
