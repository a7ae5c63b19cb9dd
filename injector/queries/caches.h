/*
 * What the driver keeps for pools and for graphs' allocations. No call tells how much that is, so
 * it is asked after each call that may have grown it. Any thread, with no lock held unless said
 * otherwise. The queries are safe during a graph capture.
 */
#ifndef GMD_INJECTOR_QUERIES_CACHES_H
#define GMD_INJECTOR_QUERIES_CACHES_H

#include "injector/ledger/pools.h"

/* True once the process has had either. They can then shrink at any time, unseen. */
bool gmd_caches_have_pools(void);
bool gmd_caches_have_graphs(void);

/* What a live pool holds, used or cached, or -1. */
int64_t gmd_caches_query_pool(void *pool);

/* After an allocation from the pool that may have made it grow. */
void gmd_caches_note_pool(void *handle, uint64_t address, uint64_t bytes);
/* The same for the pool that the thread used last. It takes no lock unless that may have changed.
 */
void gmd_caches_review_pool(void *handle, uint64_t address, uint64_t bytes);

/* True if a pool holds a chunk that it would give back at a synchronize. */
bool gmd_caches_expect_release(void);
/* After a call at which pools may have shrunk: another process can take that memory at once. */
void gmd_caches_note_release(void);

/* Around a graph's launch or upload. The second follows only if the first returned true. */
bool gmd_caches_begin_graph_launch(bool is_first);
void gmd_caches_end_graph_launch(uint32_t gpu);

/*
 * The rest are for samples. A ticket is taken after whatever may have shrunk a cache, and before
 * the query. An answer replaces those of earlier tickets. Of a pool's under one ticket, the largest
 * is the newest.
 */
uint64_t gmd_caches_ticket(void);
/* In relaxed capture mode. -1 if the driver will not say. */
int64_t gmd_caches_query_graphs(uint32_t gpu);
/* These three need the ledger's lock. pool may be NULL. The first also updates the footprint. */
void gmd_caches_enter_pool(struct gmd_pool *pool, uint64_t reserved_bytes, uint64_t ticket);
void gmd_caches_keep_pool(struct gmd_pool *pool, uint64_t reserved_bytes, uint64_t ticket);
void gmd_caches_keep_graphs(uint32_t gpu, int64_t bytes, uint64_t ticket);

#endif
