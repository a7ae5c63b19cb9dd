/* What /proc shows of a process to any user. */
#ifndef GMD_DAEMON_PROCESS_PROCFS_H
#define GMD_DAEMON_PROCESS_PROCFS_H

#include "common/proc_stat.h"

/* The kernel cuts a program's name to this many bytes. */
#define GMD_KERNEL_COMMAND_LENGTH 15
#define GMD_CGROUPS_TEXT_BYTES 8192

/* These return 0, or a negative errno. -ENOENT may also mean that /proc hides the process. */
__attribute__((warn_unused_result)) int gmd_proc_read_uid(uint32_t *out_effective, uint32_t pid);
__attribute__((warn_unused_result)) int
gmd_proc_read_cgroups(char out[static GMD_CGROUPS_TEXT_BYTES], uint32_t pid);

/* As under nohup. False if it is unknown. */
bool gmd_proc_ignores_hangup(uint32_t pid);

#endif
