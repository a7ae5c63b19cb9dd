/* Round numbers for an axis, each with its unit. */
#ifndef GMD_CLI_PLOT_AXIS_H
#define GMD_CLI_PLOT_AXIS_H

#include "cli/render/label.h"

struct gmd_axis {
    double first, step; /* In bytes or seconds, as is unit. */
    size_t n_ticks;
    double unit;
    const char *unit_name;
};

/* From 0 to the first tick that is not below max_bytes, in at most max_steps. */
struct gmd_axis gmd_axis_of_bytes(double max_bytes, size_t max_steps);

/* The ticks from `from` to `to`, which is later, in at most max_steps. There may be none. */
struct gmd_axis gmd_axis_of_seconds(double from, double to, size_t max_steps);

static inline double gmd_axis_tick(const struct gmd_axis *axis, size_t index)
{
    return axis->first + axis->step * (double)index;
}

/* "0", "250 MiB", "1.5 s". */
struct gmd_label gmd_axis_label(const struct gmd_axis *axis, size_t index);

#endif
