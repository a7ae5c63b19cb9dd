#include "counters/collector/sharing_calls.h"

#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/units.h"
#include "cuda/cuda.h"

#define MAPPING_MIN_BYTES (2 * GMD_MIB)

/* The one device that the list lets write: GMD_NO_DEVICE for none, and GMD_UNKNOWN_DEVICE for
 * several. */
static int find_writer(const CUmemAccessDesc *list, size_t n_entries)
{
    int writer = GMD_NO_DEVICE;

    for (size_t i = 0; list && i < n_entries; i++) {
        int device = gmd_location_device(list[i].location);
        if (list[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE && device != GMD_NO_DEVICE)
            writer = writer == GMD_NO_DEVICE || writer == device ? device : GMD_UNKNOWN_DEVICE;
    }
    return writer;
}

static bool sees_one_gpu(void)
{
    int unused;
    return gmd_driver.cuDeviceGetAttribute(&unused, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1) !=
           CUDA_SUCCESS;
}

/* GMD_NO_DEVICE for the host's memory. */
static int find_owner(CUdeviceptr address)
{
    unsigned type;
    int device;

    if (gmd_driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) ||
        gmd_driver.cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address))
        return GMD_UNKNOWN_DEVICE;
    return type == CU_MEMORYTYPE_HOST ? GMD_NO_DEVICE : device;
}

static bool opens_range(const void *params)
{
    const cuMemSetAccess_params *call = params;
    int writer = find_writer(call->desc, call->count);
    if (writer == GMD_NO_DEVICE || sees_one_gpu())
        return false;

    for (size_t at = 0; writer >= 0 && at < call->size; at += MAPPING_MIN_BYTES) {
        int owner = find_owner(call->ptr + at);
        if (owner != writer && owner != GMD_NO_DEVICE)
            return true;
    }
    return writer < 0;
}

/* A pool cannot be asked for its device, but a device can for its current pool. */
static bool opens_pool(const void *params)
{
    const cuMemPoolSetAccess_params *call = params;
    int writer = find_writer(call->map, call->count);
    CUmemoryPool own;

    if (writer == GMD_NO_DEVICE || sees_one_gpu())
        return false;
    return writer < 0 || gmd_driver.cuDeviceGetMemPool(&own, writer) || own != call->pool;
}

static bool opens_graph_memory(const void *params)
{
    const CUDA_MEM_ALLOC_NODE_PARAMS *node =
        ((const cuGraphAddMemAllocNode_params *)params)->nodeParams;
    int writer = node ? find_writer(node->accessDescs, node->accessDescCount) : GMD_NO_DEVICE;
    return writer != GMD_NO_DEVICE && writer != gmd_location_device(node->poolProps.location);
}

/* Libraries set this on memory that they hand to a network card or a disk. */
static bool prepares_rdma(const void *params)
{
    return ((const cuPointerSetAttribute_params *)params)->attribute ==
           CU_POINTER_ATTRIBUTE_SYNC_MEMOPS;
}

/* All of these calls begin with the same two arguments. */
static bool copies_between_gpus(const void *params)
{
    const cuMemcpy_params *call = params;
    int to = find_owner(call->dst);
    int from = to >= 0 ? find_owner(call->src) : GMD_NO_DEVICE;
    return from >= 0 && from != to;
}

static bool registers_shared_mapping(const void *params)
{
    const cuMemHostRegister_v2_params *call = params;
    FILE *maps = fopen("/proc/thread-self/maps", "rce");
    if (!maps)
        return true;

    /* A line begins "start-end rwxs". */
    bool is_shared = false;
    char *line = NULL;
    size_t line_bytes = 0;
    while (!is_shared && getline(&line, &line_bytes, maps) > 0) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, &rest, 16);
        if (start >= (uintptr_t)call->p + call->bytesize)
            break;
        is_shared = end > (uintptr_t)call->p && rest[4] == 's';
    }
    free(line);
    (void)fclose(maps);
    return is_shared;
}

/* The first that matches counts. */
static const struct gmd_sharing_call calls[] = {
    {.prefix = "cuCtxEnablePeerAccess"},
    {.prefix = "cuIpcGetMemHandle"},
    {.prefix = "cuIpcOpenMemHandle"},
    {.prefix = "cuMemExportToShareableHandle"},
    {.prefix = "cuMemImportFromShareableHandle"},
    {.prefix = "cuMemPoolExportToShareableHandle"},
    {.prefix = "cuMemPoolImportFromShareableHandle"},
    {.prefix = "cuMemPoolExportPointer"},
    {.prefix = "cuMemPoolImportPointer"},
    {.prefix = "cuMemGetHandleForAddressRange"},
    {.prefix = "cuMulticastBind"},
    {.prefix = "cuLogicalEndpointBind"},
    {.prefix = "cuImportExternalMemory"},
    {"cuMemSetAccess", opens_range, GMD_SHARING_PLAIN},
    {"cuMemPoolSetAccess", opens_pool, GMD_SHARING_PLAIN},
    {"cuGraphAddMemAllocNode", opens_graph_memory, GMD_SHARING_PLAIN},
    {"cuPointerSetAttribute", prepares_rdma, GMD_SHARING_PLAIN},
    {"cuMemHostRegister", registers_shared_mapping, GMD_SHARING_PLAIN},
    {"cuMemAllocManaged", NULL, GMD_SHARING_MANAGED},
    /* These need no peer access, and wait only for a replay on the GPU that they are made on. */
    {"cuMemcpyPeer", NULL, GMD_SHARING_BETWEEN_GPUS},
    {"cuMemcpy3DPeer", NULL, GMD_SHARING_BETWEEN_GPUS},
    {"cuMemcpyDtoDAsync_v2", copies_between_gpus, GMD_SHARING_BETWEEN_GPUS},
    {"cuMemcpyDtoD_v2", copies_between_gpus, GMD_SHARING_BETWEEN_GPUS},
    {"cuMemcpyAsync", copies_between_gpus, GMD_SHARING_BETWEEN_GPUS},
    {"cuMemcpy_ptds", copies_between_gpus, GMD_SHARING_BETWEEN_GPUS},
};

const struct gmd_sharing_call *gmd_sharing_call_find(const char *name)
{
    static const struct gmd_sharing_call copy = {"cuMemcpy", copies_between_gpus,
                                                 GMD_SHARING_BETWEEN_GPUS};

    for (size_t i = 0; i < GMD_COUNT(calls); i++)
        if (strncmp(name, calls[i].prefix, strlen(calls[i].prefix)) == 0)
            return &calls[i];
    return strcmp(name, copy.prefix) == 0 ? &copy : NULL;
}
