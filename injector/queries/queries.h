/*
 * This folder asks the driver and the daemon what no call shows: pools, graphs, local memory,
 * streams and overhead. It runs on the prober and on the job's threads. This header is a sample:
 * what the driver holds for the process on each GPU, which is the ledger's parts and those that it
 * is asked.
 */
#ifndef GMD_INJECTOR_QUERIES_QUERIES_H
#define GMD_INJECTOR_QUERIES_QUERIES_H

#include <stdbool.h>

#include "proto/report.pb-c.h"

struct gmd_sample {
    Gmd__Sample message; /* GPU 1 first. The span and the sync are left at 0. */
    /*
     * Equal in two samples only if the driver held the same all the time between them.
     * 0 if a call that changes it was under way.
     */
    uint64_t state;
    Gmd__GpuSample *gpus;
    Gmd__Context *contexts;
    Gmd__Context **context_pointers;
};

/*
 * Any thread, with no lock held; it is safe during a graph capture. Returns 0, -ENOMEM, or -EBUSY
 * while a context or pool is being destroyed.
 */
int gmd_sample_take(struct gmd_sample *out);
/*
 * The same with no time or state, and other GPUs have only the ledger's parts: their contexts may
 * be held up.
 */
int gmd_sample_take_one(struct gmd_sample *out, uint32_t gpu);
/*
 * Each sample brings the footprint up to date. This takes one just for that, and returns false if
 * the driver cannot be asked now. 0 is every GPU.
 */
bool gmd_sample_refresh(uint32_t gpu);
/* Before an allocation is entered: the driver may have emptied a cache to make room for it. */
void gmd_sample_refresh_caches(uint32_t gpu);
void gmd_sample_deinit(struct gmd_sample *sample);

/* A live context's stack size for each thread, or -1. As safe as gmd_sample_take. */
int64_t gmd_sample_stack_limit_bytes(void *context);

/* Has the GPU's pools give back what they can. Returns true if one did. As safe as gmd_sample_take.
 */
bool gmd_sample_trim_pools(uint32_t gpu);

/* Around each call that changes what the driver holds, but for a request to a pool. */
void gmd_sample_begin_change(void);
void gmd_sample_end_change(void);
bool gmd_sample_is_changing(void);
/* The second is true if one was under way at the first, or has begun since. */
uint64_t gmd_sample_count_changes(void);
bool gmd_sample_has_changed(uint64_t n_changes);

/*
 * Around each call that may destroy a context or a pool: no sample touches one in between. A sample
 * that is stuck in the driver is waited for once, for 100 ms, and is then given up.
 */
void gmd_sample_begin_destruction(void);
void gmd_sample_end_destruction(void);

/*
 * Around other uses of handles that the job may destroy. The first returns false if none may be
 * used now, the second must be asked before each use, and the third must follow in any case. It
 * returns false if a destruction has tired of waiting.
 */
bool gmd_sample_begin_queries(uint32_t *out_round);
bool gmd_sample_may_query(uint32_t round);
bool gmd_sample_end_queries(uint32_t round);

#endif
