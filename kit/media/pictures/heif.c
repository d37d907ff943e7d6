/* HEIC and AVIF, through libheif, which is loaded on first use. It applies the file's rotation,
 * mirroring and crop; ISO/IEC 23008-12 has EXIF's orientation ignored. */
#include <libheif/heif.h>
#include <stdlib.h>

#include "base/library.h"
#include "media/pictures/decoder.h"

#define HEIF_CALLS(X)                                                                              \
    X(heif_context_alloc)                                                                          \
    X(heif_context_free)                                                                           \
    X(heif_context_get_image_handle)                                                               \
    X(heif_context_get_list_of_top_level_image_IDs)                                                \
    X(heif_context_get_number_of_top_level_images)                                                 \
    X(heif_context_read_from_memory_without_copy)                                                  \
    X(heif_decode_image)                                                                           \
    X(heif_image_get_bits_per_pixel_range)                                                         \
    X(heif_image_get_height)                                                                       \
    X(heif_image_get_nclx_color_profile)                                                           \
    X(heif_image_get_plane_readonly)                                                               \
    X(heif_image_get_width)                                                                        \
    X(heif_image_handle_get_height)                                                                \
    X(heif_image_handle_get_luma_bits_per_pixel)                                                   \
    X(heif_image_handle_get_nclx_color_profile)                                                    \
    X(heif_image_handle_get_raw_color_profile)                                                     \
    X(heif_image_handle_get_raw_color_profile_size)                                                \
    X(heif_image_handle_get_width)                                                                 \
    X(heif_image_handle_has_alpha_channel)                                                         \
    X(heif_image_handle_is_premultiplied_alpha)                                                    \
    X(heif_image_handle_release)                                                                   \
    X(heif_image_release)                                                                          \
    X(heif_nclx_color_profile_free)
KIT_LIBRARY(heif, HEIF_CALLS, "libheif.so.1", "libheif1")

typedef struct {
    besra_bytes file;
    struct heif_context *context;
    heif_item_id *ids; /* Of the pictures, without thumbnails and depth maps. */
    size_t next;
} reader;

static besra_status check(const reader *r, struct heif_error outcome, besra_error *error) {
    if (outcome.code == heif_error_Ok) return BESRA_OK;
    if (outcome.subcode == heif_suberror_End_of_data)
        return media_cut_short("HEIF", r->file, error);
    if (outcome.code == heif_error_Unsupported_feature ||
        outcome.code == heif_error_Unsupported_filetype)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "the installed libheif cannot decode it (%s); install its plugin for "
                          "HEVC or AV1, or convert the picture to PNG",
                          outcome.message);
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "the HEIF data is damaged (%s); get a new copy",
                      outcome.message);
}

static besra_status open_pages(besra_bytes file, void **state, size_t *count, besra_error *error) {
    BESRA_TRY(load_heif(error));
    reader *r = *state = calloc(1, sizeof *r);
    if (!r) return BESRA_OUT_OF_MEMORY(error);
    r->file = file;
    r->context = heif.heif_context_alloc();
    BESRA_TRY(check(
        r, heif.heif_context_read_from_memory_without_copy(r->context, file.data, file.size, NULL),
        error));
    int listed = heif.heif_context_get_number_of_top_level_images(r->context);
    if (listed <= 0) return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "holds no picture");
    r->ids = calloc((size_t)listed, sizeof *r->ids);
    if (!r->ids) return BESRA_OUT_OF_MEMORY(error);
    *count = (size_t)heif.heif_context_get_list_of_top_level_image_IDs(r->context, r->ids, listed);
    return BESRA_OK;
}

static besra_status find_transfer(const struct heif_image_handle *handle,
                                  const struct heif_image *image, media_transfer *transfer,
                                  besra_error *error) {
    size_t size = heif.heif_image_handle_get_raw_color_profile_size(handle);
    if (size) {
        uint8_t *profile = calloc(size, 1);
        if (!profile) return BESRA_OUT_OF_MEMORY(error);
        heif.heif_image_handle_get_raw_color_profile(handle, profile);
        *transfer = media_transfer_of_icc((besra_bytes){profile, size});
        free(profile);
        return BESRA_OK;
    }
    /* The container's word, or else the coded data's. */
    struct heif_color_profile_nclx *nclx = NULL;
    if (heif.heif_image_handle_get_nclx_color_profile(handle, &nclx).code != heif_error_Ok &&
        heif.heif_image_get_nclx_color_profile(image, &nclx).code != heif_error_Ok)
        return BESRA_OK;
    *transfer = media_transfer_of_code(nclx->transfer_characteristics);
    heif.heif_nclx_color_profile_free(nclx);
    return BESRA_OK;
}

static enum heif_chroma chroma_for(bool is_wide, bool has_alpha) {
    if (!is_wide) return has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "samples are in the host's order");
    return has_alpha ? heif_chroma_interleaved_RRGGBBAA_LE : heif_chroma_interleaved_RRGGBB_LE;
}

static besra_status decode(const reader *r, const struct heif_image_handle *handle,
                           const media_range *range, struct heif_image **image,
                           media_samples *samples, besra_error *error) {
    BESRA_TRY(media_check_max_pixels(range, (uint32_t)heif.heif_image_handle_get_width(handle),
                                     (uint32_t)heif.heif_image_handle_get_height(handle), error));
    bool is_wide = heif.heif_image_handle_get_luma_bits_per_pixel(handle) > 8;
    bool has_alpha = heif.heif_image_handle_has_alpha_channel(handle);
    enum heif_chroma chroma = chroma_for(is_wide, has_alpha);
    BESRA_TRY(
        check(r, heif.heif_decode_image(handle, image, heif_colorspace_RGB, chroma, NULL), error));
    enum heif_channel all = heif_channel_interleaved;
    int stride = 0;
    const uint8_t *data = heif.heif_image_get_plane_readonly(*image, all, &stride);
    int bits = heif.heif_image_get_bits_per_pixel_range(*image, all);
    if (!data || (is_wide && (bits < 8 || bits > 16)))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "the HEIF data is damaged; get a new copy");
    samples->layout = (besra_samples){
        .type = is_wide ? BESRA_SAMPLE_U16 : BESRA_SAMPLE_U8,
        .width = (uint32_t)heif.heif_image_get_width(*image, all),
        .height = (uint32_t)heif.heif_image_get_height(*image, all),
        .channels = MEDIA_RGB_BYTES + has_alpha,
        .bits = (uint32_t)bits,
        .data = data,
        .stride = (size_t)stride,
        .is_premultiplied = heif.heif_image_handle_is_premultiplied_alpha(handle) != 0};
    return find_transfer(handle, *image, &samples->transfer, error);
}

static besra_status next_page(void *state, const media_range *range, besra_picture *picture,
                              double *seconds, besra_error *error) {
    (void)seconds;
    reader *r = state;
    struct heif_image_handle *handle;
    BESRA_TRY(check(r, heif.heif_context_get_image_handle(r->context, r->ids[r->next++], &handle),
                    error));
    struct heif_image *image = NULL;
    media_samples samples = {0};
    besra_status status = decode(r, handle, range, &image, &samples, error);
    if (status == BESRA_OK) status = media_convert_samples(&samples, range, picture, error);
    heif.heif_image_release(image);
    heif.heif_image_handle_release(handle);
    return status;
}

static void close_pages(void *state) {
    reader *r = state;
    if (!r) return;
    heif.heif_context_free(r->context);
    free(r->ids);
    free(r);
}

const media_page_reader media_heif_pages = {
    .open = open_pages, .next = next_page, .close = close_pages};
