/* Pictures: reading them as a viewer shows them, encoding them, and drawing results on them.
 * docs/pictures.md lists the formats. Any thread may call these functions. */
#ifndef BESRA_KIT_PICTURE_H
#define BESRA_KIT_PICTURE_H

#include <besra/kit/job.h>
#include <besra/kit/record.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Start from zeros. A function that fills a picture first frees what it holds, and leaves it empty
 * on failure. For pixels of your own, set both `pixels` and `buffer` to them. This struct never
 * changes. */
typedef struct {
    uint8_t *pixels; /* 8-bit RGB, without padding. */
    uint32_t width, height;
    /* Your own memory, or NULL. It takes the pixels if they fit with 64 bytes to spare. */
    uint8_t *buffer;
    size_t buffer_size;
} besra_picture;

/* Frees the pixels, unless they are in the buffer, which is kept. NULL is allowed. */
BESRA_API void besra_picture_free(besra_picture *picture);
/* Describes the pixels for an engine. `size` is sizeof(besra_frame). */
BESRA_API void besra_picture_get_frame(const besra_picture *picture, besra_frame *frame,
                                       size_t size);

/* ---- Reading --------------------------------------------------------------------------------- */

typedef int32_t besra_content;
enum {
    BESRA_CONTENT_OTHER,    /* No picture format. It may be a video. */
    BESRA_CONTENT_PICTURE,  /* One picture, for besra_picture_decode. */
    BESRA_CONTENT_ANIMATION /* Frames or pages, or pictures back to back: read it as a video. */
};

/* This many bytes tell BESRA_CONTENT_OTHER from the rest. */
#define BESRA_PICTURE_SIGNATURE_BYTES 64

/* Given only the start of a file, it may still take an animation for a picture. */
BESRA_API besra_content besra_picture_recognise(const void *data, size_t size);
/* The same for a regular file. One that cannot be read is BESRA_CONTENT_OTHER. */
BESRA_API besra_content besra_picture_recognise_file(const char *path);

typedef struct {
    uint32_t struct_size;
    /* For pictures of more than 8 bits: the samples that become black and white, as "0,4095"; or
     * "auto" for those that each picture uses. Default NULL: the range that the file declares,
     * and an error if the picture uses only a sliver of it. */
    const char *sample_range;
    /* A picture with more fails with BESRA_ERR_MEMORY, before it is decoded. Default 0: only the
     * limit of all pictures, 2^28. */
    uint64_t max_pixels;
} besra_picture_options;

BESRA_API void besra_picture_options_init(besra_picture_options *options, size_t size);
/* Refuses wrong options before there is a picture. */
BESRA_API besra_status besra_picture_options_check(const besra_picture_options *options,
                                                   besra_error *error);

/* The format is recognised by content. The picture is turned upright, and laid over white where it
 * is transparent. Damage is an error, and so is an animation. options may be NULL. */
BESRA_API besra_status besra_picture_decode(const void *data, size_t size,
                                            const besra_picture_options *options,
                                            besra_picture *picture, besra_error *error);
/* The same from a file. Messages begin with the path. */
BESRA_API besra_status besra_picture_read(const char *path, const besra_picture_options *options,
                                          besra_picture *picture, besra_error *error);
/* The upright size, without decoding where the header is enough. */
BESRA_API besra_status besra_picture_measure(const char *path, uint32_t *width, uint32_t *height,
                                             besra_error *error);

typedef int32_t besra_sample_type;
enum { BESRA_SAMPLE_U8, BESRA_SAMPLE_U16, BESRA_SAMPLE_F32 };

/* Interleaved samples, aligned and in the host's byte order. Start from
 * {.struct_size = sizeof(besra_samples)}. */
typedef struct {
    uint32_t struct_size;
    besra_sample_type type; /* For BESRA_SAMPLE_F32, white is 1. */
    uint32_t width, height;
    uint32_t channels; /* 1: grey. 2: grey and alpha. 3: RGB. 4: RGBA. */
    uint32_t bits;     /* For BESRA_SAMPLE_U16: white is 2^bits - 1. Default 0: not known. */
    const void *data;
    size_t size;               /* Bytes that may be read at data. */
    size_t stride;             /* Bytes from one row to the next. Default 0: no padding. */
    uint64_t is_premultiplied; /* Non-zero: the colours have been multiplied by alpha. */
} besra_samples;

/* Treats alpha and the range as besra_picture_decode treats a file's. */
BESRA_API besra_status besra_picture_from_samples(const besra_samples *samples,
                                                  const besra_picture_options *options,
                                                  besra_picture *picture, besra_error *error);

/* ---- Changing and encoding ------------------------------------------------------------------- */

/* The pixels that a box touches, and at least one. */
BESRA_API besra_status besra_picture_crop(const besra_picture *picture, const besra_detection *box,
                                          besra_picture *crop, besra_error *error);
/* Each new pixel is the mean of those that it covers, or the nearest one. */
BESRA_API besra_status besra_picture_scale(const besra_picture *picture, uint32_t width,
                                           uint32_t height, besra_picture *scaled,
                                           besra_error *error);

typedef int32_t besra_encoding;
enum { BESRA_ENCODING_JPEG, BESRA_ENCODING_PNG };

/* PNG for a name that ends in .png, otherwise JPEG. */
BESRA_API besra_encoding besra_encoding_for_path(const char *path);
/* A file's bytes; release them with free(). On failure *data is NULL. */
BESRA_API besra_status besra_picture_encode(const besra_picture *picture, besra_encoding encoding,
                                            void **data, size_t *size, besra_error *error);

/* ---- Drawing --------------------------------------------------------------------------------- */

/* Holds the fonts, which it finds when it first draws, and each video's colours and trails. One
 * thread at a time. */
typedef struct besra_painter besra_painter;

/* The observer, which is copied, hears once if a font is missing. */
BESRA_API besra_status besra_painter_create(const besra_observer *observer, besra_painter **out,
                                            besra_error *error);
BESRA_API void besra_painter_destroy(besra_painter *painter); /* NULL is allowed. */

typedef int32_t besra_label_style;
enum { BESRA_LABELS_FULL, BESRA_LABELS_NAME /* Without scores. */, BESRA_LABELS_NONE };

typedef struct {
    uint32_t struct_size;
    uint32_t line_width; /* In pixels; text grows with it. Default 0: by the picture's size. */
    besra_label_style labels;
    uint32_t reserved; /* Zero. */
    /* Behind a matte: "#rrggbb", a colour's name, or a picture's path. Default NULL: "green". */
    const char *background;
} besra_painter_options;

BESRA_API void besra_painter_options_init(besra_painter_options *options, size_t size);
/* It reads the background now. NULL restores the defaults. */
BESRA_API besra_status besra_painter_set_options(besra_painter *painter,
                                                 const besra_painter_options *options,
                                                 besra_error *error);

/* Draws any task's results in place. docs/outputs.md says how. */
BESRA_API besra_status besra_painter_draw(besra_painter *painter, const besra_picture *picture,
                                          const besra_record *record, besra_error *error);

/* Hides the detections of these classes in place, with their tracks that were missed in this frame
 * and their tentative ones. NULL stands for all classes. */
BESRA_API besra_status besra_picture_blur(const besra_picture *picture, const besra_record *record,
                                          const int32_t *class_ids, size_t class_count,
                                          besra_error *error);
/* A PNG file's bytes, with the record's matte as its alpha. Release them with free(). */
BESRA_API besra_status besra_picture_cut_out(const besra_picture *picture,
                                             const besra_record *record, void **data, size_t *size,
                                             besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
