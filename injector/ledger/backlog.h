/*
 * A pool serves a call in under a microsecond, and threads that queued for the ledger after each
 * would be slowed by more than half. So each notes its pool calls in a list of its own. Whoever
 * takes the ledger's lock enters them all first, in order of time, so nobody can tell that they
 * waited.
 */
#ifndef GMD_INJECTOR_LEDGER_BACKLOG_H
#define GMD_INJECTOR_LEDGER_BACKLOG_H

#include "injector/ledger/allocations.h"

/*
 * These two need no lock held. They return false if the change must be entered the usual way: the
 * pool is new to the thread, or there are too many threads. The gap is since the thread's last
 * entry, so the call took no longer.
 */
bool gmd_backlog_allocate(const void *pool, uint64_t address, uint64_t bytes, uint32_t stack,
                          uint64_t *out_gap_ns);
bool gmd_backlog_free(uint64_t address);

/* The rest need the lock. This pool is on the ledger, for the calling thread's next allocations. */
void gmd_backlog_note_pool(const void *pool);

/* Before a pool is destroyed. */
void gmd_backlog_forget_pools(void);

/* What the thread's last gmd_backlog_free removed. Returns false if it knew no such address. */
bool gmd_backlog_last_freed(struct gmd_allocation *out);

#endif
