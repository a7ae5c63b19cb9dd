/* What the kernel says of a process at one moment. */
#ifndef GMD_DAEMON_PROCESS_INFO_H
#define GMD_DAEMON_PROCESS_INFO_H

#include "daemon/client/client.h"
#include "daemon/process/cgroup.h"
#include "daemon/process/procfs.h"

struct gmd_process_info {
    uint32_t pid;
    int pidfd; /* Owned; negative if there is none. */
    bool has_uid;
    uint32_t uid;
    bool has_ended;
    struct gmd_proc_stat stat; /* Zero if /proc did not show that very process. */
    struct gmd_cgroup cgroup;  /* The same. */
};

/* Looks at whichever process has the PID now. */
struct gmd_process_info gmd_process_info_of_pid(uint32_t pid);

/*
 * Looks at the process that connected, which may have ended and lost its PID to another since.
 * alive_ns is a time at which it says that it existed.
 */
struct gmd_process_info gmd_process_info_of_peer(const struct gmd_peer *peer, int socket_fd,
                                                 uint64_t alive_ns);

void gmd_process_info_deinit(struct gmd_process_info *info);

#endif
