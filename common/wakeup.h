/*
 * Wakes one waiting thread. Unlike a condition it needs no lock and is no cancellation point, so
 * it is safe at exit, even from a signal handler. Zero means silent.
 */
#ifndef GMD_COMMON_WAKEUP_H
#define GMD_COMMON_WAKEUP_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"

struct gmd_wakeup {
    _Atomic uint32_t is_signalled;
};

static inline void gmd_wakeup_signal(struct gmd_wakeup *wakeup)
{
    if (!atomic_exchange(&wakeup->is_signalled, 1))
        syscall(SYS_futex, &wakeup->is_signalled, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* Returns true if it was signalled since the last wait, false at the deadline on gmd_now_ns's
 * clock. */
static inline bool gmd_wakeup_wait(struct gmd_wakeup *wakeup, uint64_t deadline_ns)
{
    while (!atomic_exchange(&wakeup->is_signalled, 0)) {
        uint64_t now_ns = gmd_now_ns();
        if (now_ns >= deadline_ns)
            return false;
        struct timespec timeout = gmd_timespec(deadline_ns - now_ns);
        syscall(SYS_futex, &wakeup->is_signalled, FUTEX_WAIT_PRIVATE, 0, &timeout, NULL, 0);
    }
    return true;
}

/* Not nanosleep, which is a cancellation point, as the caller may be inside the driver. */
static inline void gmd_sleep_ns(uint64_t duration_ns)
{
    struct gmd_wakeup silent = {0};
    gmd_wakeup_wait(&silent, gmd_now_ns() + duration_ns);
}

#endif
