#include "injector/throttle/preemption_filter.h"

#include "common/clock.h"
#include "common/common.h"

#define MAX_KINDS 16384U
#define MIN_STRETCH_NS                                                                             \
    (GMD_MS * 3 / 4) /* A time slice is 2 ms. Less is the kernel's own doing.                      \
                      */
#define WINDOW_RUNS 128U

/*
 * Slices go round, so a kernel cannot wait much longer for others than it runs itself, times their
 * number. Past that, it is its arguments that have made it longer.
 */
#define MAX_WAIT_RATIO 3U
#define ALLOWANCE_NS (12 * GMD_MS)
#define MAX_MATCHES 4U

struct kind {
    uint64_t shortest_ns[2]; /* Of this window of runs, and of the last. */
    uint64_t usual_ns;       /* The mean of the runs that were not preempted. */
    uint64_t margin_ns;      /* How much more may be put down to neighbours. */
    uint32_t n_runs;
};

void gmd_preemption_filter_init(struct gmd_preemption_filter *filter)
{
    *filter = (struct gmd_preemption_filter){.kinds = GMD_MAP_INIT(struct kind)};
}

void gmd_preemption_filter_deinit(struct gmd_preemption_filter *filter)
{
    gmd_map_deinit(&filter->kinds);
}

/* Returns true if the run looks preempted. */
static bool learn(struct kind *kind, uint64_t duration_ns)
{
    if (kind->usual_ns == 0)
        *kind = (struct kind){{duration_ns, duration_ns}, duration_ns, ALLOWANCE_NS, 0};
    if (++kind->n_runs % WINDOW_RUNS == 0) {
        kind->shortest_ns[1] = kind->shortest_ns[0];
        kind->shortest_ns[0] = duration_ns;
    }
    kind->shortest_ns[0] = GMD_MIN(kind->shortest_ns[0], duration_ns);

    uint64_t shortest_ns = GMD_MIN(kind->shortest_ns[0], kind->shortest_ns[1]);
    uint64_t longest_ns = shortest_ns + GMD_MAX(MIN_STRETCH_NS, shortest_ns / 32);
    if (kind->usual_ns < shortest_ns || kind->usual_ns > longest_ns)
        kind->usual_ns = shortest_ns;
    if (duration_ns <= longest_ns)
        kind->usual_ns = (7 * kind->usual_ns + duration_ns) / 8;
    return duration_ns > longest_ns;
}

/*
 * In work that repeats, a slice can end at the same short kernel time after time, which its own
 * margin cannot cover. Such a wait is as long as those of the other kernels.
 */
static bool take_match(struct gmd_preemption_filter *filter, uint64_t key, uint64_t others_ns)
{
    uint64_t wait_ns = filter->wait_ns;
    if (filter->n_matches == 0 || key == filter->wait_key ||
        GMD_MAX(others_ns, wait_ns) - GMD_MIN(others_ns, wait_ns) > wait_ns / 8)
        return false;
    filter->n_matches--;
    return true;
}

uint64_t gmd_preemption_filter_own_ns(struct gmd_preemption_filter *filter, uint64_t key,
                                      uint64_t duration_ns, bool has_neighbour)
{
    if (filter->kinds.n_entries >= MAX_KINDS)
        gmd_map_deinit(&filter->kinds);
    struct kind *kind = gmd_map_put(&filter->kinds, key);
    if (!kind)
        return duration_ns;

    bool is_preempted = learn(kind, duration_ns);
    kind->margin_ns = GMD_MIN(kind->margin_ns, ALLOWANCE_NS) + MAX_WAIT_RATIO * kind->usual_ns;
    if (!is_preempted)
        return duration_ns;

    uint64_t others_ns = duration_ns - kind->usual_ns;
    if (others_ns <= kind->margin_ns) {
        kind->margin_ns -= others_ns;
        filter->wait_ns = others_ns;
        filter->wait_key = key;
        filter->n_matches = GMD_MIN(filter->n_matches + 1, MAX_MATCHES);
    } else if (!take_match(filter, key, others_ns)) {
        *kind = (struct kind){{duration_ns, duration_ns}, duration_ns, 0, 0};
        return duration_ns;
    }
    return has_neighbour ? kind->usual_ns : duration_ns;
}
