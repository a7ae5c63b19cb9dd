/*
 * Stream-ordered memory. A pool serves a request in under a microsecond, so the usual path here
 * makes no driver call, unless there is a memory limit or the pool may have grown.
 */
#include <stdatomic.h>

#include "injector/base/gpus.h"
#include "injector/calls/admit.h"
#include "injector/calls/call.h"
#include "injector/ledger/backlog.h"
#include "injector/ledger/pools.h"
#include "injector/queries/caches.h"
#include "injector/queries/oom.h"
#include "injector/queries/owner.h"
#include "injector/queries/queries.h"
#include "injector/queries/streams.h"
#include "injector/stacks/stacks.h"
#include "proto/proto.h"

/* CU_MEM_ALLOCATION_TYPE_MANAGED, which headers have from CUDA 13. */
#define ALLOCATION_TYPE_MANAGED 2

/* A pool that grows maps memory, which takes far longer than this. */
#define GROWTH_MIN_NS 10000U

/* A GPU's current pool; or, if that is not known, 0 or an odd number that is never used again. */
static _Atomic uintptr_t current_pools[GMD_GPUS_MAX + 1];
static _Atomic uintptr_t n_pool_choices;

/* A captured allocation is only a node. Its memory comes with the graph's, which is queried. */
static bool is_captured(const struct gmd_call *call, CUstream stream)
{
    return gmd_stream_is_captured(gmd_call_stream(call, stream));
}

static CUmemoryPool current_pool(uint32_t gpu)
{
    uintptr_t known = current_pools[gpu];
    CUmemoryPool pool = known % 2 ? NULL : (CUmemoryPool)known;

    /* The answer is not kept if another pool was chosen while the driver gave it. */
    if (!pool && gpu &&
        gmd_driver.cuDeviceGetMemPool(&pool, gmd_gpus_get(gpu)->ordinal) == CUDA_SUCCESS)
        atomic_compare_exchange_strong(&current_pools[gpu], &known, (uintptr_t)pool);
    return pool;
}

static void after_pool_choice(struct gmd_call *call)
{
    uintptr_t unknown = 2 * ++n_pool_choices + 1;

    (void)call;
    for (uint32_t gpu = 1; gpu <= gmd_gpus_count(); gpu++)
        current_pools[gpu] = unknown;
}

static uint32_t pointer_attribute(CUpointer_attribute which, CUdeviceptr address, uint32_t unknown)
{
    uint32_t value = 0;
    return gmd_driver.cuPointerGetAttribute(&value, which, address) == CUDA_SUCCESS ? value
                                                                                    : unknown;
}

/* For the driver's default pools, whose making is never seen. */
static struct gmd_site locate_pointer(CUdeviceptr address, uint32_t likely_gpu)
{
    uint32_t ordinal = pointer_attribute(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address, UINT32_MAX);
    uint32_t gpu = ordinal < GMD_GPUS_MAX ? gmd_gpus_id((int)ordinal) : likely_gpu;

    if (pointer_attribute(CU_POINTER_ATTRIBUTE_IS_MANAGED, address, 0))
        return (struct gmd_site){gpu, GMD__KIND__KIND_MANAGED};
    if (pointer_attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address, 0) == CU_MEMORYTYPE_HOST)
        return (struct gmd_site){0, GMD__KIND__KIND_PINNED};
    return (struct gmd_site){gpu, GMD__KIND__KIND_POOL};
}

struct request {
    CUmemoryPool pool;
    CUstream stream;
    const CUdeviceptr *address;
    uint64_t bytes;
};

__attribute__((noinline)) static void report_failure(const struct gmd_call *call,
                                                     const struct request *request, uint32_t stack)
{
    struct gmd_site where = {gmd_stream_gpu(NULL, request->stream), GMD__KIND__KIND_POOL};

    gmd_ledger_lock();
    const struct gmd_pool *pool = gmd_pools_find(request->pool);
    if (pool)
        where = pool->where;
    gmd_ledger_unlock();
    gmd_oom_report(where.gpu, where.kind, stack, request->bytes, call->cause);
}

__attribute__((noinline)) static void enter(const struct request *request, uint32_t stack)
{
    gmd_ledger_lock();
    const struct gmd_pool *pool = gmd_pools_find(request->pool);
    if (!pool) {
        gmd_ledger_unlock();
        struct gmd_site where =
            locate_pointer(*request->address, gmd_stream_gpu(NULL, request->stream));
        gmd_ledger_lock();
        pool = request->pool ? gmd_pools_add(request->pool, where) : NULL;
    }
    gmd_backlog_note_pool(pool);
    if (pool)
        gmd_allocations_add(GMD_TABLE_DEVICE, *request->address,
                            &(struct gmd_allocation){
                                .bytes = request->bytes,
                                .site = gmd_ledger_site(pool->where.gpu, pool->where.kind, stack),
                                .pool = pool->id,
                            });
    else
        gmd_ledger_mark_incomplete("the pool of an allocation could not be identified");
    gmd_ledger_unlock();
}

static void allocate(const struct gmd_call *call, const struct request *request)
{
    uint32_t stack = gmd_stacks_capture();
    uint64_t gap_ns = 0;

    if (call->result != CUDA_SUCCESS) {
        report_failure(call, request, stack);
        return;
    }
    if (!gmd_backlog_allocate(call->backlog, request->pool, *request->address, request->bytes,
                              stack, &gap_ns)) {
        enter(request, stack);
        if (request->pool)
            gmd_caches_note_pool(request->pool, *request->address, request->bytes);
    } else if (gap_ns >= GROWTH_MIN_NS) {
        gmd_caches_review_pool(request->pool, *request->address, request->bytes);
    }
}

static bool is_request(const struct gmd_call *call, CUstream stream, size_t bytes)
{
    return gmd_call_asked_for_memory(call) && bytes > 0 && !is_captured(call, stream);
}

static void admit_alloc_async(struct gmd_call *call)
{
    const cuMemAllocAsync_params *params = call->params;
    if (is_captured(call, params->hStream))
        return;

    uint32_t gpu = gmd_stream_gpu(NULL, params->hStream);
    gmd_admit_from_pool(call, current_pool(gpu), gmd_call_stream(call, params->hStream), gpu,
                        params->bytesize);
}

static void admit_alloc_from_pool(struct gmd_call *call)
{
    const cuMemAllocFromPoolAsync_params *params = call->params;
    if (!is_captured(call, params->hStream))
        gmd_admit_from_pool(call, params->pool, gmd_call_stream(call, params->hStream),
                            gmd_stream_gpu(NULL, params->hStream), params->bytesize);
}

static void before_request(struct gmd_call *call)
{
    call->backlog = gmd_backlog_begin_request();
}

static void after_alloc_async(struct gmd_call *call)
{
    const cuMemAllocAsync_params *params = call->params;
    if (is_request(call, params->hStream, params->bytesize))
        allocate(call, &(struct request){current_pool(gmd_stream_gpu(NULL, params->hStream)),
                                         params->hStream, params->dptr, params->bytesize});
    gmd_backlog_end_request(call->backlog);
}

static void after_alloc_from_pool(struct gmd_call *call)
{
    const cuMemAllocFromPoolAsync_params *params = call->params;
    if (is_request(call, params->hStream, params->bytesize))
        allocate(call,
                 &(struct request){params->pool, params->hStream, params->dptr, params->bytesize});
    gmd_backlog_end_request(call->backlog);
}

static void after_pool_create(struct gmd_call *call)
{
    const cuMemPoolCreate_params *params = call->params;
    if (call->result != CUDA_SUCCESS)
        return;

    struct gmd_site where = gmd_call_locate(&params->poolProps->location, GMD__KIND__KIND_POOL);
    if (params->poolProps->allocType == ALLOCATION_TYPE_MANAGED) {
        /* One with no GPU of its own is placed by its first allocation. */
        if (where.gpu == 0)
            return;
        where.kind = GMD__KIND__KIND_MANAGED;
    }
    gmd_ledger_lock();
    gmd_pools_add(*params->pool, where);
    gmd_ledger_unlock();
}

static void before_pool_destroy(struct gmd_call *call)
{
    const cuMemPoolDestroy_params *params = call->params;

    gmd_ledger_lock();
    struct gmd_pool *pool = gmd_pools_find(params->pool);
    gmd_backlog_forget_pools();
    call->destroyed_pool = pool ? pool->id : 0;
    if (pool)
        pool->handle = NULL; /* Another thread may get the same value before this call returns. */
    gmd_ledger_unlock();
}

static void after_pool_destroy(struct gmd_call *call)
{
    const cuMemPoolDestroy_params *params = call->params;

    after_pool_choice(call);
    gmd_ledger_lock();
    struct gmd_pool *pool = gmd_pools_find_id(call->destroyed_pool);
    if (pool && call->result != CUDA_SUCCESS)
        pool->handle = params->pool;
    else if (pool)
        gmd_caches_enter_pool(pool, gmd_pool_used_chunks_bytes(pool), gmd_caches_ticket());
    gmd_ledger_unlock();
}

static void after_pool_import(struct gmd_call *call)
{
    const cuMemPoolImportPointer_params *params = call->params;
    size_t bytes;

    if (call->result != CUDA_SUCCESS)
        return;
    if (gmd_driver.cuPointerGetAttribute(&bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                         *params->ptr_out) != CUDA_SUCCESS) {
        gmd_ledger_mark_incomplete("the size of imported memory could not be read");
        return;
    }

    uint32_t gpu = gmd_current_owner().gpu;
    if (gpu == 0)
        gpu = locate_pointer(*params->ptr_out, 0).gpu;
    uint32_t stack = gmd_stacks_capture();
    gmd_ledger_lock();
    gmd_allocations_add(GMD_TABLE_DEVICE, *params->ptr_out,
                        &(struct gmd_allocation){
                            .bytes = bytes,
                            .site = gmd_ledger_site(gpu, GMD__KIND__KIND_IMPORTED, stack),
                        });
    gmd_ledger_unlock();
}

static void after_trim(struct gmd_call *call)
{
    (void)call;
    gmd_sample_refresh_caches(0);
}

static void before_synchronize(struct gmd_call *call)
{
    call->is_release = gmd_caches_expect_release();
    if (call->is_release)
        gmd_sample_begin_change();
}

static void after_synchronize(struct gmd_call *call)
{
    gmd_caches_note_release();
    if (call->is_release)
        gmd_sample_end_change();
}

const struct gmd_handler gmd_handler_alloc_async = {
    .admit = admit_alloc_async, .before = before_request, .after = after_alloc_async};
const struct gmd_handler gmd_handler_alloc_from_pool = {
    .admit = admit_alloc_from_pool, .before = before_request, .after = after_alloc_from_pool};
const struct gmd_handler gmd_handler_pool_create = {.after = after_pool_create};
const struct gmd_handler gmd_handler_pool_destroy = {.flags = GMD_CHANGES | GMD_DESTROYS,
                                                     .before = before_pool_destroy,
                                                     .after = after_pool_destroy};
const struct gmd_handler gmd_handler_pool_choice = {.after = after_pool_choice};
const struct gmd_handler gmd_handler_pool_import = {.after = after_pool_import};
const struct gmd_handler gmd_handler_trim = {.flags = GMD_FREES, .after = after_trim};
const struct gmd_handler gmd_handler_synchronize = {
    .flags = GMD_FOR_POOLS, .before = before_synchronize, .after = after_synchronize};
