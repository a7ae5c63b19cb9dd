/* Commands for plain, host, array and pooled memory. */
#include <sys/mman.h>

#include "gpujob.h"

/* cuda.h declares these only for a program that is built with per-thread default streams. */
CUresult cuMemAllocAsync_ptsz(CUdeviceptr *out, size_t bytes, CUstream stream);
CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *out, size_t bytes, CUmemoryPool pool,
                                      CUstream stream);
CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream);

static CUresult alloc(struct step *step)
{
    CUdeviceptr address;
    TRY(cuMemAlloc(&address, step->in[0]));
    return reply(step, address);
}

/* A second place that allocates, for tests that tell call stacks apart. */
static CUresult planted_leak(struct step *step)
{
    CUdeviceptr address;
    uint64_t line = __LINE__ + 1;
    TRY(cuMemAlloc(&address, step->in[0]));
    reply(step, address);
    return reply(step, line);
}

static CUresult alloc_pitch(struct step *step)
{
    CUdeviceptr address;
    size_t pitch_bytes;
    TRY(cuMemAllocPitch(&address, &pitch_bytes, step->in[0], step->in[1], 4));
    reply(step, address);
    return reply(step, pitch_bytes);
}

static CUresult alloc_managed(struct step *step)
{
    CUdeviceptr address;
    TRY(cuMemAllocManaged(&address, step->in[0], CU_MEM_ATTACH_GLOBAL));
    return reply(step, address);
}

static CUresult free_device(struct step *step)
{
    return cuMemFree(step->in[0]);
}

static CUresult alloc_host(struct step *step)
{
    void *start;
    TRY(cuMemAllocHost(&start, step->in[0]));
    return reply(step, (uintptr_t)start);
}

static CUresult host_alloc(struct step *step)
{
    void *start;
    TRY(cuMemHostAlloc(&start, step->in[0], CU_MEMHOSTALLOC_PORTABLE));
    return reply(step, (uintptr_t)start);
}

static CUresult free_host(struct step *step)
{
    return cuMemFreeHost(AS(void *, step->in[0]));
}

static CUresult register_host(struct step *step)
{
    void *start =
        mmap(NULL, step->in[0], PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return CUDA_ERROR_OPERATING_SYSTEM;
    TRY(cuMemHostRegister(start, step->in[0], 0));
    return reply(step, (uintptr_t)start);
}

static CUresult unregister_host(struct step *step)
{
    return cuMemHostUnregister(AS(void *, step->in[0]));
}

static CUresult array_2d(struct step *step)
{
    CUarray array;
    CUDA_ARRAY_DESCRIPTOR shape = {step->in[0], step->in[1], CU_AD_FORMAT_FLOAT, 1};
    TRY(cuArrayCreate(&array, &shape));
    return reply(step, (uintptr_t)array);
}

static CUresult array_3d(struct step *step)
{
    CUarray array;
    CUDA_ARRAY3D_DESCRIPTOR shape = {step->in[0],        step->in[1], step->in[2],
                                     CU_AD_FORMAT_FLOAT, 1,           0};
    TRY(cuArray3DCreate(&array, &shape));
    return reply(step, (uintptr_t)array);
}

static CUresult free_array(struct step *step)
{
    return cuArrayDestroy(AS(CUarray, step->in[0]));
}

static CUresult mipmap(struct step *step)
{
    CUmipmappedArray array;
    CUDA_ARRAY3D_DESCRIPTOR shape = {step->in[0], step->in[1], 0, CU_AD_FORMAT_FLOAT, 1, 0};
    TRY(cuMipmappedArrayCreate(&array, &shape, (unsigned)step->in[2]));
    return reply(step, (uintptr_t)array);
}

static CUresult free_mipmap(struct step *step)
{
    return cuMipmappedArrayDestroy(AS(CUmipmappedArray, step->in[0]));
}

static CUresult alloc_async(struct step *step)
{
    CUdeviceptr address;
    CUmemoryPool pool = AS(CUmemoryPool, step->in[1]);
    CUstream stream = step->in[2] ? AS(CUstream, step->in[2]) : job_stream;
    TRY(pool ? cuMemAllocFromPoolAsync(&address, step->in[0], pool, stream)
             : cuMemAllocAsync(&address, step->in[0], stream));
    return reply(step, address);
}

static CUresult alloc_ptsz(struct step *step)
{
    CUdeviceptr address;
    CUmemoryPool pool = AS(CUmemoryPool, step->in[1]);
    TRY(pool ? cuMemAllocFromPoolAsync_ptsz(&address, step->in[0], pool, job_stream)
             : cuMemAllocAsync_ptsz(&address, step->in[0], job_stream));
    return reply(step, address);
}

static CUresult free_async(struct step *step)
{
    return cuMemFreeAsync(step->in[0], job_stream);
}

static CUresult free_ptsz(struct step *step)
{
    return cuMemFreeAsync_ptsz(step->in[0], job_stream);
}

static CUresult pool_create(struct step *step)
{
    CUmemoryPool pool;
    CUmemPoolProps properties = {
        .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
        .handleTypes = step->in[1] ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0,
        .location = {.type = step->in[2] ? step->in[2] : CU_MEM_LOCATION_TYPE_DEVICE,
                     .id = (int)step->in[0]}};
    TRY(cuMemPoolCreate(&pool, &properties));
    return reply(step, (uintptr_t)pool);
}

static CUresult pool_create_host(struct step *step)
{
    CUmemoryPool pool;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    TRY(cuMemPoolCreate(&pool, &properties));
    return reply(step, (uintptr_t)pool);
}

static CUresult pool_default(struct step *step)
{
    CUmemoryPool pool;
    TRY(cuDeviceGetDefaultMemPool(&pool, (CUdevice)step->in[0]));
    return reply(step, (uintptr_t)pool);
}

static CUresult pool_set(struct step *step)
{
    return cuDeviceSetMemPool((CUdevice)step->in[0], AS(CUmemoryPool, step->in[1]));
}

static CUresult pool_keep(struct step *step)
{
    cuuint64_t bytes = step->in[1];
    return cuMemPoolSetAttribute(AS(CUmemoryPool, step->in[0]), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                 &bytes);
}

static CUresult pool_trim(struct step *step)
{
    return cuMemPoolTrimTo(AS(CUmemoryPool, step->in[0]), step->in[1]);
}

static CUresult pool_reserved(struct step *step)
{
    cuuint64_t bytes, high_bytes;
    CUmemoryPool pool = AS(CUmemoryPool, step->in[0]);
    TRY(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes));
    TRY(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, &high_bytes));
    reply(step, bytes);
    return reply(step, high_bytes);
}

static CUresult pool_destroy(struct step *step)
{
    return cuMemPoolDestroy(AS(CUmemoryPool, step->in[0]));
}

const struct command memory_commands[] = {
    {"alloc", alloc, "BYTES -> address"},
    {"leak", planted_leak, "BYTES -> address, source line; allocates in planted_leak()"},
    {"alloc_pitch", alloc_pitch, "WIDTH HEIGHT -> address, pitch"},
    {"alloc_managed", alloc_managed, "BYTES -> address"},
    {"free", free_device, "ADDRESS"},
    {"alloc_host", alloc_host, "BYTES -> address; cuMemAllocHost"},
    {"host_alloc", host_alloc, "BYTES -> address; cuMemHostAlloc"},
    {"free_host", free_host, "ADDRESS"},
    {"register", register_host, "BYTES -> address"},
    {"unregister", unregister_host, "ADDRESS"},
    {"array", array_2d, "WIDTH HEIGHT -> array of floats"},
    {"array_3d", array_3d, "WIDTH HEIGHT DEPTH -> array of floats"},
    {"free_array", free_array, "ARRAY"},
    {"mipmap", mipmap, "WIDTH HEIGHT LEVELS -> mipmap of floats"},
    {"free_mipmap", free_mipmap, "MIPMAP"},
    {"alloc_async", alloc_async, "BYTES [POOL [STREAM]] -> address"},
    {"alloc_ptsz", alloc_ptsz, "BYTES [POOL] -> address; the per-thread-stream twin"},
    {"free_async", free_async, "ADDRESS"},
    {"free_ptsz", free_ptsz, "ADDRESS"},
    {"pool_create", pool_create, "DEVICE [EXPORTABLE] [LOCATION_TYPE] -> pool"},
    {"pool_host", pool_create_host, "-> pool of host memory"},
    {"pool_default", pool_default, "DEVICE -> pool"},
    {"pool_set", pool_set, "DEVICE POOL"},
    {"pool_keep", pool_keep, "POOL BYTES; sets the release threshold"},
    {"pool_trim", pool_trim, "POOL BYTES"},
    {"pool_reserved", pool_reserved, "POOL -> bytes now, at most"},
    {"pool_destroy", pool_destroy, "POOL"},
    {0},
};
