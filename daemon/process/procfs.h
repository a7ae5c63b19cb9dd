/* What /proc shows of a process to any user. */
#ifndef GMD_DAEMON_PROCESS_PROCFS_H
#define GMD_DAEMON_PROCESS_PROCFS_H

#include <stdbool.h>
#include <stdint.h>

/* The kernel cuts a program's name to this many bytes. */
#define GMD_KERNEL_COMMAND_LENGTH 15
#define GMD_CGROUPS_TEXT_BYTES 8192

struct gmd_proc_stat {
    char command[256];
    uint32_t parent_pid;
    uint64_t start_ticks; /* With the PID, this names a process for good. */
    bool has_ended;       /* A zombie with no thread left. */
};

/* These return 0, or a negative errno. -ENOENT may also mean that /proc hides the process. */
__attribute__((warn_unused_result)) int gmd_proc_read_stat(struct gmd_proc_stat *out, uint32_t pid);
__attribute__((warn_unused_result)) int gmd_proc_parse_stat(struct gmd_proc_stat *out,
                                                            const char *text);
__attribute__((warn_unused_result)) int gmd_proc_read_uid(uint32_t *out_effective, uint32_t pid);
__attribute__((warn_unused_result)) int
gmd_proc_read_cgroups(char out[static GMD_CGROUPS_TEXT_BYTES], uint32_t pid);

/* As under nohup. False if it is unknown. */
bool gmd_proc_ignores_hangup(uint32_t pid);

/* A start time on CLOCK_MONOTONIC, or 0 if it is unknown. */
uint64_t gmd_proc_started_ns(uint64_t start_ticks);

#endif
