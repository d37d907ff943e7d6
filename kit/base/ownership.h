/* How Besra knows its own files again. It records each one's fingerprint in the first of these
 * places that works, none of which adds a file beside the output:
 * 1. the extended attribute user.besra;
 * 2. the nanoseconds of the modification time, which hold 30 bits of it;
 * 3. a link in $XDG_STATE_HOME/besra/written, named for the file's path, as on FAT. */
#ifndef BESRA_KIT_BASE_OWNERSHIP_H
#define BESRA_KIT_BASE_OWNERSHIP_H

#include "base/fingerprint.h"

/* `path` is where the open file is, or will be. If no place works, the file counts as a user's. */
void besra_ownership_record(int file, const char *path, besra_fingerprint content);
/* For a regular file that is open for reading. */
bool besra_ownership_holds(int file, const char *path);

#endif
