#ifndef BESRA_KIT_BASE_FOLDERS_H
#define BESRA_KIT_BASE_FOLDERS_H

#include <stdbool.h>

/* Makes the folders that lead to a file. On failure errno says why. */
bool besra_make_folders_for(const char *path);

#endif
