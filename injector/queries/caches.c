#include "injector/queries/caches.h"

#include <stdatomic.h>

#include "common/common.h"
#include "cuda/cuda.h"
#include "injector/base/base.h"
#include "injector/base/gpus.h"
#include "injector/ledger/allocations.h"
#include "injector/ledger/footprint.h"
#include "injector/queries/queries.h"
#include "injector/stacks/stacks.h"
#include "proto/proto.h"

static _Atomic uint64_t last_ticket;
static uint64_t graph_tickets[GMD_GPUS_MAX + 1]; /* Under the ledger's lock. */
static _Atomic uint32_t n_graph_launches;        /* Under way; their growth is theirs to enter. */
static _Atomic bool has_graph_memory;
static _Atomic bool has_pools;
static _Atomic uint64_t n_new_ranges; /* Slow requests that were not for their thread's last one. */

/* What this thread learned when it last asked a pool after a request. */
static _Thread_local struct answer {
    const void *handle; /* NULL if the rest means nothing. */
    int64_t bytes;
    uint64_t ticket;
    uint64_t n_new_ranges;
    uint64_t start; /* Of the whole blocks that the request lay in. */
    uint64_t end;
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
    if (!pool || ticket < pool->ticket)
        return;

    uint64_t least_bytes = ticket == pool->ticket ? pool->reserved_bytes : pool->used_bytes;
    pool->reserved_bytes = GMD_MAX(reserved_bytes, least_bytes);
    pool->ticket = ticket;
}

void gmd_caches_enter_pool(struct gmd_pool *pool, uint64_t reserved_bytes, uint64_t ticket)
{
    uint64_t before_bytes = pool ? pool->reserved_bytes : 0;

    gmd_caches_keep_pool(pool, reserved_bytes, ticket);
    if (pool && pool->reserved_bytes != before_bytes)
        gmd_footprint_update(pool->where.gpu, gmd_host_now_ns());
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

bool gmd_caches_have_pools(void)
{
    return has_pools;
}

static void enter_answer(const struct answer *answer)
{
    gmd_ledger_lock();
    struct gmd_pool *pool = gmd_pools_find(answer->handle);
    if (pool && answer->bytes > (int64_t)pool->reserved_bytes &&
        gmd_pools_others_have_cache(pool)) {
        uint32_t gpu = pool->where.gpu;
        gmd_ledger_unlock();
        gmd_sample_refresh(gpu);
        gmd_ledger_lock();
        pool = gmd_pools_find(answer->handle);
    }
    gmd_caches_enter_pool(pool, (uint64_t)answer->bytes, answer->ticket);
    gmd_ledger_unlock();
}

/*
 * Blocks that the pool had when it was last asked need no new memory. Only a release takes their
 * memory away, or a request for other addresses that the pool moves it to. Each of those is counted
 * and then asks the pool, so it also sees a growth that came before the count.
 */
void gmd_caches_review_pool(void *handle, uint64_t address, uint64_t bytes)
{
    struct answer *last = &last_answer;
    uint64_t ticket = last_ticket;
    bool is_current = last->handle == handle && last->ticket == ticket;
    bool is_repeat =
        last->handle == handle && address >= last->start && address + bytes <= last->end;
    if (is_current && is_repeat && last->n_new_ranges == n_new_ranges)
        return;

    int64_t before_bytes = last->bytes;
    last->n_new_ranges = is_repeat ? n_new_ranges : ++n_new_ranges;
    last->start = address & ~(GMD_BLOCK_BYTES - 1);
    last->end = ((address + bytes - 1) | (GMD_BLOCK_BYTES - 1)) + 1;
    last->ticket = ticket;
    last->bytes = gmd_caches_query_pool(handle);
    last->handle = last->bytes >= 0 ? handle : NULL;
    if (last->handle && (!is_current || last->bytes > before_bytes))
        enter_answer(last);
}

void gmd_caches_note_pool(void *handle, uint64_t address, uint64_t bytes)
{
    if (!has_pools)
        has_pools = true;
    last_answer.handle = NULL;
    gmd_caches_review_pool(handle, address, bytes);
}

/* The next pool by id that holds more than is in use, or NULL. Needs the lock. */
static const struct gmd_pool *find_next_cache(uint32_t id)
{
    size_t n_pools;
    const struct gmd_pool *pools = gmd_pools_list(&n_pools);

    for (const struct gmd_pool *pool = pools; pool < pools + n_pools; pool++)
        if (pool->id > id && pool->where.kind == GMD__KIND__KIND_POOL &&
            pool->reserved_bytes > pool->used_bytes)
            return pool;
    return NULL;
}

bool gmd_caches_expect_release(void)
{
    gmd_ledger_lock();
    const struct gmd_pool *pool = find_next_cache(0);
    while (pool &&
           pool->reserved_bytes <= GMD_MAX(gmd_pool_used_chunks_bytes(pool), pool->threshold_bytes))
        pool = find_next_cache(pool->id);
    gmd_ledger_unlock();
    return pool != NULL;
}

void gmd_caches_note_release(void)
{
    uint32_t round;

    if (!has_pools)
        return;
    uint64_t ticket = gmd_caches_ticket();
    bool may_query = gmd_sample_begin_queries(&round);
    gmd_ledger_lock();
    const struct gmd_pool *next = may_query ? find_next_cache(0) : NULL;
    while (next && gmd_sample_may_query(round)) {
        struct gmd_pool copy = *next;
        gmd_ledger_unlock();
        int64_t bytes = copy.handle ? gmd_caches_query_pool(copy.handle)
                                    : (int64_t)gmd_pool_used_chunks_bytes(&copy);
        gmd_ledger_lock();
        if (bytes >= 0)
            gmd_caches_enter_pool(gmd_pools_find_id(copy.id), (uint64_t)bytes, ticket);
        next = find_next_cache(copy.id);
    }
    gmd_ledger_unlock();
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
