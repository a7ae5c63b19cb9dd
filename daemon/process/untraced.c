#include "daemon/process/untraced.h"

#include <sys/stat.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/off_switch.h"

/* The kernel rounds a process's start down to a tick. */
#define TICK_NS (10 * GMD_MS)

void gmd_untraced_note_refusal(struct gmd_untraced_causes *causes, uint32_t pid,
                               const char *message)
{
    struct gmd_refused_peer *peer = &causes->refusals[causes->n_refusals++ % GMD_REFUSALS_KEPT];
    peer->pid = pid;
    peer->time_ns = gmd_now_ns();
    gmd_error_set(&peer->reason, "the daemon refused it: %s", message);
}

struct gmd_error gmd_untraced_explain(const struct gmd_untraced_causes *causes, uint32_t pid,
                                      uint64_t started_ns)
{
    for (size_t i = 0; pid && i < GMD_MIN(causes->n_refusals, GMD_REFUSALS_KEPT); i++)
        if (causes->refusals[i].pid == pid && causes->refusals[i].time_ns >= started_ns)
            return causes->refusals[i].reason;

    struct gmd_error reason = {""};
    struct gmd_off_switch off;
    struct stat status;
    if (!causes->socket_path || !gmd_off_switch_find(&off, causes->socket_path) ||
        stat(off.path, &status) < 0)
        return reason;

    /* A process that is older than the switch may have started CUDA before it, or after. */
    uint64_t set_unix_ns =
        (uint64_t)status.st_mtim.tv_sec * GMD_SECOND + (uint64_t)status.st_mtim.tv_nsec;
    uint64_t started_unix_ns = started_ns + gmd_unix_offset_ns();
    gmd_error_set(&reason, "%sthe off switch %s is set",
                  set_unix_ns <= started_unix_ns + TICK_NS ? "" : "no injector, or ", off.path);
    return reason;
}
