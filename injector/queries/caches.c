#include "injector/queries/caches.h"

#include <stdatomic.h>

#include "common/clock.h"
#include "common/common.h"
#include "common/units.h"
#include "cuda/cuda.h"
#include "injector/base/base.h"
#include "injector/base/gpus.h"
#include "injector/ledger/footprint.h"
#include "injector/queries/queries.h"
#include "injector/stacks/stacks.h"
#include "proto/proto.h"

static _Atomic uint64_t last_ticket;
static uint64_t graph_tickets[GMD_GPUS_MAX + 1]; /* Under the ledger's lock. */
static _Atomic uint32_t n_graph_launches;        /* Under way; their growth is theirs to enter. */
static _Atomic bool has_graph_memory;
static _Atomic bool has_pools;
static _Atomic uint64_t n_pool_changes; /* Kept answers that differed from the one before. */

/* A thread's small requests are followed by at most one query in this time. */
#define SMALL_REQUEST_BYTES GMD_MIB
#define SMALL_REQUEST_PAUSE_NS GMD_MS

/* What this thread last learned, so that a pool that has not changed costs it no lock. */
static _Thread_local struct {
    const void *handle; /* NULL if the ledger may have another size. */
    int64_t bytes;
    uint64_t n_pool_changes;
    uint64_t asked_ns;
} last_answer;

uint64_t gmd_caches_ticket(void)
{
    return ++last_ticket;
}

int64_t gmd_caches_query_pool(void *pool)
{
    CUstreamCaptureMode mode;
    cuuint64_t bytes;

    if (!gmd_driver_relax(&mode))
        return -1;
    CUresult result =
        gmd_driver.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
    gmd_driver_unrelax(mode);
    return result == CUDA_SUCCESS ? (int64_t)bytes : -1;
}

int64_t gmd_caches_query_graphs(uint32_t gpu)
{
    cuuint64_t bytes = 0;
    CUresult result = gmd_driver.cuDeviceGetGraphMemAttribute(
        gmd_gpus_get(gpu)->ordinal, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
    if (bytes > 0)
        has_graph_memory = true;
    return result == CUDA_SUCCESS ? (int64_t)bytes : -1;
}

void gmd_caches_keep_pool(struct gmd_pool *pool, uint64_t reserved_bytes, uint64_t ticket)
{
    if (pool && ticket > pool->ticket) {
        reserved_bytes = GMD_MAX(reserved_bytes, pool->used_bytes);
        if (reserved_bytes != pool->reserved_bytes)
            n_pool_changes++;
        pool->reserved_bytes = reserved_bytes;
        pool->ticket = ticket;
    }
}

static void keep_graphs(uint32_t gpu, int64_t bytes, uint32_t stack, uint64_t ticket)
{
    if (bytes >= 0 && ticket > graph_tickets[gpu]) {
        gmd_footprint_set_graphs(gpu, (uint64_t)bytes, stack);
        graph_tickets[gpu] = ticket;
    }
}

void gmd_caches_keep_graphs(uint32_t gpu, int64_t bytes, uint64_t ticket)
{
    if (n_graph_launches == 0)
        keep_graphs(gpu, bytes, 0, ticket);
}

bool gmd_caches_have_graphs(void)
{
    return has_graph_memory;
}

bool gmd_caches_exist(void)
{
    return has_pools || has_graph_memory;
}

void gmd_caches_note_pool(void *handle)
{
    uint64_t ticket = gmd_caches_ticket();
    int64_t bytes = gmd_caches_query_pool(handle);

    has_pools = true;
    gmd_ledger_lock();
    struct gmd_pool *pool = gmd_pools_find(handle);
    uint32_t stale_gpu = 0;
    if (pool && bytes > (int64_t)pool->reserved_bytes && gmd_pools_others_have_cache(pool)) {
        stale_gpu = pool->where.gpu;
    } else if (pool && bytes >= 0) {
        gmd_caches_keep_pool(pool, (uint64_t)bytes, ticket);
        gmd_footprint_update(pool->where.gpu, gmd_host_now_ns());
    }
    last_answer.handle = pool && bytes == (int64_t)pool->reserved_bytes ? handle : NULL;
    last_answer.bytes = bytes;
    last_answer.n_pool_changes = n_pool_changes;
    gmd_ledger_unlock();
    if (stale_gpu)
        gmd_sample_refresh(stale_gpu);
}

void gmd_caches_review_pool(void *handle, uint64_t request_bytes)
{
    bool is_current = last_answer.handle == handle && last_answer.n_pool_changes == n_pool_changes;
    uint64_t now_ns = gmd_now_ns();

    if (is_current && request_bytes < SMALL_REQUEST_BYTES &&
        now_ns - last_answer.asked_ns < SMALL_REQUEST_PAUSE_NS)
        return;
    last_answer.asked_ns = now_ns;
    if (!is_current || gmd_caches_query_pool(handle) != last_answer.bytes)
        gmd_caches_note_pool(handle);
}

void gmd_caches_shrink_pool(struct gmd_pool *pool, uint64_t reserved_bytes, uint64_t ticket)
{
    if (pool && reserved_bytes < pool->reserved_bytes) {
        gmd_caches_keep_pool(pool, reserved_bytes, ticket);
        gmd_footprint_update(pool->where.gpu, gmd_host_now_ns());
    }
}

/* Replaces *copy with the next pool by id that has a chunk to give back, if there is one. */
static bool find_next_cache(struct gmd_pool *copy)
{
    size_t n_pools;
    bool is_found = false;

    gmd_ledger_lock();
    const struct gmd_pool *pools = gmd_pools_list(&n_pools);
    for (size_t i = 0; !is_found && i < n_pools; i++) {
        is_found = pools[i].id > copy->id && pools[i].where.kind == GMD__KIND__KIND_POOL &&
                   pools[i].reserved_bytes > gmd_pool_used_chunks_bytes(&pools[i]);
        if (is_found)
            *copy = pools[i];
    }
    gmd_ledger_unlock();
    return is_found;
}

void gmd_caches_note_release(void)
{
    struct gmd_pool copy = {0};
    uint32_t round;

    if (!has_pools)
        return;
    bool may_query = gmd_sample_begin_queries(&round);
    while (may_query && find_next_cache(&copy) && gmd_sample_may_query(round)) {
        uint64_t ticket = gmd_caches_ticket();
        int64_t bytes = copy.handle ? gmd_caches_query_pool(copy.handle)
                                    : (int64_t)gmd_pool_used_chunks_bytes(&copy);
        if (bytes < 0 || (uint64_t)bytes >= copy.reserved_bytes)
            continue;
        gmd_ledger_lock();
        gmd_caches_shrink_pool(gmd_pools_find_id(copy.id), (uint64_t)bytes, ticket);
        gmd_ledger_unlock();
    }
    gmd_sample_end_queries(round);
}

bool gmd_caches_begin_graph_launch(bool is_first)
{
    bool may_grow = is_first || has_graph_memory;
    if (may_grow)
        n_graph_launches++;
    return may_grow;
}

void gmd_caches_end_graph_launch(uint32_t gpu)
{
    CUstreamCaptureMode mode;
    uint64_t ticket = gmd_caches_ticket();

    if (gpu && gmd_driver_relax(&mode)) {
        int64_t bytes = gmd_caches_query_graphs(gpu);
        gmd_driver_unrelax(mode);

        gmd_ledger_lock();
        bool has_grown = bytes > (int64_t)gmd_ledger_bytes(gpu, GMD__KIND__KIND_GRAPH);
        gmd_ledger_unlock();
        if (has_grown && has_pools)
            gmd_sample_refresh(gpu);
        uint32_t stack = has_grown ? gmd_stacks_capture() : 0;
        gmd_ledger_lock();
        keep_graphs(gpu, bytes, stack, ticket);
        gmd_footprint_update(gpu, gmd_host_now_ns());
        gmd_ledger_unlock();
    }
    n_graph_launches--;
}
