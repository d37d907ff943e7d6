/* From samples of any depth, with or without alpha, to the 8-bit RGB that a viewer shows. Every
 * format comes through here, so that the range and alpha are decided once. */
#include <float.h>
#include <stdlib.h>

#include "base/portable.h"
#include "base/sized.h"
#include "base/text.h"
#include "media/pictures/decoder.h"

enum { LEVELS = UINT16_MAX + 1, MAX_CHANNELS = 4 };
enum { WIDENING = UINT16_MAX / UINT8_MAX }; /* Takes an 8-bit sample to 16 bits. */
/* One sample in this many may lie beyond each end of the used range, as a sensor's dead pixels do.
 */
enum { OUTLIER_RARITY = 2000 };

/* A picture is a sliver if it spans no more than this share of a range that its file declares. */
static const double DECLARED_SLIVER = 1.0 / 16;
/* Where the range rests on the sample type alone, the evidence must be better. */
static const double ASSUMED_SLIVER = 1.0 / 8;
/* Nor may its brightest part be this dark, as 14 bits in 16 are. */
static const double ASSUMED_DARK = 1.0 / 4;
/* Floating-point samples overshoot 0..1 a little after filtering. */
static const double OVERSHOOT = 0.25;
/* Rasters mark a missing value with a number near the largest float, of either sign. */
static const float MISSING_SAMPLE = 1e30f;
static const uint32_t SIGN_BIT = 1u << 31;

void besra_picture_options_init(besra_picture_options *options, size_t size) {
    besra_sized_init(options, size, &(besra_picture_options){0}, sizeof *options);
}

besra_status media_range_of(const besra_picture_options *options, media_range *range,
                            besra_error *error) {
    besra_picture_options ours = {0};
    if (options) BESRA_TRY(besra_sized_read(&ours, sizeof ours, options, "options", error));
    *range = (media_range){.kind = MEDIA_RANGE_DECLARED, .max_pixels = ours.max_pixels};
    if (!ours.sample_range) return BESRA_OK;
    range->kind = strcmp(ours.sample_range, "auto") == 0 ? MEDIA_RANGE_AUTO : MEDIA_RANGE_GIVEN;
    if (range->kind == MEDIA_RANGE_AUTO) return BESRA_OK;
    const char *comma = besra_text_number(ours.sample_range, &range->black);
    const char *end = comma && *comma == ',' ? besra_text_number(comma + 1, &range->white) : NULL;
    BESRA_REQUIRE(
        error, end && !*end && range->black < range->white,
        "`sample_range` is \"%s\"; expected auto, or the samples for black and white with "
        "the lesser first, as in 0,4095",
        ours.sample_range);
    return BESRA_OK;
}

besra_status besra_picture_options_check(const besra_picture_options *options, besra_error *error) {
    return media_range_of(options, &(media_range){0}, error);
}

static size_t sample_size(besra_sample_type type) {
    static const size_t sizes[] = {
        [BESRA_SAMPLE_U8] = 1, [BESRA_SAMPLE_U16] = 2, [BESRA_SAMPLE_F32] = sizeof(float)};
    return sizes[type];
}

static size_t row_size(const besra_samples *layout) {
    return (size_t)layout->width * layout->channels * sample_size(layout->type);
}

static const void *row_of(const besra_samples *layout, size_t y) {
    return (const uint8_t *)layout->data + y * layout->stride;
}

static size_t colour_count(const besra_samples *layout) { return layout->channels < 3 ? 1 : 3; }
static bool has_alpha(const besra_samples *layout) { return layout->channels % 2 == 0; }

besra_status media_allocate_samples(besra_samples *layout, uint8_t **memory, besra_error *error) {
    BESRA_TRY(media_picture_check_size(layout->width, layout->height, error));
    layout->stride = row_size(layout);
    layout->size = layout->stride * layout->height;
    layout->data = *memory = calloc(layout->size + MEDIA_SPARE_BYTES, 1);
    return *memory ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

/* ---- Integer samples to RGB ------------------------------------------------------------------ */

/* Takes samples from `black` to `white` onto 0..1, as a display takes them. */
typedef struct {
    double black, white;
    media_transfer transfer;
} tone_curve;

static double tone_of(const tone_curve *curve, double sample) {
    double value = (sample - curve->black) / (curve->white - curve->black);
    value = BESRA_MIN(BESRA_MAX(value, 0), 1);
    if (curve->transfer.kind != MEDIA_TRANSFER_POWER) return value;
    /* sRGB's encoding, from IEC 61966-2-1. */
    double light = pow(value, curve->transfer.gamma);
    return light <= 0.0031308 ? 12.92 * light : 1.055 * pow(light, 1 / 2.4) - 0.055;
}

static inline unsigned sample_at(const void *row, size_t index, bool is_wide) {
    return is_wide ? ((const uint16_t *)row)[index] : ((const uint8_t *)row)[index];
}

/* A copy of the layout, since the compiler must assume that writing a pixel changes the original.
 */
static void convert_row(besra_samples layout, const void *row, const uint8_t *tones,
                        unsigned opaque, uint8_t *pixel) {
    bool is_wide = layout.type == BESRA_SAMPLE_U16;
    size_t colour_stride = colour_count(&layout) > 1;
    for (size_t x = 0; x < layout.width; x++, pixel += MEDIA_RGB_BYTES) {
        size_t first = x * layout.channels;
        for (size_t c = 0; c < MEDIA_RGB_BYTES; c++)
            pixel[c] = tones[sample_at(row, first + c * colour_stride, is_wide)];
        if (!has_alpha(&layout)) continue;
        unsigned alpha = sample_at(row, first + layout.channels - 1, is_wide);
        if (alpha >= opaque) continue;
        unsigned weight = layout.is_premultiplied ? opaque : alpha;
        for (size_t c = 0; c < MEDIA_RGB_BYTES; c++) {
            unsigned over_white = pixel[c] * weight + UINT8_MAX * (opaque - alpha);
            pixel[c] = (uint8_t)BESRA_MIN((over_white + opaque / 2) / opaque, UINT8_MAX);
        }
    }
}

/* The picture has its pixels already. They may be the samples themselves, if those are RGB. */
static besra_status convert_rows(const besra_samples *layout, const tone_curve *curve,
                                 unsigned opaque, const besra_picture *picture,
                                 besra_error *error) {
    if (curve->transfer.kind == MEDIA_TRANSFER_PQ || curve->transfer.kind == MEDIA_TRANSFER_HLG)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "is an HDR picture, which is not read; export it as SDR");
    size_t count = layout->type == BESRA_SAMPLE_U16 ? LEVELS : UINT8_MAX + 1;
    uint8_t *tones = malloc(count);
    if (!tones) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        tones[i] = (uint8_t)lrint(tone_of(curve, (double)i) * UINT8_MAX);
    for (size_t y = 0; y < layout->height; y++)
        convert_row(*layout, row_of(layout, y), tones, opaque, media_pixel(picture, 0, y));
    free(tones);
    return BESRA_OK;
}

besra_status media_apply_transfer(besra_picture *picture, media_transfer transfer,
                                  besra_error *error) {
    if (transfer.kind == MEDIA_TRANSFER_DISPLAY) return BESRA_OK;
    besra_samples layout = {.width = picture->width,
                            .height = picture->height,
                            .channels = MEDIA_RGB_BYTES,
                            .data = picture->pixels,
                            .stride = (size_t)picture->width * MEDIA_RGB_BYTES};
    tone_curve curve = {.white = UINT8_MAX, .transfer = transfer};
    return convert_rows(&layout, &curve, UINT8_MAX, picture, error);
}

/* ---- The range of deep samples --------------------------------------------------------------- */

/* 16-bit levels, each of which stands for the file's sample origin + level * unit. */
typedef struct {
    media_samples samples;
    double origin, unit;
    double white; /* The file's sample that is white by default; black is 0. */
    unsigned opaque;
    bool is_declared; /* The file says so, beyond the type of its samples. */
    bool is_real;
} deep_picture;

/* The levels that the visible colours use. */
typedef struct {
    unsigned low, high; /* Without outliers. */
    unsigned least, greatest;
    bool is_widened; /* They are all 8-bit values. */
} used_levels;

static void count_levels(const besra_samples *layout, uint32_t *histogram) {
    for (size_t y = 0; y < layout->height; y++) {
        const uint16_t *pixel = row_of(layout, y);
        for (size_t x = 0; x < layout->width; x++, pixel += layout->channels) {
            if (has_alpha(layout) && pixel[layout->channels - 1] == 0) continue;
            for (size_t c = 0; c < colour_count(layout); c++) histogram[pixel[c]]++;
        }
    }
}

static besra_status find_used_levels(const besra_samples *layout, used_levels *used,
                                     besra_error *error) {
    uint32_t *histogram = calloc(LEVELS, sizeof *histogram);
    if (!histogram) return BESRA_OUT_OF_MEMORY(error);
    count_levels(layout, histogram);
    size_t total = 0;
    for (size_t level = 0; level < LEVELS; level++) total += histogram[level];
    *used = (used_levels){.is_widened = true};
    size_t outliers = total / OUTLIER_RARITY;
    size_t below = 0;
    for (unsigned level = 0; level < LEVELS; below += histogram[level++]) {
        if (!histogram[level]) continue;
        if (below == 0) used->least = level;
        if (below <= outliers) used->low = level;
        if (below < total - outliers) used->high = level;
        used->greatest = level;
        used->is_widened &= level % WIDENING == 0;
    }
    free(histogram);
    if (used->low < used->high) return BESRA_OK;
    /* On a plain ground, the outliers are all that there is to see. */
    used->low = used->least;
    used->high = used->greatest;
    return BESRA_OK;
}

static double level_of(const deep_picture *deep, double sample) {
    return (sample - deep->origin) / deep->unit;
}

static besra_number_text text_of(const deep_picture *deep, double level) {
    double sample = deep->origin + level * deep->unit;
    return besra_text_of_float((float)(deep->is_real ? sample : round(sample)));
}

static bool is_ambiguous(const deep_picture *deep, const tone_curve *curve, used_levels used) {
    double margin = OVERSHOOT * (curve->white - curve->black);
    if (used.low < curve->black - margin || used.high > curve->white + margin) return true;
    if (used.low == used.high || (used.is_widened && !deep->is_real)) return false;
    double brightest = tone_of(curve, used.high);
    double span = brightest - tone_of(curve, used.low);
    if (deep->is_declared) return span <= DECLARED_SLIVER;
    return span <= ASSUMED_SLIVER || brightest <= ASSUMED_DARK;
}

static besra_status choose_curve(deep_picture *deep, const media_range *range, tone_curve *curve,
                                 besra_error *error) {
    *curve = (tone_curve){.transfer = deep->samples.transfer};
    if (range->kind == MEDIA_RANGE_GIVEN) {
        curve->black = level_of(deep, range->black);
        curve->white = level_of(deep, range->white);
        return BESRA_OK;
    }
    used_levels used;
    BESRA_TRY(find_used_levels(&deep->samples.layout, &used, error));
    if (range->kind == MEDIA_RANGE_AUTO && used.low < used.high) {
        curve->black = used.low;
        curve->white = used.high;
        return BESRA_OK;
    }
    /* PNG asks for the significant bits to be the high ones, but cameras often make them the low.
     */
    uint32_t significant = deep->samples.significant_bits;
    if (significant && used.greatest >> significant == 0) deep->white = (1 << significant) - 1;
    curve->black = level_of(deep, 0);
    curve->white = level_of(deep, deep->white);
    if (range->kind == MEDIA_RANGE_AUTO || !is_ambiguous(deep, curve, used)) return BESRA_OK;
    besra_number_text low = text_of(deep, used.low);
    besra_number_text high = text_of(deep, used.high);
    return BESRA_FAIL(
        error, BESRA_ERR_UNSUPPORTED,
        "its samples lie from %s to %s where black is 0 and white is %.0f, so it would "
        "look nearly blank. Give the samples that are black and white, as in "
        "`sample_range=%s,%s`, or use `sample_range=auto` for each picture's own",
        low.text, high.text, deep->white, low.text, high.text);
}

static besra_status convert_deep(deep_picture *deep, const media_range *range,
                                 const besra_picture *picture, besra_error *error) {
    tone_curve curve;
    BESRA_TRY(choose_curve(deep, range, &curve, error));
    return convert_rows(&deep->samples.layout, &curve, deep->opaque, picture, error);
}

static besra_status convert_wide(const media_samples *samples, const media_range *range,
                                 const besra_picture *picture, besra_error *error) {
    uint32_t bits = samples->layout.bits;
    deep_picture deep = {.samples = *samples, .opaque = bits ? (1u << bits) - 1 : UINT16_MAX};
    deep.white = samples->scaled_from ? samples->scaled_from : deep.opaque;
    deep.unit = deep.white / deep.opaque;
    deep.is_declared = deep.white < UINT16_MAX ||
                       (samples->significant_bits > 0 && samples->significant_bits < 16);
    return convert_deep(&deep, range, picture, error);
}

/* ---- Floating-point samples ------------------------------------------------------------------ */

static bool is_alpha(const besra_samples *layout, size_t index) {
    return has_alpha(layout) && index % layout->channels == layout->channels - 1;
}

/* The upper 16 bits of a float, as a number that grows with it. */
static uint32_t bin_of(float sample) {
    uint32_t bits;
    memcpy(&bits, &sample, sizeof bits);
    return (bits & SIGN_BIT ? ~bits : bits | SIGN_BIT) >> 16;
}

static double start_of_bin(uint32_t bin) {
    uint32_t ordered = bin << 16;
    uint32_t bits = ordered & SIGN_BIT ? ordered ^ SIGN_BIT : ~ordered;
    float sample;
    memcpy(&sample, &bits, sizeof sample);
    return sample;
}

/* Returns the least and the greatest sample that is not missing. */
static media_range count_reals(const besra_samples *layout, uint32_t *histogram) {
    media_range extent = {.black = INFINITY, .white = -INFINITY};
    for (size_t y = 0; y < layout->height; y++) {
        const float *row = row_of(layout, y);
        for (size_t i = 0; i < (size_t)layout->width * layout->channels; i++) {
            if (!(fabsf(row[i]) < MISSING_SAMPLE) || is_alpha(layout, i)) continue;
            extent.black = fmin(extent.black, row[i]);
            extent.white = fmax(extent.white, row[i]);
            histogram[bin_of(row[i])]++;
        }
    }
    return extent;
}

/* One far outlier would leave all other samples a single level. */
static void leave_out_far_samples(const uint32_t *histogram, double least_span,
                                  media_range *extent) {
    const double spans_of_margin = 4;
    size_t total = 0;
    for (uint32_t bin = 0; bin < LEVELS; bin++) total += histogram[bin];
    size_t outliers = total / OUTLIER_RARITY;
    size_t below = 0;
    double low = 0;
    double high = 0;
    for (uint32_t bin = 0; bin < LEVELS; below += histogram[bin++]) {
        if (histogram[bin] && below <= outliers) low = start_of_bin(bin);
        if (histogram[bin] && below < total - outliers) high = start_of_bin(bin + 1);
    }
    double margin = spans_of_margin * fmax(high - low, least_span);
    if (margin < FLT_MIN) return; /* On a ground of zeros, the outliers are all there is to see. */
    extent->black = fmax(extent->black, low - margin);
    extent->white = fmin(extent->white, high + margin);
}

/* The samples that the 16-bit levels are to span. */
static besra_status choose_extent(const besra_samples *layout, const media_range *range,
                                  media_range *extent, besra_error *error) {
    *extent = *range;
    if (range->kind == MEDIA_RANGE_GIVEN) return BESRA_OK;
    uint32_t *histogram = calloc(LEVELS, sizeof *histogram);
    if (!histogram) return BESRA_OUT_OF_MEMORY(error);
    *extent = count_reals(layout, histogram);
    leave_out_far_samples(histogram, range->kind == MEDIA_RANGE_AUTO ? 0 : 1, extent);
    free(histogram);
    if (extent->black > extent->white) extent->black = 0;
    if (extent->white <= extent->black)
        extent->white = extent->black + fmax(1, fabs(extent->black));
    return BESRA_OK;
}

/* They become 16-bit levels first. NaN, which marks a missing value, is the lowest. */
static besra_status convert_real(const media_samples *samples, const media_range *range,
                                 const besra_picture *picture, besra_error *error) {
    const besra_samples *reals = &samples->layout;
    media_range extent;
    BESRA_TRY(choose_extent(reals, range, &extent, error));
    deep_picture deep = {.samples = *samples,
                         .origin = extent.black,
                         .unit = (extent.white - extent.black) / UINT16_MAX,
                         .white = 1,
                         .opaque = UINT16_MAX,
                         .is_real = true};
    deep.samples.layout.type = BESRA_SAMPLE_U16;
    uint8_t *memory;
    BESRA_TRY(media_allocate_samples(&deep.samples.layout, &memory, error));
    uint16_t *next = (uint16_t *)memory;
    for (size_t y = 0; y < reals->height; y++) {
        const float *row = row_of(reals, y);
        for (size_t i = 0; i < (size_t)reals->width * reals->channels; i++) {
            double level = is_alpha(reals, i) ? row[i] * UINT16_MAX : level_of(&deep, row[i]);
            if (isfinite(row[i]) && row[i] >= MISSING_SAMPLE) level = 0;
            *next++ = (uint16_t)lrint(fmin(fmax(level, 0), UINT16_MAX));
        }
    }
    besra_status status = convert_deep(&deep, range, picture, error);
    free(memory);
    return status;
}

besra_status media_convert_samples(const media_samples *samples, const media_range *range,
                                   besra_picture *picture, besra_error *error) {
    const besra_samples *layout = &samples->layout;
    BESRA_TRY(media_picture_allocate(picture, layout->width, layout->height, error));
    if (layout->type == BESRA_SAMPLE_F32) return convert_real(samples, range, picture, error);
    if (layout->type == BESRA_SAMPLE_U16) return convert_wide(samples, range, picture, error);
    tone_curve curve = {.white = UINT8_MAX, .transfer = samples->transfer};
    return convert_rows(layout, &curve, UINT8_MAX, picture, error);
}

static besra_status check_layout(besra_samples *layout, besra_error *error) {
    BESRA_REQUIRE(error, layout->type >= BESRA_SAMPLE_U8 && layout->type <= BESRA_SAMPLE_F32,
                  "samples.type is %d; expected a BESRA_SAMPLE_ value", layout->type);
    BESRA_REQUIRE(error, layout->channels >= 1 && layout->channels <= MAX_CHANNELS,
                  "samples.channels is %u; expected 1 to %d", layout->channels, MAX_CHANNELS);
    BESRA_REQUIRE(error, layout->bits <= 16, "samples.bits is %u; expected 0 to 16", layout->bits);
    BESRA_TRY(media_picture_check_size(layout->width, layout->height, error));
    size_t row = row_size(layout);
    if (!layout->stride) layout->stride = row;
    BESRA_REQUIRE(error,
                  layout->data && layout->stride >= row && layout->size >= row &&
                      (layout->size - row) / layout->stride >= layout->height - 1,
                  "samples.data has %zu bytes with a stride of %zu; expected %u rows of %zu",
                  layout->data ? layout->size : 0, layout->stride, layout->height, row);
    BESRA_REQUIRE(error,
                  ((uintptr_t)layout->data | layout->stride) % sample_size(layout->type) == 0,
                  "samples.data and samples.stride must be multiples of a sample's size");
    return BESRA_OK;
}

besra_status besra_picture_from_samples(const besra_samples *samples,
                                        const besra_picture_options *options,
                                        besra_picture *picture, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, picture);
    besra_picture_free(picture);
    media_samples ours = {0};
    media_range range;
    BESRA_TRY(besra_sized_read(&ours.layout, sizeof ours.layout, samples, "samples", error));
    BESRA_TRY(check_layout(&ours.layout, error));
    BESRA_TRY(media_range_of(options, &range, error));
    besra_status status = media_convert_samples(&ours, &range, picture, error);
    if (status != BESRA_OK) besra_picture_free(picture);
    return status;
}
