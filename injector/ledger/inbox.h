/*
 * Pool allocations that are left for whoever takes the ledger's lock next, and so before anything
 * reads the ledger or frees them. Threads that allocate at once thus queue only for their frees.
 */
#ifndef GMD_INBOX_H
#define GMD_INBOX_H

#include <stdbool.h>
#include <stdint.h>

/* In no region. */
struct gmd_pool_allocation {
    const void *pool;
    uint64_t address;
    uint64_t bytes;
    uint64_t time_ns;
    uint32_t stack;
};

/* Needs no lock. Returns false if it must be entered at once: its pool is new, or there is no room.
 */
bool gmd_inbox_post(const struct gmd_pool_allocation *allocation);

/* The rest need the lock. The pool whose allocations may be posted, or NULL. */
void gmd_inbox_set_pool(const void *pool);

/* gmd_ledger_lock does this. */
void gmd_inbox_empty(void);

#endif
