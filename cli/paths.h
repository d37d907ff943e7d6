/* Parts of paths, and folders. */
#ifndef CLI_PATHS_H
#define CLI_PATHS_H

#include <stdbool.h>

const char *cli_file_name(const char *path);
/* From the file name's last dot, or its empty end. */
const char *cli_extension(const char *path);
/* In any case. The choices are written as in ".jpg.png". */
bool cli_has_extension(const char *path, const char *choices);
bool cli_is_folder(const char *path);
/* With its parents. These return an exit status, and leave the cause in errno. */
int cli_make_directory(const char *path);
int cli_make_directory_for(const char *file);

#endif
