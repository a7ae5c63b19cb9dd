/* Stream-ordered pools. They grow in chunks, and shrink at a synchronize with no callback. */
#include <stdlib.h>

#include "common/clock.h"
#include "driver.h"

/* Mapping a chunk is a call into the kernel. */
#define GROWTH_NS 20000U

struct CUmemPoolHandle_st {
    CUdevice device;
    bool uncharged; /* On the host, or another process's. */
    bool destroyed; /* It goes with its last allocation. */
    uint64_t used_bytes, used_high_bytes;
    uint64_t reserved_bytes, reserved_high_bytes;
    uint64_t threshold_bytes;
    uint64_t unsynced_high_bytes; /* What is freed cannot be trimmed until a synchronize. */
};

static struct gmd_map pools = SIM_SET_INIT;
static CUmemoryPool default_pools[SIM_GPUS_MAX];
static CUmemoryPool chosen_pools[SIM_GPUS_MAX];

static CUmemoryPool new_pool(CUdevice device, bool uncharged)
{
    CUmemoryPool pool = sim_object_new(&pools, sizeof(*pool));
    pool->device = device;
    pool->uncharged = uncharged;
    return pool;
}

static CUresult check_pool(CUmemoryPool pool)
{
    bool is_alive = sim_object_exists(&pools, pool) && !pool->destroyed;
    if (!is_alive && sim_fault("dead-handles-crash"))
        abort();
    SIM_REQUIRE(is_alive);
    return CUDA_SUCCESS;
}

static CUmemoryPool default_pool(CUdevice device)
{
    if (!default_pools[device])
        default_pools[device] = new_pool(device, false);
    return default_pools[device];
}

static CUmemoryPool current_pool(CUdevice device)
{
    return chosen_pools[device] ? chosen_pools[device] : default_pool(device);
}

static void trim(CUmemoryPool pool, uint64_t keep_bytes)
{
    if (keep_bytes >= pool->reserved_bytes)
        return;
    uint64_t kept_bytes = sim_round_up(GMD_MAX(keep_bytes, pool->used_bytes), SIM_POOL_CHUNK_BYTES);
    uint64_t released_bytes = pool->reserved_bytes - kept_bytes;
    pool->reserved_bytes = kept_bytes;
    if (released_bytes > 0 && sim_fault("pool-release-hang"))
        sim_hang_unlocked("pool-release-hang");
    if (!pool->uncharged)
        sim_device_refund(pool->device, released_bytes);
}

void sim_pools_trim(void)
{
    CUmemoryPool pool;
    for (size_t cursor = 0; (pool = sim_object_next(&pools, &cursor));) {
        pool->unsynced_high_bytes = pool->used_bytes;
        trim(pool, pool->threshold_bytes);
    }
}

static void finish_destroying(CUmemoryPool pool)
{
    if (!pool->destroyed)
        return;
    trim(pool, 0);
    if (pool->used_bytes == 0)
        sim_object_free(&pools, pool);
}

static CUresult allocate(CUmemoryPool pool, uint64_t size_bytes, CUdeviceptr *out)
{
    uint64_t needed_bytes = sim_round_up(pool->used_bytes + size_bytes, SIM_POOL_CHUNK_BYTES);
    /* New memory cannot come at an address that the pool may still have memory at. */
    bool needs_new_address = needed_bytes > pool->reserved_bytes && pool->reserved_bytes > 0;
    if (needed_bytes > pool->reserved_bytes) {
        for (uint64_t end_ns = gmd_now_ns() + GROWTH_NS; gmd_now_ns() < end_ns;)
            continue;
        if (!pool->uncharged)
            SIM_TRY(sim_device_charge(pool->device, needed_bytes - pool->reserved_bytes));
        if (sim_fault("pool-growth-hang"))
            sim_hang_unlocked("pool-growth-hang");
        pool->reserved_bytes = needed_bytes;
        pool->reserved_high_bytes = GMD_MAX(pool->reserved_high_bytes, needed_bytes);
    }
    pool->used_bytes += size_bytes;
    pool->used_high_bytes = GMD_MAX(pool->used_high_bytes, pool->used_bytes);
    pool->unsynced_high_bytes = GMD_MAX(pool->unsynced_high_bytes, pool->used_bytes);
    *out = needs_new_address ? sim_address_take_new(size_bytes) : sim_address_take(size_bytes);
    sim_memory_add((struct sim_memory){.kind = SIM_POOLED,
                                       .device = pool->device,
                                       .address = *out,
                                       .size_bytes = size_bytes,
                                       .owner = pool});
    return CUDA_SUCCESS;
}

void sim_pool_release(const struct sim_memory *memory)
{
    CUmemoryPool pool = memory->owner;
    pool->used_bytes -= memory->size_bytes;
    sim_address_give(memory->address, memory->size_bytes);
    finish_destroying(pool);
}

CUmemoryPool sim_pool_new_imported(CUdevice device)
{
    return new_pool(device, true);
}

CUresult sim_pool_add_imported(CUmemoryPool pool, uint64_t size_bytes, CUdeviceptr *out)
{
    SIM_TRY(check_pool(pool));
    SIM_REQUIRE(pool->uncharged && size_bytes > 0);
    return allocate(pool, size_bytes, out);
}

CUresult sim_pool_device(CUmemoryPool pool, CUdevice *out)
{
    SIM_TRY(check_pool(pool));
    *out = pool->device;
    return CUDA_SUCCESS;
}

/* With no pool, takes the current one of the stream's device. */
static CUresult allocate_async(CUdeviceptr *out, size_t bytes, CUmemoryPool pool, CUstream handle)
{
    struct CUstream_st stream;
    SIM_REQUIRE(out);
    SIM_TRY(sim_stream_get(handle, &stream));
    if (!pool)
        pool = current_pool(stream.context->device);
    if (bytes > SIM_REQUEST_MAX_BYTES)
        return CUDA_ERROR_OUT_OF_MEMORY;

    if (bytes == 0)
        *out = 0;
    else if (stream.capture)
        *out = sim_graph_add_allocation(stream.capture, pool->device, bytes);
    else
        return allocate(pool, bytes, out);
    return CUDA_SUCCESS;
}

SIM_API(cuMemAllocAsync, (CUdeviceptr * out, size_t bytes, CUstream stream), out, bytes, stream)
{
    return allocate_async(p->dptr, p->bytesize, NULL, p->hStream);
}

SIM_TWIN(cuMemAllocAsync_ptsz, cuMemAllocAsync, (CUdeviceptr * out, size_t bytes, CUstream stream),
         out, bytes, stream)

SIM_API(cuMemAllocFromPoolAsync,
        (CUdeviceptr * out, size_t bytes, CUmemoryPool pool, CUstream stream), out, bytes, pool,
        stream)
{
    SIM_TRY(check_pool(p->pool));
    return allocate_async(p->dptr, p->bytesize, p->pool, p->hStream);
}

SIM_TWIN(cuMemAllocFromPoolAsync_ptsz, cuMemAllocFromPoolAsync,
         (CUdeviceptr * out, size_t bytes, CUmemoryPool pool, CUstream stream), out, bytes, pool,
         stream)

SIM_API(cuMemFreeAsync, (CUdeviceptr address, CUstream stream), address, stream)
{
    struct CUstream_st stream;
    SIM_TRY(sim_stream_get(p->hStream, &stream));
    return stream.capture ? sim_graph_add_free(stream.capture, p->dptr) : sim_memory_free(p->dptr);
}

SIM_TWIN(cuMemFreeAsync_ptsz, cuMemFreeAsync, (CUdeviceptr address, CUstream stream), address,
         stream)

SIM_API(cuMemPoolCreate, (CUmemoryPool * out, const CUmemPoolProps *properties), out, properties)
{
    SIM_REQUIRE(p->pool && p->poolProps);
    CUmemLocation location = p->poolProps->location;
    SIM_TRY(sim_device_locate(&location));
    bool on_host = location.type != CU_MEM_LOCATION_TYPE_DEVICE;
    *p->pool = new_pool(on_host ? 0 : location.id, on_host);
    return CUDA_SUCCESS;
}

SIM_API(cuMemPoolDestroy, (CUmemoryPool pool), pool)
{
    SIM_TRY(check_pool(p->pool));
    SIM_REQUIRE(p->pool != default_pools[p->pool->device]);
    if (chosen_pools[p->pool->device] == p->pool)
        chosen_pools[p->pool->device] = NULL;
    p->pool->destroyed = true;
    finish_destroying(p->pool);
    return CUDA_SUCCESS;
}

SIM_API(cuMemPoolTrimTo, (CUmemoryPool pool, size_t keep_bytes), pool, keep_bytes)
{
    SIM_TRY(check_pool(p->pool));
    trim(p->pool, GMD_MAX(p->minBytesToKeep, p->pool->unsynced_high_bytes));
    return CUDA_SUCCESS;
}

static uint64_t *find_attribute(CUmemoryPool pool, CUmemPool_attribute attribute)
{
    switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        return &pool->threshold_bytes;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
        return &pool->reserved_bytes;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
        return &pool->reserved_high_bytes;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
        return &pool->used_bytes;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
        return &pool->used_high_bytes;
    default:
        return NULL;
    }
}

SIM_API(cuMemPoolGetAttribute, (CUmemoryPool pool, CUmemPool_attribute attribute, void *out), pool,
        attribute, out)
{
    SIM_TRY(check_pool(p->pool));
    SIM_TRY(sim_capture_check());
    const uint64_t *field = find_attribute(p->pool, p->attr);
    SIM_REQUIRE(field && p->value);
    *(cuuint64_t *)p->value = *field;
    return CUDA_SUCCESS;
}

SIM_API(cuMemPoolSetAttribute, (CUmemoryPool pool, CUmemPool_attribute attribute, void *value),
        pool, attribute, value)
{
    SIM_TRY(check_pool(p->pool));
    SIM_REQUIRE(p->value && p->attr == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
    p->pool->threshold_bytes = *(const cuuint64_t *)p->value;
    return CUDA_SUCCESS;
}

SIM_API(cuDeviceGetDefaultMemPool, (CUmemoryPool * out, CUdevice device), out, device)
{
    SIM_REQUIRE(p->pool_out);
    SIM_TRY(sim_device_check(p->dev));
    *p->pool_out = default_pool(p->dev);
    return CUDA_SUCCESS;
}

SIM_API(cuDeviceGetMemPool, (CUmemoryPool * out, CUdevice device), out, device)
{
    SIM_REQUIRE(p->pool);
    SIM_TRY(sim_device_check(p->dev));
    *p->pool = current_pool(p->dev);
    return CUDA_SUCCESS;
}

SIM_API(cuDeviceSetMemPool, (CUdevice device, CUmemoryPool pool), device, pool)
{
    SIM_TRY(check_pool(p->pool));
    SIM_REQUIRE(p->pool->device == p->dev && !p->pool->uncharged);
    chosen_pools[p->dev] = p->pool;
    return CUDA_SUCCESS;
}
