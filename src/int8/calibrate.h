/* Making a calibration. */
#ifndef BESRA_INT8_CALIBRATE_H
#define BESRA_INT8_CALIBRATE_H

#include "model/model.h"

enum { BESRA_HELD_OUT_EVERY = 4 }; /* One picture in so many measures the agreement. */

/* As besra_calibrate, for checked options. `info` says how far it came, even if it fails. */
besra_status besra_calibration_make(const besra_model *model, const char *device,
                                    const besra_calibrate_options *options, const char *path,
                                    besra_calibration_info *info, besra_error *error);

#endif
