/* Who is at the other end of a socket, as the kernel says. */
#ifndef GMD_PEER_H
#define GMD_PEER_H

#include "daemon/core/config.h"
#include "daemon/process/cgroup.h"
#include "daemon/process/procfs.h"
#include "model/ask.h"

struct gmd_peer {
    uint32_t pid; /* 0 if the peer is outside the daemon's PID namespace. */
    struct gmd_viewer viewer;
};

/* One look at a process. */
struct gmd_sighting {
    uint32_t pid;
    int pidfd; /* Owned; negative if there is none. */
    bool has_uid;
    uint32_t uid;
    bool has_ended;
    struct gmd_proc_stat stat; /* Zero if /proc did not show that very process. */
    struct gmd_cgroup cgroup;  /* The same. */
};

__attribute__((warn_unused_result)) int gmd_peer_identify(struct gmd_peer *out, int socket_fd,
                                                          const struct gmd_config *config);

/* Looks at whichever process has the PID now. */
struct gmd_sighting gmd_sight_pid(uint32_t pid);

/*
 * Looks at the process that connected, which may have ended and lost its PID to another since.
 * alive_ns is a time at which it says that it existed.
 */
struct gmd_sighting gmd_sight_peer(const struct gmd_peer *peer, int socket_fd, uint64_t alive_ns);

void gmd_sighting_deinit(struct gmd_sighting *sighting);

#endif
