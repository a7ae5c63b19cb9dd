/*
 * A pool serves a call in under a microsecond, and threads that queued for the ledger after each
 * would be slowed by more than half. So each notes its pool calls in a list of its own. Whoever
 * takes the ledger's lock enters them all first, in order of time, so nobody can tell that they
 * waited.
 */
#ifndef GMD_INJECTOR_LEDGER_BACKLOG_H
#define GMD_INJECTOR_LEDGER_BACKLOG_H

#include "injector/ledger/allocations.h"
#include "injector/ledger/pools.h"

struct gmd_backlog_list;

/* Around a request to a pool, with no lock held. The thread's list is NULL if it has none. */
struct gmd_backlog_list *gmd_backlog_begin_request(void);
void gmd_backlog_end_request(struct gmd_backlog_list *list);

/*
 * NVML shows a pool's growth before the pool does. This waits briefly, with no lock held, for the
 * requests that are under way. It returns false if one still is.
 */
bool gmd_backlog_await_requests(void);

/*
 * These two need no lock held. They return false if the change must be entered the usual way: the
 * pool is new to the thread, or there are too many threads. The gap is since the thread's last
 * entry, so the call took no longer.
 */
bool gmd_backlog_allocate(struct gmd_backlog_list *list, const void *pool, uint64_t address,
                          uint64_t bytes, uint32_t stack, uint64_t *out_gap_ns);
bool gmd_backlog_free(uint64_t address);

/* The rest need the lock. This is the pool, or NULL, for the calling thread's next allocations. */
void gmd_backlog_note_pool(const struct gmd_pool *pool);

/* Before a pool is destroyed. */
void gmd_backlog_forget_pools(void);

/* What the thread's last gmd_backlog_free removed. Returns false if it knew no such address. */
bool gmd_backlog_last_freed(struct gmd_allocation *out);

#endif
