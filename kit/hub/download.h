/* One file, from an address to its place. */
#ifndef HUB_DOWNLOAD_H
#define HUB_DOWNLOAD_H

#include "hub/common.h"

/* The file appears whole and checked, or not at all; what arrived of a broken transfer is kept for
 * the next. sha256 may be NULL. The caller holds the folder's lock. */
bool hub_download(const char *url, const char *path, const char *sha256,
                  const hub_listener *listener, besra_error *error);

#endif
