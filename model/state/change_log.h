/*
 * How one account's sites changed over time, in bounded memory. Changes form points, and at the
 * end of each point the sums per site are exactly what the sites held at that time. Thinning
 * leaves two points of each bucket of time: its peak and its end.
 *
 * Tensors come and go in every step of a job, and at a bucket's end any of them may be alive. So
 * their log keeps the lowest points instead, which show what lasts. Those differ little from one
 * another, so there is room for more of them than of peaks, and the newer they are the closer they
 * lie: growth that begins late in a long run must show too.
 */
#ifndef GMD_MODEL_STATE_CHANGE_LOG_H
#define GMD_MODEL_STATE_CHANGE_LOG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GMD_CHANGE_CONTINUES 1U /* The next change belongs to the same point. */
#define GMD_CHANGE_MERGED 2U    /* Moments between the point before and this one are lost. */
#define GMD_CHANGE_RECLAIM 4U   /* A free that a context's end made, */
#define GMD_CHANGE_AT_EXIT 8U   /* after the Goodbye. */
#define GMD_CHANGE_FLAGS 15U

/* Differences wrap, so that a decrease needs no sign and no sum can overflow. */
struct gmd_change {
    uint64_t time_ns;
    uint64_t bytes;
    uint32_t count;
    uint32_t site : 28; /* Its id. */
    uint32_t flags : 4;
};

struct gmd_change_log {
    struct gmd_change *changes; /* In order of time. */
    size_t n_changes;
    size_t capacity;
    unsigned shift; /* Buckets are 2^shift ns wide. 0 until the first thinning. */
    bool keeps_lows;
};

/*
 * Widens the buckets until at most max_changes are left, or one bucket, which takes at most two
 * changes for each site. No site id is above n_sites. Returns 0 or -ENOMEM.
 */
__attribute__((warn_unused_result)) int gmd_change_log_thin(struct gmd_change_log *log,
                                                            size_t max_changes, size_t n_sites);

/* The most time for which a thinned log that keeps lows has only one. */
uint64_t gmd_change_log_low_ns(const struct gmd_change_log *log);

/* What is left no longer adds up to what the sites hold. */
void gmd_change_log_keep_newest(struct gmd_change_log *log, size_t n_changes);

/* The number of changes up to and including time_ns. */
size_t gmd_change_log_count_until(const struct gmd_change_log *log, uint64_t time_ns);

#endif
