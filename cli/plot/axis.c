#include "cli/plot/axis.h"

#include <math.h>

#include "common/common.h"

/* Keeps a quotient that should be whole from being rounded to the next number. */
#define SLACK 1e-9

/* The least of 1, 2 and 5 times a power of ten that is not below least. */
static double round_step(double least)
{
    double power = pow(10, floor(log10(least)));
    double digit = least / power - SLACK;
    return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

struct gmd_axis gmd_axis_of_bytes(double max_bytes, size_t max_steps)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    struct gmd_axis axis = {.unit = 1, .unit_name = names[0]};

    max_bytes = fmax(max_bytes, 1);
    for (size_t i = 1; i < GMD_COUNT(names) && max_bytes > 1000 * axis.unit; i++) {
        axis.unit *= 1024;
        axis.unit_name = names[i];
    }
    axis.step = fmax(round_step(max_bytes / axis.unit / (double)max_steps) * axis.unit, 1);
    axis.n_ticks = (size_t)ceil(max_bytes / axis.step - SLACK) + 1;
    return axis;
}

struct gmd_axis gmd_axis_of_seconds(double from, double to, size_t max_steps)
{
    static const struct {
        double seconds;
        const char *name;
        double step_from; /* It is the unit of steps longer than this, */
        double end_from;  /* and of axes that end later than this. */
    } units[] = {
        {1e-6, "us", 0, 0},        {1e-3, "ms", 5e-4, 1e-3},    {1, "s", 0.5, 1},
        {60, "min", 30, INFINITY}, {3600, "h", 1800, INFINITY}, {86400, "d", 43200, INFINITY},
    };
    double least = (to - from) / (double)max_steps;
    size_t i = GMD_COUNT(units) - 1;

    while (i > 0 && least <= units[i].step_from && to <= units[i].end_from)
        i--;
    struct gmd_axis axis = {.unit = units[i].seconds, .unit_name = units[i].name};
    axis.step = round_step(least / axis.unit) * axis.unit;
    if (axis.unit >= 60)
        axis.step = fmax(axis.step, axis.unit);
    axis.first = ceil(from / axis.step - SLACK) * axis.step;
    axis.n_ticks = (size_t)fmax(floor((to - axis.first) / axis.step + SLACK) + 1, 0);
    return axis;
}

struct gmd_label gmd_axis_label(const struct gmd_axis *axis, size_t index)
{
    double value = gmd_axis_tick(axis, index) / axis->unit;
    int n_decimals = (int)fmax(ceil(-log10(axis->step / axis->unit) - SLACK), 0);

    if (value == 0)
        return gmd_label("0");
    return gmd_label("%.*f %s", n_decimals, value, axis->unit_name);
}
