/* Why a process that holds GPU memory has said no Hello. Loop thread only. */
#ifndef GMD_DAEMON_PROCESS_UNTRACED_H
#define GMD_DAEMON_PROCESS_UNTRACED_H

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

#define GMD_REFUSALS_KEPT 128U

/* Starts as all zeros. */
struct gmd_untraced_causes {
    const char *socket_path; /* Borrowed; the off switch lies beside it. May be NULL. */
    /* The newest. An injector that was refused tries again, and is then noted again. */
    struct gmd_refused_peer {
        uint32_t pid;
        uint64_t time_ns;
        struct gmd_error reason;
    } refusals[GMD_REFUSALS_KEPT];
    size_t n_refusals; /* So far. */
};

void gmd_untraced_note_refusal(struct gmd_untraced_causes *causes, uint32_t pid,
                               const char *message);

/* The message is empty if no cause is known. */
struct gmd_error gmd_untraced_explain(const struct gmd_untraced_causes *causes, uint32_t pid,
                                      uint64_t started_ns);

#endif
