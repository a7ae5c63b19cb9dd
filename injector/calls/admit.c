#include "injector/calls/admit.h"

#include "common/common.h"
#include "common/limit_settings.h"
#include "common/units.h"
#include "injector/base/base.h"
#include "injector/base/gpus.h"
#include "injector/base/mailbox.h"
#include "injector/ledger/pools.h"
#include "injector/limits/grant.h"
#include "injector/limits/limits.h"
#include "injector/limits/use.h"
#include "injector/queries/caches.h"
#include "injector/queries/owner.h"
#include "injector/queries/queries.h"
#include "injector/queries/streams.h"
#include "proto/proto.h"

/* More than any GPU has, and safe to add up. */
#define REQUEST_MAX_BYTES (UINT64_C(1) << 50)
#define FREES_WAIT_NS GMD_SECOND

/* Under the ledger's lock. */
static struct pool_hits {
    uint64_t pending_bytes; /* Of cached memory that calls under way count on. */
    bool has_missed;        /* The last one made its pool grow all the same. */
} hits[GMD_GPUS_MAX + 1];

static uint64_t round_up(uint64_t bytes, uint64_t step)
{
    return (GMD_MIN(bytes, REQUEST_MAX_BYTES) + step - 1) / step * step;
}

static uint64_t limit_bytes_of(int ordinal)
{
    gmd_ledger_lock();
    uint64_t bytes = gmd_limits_effective(ordinal).limit_bytes;
    gmd_ledger_unlock();
    return bytes;
}

static void refuse(struct gmd_call *call, uint32_t gpu)
{
    call->admission = (struct gmd_admission){.is_open = true, .is_refused = true};
    call->cause = (struct gmd_oom_cause){true, limit_bytes_of(gmd_gpus_get(gpu)->ordinal)};
}

/* Returns true if the request has to be weighed against a limit. */
static bool is_bounded(struct gmd_call *call, uint32_t gpu, uint64_t bytes)
{
    if (gpu == 0 || bytes == 0 || !gmd_call_first_pointer(call))
        return false;
    if (gmd_limits_are_broken()) {
        refuse(call, gpu);
        return false;
    }
    return limit_bytes_of(gmd_gpus_get(gpu)->ordinal) != 0;
}

static bool reserve(struct gmd_call *call, uint32_t gpu, uint64_t bytes)
{
    /* The driver too takes back what pools have cached before it fails a request. */
    bool fits = gmd_grant_reserve(gpu, bytes) ||
                (gmd_sample_trim_pools(gpu) && gmd_grant_reserve(gpu, bytes));
    if (fits)
        call->admission = (struct gmd_admission){.is_open = true, .gpu = gpu, .bytes = bytes};
    return fits;
}

void gmd_admit(struct gmd_call *call, uint32_t gpu, uint64_t bytes)
{
    if (is_bounded(call, gpu, bytes) && !reserve(call, gpu, round_up(bytes, GMD_BLOCK_BYTES)))
        refuse(call, gpu);
}

static bool take_cached(struct gmd_call *call, CUmemoryPool handle, uint32_t gpu, uint64_t bytes)
{
    int64_t reserved_bytes = gmd_caches_query_pool(handle);

    gmd_ledger_lock();
    const struct gmd_pool *pool = gmd_pools_find(handle);
    /* Cached bytes may be of no use to this stream, and must not excuse growth without end. */
    bool fits = pool && !(hits[gpu].has_missed && gmd_grant_left_bytes(gpu) < (int64_t)bytes) &&
                (int64_t)(pool->used_bytes + hits[gpu].pending_bytes + bytes) <= reserved_bytes;
    if (fits) {
        hits[gpu].pending_bytes += bytes;
        call->admission = (struct gmd_admission){.is_open = true,
                                                 .gpu = gpu,
                                                 .bytes = bytes,
                                                 .hit_pool = handle,
                                                 .pool_bytes = reserved_bytes};
    }
    gmd_ledger_unlock();
    return fits;
}

/* A pool cannot give back what a stream has freed until the host has seen the stream get there. */
static bool awaits_frees(CUmemoryPool handle, CUstream stream, uint32_t gpu, uint64_t bytes)
{
    int64_t reserved_bytes = gmd_caches_query_pool(handle);

    gmd_ledger_lock();
    const struct gmd_pool *pool = gmd_pools_find(handle);
    int64_t spare_bytes =
        pool ? reserved_bytes - (int64_t)round_up(pool->used_bytes, GMD_POOL_CHUNK_BYTES) : 0;
    bool would_fit = spare_bytes > 0 && gmd_grant_left_bytes(gpu) + spare_bytes >= (int64_t)bytes;
    gmd_ledger_unlock();
    return would_fit && gmd_stream_drain(stream, gmd_now_ns() + FREES_WAIT_NS);
}

/* `pool` is NULL for one that the ledger has not met. */
static bool reserve_growth(struct gmd_call *call, CUmemoryPool pool, CUstream stream, uint32_t gpu,
                           uint64_t bytes)
{
    bytes = round_up(bytes, GMD_POOL_CHUNK_BYTES);
    return reserve(call, gpu, bytes) ||
           (pool && awaits_frees(pool, stream, gpu, bytes) && reserve(call, gpu, bytes));
}

void gmd_admit_from_pool(struct gmd_call *call, CUmemoryPool pool, CUstream stream, uint32_t gpu,
                         uint64_t bytes)
{
    gmd_ledger_lock();
    const struct gmd_pool *known = gmd_pools_find(pool);
    struct gmd_site where = known ? known->where : (struct gmd_site){gpu, GMD__KIND__KIND_POOL};
    gmd_ledger_unlock();

    if (where.kind != GMD__KIND__KIND_POOL) {
        gmd_admit(call, where.gpu, bytes);
        return;
    }
    if (!is_bounded(call, where.gpu, bytes))
        return;

    if (!(known && take_cached(call, pool, where.gpu, GMD_MIN(bytes, REQUEST_MAX_BYTES))) &&
        !reserve_growth(call, known ? pool : NULL, stream, where.gpu, bytes))
        refuse(call, where.gpu);
}

void gmd_admit_free(struct gmd_call *call, const struct gmd_allocation *allocation)
{
    struct gmd_site where = gmd_ledger_describe(allocation->site);
    if (where.gpu == 0 || allocation->pool || where.kind == GMD__KIND__KIND_IMPORTED)
        return;

    /* The ledger has let go of it already, and the driver may wait for the GPU before it does. */
    gmd_grant_hold(where.gpu, allocation->bytes);
    call->admission =
        (struct gmd_admission){.is_open = true, .gpu = where.gpu, .bytes = allocation->bytes};
}

static void settle_hit(const struct gmd_admission *admission)
{
    bool has_grown = gmd_caches_query_pool(admission->hit_pool) > admission->pool_bytes;

    gmd_ledger_lock();
    hits[admission->gpu].pending_bytes -= admission->bytes;
    hits[admission->gpu].has_missed = has_grown;
    gmd_ledger_unlock();
}

void gmd_admit_settle(struct gmd_call *call)
{
    const struct gmd_admission *admission = &call->admission;

    if (admission->hit_pool)
        settle_hit(admission);
    else if (admission->bytes > 0)
        gmd_grant_release(admission->gpu, admission->bytes);
}

static void after_memory_info(struct gmd_call *call)
{
    const cuMemGetInfo_v2_params *params = call->params;
    if (!gmd_limits_has_memory() || call->result != CUDA_SUCCESS)
        return;

    uint32_t gpu = gmd_current_owner().gpu;
    uint64_t limit_bytes = gpu ? limit_bytes_of(gmd_gpus_get(gpu)->ordinal) : 0;
    if (params->free && gmd_limits_are_broken())
        *params->free = 0;
    if (limit_bytes == 0)
        return;

    gmd_sample_refresh(0);
    gmd_use_measure_if_stale(gpu);
    gmd_ledger_lock();
    int64_t left_bytes = gmd_grant_left_bytes(gpu);
    gmd_ledger_unlock();

    /* In whole blocks, so that a program can have all that it is told is free. */
    uint64_t free_bytes = (uint64_t)GMD_MAX(left_bytes, 0) / GMD_BLOCK_BYTES * GMD_BLOCK_BYTES;
    if (params->free)
        *params->free = GMD_MIN(*params->free, free_bytes);
    if (params->total)
        *params->total = GMD_MIN(*params->total, limit_bytes);
}

static void after_total_memory(struct gmd_call *call)
{
    const cuDeviceTotalMem_v2_params *params = call->params;

    /* Programs ask this first and keep the answer, so a default of the daemon's must be here. */
    if (gmd_mailbox_awaits_first_ack()) {
        Gmd__Measure nothing = GMD__MEASURE__INIT;
        gmd_mailbox_ask(&GMD_REPORT(MEASURE, measure, &nothing), &nothing.id);
    }
    if (gmd_limits_has_memory() && call->result == CUDA_SUCCESS)
        *params->bytes = gmd_lower_limit(*params->bytes, limit_bytes_of(params->dev));
}

const struct gmd_handler gmd_handler_memory_info = {.after = after_memory_info};
const struct gmd_handler gmd_handler_total_memory = {.after = after_total_memory};
