/* One file, from an address to its place. */
#ifndef HUB_DOWNLOAD_H
#define HUB_DOWNLOAD_H

#include <besra/kit/job.h>

/* The file appears whole and checked, or not at all; what arrived of a broken transfer is kept for
 * the next. sha256 may be NULL. The caller holds the folder's lock. */
besra_status hub_download(const char *url, const char *path, const char *sha256,
                          const besra_observer *observer, besra_error *error);

#endif
