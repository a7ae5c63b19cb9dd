/* A time in a process's life, as --at, --from and --to name it. */
#ifndef GMD_CLI_BASE_TIME_ARGUMENT_H
#define GMD_CLI_BASE_TIME_ARGUMENT_H

#include <stdbool.h>

#include "proto/wire.pb-c.h"

struct gmd_time_argument {
    Gmd__Moment kind;
    uint64_t unix_ns;    /* With MOMENT_TIME, or if 0 then */
    uint64_t elapsed_ns; /* this long after the process's start. */
};

/*
 * Reads now, peak, exit, start, "90s" (after the start), "10m ago", "14:05[:30.5]" (the latest such
 * local time), "2026-01-31 14:05[:30][Z|+01:00]" or Unix seconds. Returns 0 or -EINVAL.
 */
int gmd_time_argument_parse(struct gmd_time_argument *out, const char *text, uint64_t now_unix_ns);

/* A bound in time, as --since and --until name it. */
struct gmd_bound {
    bool is_duration;
    uint64_t duration_ns;
    uint64_t unix_ns; /* For a duration, that long ago. Never 0. */
};

/*
 * Reads "2h", a day (a date, "today" or "yesterday") as its local midnight, or a time of the wall
 * clock as above.
 */
int gmd_bound_parse(struct gmd_bound *out, const char *text, uint64_t now_unix_ns);

void gmd_time_argument_apply(const struct gmd_time_argument *argument, Gmd__Query *query);

#endif
