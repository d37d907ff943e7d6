/* The preview in a build without libmicrohttpd. */
#include "base/error.h"
#include "formats/preview/preview.h"

#ifndef KIT_HAS_MICROHTTPD
#pragma GCC diagnostic ignored "-Wunused-parameter"

besra_status kit_preview_open(const char *address, const besra_observer *observer,
                              kit_preview **out, besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "this build has no preview; install libmicrohttpd-dev, and build again");
}

bool kit_preview_wants(kit_preview *preview, const besra_item *item) { return false; }

besra_status kit_preview_show(kit_preview *preview, const besra_item *item,
                              const besra_picture *picture, besra_error *error) {
    return BESRA_OK;
}

void kit_preview_close(kit_preview *preview) {}
#endif
