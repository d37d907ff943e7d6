/* TIFF, through libtiff, which is loaded on first use. Grey and RGB samples are taken as they are
 * stored, since libtiff's own conversion to RGBA keeps only their top 8 bits. */
#include <stdlib.h>
#include <tiffio.h>
#include <zlib.h>

#include "base/library.h"
#include "base/portable.h"
#include "media/pictures/decoder.h"

#define TIFF_CALLS(X)                                                                              \
    X(TIFFClientOpenExt)                                                                           \
    X(TIFFClose)                                                                                   \
    X(TIFFComputeStrip)                                                                            \
    X(TIFFGetField)                                                                                \
    X(TIFFGetFieldDefaulted)                                                                       \
    X(TIFFGetStrileByteCount)                                                                      \
    X(TIFFGetStrileOffset)                                                                         \
    X(TIFFIsCODECConfigured)                                                                       \
    X(TIFFIsTiled)                                                                                 \
    X(TIFFLastDirectory)                                                                           \
    X(TIFFNumberOfStrips)                                                                          \
    X(TIFFNumberOfTiles)                                                                           \
    X(TIFFOpenOptionsAlloc)                                                                        \
    X(TIFFOpenOptionsFree)                                                                         \
    X(TIFFOpenOptionsSetErrorHandlerExtR)                                                          \
    X(TIFFOpenOptionsSetWarningHandlerExtR)                                                        \
    X(TIFFRGBAImageOK)                                                                             \
    X(TIFFReadDirectory)                                                                           \
    X(TIFFReadEncodedStrip)                                                                        \
    X(TIFFReadRGBAImageOriented)                                                                   \
    X(TIFFReadTile)                                                                                \
    X(TIFFScanlineSize)                                                                            \
    X(TIFFSetDirectory)                                                                            \
    X(TIFFTileRowSize)                                                                             \
    X(inflate)                                                                                     \
    X(inflateEnd)                                                                                  \
    X(inflateInit_)
KIT_LIBRARY(tiff, TIFF_CALLS, "libtiff.so.6", "libtiff6")

typedef struct {
    besra_bytes file;
    size_t at;
    TIFF *handle;
    bool has_read_page;      /* Of the directory that is current. */
    bool has_run_out;        /* libtiff asked for bytes past the end. */
    bool has_unlisted_alpha; /* A channel is there that ExtraSamples does not list. */
    besra_error complaint;   /* libtiff's first since this was emptied. */
} reader;

/* ---- libtiff's callbacks --------------------------------------------------------------------- */

static tmsize_t read_bytes(thandle_t context, void *to, tmsize_t wanted) {
    reader *r = context;
    size_t size = BESRA_MIN((size_t)wanted, r->file.size - r->at);
    memcpy(to, r->file.data + r->at, size);
    r->at += size;
    r->has_run_out |= size < (size_t)wanted;
    return (tmsize_t)size;
}

static toff_t seek(thandle_t context, toff_t offset, int whence) {
    reader *r = context;
    if (whence == SEEK_CUR) offset += r->at;
    if (whence == SEEK_END) offset += r->file.size;
    r->at = BESRA_MIN(offset, r->file.size);
    return offset;
}

static toff_t file_size(thandle_t context) { return ((reader *)context)->file.size; }

static int close_nothing(thandle_t context) {
    (void)context;
    return 0;
}

__attribute__((format(printf, 4, 0))) static int
note_error(TIFF *handle, void *context, const char *module, const char *format, va_list arguments) {
    (void)handle;
    (void)module;
    char *message = ((reader *)context)->complaint.message;
    if (!*message) vsnprintf(message, sizeof(besra_error), format, arguments);
    return 1; /* So that libtiff does not print it. */
}

__attribute__((format(printf, 4, 0))) static int note_warning(TIFF *handle, void *context,
                                                              const char *module,
                                                              const char *format,
                                                              va_list arguments) {
    /* These decoders only warn of damage, and go on. */
    static const char *const decoders[] = {"JPEGLib", "Fax", "PackBits"};
    for (size_t i = 0; module && i < BESRA_COUNT(decoders); i++)
        if (strstr(module, decoders[i])) note_error(handle, context, module, format, arguments);
    if (strstr(format, "ExtraSamples doesn't match"))
        ((reader *)context)->has_unlisted_alpha = true;
    return 1;
}

static besra_status damaged(const reader *r, besra_error *error) {
    if (r->has_run_out) return media_cut_short("TIFF", r->file, error);
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "the TIFF data is damaged (%s); get a new copy",
                      *r->complaint.message ? r->complaint.message : "its layout is impossible");
}

static uint16_t short_field(const reader *r, uint32_t tag) {
    uint16_t value = 0;
    tiff.TIFFGetFieldDefaulted(r->handle, tag, &value);
    return value;
}

static uint32_t long_field(const reader *r, uint32_t tag) {
    uint32_t value = 0;
    tiff.TIFFGetFieldDefaulted(r->handle, tag, &value);
    return value;
}

/* ---- Grey and RGB samples -------------------------------------------------------------------- */

/* How a page is stored. A block is a tile, or a strip as wide as the page. */
typedef struct {
    unsigned bits, format, photometric;
    size_t samples_per_pixel;
    size_t plane_count; /* That are needed. 1 if the samples are interleaved. */
    size_t block_width, block_height, block_stride;
    bool is_tiled, is_planar;
} storage;

static bool is_direct(const storage *s) {
    bool is_grey =
        s->photometric == PHOTOMETRIC_MINISBLACK || s->photometric == PHOTOMETRIC_MINISWHITE;
    if (!is_grey && s->photometric != PHOTOMETRIC_RGB) return false;
    if (s->format == SAMPLEFORMAT_IEEEFP) return s->bits == 16 || s->bits == 32 || s->bits == 64;
    if (s->format == SAMPLEFORMAT_INT) return s->bits == 8 || s->bits == 16 || s->bits == 32;
    return s->format == SAMPLEFORMAT_UINT && ((s->bits >= 8 && s->bits <= 16) || s->bits == 32);
}

static unsigned integer_at(const storage *s, const uint8_t *row, size_t index) {
    if (s->bits == 8) return row[index];
    if (s->bits == 16) return ((const uint16_t *)row)[index];
    /* Other depths are packed, with the high bits first. */
    unsigned value = 0;
    for (size_t bit = index * s->bits; bit < (index + 1) * s->bits; bit++)
        value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

static float real_at(const storage *s, const void *row, size_t index) {
    if (s->format == SAMPLEFORMAT_UINT) return (float)((const uint32_t *)row)[index];
    if (s->format == SAMPLEFORMAT_INT) {
        if (s->bits == 8) return ((const int8_t *)row)[index];
        if (s->bits == 16) return ((const int16_t *)row)[index];
        return (float)((const int32_t *)row)[index];
    }
    if (s->bits == 16) return besra_half_to_float(((const uint16_t *)row)[index]);
    return s->bits == 32 ? ((const float *)row)[index] : (float)((const double *)row)[index];
}

/* One channel of `count` pixels of a block's row. `to` is the first pixel's place. */
static void copy_channel(const storage *s, const uint8_t *row, size_t channel, size_t count,
                         const besra_samples *layout, void *to) {
    size_t stride = s->is_planar ? 1 : s->samples_per_pixel;
    size_t first = s->is_planar ? 0 : channel;
    bool is_inverted = s->photometric == PHOTOMETRIC_MINISWHITE && channel == 0;
    for (size_t x = 0; x < count; x++) {
        size_t place = x * layout->channels + channel;
        if (layout->type == BESRA_SAMPLE_F32) {
            float value = real_at(s, row, first + x * stride);
            ((float *)to)[place] = is_inverted ? 1 - value : value;
            continue;
        }
        unsigned value = integer_at(s, row, first + x * stride);
        if (is_inverted) value = (1u << s->bits) - 1 - value;
        if (layout->type == BESRA_SAMPLE_U16)
            ((uint16_t *)to)[place] = (uint16_t)value;
        else
            ((uint8_t *)to)[place] = (uint8_t)value;
    }
}

static bool read_block(const reader *r, const storage *s, size_t left, size_t top, size_t plane,
                       uint8_t *block, const besra_samples *layout, uint8_t *memory) {
    size_t height = BESRA_MIN(s->block_height, layout->height - top);
    tmsize_t size = (tmsize_t)(height * s->block_stride);
    if (s->is_tiled) {
        if (tiff.TIFFReadTile(r->handle, block, (uint32_t)left, (uint32_t)top, 0, (uint16_t)plane) <
            size)
            return false;
    } else {
        uint32_t strip = tiff.TIFFComputeStrip(r->handle, (uint32_t)top, (uint16_t)plane);
        if (tiff.TIFFReadEncodedStrip(r->handle, strip, block, size) < size) return false;
    }
    size_t width = BESRA_MIN(s->block_width, layout->width - left);
    size_t pixel_size = layout->stride / layout->width;
    size_t end_channel = s->is_planar ? plane + 1 : layout->channels;
    for (size_t y = 0; y < height; y++)
        for (size_t channel = plane; channel < end_channel; channel++)
            copy_channel(s, block + y * s->block_stride, channel, width, layout,
                         memory + (top + y) * layout->stride + left * pixel_size);
    return true;
}

static besra_status read_blocks(const reader *r, storage *s, const besra_samples *layout,
                                uint8_t *memory, besra_error *error) {
    s->is_tiled = tiff.TIFFIsTiled(r->handle);
    s->is_planar = short_field(r, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    s->plane_count = s->is_planar ? layout->channels : 1;
    if (s->is_tiled) {
        s->block_width = long_field(r, TIFFTAG_TILEWIDTH);
        s->block_height = long_field(r, TIFFTAG_TILELENGTH);
        s->block_stride = (size_t)tiff.TIFFTileRowSize(r->handle);
    } else {
        s->block_width = layout->width;
        s->block_height = BESRA_MIN(long_field(r, TIFFTAG_ROWSPERSTRIP), layout->height);
        s->block_stride = (size_t)tiff.TIFFScanlineSize(r->handle);
    }
    if (!s->block_width || !s->block_height || !s->block_stride ||
        s->block_width * s->block_height > MEDIA_MAX_PIXELS)
        return damaged(r, error);
    uint8_t *block = calloc(s->block_height, s->block_stride);
    if (!block) return BESRA_OUT_OF_MEMORY(error);
    bool is_read = true;
    for (size_t plane = 0; plane < s->plane_count; plane++)
        for (size_t top = 0; is_read && top < layout->height; top += s->block_height)
            for (size_t left = 0; is_read && left < layout->width; left += s->block_width)
                is_read = read_block(r, s, left, top, plane, block, layout, memory);
    free(block);
    return is_read ? BESRA_OK : damaged(r, error);
}

static besra_status read_direct(const reader *r, storage *s, besra_samples *layout,
                                uint8_t **memory, besra_error *error) {
    uint16_t extra_count = 0;
    const uint16_t *extras = NULL;
    tiff.TIFFGetFieldDefaulted(r->handle, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    uint32_t colours = s->photometric == PHOTOMETRIC_RGB ? 3 : 1;
    bool has_alpha = extra_count > 0 && (extras[0] != EXTRASAMPLE_UNSPECIFIED ||
                                         (r->has_unlisted_alpha && extra_count == 1));
    layout->channels = colours + has_alpha;
    layout->is_premultiplied = has_alpha && extras[0] == EXTRASAMPLE_ASSOCALPHA;
    if (s->samples_per_pixel < layout->channels) return damaged(r, error);
    if (colours == 1 && s->samples_per_pixel > layout->channels)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "has %zu bands, and does not say which are red, green and blue; save "
                          "three of them as an RGB TIFF",
                          s->samples_per_pixel);
    layout->type = BESRA_SAMPLE_F32;
    if (s->format == SAMPLEFORMAT_UINT && s->bits <= 16) {
        layout->type = s->bits == 8 ? BESRA_SAMPLE_U8 : BESRA_SAMPLE_U16;
        layout->bits = s->bits;
    }
    BESRA_TRY(media_allocate_samples(layout, memory, error));
    return read_blocks(r, s, layout, *memory, error);
}

/* ---- Pages ----------------------------------------------------------------------------------- */

/* Palettes, YCbCr, CMYK, Lab, and fewer than 8 bits. */
static besra_status read_converted(const reader *r, const storage *s, besra_samples *layout,
                                   uint8_t **memory, besra_error *error) {
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
                   "libtiff's ABGR words are RGBA bytes");
    char cause[1024] = "it has alpha beside a palette or inks";
    size_t colours = s->photometric == PHOTOMETRIC_SEPARATED ? 4 : 1;
    bool would_drop_alpha =
        (s->photometric == PHOTOMETRIC_PALETTE || colours == 4) && s->samples_per_pixel > colours;
    if (would_drop_alpha || !tiff.TIFFRGBAImageOK(r->handle, cause))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "is a kind of TIFF that is not read (%s); convert it to PNG", cause);
    layout->channels = 4;
    layout->is_premultiplied = true;
    BESRA_TRY(media_allocate_samples(layout, memory, error));
    /* Asking for the stored orientation leaves the rows as they are. */
    if (!tiff.TIFFReadRGBAImageOriented(r->handle, layout->width, layout->height,
                                        (uint32_t *)*memory, short_field(r, TIFFTAG_ORIENTATION),
                                        1))
        return damaged(r, error);
    return BESRA_OK;
}

static bool has_right_checksum(besra_bytes deflated) {
    uint8_t discarded[1 << 14];
    z_stream stream = {.next_in = (uint8_t *)deflated.data, .avail_in = (uInt)deflated.size};
    int outcome = tiff.inflateInit_(&stream, ZLIB_VERSION, sizeof stream);
    while (outcome == Z_OK) {
        stream.next_out = discarded;
        stream.avail_out = sizeof discarded;
        outcome = tiff.inflate(&stream, Z_NO_FLUSH);
    }
    tiff.inflateEnd(&stream);
    return outcome == Z_STREAM_END;
}

/* libtiff stops once it has enough pixels, and so may not reach Deflate's checksum. */
static besra_status check_deflated_blocks(const reader *r, besra_error *error) {
    uint32_t count = tiff.TIFFIsTiled(r->handle) ? tiff.TIFFNumberOfTiles(r->handle)
                                                 : tiff.TIFFNumberOfStrips(r->handle);
    for (uint32_t i = 0; i < count; i++) {
        size_t start = BESRA_MIN(tiff.TIFFGetStrileOffset(r->handle, i), r->file.size);
        size_t size = BESRA_MIN(tiff.TIFFGetStrileByteCount(r->handle, i), r->file.size - start);
        if (!has_right_checksum((besra_bytes){r->file.data + start, size}))
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "the TIFF data is damaged after byte %zu; get a new copy", start);
    }
    return BESRA_OK;
}

static besra_status read_page(reader *r, const media_range *range, media_samples *samples,
                              uint8_t **memory, besra_error *error) {
    *r->complaint.message = '\0';
    unsigned compression = short_field(r, TIFFTAG_COMPRESSION);
    if (!tiff.TIFFIsCODECConfigured((uint16_t)compression))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "has TIFF compression %u, which the installed libtiff lacks; convert it "
                          "to PNG",
                          compression);
    uint32_t size;
    const uint8_t *profile;
    if (tiff.TIFFGetField(r->handle, TIFFTAG_ICCPROFILE, &size, &profile))
        samples->transfer = media_transfer_of_icc((besra_bytes){profile, size});
    besra_samples *layout = &samples->layout;
    layout->width = long_field(r, TIFFTAG_IMAGEWIDTH);
    layout->height = long_field(r, TIFFTAG_IMAGELENGTH);
    BESRA_TRY(media_check_max_pixels(range, layout->width, layout->height, error));
    storage s = {.bits = short_field(r, TIFFTAG_BITSPERSAMPLE),
                 .format = short_field(r, TIFFTAG_SAMPLEFORMAT),
                 .samples_per_pixel = short_field(r, TIFFTAG_SAMPLESPERPIXEL)};
    uint16_t photometric = s.samples_per_pixel < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB;
    tiff.TIFFGetField(r->handle, TIFFTAG_PHOTOMETRIC, &photometric);
    s.photometric = photometric;
    BESRA_TRY((is_direct(&s) ? read_direct(r, &s, layout, memory, error)
                             : read_converted(r, &s, layout, memory, error)));
    if (*r->complaint.message) return damaged(r, error);
    bool is_deflated =
        compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE;
    return is_deflated ? check_deflated_blocks(r, error) : BESRA_OK;
}

/* Thumbnails, the levels of a pyramid and masks are directories too. */
static bool is_page(const reader *r) {
    return !(long_field(r, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK));
}

static besra_status open_handle(reader *r, besra_error *error) {
    TIFFOpenOptions *options = tiff.TIFFOpenOptionsAlloc();
    if (!options) return BESRA_OUT_OF_MEMORY(error);
    tiff.TIFFOpenOptionsSetErrorHandlerExtR(options, note_error, r);
    tiff.TIFFOpenOptionsSetWarningHandlerExtR(options, note_warning, r);
    /* libtiff wants a writer, and never calls it in mode "r". */
    r->handle = tiff.TIFFClientOpenExt("TIFF", "rm", r, read_bytes, read_bytes, seek, close_nothing,
                                       file_size, NULL, NULL, options);
    tiff.TIFFOpenOptionsFree(options);
    return r->handle ? BESRA_OK : damaged(r, error);
}

static besra_status open_pages(besra_bytes file, void **state, size_t *count, besra_error *error) {
    BESRA_TRY(load_tiff(error));
    reader *r = *state = calloc(1, sizeof *r);
    if (!r) return BESRA_OUT_OF_MEMORY(error);
    r->file = file;
    BESRA_TRY(open_handle(r, error));
    /* DNG and most makers' raw files are TIFFs that begin with a preview. */
    bool is_raw = tiff.TIFFGetField(r->handle, TIFFTAG_DNGVERSION, &(uint8_t *){NULL});
    *count = is_page(r);
    while (!is_raw && !tiff.TIFFLastDirectory(r->handle)) {
        if (!tiff.TIFFReadDirectory(r->handle)) return damaged(r, error);
        *count += is_page(r);
    }
    if (is_raw || *count == 0)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "is a camera's raw file, which is not read; export it as JPEG or PNG");
    return tiff.TIFFSetDirectory(r->handle, 0) ? BESRA_OK : damaged(r, error);
}

static besra_status next_page(void *state, const media_range *range, besra_picture *picture,
                              double *seconds, besra_error *error) {
    (void)seconds;
    reader *r = state;
    for (; r->has_read_page || !is_page(r); r->has_read_page = false)
        if (!tiff.TIFFReadDirectory(r->handle)) return damaged(r, error);
    r->has_read_page = true;
    media_samples samples = {0};
    uint8_t *memory = NULL;
    besra_status status = read_page(r, range, &samples, &memory, error);
    if (status == BESRA_OK) status = media_convert_samples(&samples, range, picture, error);
    free(memory);
    BESRA_TRY(status);
    return media_turn_upright(picture, short_field(r, TIFFTAG_ORIENTATION), error);
}

static void close_pages(void *state) {
    reader *r = state;
    if (r && r->handle) tiff.TIFFClose(r->handle);
    free(r);
}

const media_page_reader media_tiff_pages = {
    .open = open_pages, .next = next_page, .close = close_pages};
