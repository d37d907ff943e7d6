#ifndef BESRA_BASE_CORES_H
#define BESRA_BASE_CORES_H

/* The cores that affinity and the container's quota leave to this process. */
int besra_available_cores(void);
/* The tightest quota on a control group and those above it, in cores; INT_MAX if there is none.
 * `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup. */
int besra_quota_cores(const char *membership, const char *mount);

#endif
