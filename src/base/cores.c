#include "base/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/portable.h"
#include "base/threads.h"

/* Reads up to two positive numbers, and returns how many. */
static int read_integers(const char *folder, const char *name, long long values[2]) {
    char path[PATH_MAX], line[64] = "", *at = line;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) return 0;
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    bool read = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    int count = 0;
    while (read && count < 2 && (values[count] = strtoll(at, &at, 10)) > 0) count++;
    return count;
}

static int quota_of(const char *folder) {
    long long quota[2], period[2];
    if (read_integers(folder, "cpu.max", quota) == 2)
        period[0] = quota[1];
    else if (!read_integers(folder, "cpu.cfs_quota_us", quota) ||
             !read_integers(folder, "cpu.cfs_period_us", period))
        return INT_MAX;
    return (int)BESRA_MIN((quota[0] - 1) / period[0] + 1, INT_MAX);
}

/* In a container the group's own folder may be the mount itself, which this reaches last. */
static int quota_from(const char *mount, const char *controller, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", mount, controller, group);
    int least = INT_MAX;
    for (char *end = folder + strlen(folder); end && end >= folder + strlen(mount);
         end = strrchr(folder, '/')) {
        *end = '\0';
        int quota = quota_of(folder);
        least = BESRA_MIN(least, quota);
    }
    return least;
}

int besra_quota_cores(const char *membership, const char *mount) {
    int least = quota_from(mount, "/cpu", "");
    FILE *file = fopen(membership, "re");
    if (!file) return least;
    for (char line[PATH_MAX / 2]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strstr(line, ":/");
        bool is_unified = strncmp(line, "0::", 3) == 0;
        if (!group || !(is_unified || strstr(line, ":cpu,") || strstr(line, "cpu:/"))) continue;
        int quota = quota_from(mount, is_unified ? "" : "/cpu", group + 1);
        least = BESRA_MIN(least, quota);
    }
    fclose(file);
    return least;
}

int besra_available_cores(void) {
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    int quota = besra_quota_cores("/proc/self/cgroup", "/sys/fs/cgroup");
    return BESRA_MIN(BESRA_MIN(cores, quota), BESRA_MAX_THREADS);
}
