#include "cli/paths.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>

#include "cli/memory.h"
#include "cli/options.h"

const char *cli_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *cli_extension(const char *path) {
    const char *dot = strrchr(cli_file_name(path), '.');
    return dot ? dot : path + strlen(path);
}

bool cli_has_extension(const char *path, const char *choices) {
    const char *extension = cli_extension(path);
    for (size_t length; *choices; choices += length) {
        length = 1 + strcspn(choices + 1, ".");
        if (strlen(extension) == length && strncasecmp(extension, choices, length) == 0)
            return true;
    }
    return false;
}

bool cli_is_folder(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

int cli_make_directory(const char *path) {
    if (cli_is_folder(path)) return EXIT_DONE;
    char *prefix = cli_format("%s", path);
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(prefix, 0777); /* The last one reports for them all. */
        *slash = '/';
    }
    free(prefix);
    if (mkdir(path, 0777) == 0 || (errno == EEXIST && cli_is_folder(path))) return EXIT_DONE;
    int fault = errno;
    cli_say(EXIT_FAILED, "%s: cannot be made a folder: %s", path, strerror(fault));
    errno = fault;
    return EXIT_FAILED;
}

int cli_make_directory_for(const char *file) {
    char *folder = cli_format("%.*s", (int)(cli_file_name(file) - file), file);
    int status = *folder ? cli_make_directory(folder) : EXIT_DONE;
    free(folder);
    return status;
}
