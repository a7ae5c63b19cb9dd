#include "injector/ledger/inbox.h"

#include <stdatomic.h>

#include "injector/ledger/allocations.h"
#include "injector/ledger/pools.h"

#define N_SLOTS 32U
#define LINE_BYTES 64

/* A thread keeps to one, so that it stays in that thread's cache. */
static struct slot {
    _Alignas(LINE_BYTES) _Atomic bool is_taken;
    struct gmd_pool_allocation allocation;
} slots[N_SLOTS];

static _Alignas(LINE_BYTES) _Atomic uint32_t full_slots; /* A bit for each. */
static _Alignas(LINE_BYTES) const void *_Atomic known_pool;
static _Atomic unsigned n_threads;
static _Thread_local unsigned thread_number;

bool gmd_inbox_post(const struct gmd_pool_allocation *allocation)
{
    if (!allocation->pool || allocation->pool != known_pool)
        return false;
    if (thread_number == 0)
        thread_number = ++n_threads;

    unsigned index = thread_number % N_SLOTS;
    if (atomic_exchange(&slots[index].is_taken, true))
        return false;
    slots[index].allocation = *allocation;
    full_slots |= 1U << index;
    return true;
}

void gmd_inbox_set_pool(const void *pool)
{
    if (known_pool != pool)
        known_pool = pool;
}

void gmd_inbox_empty(void)
{
    for (uint32_t full = full_slots ? atomic_exchange(&full_slots, 0) : 0; full; full &= full - 1) {
        struct slot *slot = &slots[__builtin_ctz(full)];
        const struct gmd_pool_allocation posted = slot->allocation;
        atomic_store_explicit(&slot->is_taken, false, memory_order_release);

        const struct gmd_pool *pool = gmd_pools_find(posted.pool);
        if (!pool) {
            gmd_ledger_mark_incomplete("the pool of an allocation could not be identified");
            continue;
        }
        uint32_t site = gmd_ledger_sampled_site(pool->where.gpu, pool->where.kind, posted.stack);
        gmd_allocations_add_at(
            GMD_TABLE_DEVICE, posted.address,
            &(struct gmd_allocation){.bytes = posted.bytes, .site = site, .pool = pool->id},
            posted.time_ns);
    }
}
