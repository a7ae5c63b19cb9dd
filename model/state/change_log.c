#include "model/state/change_log.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SHIFT 63U

struct site_sum {
    uint64_t bytes;
    uint32_t count;
    bool touched;
};

struct thinning {
    struct gmd_change *changes;
    size_t n_kept;
    struct site_sum *sums; /* By site id; all zero between points. */
    uint32_t *touched;
};

static size_t sum_by_site(struct thinning *thinning, size_t first, size_t end)
{
    size_t n_touched = 0;

    for (size_t i = first; i < end; i++) {
        const struct gmd_change *change = &thinning->changes[i];
        struct site_sum *sum = &thinning->sums[change->site];
        if (!sum->touched)
            thinning->touched[n_touched++] = change->site;
        sum->touched = true;
        sum->bytes += change->bytes;
        sum->count += change->count;
    }
    return n_touched;
}

/* Replaces a run of whole points with one. It never writes more than it has read. */
static void merge(struct thinning *thinning, size_t first, size_t end)
{
    if (end - first <= 1) {
        if (end > first)
            thinning->changes[thinning->n_kept++] = thinning->changes[first];
        return;
    }

    struct gmd_change change = {.time_ns = thinning->changes[end - 1].time_ns,
                                .flags = GMD_CHANGE_MERGED | GMD_CHANGE_CONTINUES};
    /* A change log that is being restored may stop in the middle of a point. */
    unsigned last_flags =
        (thinning->changes[end - 1].flags & GMD_CHANGE_CONTINUES) | GMD_CHANGE_MERGED;
    size_t n_touched = sum_by_site(thinning, first, end);
    size_t point = thinning->n_kept;

    for (size_t i = 0; i < n_touched; i++) {
        struct site_sum *sum = &thinning->sums[thinning->touched[i]];
        change.site = thinning->touched[i];
        change.bytes = sum->bytes;
        change.count = sum->count;
        *sum = (struct site_sum){0};
        if (change.bytes || change.count)
            thinning->changes[thinning->n_kept++] = change;
    }
    /* Changes that cancel out still leave a point, to say that moments were lost. */
    if (thinning->n_kept == point)
        thinning->changes[thinning->n_kept++] = change;
    thinning->changes[thinning->n_kept - 1].flags = last_flags;
}

static void thin_once(struct thinning *thinning, struct gmd_change_log *log)
{
    const struct gmd_change *changes = log->changes;
    uint64_t total_bytes = 0;

    thinning->n_kept = 0;
    for (size_t first = 0, end = 0; first < log->n_changes; first = end) {
        uint64_t bucket = changes[first].time_ns >> log->shift;
        uint64_t peak_bytes = 0;
        size_t peak_end = first;

        for (; end < log->n_changes && changes[end].time_ns >> log->shift == bucket; end++) {
            total_bytes += changes[end].bytes;
            if (total_bytes > peak_bytes && !(changes[end].flags & GMD_CHANGE_CONTINUES)) {
                peak_bytes = total_bytes;
                peak_end = end + 1;
            }
        }
        merge(thinning, first, peak_end);
        merge(thinning, peak_end, end);
    }
    log->n_changes = thinning->n_kept;
}

/* About one change to a bucket: any narrower, and a pass would be wasted. */
static unsigned first_shift(const struct gmd_change_log *log)
{
    uint64_t span_ns = log->changes[log->n_changes - 1].time_ns - log->changes->time_ns;
    uint64_t step_ns = span_ns / log->n_changes;
    return step_ns < 2 ? 1 : MAX_SHIFT - (unsigned)__builtin_clzll(step_ns);
}

int gmd_change_log_thin(struct gmd_change_log *log, size_t max_changes, size_t n_sites)
{
    if (log->n_changes <= max_changes)
        return 0;

    struct thinning thinning = {
        .changes = log->changes,
        .sums = calloc(n_sites + 1, sizeof(*thinning.sums)),
        .touched = calloc(n_sites + 1, sizeof(*thinning.touched)),
    };
    int r = thinning.sums && thinning.touched ? 0 : -ENOMEM;
    if (r == 0) {
        if (log->shift == 0)
            log->shift = first_shift(log);
        thin_once(&thinning, log);
        while (log->n_changes > max_changes && log->shift < MAX_SHIFT) {
            log->shift++;
            thin_once(&thinning, log);
        }
    }
    free(thinning.sums);
    free(thinning.touched);
    return r;
}

void gmd_change_log_keep_newest(struct gmd_change_log *log, size_t n_changes)
{
    memmove(log->changes, log->changes + log->n_changes - n_changes,
            n_changes * sizeof(*log->changes));
    log->n_changes = n_changes;
}

size_t gmd_change_log_count_until(const struct gmd_change_log *log, uint64_t time_ns)
{
    size_t low = 0;

    for (size_t high = log->n_changes; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (log->changes[middle].time_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
