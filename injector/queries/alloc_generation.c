#include "injector/queries/alloc_generation.h"

#include <stdatomic.h>

#include "injector/ledger/backlog.h"
#include "injector/ledger/pools.h"
#include "proto/proto.h"

#define ANY_GPU 0U

static _Atomic uint64_t n_begun[GMD_GPUS_MAX + 1];
static _Atomic uint64_t n_ended[GMD_GPUS_MAX + 1];

void gmd_alloc_generation_begin(uint32_t gpu)
{
    n_begun[gpu]++;
}

void gmd_alloc_generation_end(uint32_t gpu)
{
    n_ended[gpu]++;
}

static uint64_t count_pool_calls(uint32_t gpu)
{
    size_t n_pools;
    uint64_t n_calls = 0;

    gmd_ledger_lock();
    const struct gmd_pool *pools = gmd_pools_list(&n_pools);
    for (size_t i = 0; i < n_pools; i++)
        n_calls += pools[i].where.gpu == gpu ? pools[i].n_calls : 0;
    gmd_ledger_unlock();
    return n_calls;
}

uint64_t gmd_alloc_generation(uint32_t gpu)
{
    if (!gmd_backlog_await_requests())
        return 0;

    uint64_t n_calls = n_ended[gpu] + n_ended[ANY_GPU];
    uint64_t n_pool_calls = count_pool_calls(gpu);
    return n_begun[gpu] + n_begun[ANY_GPU] == n_calls ? 1 + n_calls + n_pool_calls : 0;
}
