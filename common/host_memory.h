/* How much more of the host's memory this process can take before the kernel kills something. */
#ifndef GMD_HOST_MEMORY_H
#define GMD_HOST_MEMORY_H

#include <stdint.h>

/*
 * The least that the machine, the process's cgroup and those above it leave; UINT64_MAX if none
 * says. The folders are /proc and /sys/fs/cgroup.
 */
uint64_t gmd_host_memory_room(const char *proc_folder, const char *cgroup_folder);

#endif
