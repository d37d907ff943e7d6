#include "import/darknet/weights.h"

#include <stdio.h>

#include "import/foreign.h"

typedef struct {
    char text[400];
} place_text;

static place_text describe_part(const besra_darknet *darknet, const besra_model *model,
                                const besra_weight_part *part) {
    const besra_cfg_section *section = &darknet->cfg.sections[part->layer + 1];
    place_text place;
    snprintf(place.text, sizeof place.text, "layer %d ([%s], %s line %d)", part->layer,
             section->name, besra_path_name(model->name), section->line);
    return place;
}

enum { OLD_HEADER_BYTES = 16, HEADER_BYTES = 20 };

/* From version 0.2 on, the count of images seen in training has 64 bits. PyTorch-YOLOv3 writes
 * such a header with the version 0.0, which only the file's length gives away. */
static size_t header_size(const besra_model *model, besra_bytes file) {
    int32_t version[2] = {0, 2};
    if (file.size >= sizeof version) memcpy(version, file.data, sizeof version);
    bool is_old = (int64_t)version[0] * 10 + version[1] < 2;
    bool fits_new = file.size == HEADER_BYTES + model->parameter_count * sizeof(float);
    return is_old && !fits_new ? OLD_HEADER_BYTES : HEADER_BYTES;
}

static bool has_header(besra_bytes file) {
    uint32_t version[2] = {0, 0};
    if (file.size >= sizeof version) memcpy(version, file.data, sizeof version);
    return version[0] <= 1000 && version[1] <= 1000;
}

static besra_status check_size(const besra_darknet *darknet, const besra_model *model,
                               besra_bytes file, const char *name, besra_error *error) {
    const char *cfg = besra_path_name(model->name), *impostor = besra_bytes_impostor(file);
    size_t end = header_size(model, file), needed = end + model->parameter_count * sizeof(float);
    const char *foreign =
        file.size == needed && has_header(file) ? NULL : besra_foreign_model(name, file);
    if (foreign) return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: is %s", name, foreign);
    if (impostor || !has_header(file))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: is %s, of %zu bytes; %s needs %zu bytes of Darknet weights. "
                          "Download them again",
                          name, impostor ? impostor : "a file without Darknet's header", file.size,
                          cfg, needed);
    if (file.size > needed)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: has %zu bytes; %s needs %zu bytes, so %zu are left after its last "
                          "layer, %d. Is this the matching cfg, with the same classes and filters?",
                          name, file.size, cfg, needed, file.size - needed, model->layer_count - 1);
    if (file.size == needed) return BESRA_OK;
    const besra_weight_part *part = file.size < end ? NULL : darknet->parts;
    while (part && (end += (size_t)part->count * sizeof(float)) <= file.size) part = part->next;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: ends at byte %zu, inside %s; %s needs %zu bytes. Is the download "
                      "complete, and is this the matching cfg?",
                      name, file.size,
                      part ? describe_part(darknet, model, part).text : "its header", cfg, needed);
}

static bool is_usable(float value, float least) { return besra_is_finite(value) & (value > least); }

/* The index of the first value that is not, or `count`. */
static int64_t first_unusable(const float *values, int64_t count, float least) {
    int usable = 1;
    for (int64_t i = 0; i < count; i++) usable &= is_usable(values[i], least);
    int64_t index = usable ? count : 0;
    while (index < count && is_usable(values[index], least)) index++;
    return index;
}

besra_status besra_darknet_read_weights(besra_darknet *darknet, const besra_model *model,
                                        besra_bytes file, const char *name, besra_error *error) {
    BESRA_TRY(check_size(darknet, model, file, name, error));
    const float *values = darknet->floats = (const void *)(file.data + header_size(model, file));
    for (const besra_weight_part *part = darknet->parts; part; part = part->next) {
        bool is_variance = part->role == BESRA_PART_VARIANCE;
        int64_t bad = first_unusable(values, part->count, is_variance ? -1e-5f : -INFINITY);
        if (bad < part->count)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "%s: holds %s at byte %td, in %s; expected %s. Did the training "
                              "diverge, or is this not the matching cfg?",
                              name,
                              isnan(values[bad])   ? "NaN"
                              : isinf(values[bad]) ? "an infinity"
                                                   : "a negative variance",
                              (const uint8_t *)&values[bad] - file.data,
                              describe_part(darknet, model, part).text,
                              is_variance ? "finite numbers from 0 up" : "finite numbers");
        values += part->count;
    }
    return BESRA_OK;
}
