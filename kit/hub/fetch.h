#ifndef HUB_FETCH_H
#define HUB_FETCH_H

#include "hub/entry.h"

/* Brings a model's files into the cache, and makes its link. It waits for another thread or process
 * that is doing the same. Only for builds that have libcurl. */
besra_status hub_fetch(const hub_entry *entry, const besra_observer *observer, besra_error *error);

#endif
