/* Calibrating for INT8. */
#include "base/sized.h"
#include "int8/calibrate.h"

static const besra_calibrate_options default_options = {.least_agreement = 0.88};

void besra_calibrate_options_init(besra_calibrate_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

besra_status besra_calibrate(const besra_model *model, const char *device,
                             const besra_calibrate_options *options, const char *path,
                             besra_calibration_info *info, size_t info_size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, model);
    BESRA_REQUIRE_POINTER(error, options);
    BESRA_REQUIRE_POINTER(error, path);
    besra_calibrate_options checked = default_options;
    BESRA_TRY(besra_sized_read(&checked, sizeof checked, options, "options", error));
    BESRA_REQUIRE(error, checked.read_frame, "options.read_frame is NULL; expected a function");
    BESRA_REQUIRE(error,
                  checked.frame_count >= BESRA_HELD_OUT_EVERY && checked.frame_count <= INT32_MAX,
                  "there are %zu pictures; expected at least %d, and best a few hundred",
                  checked.frame_count, BESRA_HELD_OUT_EVERY);
    BESRA_REQUIRE(error, checked.least_agreement >= 0 && checked.least_agreement <= 1,
                  "least_agreement is %g; expected 0 to 1", checked.least_agreement);
    if (model->cascade)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s is MTCNN, which does not run in int8",
                          model->name);
    besra_calibration_info ours;
    besra_status status = besra_calibration_make(model, device, &checked, path, &ours, error);
    if (info) besra_sized_write(info, info_size, &ours, sizeof ours);
    return status;
}
