/* The orientation that a camera recorded, through libexif. */
#include <stdlib.h>

#include "base/portable.h"
#include "media/pictures/decoder.h"

#ifdef MEDIA_HAS_EXIF

#include <libexif/exif-data.h>

static int orientation_in(ExifData *data) {
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    ExifByteOrder order = exif_data_get_byte_order(data);
    long value = MEDIA_UPRIGHT;
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        value = exif_get_short(entry->data, order);
    if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
        value = exif_get_long(entry->data, order);
    return value >= MEDIA_UPRIGHT && value <= MEDIA_LAST_ORIENTATION ? (int)value : MEDIA_UPRIGHT;
}

besra_status media_exif_orientation(besra_bytes exif, int *orientation, besra_error *error) {
    static const char prefix[6] = "Exif\0";
    *orientation = MEDIA_UPRIGHT;
    size_t skipped = media_text_at(exif, 0, prefix) ? sizeof prefix : 0;
    if (exif.size <= skipped) return BESRA_OK;
    /* libexif wants the prefix, which PNG and WebP leave out, and reads 64 KiB at most. */
    size_t size = BESRA_MIN(exif.size - skipped, UINT16_MAX);
    uint8_t *segment = malloc(sizeof prefix + size);
    ExifData *data = exif_data_new();
    bool has_memory = segment && data;
    if (has_memory) {
        memcpy(segment, prefix, sizeof prefix);
        memcpy(segment + sizeof prefix, exif.data + skipped, size);
        exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
        exif_data_load_data(data, segment, (unsigned)(sizeof prefix + size));
        *orientation = orientation_in(data);
    }
    exif_data_unref(data);
    free(segment);
    return has_memory ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

#else

besra_status media_exif_orientation(besra_bytes exif, int *orientation, besra_error *error) {
    *orientation = MEDIA_UPRIGHT;
    if (!exif.size) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "has EXIF data, which may say that it is rotated, and this build cannot read "
                      "that; install libexif-dev and build again");
}

#endif
