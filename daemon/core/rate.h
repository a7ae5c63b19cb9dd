/* Allows a burst of actions, and then one in each period. Zero means that none was taken. */
#ifndef GMD_DAEMON_CORE_RATE_H
#define GMD_DAEMON_CORE_RATE_H

#include <stdbool.h>
#include <stdint.h>

struct gmd_rate {
    uint64_t refilled_ns; /* When the whole burst is allowed again. */
    uint64_t n_refused;   /* For the owner to report and reset. */
};

static inline bool gmd_rate_allows(struct gmd_rate *rate, uint64_t period_ns, uint64_t burst,
                                   uint64_t now_ns)
{
    uint64_t until_ns = (rate->refilled_ns > now_ns ? rate->refilled_ns : now_ns) + period_ns;
    if (until_ns > now_ns + burst * period_ns) {
        rate->n_refused++;
        return false;
    }
    rate->refilled_ns = until_ns;
    return true;
}

#endif
