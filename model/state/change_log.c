#include "model/state/change_log.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"

#define MAX_SHIFT 63U
/* A log keeps 2^7 lows or more, but no more than 2^3 for each peak. */
#define LOWS_SHIFT 7U
#define LOWS_PER_PEAK_SHIFT 3U
/* Recent lows lie at most their age / 2^4 apart, down to 2^31 ns, in a quarter of the room. */
#define AGE_SHIFT 4U
#define FINEST_SHIFT 31U
#define RECENT_PARTS 4U

struct site_sum {
    uint64_t bytes;
    uint32_t count;
    bool touched;
};

struct thinning {
    struct gmd_change *changes;
    size_t n_kept;
    size_t n_read;         /* The changes before this one have been merged. */
    struct site_sum *sums; /* By site id; all zero between points. */
    uint32_t *touched;
    unsigned finest_shift; /* Of recent lows, */
    size_t n_recent;       /* which take this many of the kept changes. */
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

static void keep_point(struct thinning *thinning, size_t end)
{
    if (end <= thinning->n_read)
        return;
    merge(thinning, thinning->n_read, end);
    thinning->n_read = end;
}

static unsigned floor_log2(uint64_t value)
{
    return value < 2 ? 0 : MAX_SHIFT - (unsigned)__builtin_clzll(value);
}

static uint64_t span_of(const struct gmd_change_log *log)
{
    return log->changes[log->n_changes - 1].time_ns - log->changes->time_ns;
}

static unsigned low_shift(const struct gmd_change_log *log)
{
    unsigned wanted = floor_log2(span_of(log) >> LOWS_SHIFT);
    unsigned least = log->shift - GMD_MIN(log->shift, LOWS_PER_PEAK_SHIFT);

    return GMD_MIN(GMD_MAX(wanted, least), log->shift);
}

uint64_t gmd_change_log_low_ns(const struct gmd_change_log *log)
{
    return UINT64_C(1) << low_shift(log);
}

/* Of the bucket from first to end, before which the sites held total_bytes. */
static void keep_lows(struct thinning *thinning, const struct gmd_change_log *log,
                      unsigned widest_shift, size_t first, size_t peak_end, size_t end,
                      uint64_t total_bytes)
{
    const struct gmd_change *changes = log->changes;

    for (size_t i = first; i < end;) {
        uint64_t age_ns = changes[log->n_changes - 1].time_ns - changes[i].time_ns;
        unsigned shift =
            GMD_MIN(GMD_MAX(floor_log2(age_ns >> AGE_SHIFT), thinning->finest_shift), widest_shift);
        size_t n_kept = thinning->n_kept;
        uint64_t part = changes[i].time_ns >> shift;
        uint64_t low_bytes = UINT64_MAX;
        size_t low_end = i;

        for (; i < end && changes[i].time_ns >> shift == part; i++) {
            total_bytes += changes[i].bytes;
            if (total_bytes <= low_bytes && !(changes[i].flags & GMD_CHANGE_CONTINUES)) {
                low_bytes = total_bytes;
                low_end = i + 1;
            }
        }
        if (peak_end < low_end)
            keep_point(thinning, peak_end);
        keep_point(thinning, low_end);
        if (peak_end <= i)
            keep_point(thinning, peak_end);
        /* What is held through a pause must be right too. */
        if (i == log->n_changes || changes[i].time_ns >> shift > part + 1)
            keep_point(thinning, i);
        if (shift < widest_shift)
            thinning->n_recent += thinning->n_kept - n_kept;
    }
}

static void thin_once(struct thinning *thinning, struct gmd_change_log *log)
{
    const struct gmd_change *changes = log->changes;
    unsigned shift_of_lows = low_shift(log);
    uint64_t total_bytes = 0;

    thinning->n_kept = thinning->n_read = thinning->n_recent = 0;
    for (size_t first = 0, end = 0; first < log->n_changes; first = end) {
        uint64_t bucket = changes[first].time_ns >> log->shift;
        uint64_t first_bytes = total_bytes;
        uint64_t peak_bytes = 0;
        size_t peak_end = first;

        for (; end < log->n_changes && changes[end].time_ns >> log->shift == bucket; end++) {
            total_bytes += changes[end].bytes;
            if (total_bytes > peak_bytes && !(changes[end].flags & GMD_CHANGE_CONTINUES)) {
                peak_bytes = total_bytes;
                peak_end = end + 1;
            }
        }
        /* The last resort has no lows, as callers count on two changes for each site. */
        if (log->keeps_lows && log->shift < MAX_SHIFT) {
            keep_lows(thinning, log, shift_of_lows, first, peak_end, end, first_bytes);
        } else {
            keep_point(thinning, peak_end);
            keep_point(thinning, end);
        }
    }
    log->n_changes = thinning->n_kept;
}

/* About one change to a bucket: any narrower, and a pass would be wasted. */
static unsigned first_shift(const struct gmd_change_log *log)
{
    return GMD_MAX(floor_log2(span_of(log) / log->n_changes), 1U);
}

int gmd_change_log_thin(struct gmd_change_log *log, size_t max_changes, size_t n_sites)
{
    if (log->n_changes <= max_changes)
        return 0;

    struct thinning thinning = {
        .changes = log->changes,
        .sums = calloc(n_sites + 1, sizeof(*thinning.sums)),
        .touched = calloc(n_sites + 1, sizeof(*thinning.touched)),
        .finest_shift = FINEST_SHIFT,
    };
    int r = thinning.sums && thinning.touched ? 0 : -ENOMEM;
    if (r == 0) {
        if (log->shift == 0)
            log->shift = first_shift(log);
        thin_once(&thinning, log);
        while (log->n_changes > max_changes && log->shift < MAX_SHIFT) {
            if (thinning.n_recent > max_changes / RECENT_PARTS)
                thinning.finest_shift++;
            else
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
