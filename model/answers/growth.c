#include "model/answers/growth.h"

#include <errno.h>
#include <stdlib.h>

#include "common/common.h"

#define N_PARTS 4U
#define MIN_PART_WINDOWS 2U
/* Growth that slows by more than this from one part to the next is levelling off. */
#define MAX_SLOWDOWN 3U

/* One site on its way through the change log. */
struct walk {
    uint64_t bytes;
    uint64_t floor_bytes;
    uint64_t ceiling_bytes;
    size_t window;
};

static void advance(struct walk *walk, struct gmd_growth *growth, size_t window)
{
    for (; walk->window < window; walk->window++) {
        growth->floor_bytes[walk->window] += walk->floor_bytes;
        growth->ceiling_bytes[walk->window] += walk->ceiling_bytes;
        walk->floor_bytes = walk->ceiling_bytes = walk->bytes;
    }
}

static void take_change(struct walk *walk, struct gmd_growth *growth,
                        const struct gmd_change *change, uint64_t from_ns, uint64_t window_ns)
{
    if (change->time_ns <= from_ns) {
        walk->bytes += change->bytes;
        walk->floor_bytes = walk->ceiling_bytes = walk->bytes;
        return;
    }
    advance(walk, growth, GMD_MIN((change->time_ns - from_ns) / window_ns, GMD_GROWTH_WINDOWS - 1));
    walk->bytes += change->bytes;
    walk->floor_bytes = GMD_MIN(walk->floor_bytes, walk->bytes);
    walk->ceiling_bytes = GMD_MAX(walk->ceiling_bytes, walk->bytes);
}

int gmd_growth_measure(struct gmd_growth *out, const struct gmd_proc *proc,
                       const int *group_of_site, uint64_t from_ns, uint64_t window_ns)
{
    struct walk *walks = calloc(proc->defined.sites.n + 1, sizeof(*walks));
    if (!walks)
        return -ENOMEM;

    const struct gmd_space_account *space;
    for (size_t i = 0; (space = gmd_proc_space(proc, i)); i++) {
        for (size_t j = 0; j < space->log.n_changes; j++) {
            const struct gmd_change *change = &space->log.changes[j];
            int group = group_of_site[change->site - 1];
            if (group >= 0)
                take_change(&walks[change->site - 1], &out[group], change, from_ns, window_ns);
        }
    }
    for (size_t i = 0; i < proc->defined.sites.n; i++)
        if (group_of_site[i] >= 0)
            advance(&walks[i], &out[group_of_site[i]], GMD_GROWTH_WINDOWS);
    free(walks);
    return 0;
}

struct range {
    uint64_t floor_bytes;
    uint64_t ceiling_bytes;
};

static struct range range_of(const struct gmd_growth *growth, size_t first, size_t n_windows)
{
    struct range range = {.floor_bytes = UINT64_MAX};

    for (size_t i = first; i < first + n_windows; i++) {
        range.floor_bytes = GMD_MIN(range.floor_bytes, growth->floor_bytes[i]);
        range.ceiling_bytes = GMD_MAX(range.ceiling_bytes, growth->ceiling_bytes[i]);
    }
    return range;
}

/* The rise over the last two of four parts at the end of the span, or 0 if they do not grow. */
static uint64_t steady_rise(const struct gmd_growth *growth, uint64_t live_bytes,
                            size_t part_windows)
{
    size_t first = GMD_GROWTH_WINDOWS - N_PARTS * part_windows;
    struct range parts[N_PARTS];

    for (size_t i = 0; i < N_PARTS; i++) {
        parts[i] = range_of(growth, first + i * part_windows, part_windows);
        if (i > 0 && parts[i].floor_bytes <= parts[i - 1].floor_bytes)
            return 0;
        /* Thinning can make a sawtooth's floors drift, but it keeps the ceilings level. */
        if (i > 1 && parts[i].ceiling_bytes <= parts[i - 1].ceiling_bytes)
            return 0;
    }

    /* Below an earlier high, it may be the rising edge of a slow sawtooth. */
    if (live_bytes <= parts[3].floor_bytes ||
        live_bytes <= range_of(growth, 0, first).ceiling_bytes)
        return 0;
    uint64_t earlier_rise = parts[2].floor_bytes - parts[1].floor_bytes;
    uint64_t later_rise = parts[3].floor_bytes - parts[2].floor_bytes;
    return later_rise < earlier_rise / MAX_SLOWDOWN ? 0 : earlier_rise + later_rise;
}

uint64_t gmd_growth_rate(const struct gmd_growth *growth, uint64_t live_bytes, uint64_t window_ns)
{
    /* The whole span, then its last half and quarter, for growth that began late. */
    for (size_t n = GMD_GROWTH_WINDOWS / N_PARTS; n >= MIN_PART_WINDOWS; n /= 2) {
        uint64_t rise_bytes = steady_rise(growth, live_bytes, n);
        if (rise_bytes == 0)
            continue;
        __uint128_t rate = (__uint128_t)rise_bytes * GMD_SECOND / ((__uint128_t)window_ns * 2 * n);
        return rate < 1 ? 1 : (uint64_t)GMD_MIN(rate, INT64_MAX);
    }
    return 0;
}
