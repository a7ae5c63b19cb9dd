/* The clocks, in nanoseconds. */
#ifndef GMD_CLOCK_H
#define GMD_CLOCK_H

#include <stdint.h>
#include <time.h>

#define GMD_MS UINT64_C(1000000)
#define GMD_SECOND UINT64_C(1000000000)

static inline uint64_t gmd_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * GMD_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t gmd_now_ns(void)
{
    return gmd_clock_ns(CLOCK_MONOTONIC);
}

/*
 * How far another clock is ahead of the monotonic one. Wraps. It takes the quickest of a few
 * readings, as the thread may be preempted between the two clocks.
 */
static inline uint64_t gmd_clock_offset_ns(uint64_t (*read_other_ns)(void))
{
    uint64_t offset_ns = 0;
    uint64_t shortest_ns = UINT64_MAX;

    for (int i = 0; i < 3; i++) {
        uint64_t before_ns = gmd_now_ns();
        uint64_t other_ns = read_other_ns();
        uint64_t spent_ns = gmd_now_ns() - before_ns;
        if (spent_ns < shortest_ns) {
            shortest_ns = spent_ns;
            offset_ns = other_ns - (before_ns + spent_ns / 2);
        }
    }
    return offset_ns;
}

static inline uint64_t gmd_unix_now_ns(void)
{
    return gmd_clock_ns(CLOCK_REALTIME);
}

/* Turns a monotonic time into Unix time. Two calls differ slightly, so the daemon keeps one. */
static inline uint64_t gmd_unix_offset_ns(void)
{
    return gmd_clock_offset_ns(gmd_unix_now_ns);
}

static inline struct timespec gmd_timespec(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / GMD_SECOND),
                             .tv_nsec = (long)(ns % GMD_SECOND)};
}

#endif
