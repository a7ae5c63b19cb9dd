/*
 * The datagram by which an injector tells `gpumemctl run` that its process has started CUDA. It
 * does not pass through the daemon, so `run` also learns of processes that the daemon lacks.
 */
#ifndef GMD_RUN_NOTICE_H
#define GMD_RUN_NOTICE_H

#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct gmd_run_notice {
    char token[64];   /* The value of GPUMEM_RUN, which other users never see. */
    uint32_t own_pid; /* In the process's own namespace. */
    char command[16];
    char untraced_reason[172]; /* Empty if it reports to a daemon. */
};

/* An abstract address, made from the public part of the token. Returns its size, or 0 for none. */
socklen_t gmd_run_notice_address(struct sockaddr_un *out, const char *token);

/* Does nothing outside a run. It waits at most 100 ms, if `run` is behind. May change errno. */
void gmd_run_notice_send(const char *untraced_reason);

#endif
