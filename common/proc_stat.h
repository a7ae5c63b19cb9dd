/* A process as /proc/PID/stat shows it to any user. */
#ifndef GMD_PROC_STAT_H
#define GMD_PROC_STAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gmd_proc_stat {
    char command[256];
    uint32_t parent_pid;
    uint32_t n_threads;
    uint64_t start_ticks; /* With the PID, this names a process for good. */
    bool has_ended;       /* A zombie with no thread left. */
};

/* These return 0, or a negative errno. -ENOENT may also mean that /proc hides the process. */
__attribute__((warn_unused_result)) int gmd_proc_read_stat(struct gmd_proc_stat *out, uint32_t pid);
__attribute__((warn_unused_result)) int gmd_proc_parse_stat(struct gmd_proc_stat *out,
                                                            const char *text);
/* The start of any file of the process, with a NUL. */
__attribute__((warn_unused_result)) int gmd_proc_read_text(char *out, size_t out_bytes,
                                                           uint32_t pid, const char *name);

/* A start time on CLOCK_MONOTONIC, or 0 if it is unknown. */
uint64_t gmd_proc_started_ns(uint64_t start_ticks);

#endif
