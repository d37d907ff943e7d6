#include "base/ownership.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/folders.h"

#define ATTRIBUTE "user.besra"
/* The nanoseconds are 10 bits that depend on the size and 20 that depend on the content, so that
 * few of other people's files need to be read. */
enum { HEX_DIGITS = 32, SIZE_STAMPS = 997, CONTENT_STAMPS = 1000000 };

typedef struct {
    char text[HEX_DIGITS + 1];
} hex_text;

static hex_text in_hex(besra_fingerprint fingerprint) {
    hex_text hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64 "%016" PRIx64, fingerprint.high,
             fingerprint.low);
    return hex;
}

/* Never 0, which file systems with coarse times give to every file. */
static long size_stamp(const struct stat *found) { return 1 + found->st_size % SIZE_STAMPS; }

static long stamp(const struct stat *found, besra_fingerprint content) {
    return size_stamp(found) * CONTENT_STAMPS + (long)(content.high % CONTENT_STAMPS);
}

/* The time goes back by less than a second, since one in the future upsets make. */
static bool record_in_time(int file, besra_fingerprint content) {
    struct stat found;
    if (fstat(file, &found) != 0) return false;
    struct timespec real[] = {{.tv_nsec = UTIME_OMIT}, found.st_mtim};
    struct timespec stamped[] = {real[0], real[1]};
    stamped[1].tv_nsec = stamp(&found, content);
    if (stamped[1].tv_nsec > real[1].tv_nsec) stamped[1].tv_sec--;
    if (futimens(file, stamped) != 0 || fstat(file, &found) != 0) return false;
    if (found.st_mtim.tv_nsec == stamped[1].tv_nsec) return true;
    futimens(file, real);
    return false;
}

/* The XDG Base Directory Specification names the folder. */
static bool find_state_link(const char *path, char link[PATH_MAX]) {
    const char *state = getenv("XDG_STATE_HOME");
    const char *below = "";
    if (!state || state[0] != '/') {
        state = getenv("HOME");
        below = "/.local/state";
    }
    const char *name = besra_path_name(path);
    char folder[PATH_MAX], real_path[PATH_MAX + NAME_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - path), path);
    if (!state || !realpath(folder, real_path)) return false;
    size_t length = strlen(real_path);
    snprintf(real_path + length, sizeof real_path - length, "/%s", name);
    besra_fingerprint key = besra_fingerprint_text(real_path);
    return snprintf(link, PATH_MAX, "%s%s/besra/written/%s", state, below, in_hex(key).text) <
           PATH_MAX;
}

/* A symbolic link is written in one step, and one this short takes no block of the disk. */
static bool record_in_state(const char *path, besra_fingerprint content) {
    char link[PATH_MAX];
    if (!find_state_link(path, link)) return false;
    if (unlink(link) != 0) besra_make_folders_for(link);
    return symlink(in_hex(content).text, link) == 0;
}

void besra_ownership_record(int file, const char *path, besra_fingerprint content) {
    if (fsetxattr(file, ATTRIBUTE, in_hex(content).text, HEX_DIGITS, 0) == 0) return;
    if (!record_in_time(file, content)) record_in_state(path, content);
}

bool besra_ownership_holds(int file, const char *path) {
    struct stat found;
    if (fstat(file, &found) != 0) return false;
    hex_text recorded = {0};
    bool has_record = fgetxattr(file, ATTRIBUTE, recorded.text, HEX_DIGITS) == HEX_DIGITS;
    char link[PATH_MAX];
    if (!has_record && errno != ENODATA && find_state_link(path, link))
        has_record = readlink(link, recorded.text, HEX_DIGITS) == HEX_DIGITS;
    bool may_have_stamp = found.st_mtim.tv_nsec / CONTENT_STAMPS == size_stamp(&found);
    besra_fingerprint content;
    if (!(has_record || may_have_stamp) || !besra_fingerprint_file(file, &content)) return false;
    return strcmp(recorded.text, in_hex(content).text) == 0 ||
           found.st_mtim.tv_nsec == stamp(&found, content);
}
