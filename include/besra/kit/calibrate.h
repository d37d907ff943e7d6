/* Calibrating for INT8 on picture files. docs/int8.md explains the outcome. */
#ifndef BESRA_KIT_CALIBRATE_H
#define BESRA_KIT_CALIBRATE_H

#include <besra/kit/picture.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint32_t struct_size;
    uint32_t max_pictures; /* They are taken evenly from all. Default 500. */
    const char *images;    /* A folder or a list file. */
    const char *output;    /* It is written under the rule of files.h. */
    const char *device;    /* Default NULL: "auto". */
    /* Its size, threads and least agreement are used. Default NULL. */
    const besra_calibrate_options *calibrate;
    const besra_picture_options *picture; /* Default NULL. */
    const besra_observer *observer;       /* Default NULL. */
    uint64_t overwrite;
} besra_calibrate_files_options;

BESRA_API void besra_calibrate_files_options_init(besra_calibrate_files_options *options,
                                                  size_t size);
/* As besra_calibrate. An input that cannot be read is an error. info may be NULL. */
BESRA_API besra_status besra_calibrate_files(const besra_model *model,
                                             const besra_calibrate_files_options *options,
                                             besra_calibration_info *info, size_t info_size,
                                             besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
