#include "injector/calls/table.h"

#include <errno.h>

#include "common/array.h"
#include "injector/calls/admit.h"
#include "injector/calls/churn.h"
#include "injector/calls/handlers.h"
#include "injector/cupti/launch.h"
#include "injector/cupti/share.h"
#include "injector/host.h"
#include "injector/limits/terms.h"
#include "injector/sample.h"

#define N_IDS 2048U

enum {
    CHANGES = 1,  /* What the driver holds, other than through a pool. */
    DESTROYS = 2, /* Perhaps a context or a pool. */
    OPTIONAL = 4, /* An older CUPTI does not know it, and nor does the job then. */
    ADMITS = 8,   /* Its entry handler is only for a memory limit. */
    READS = 16,   /* The ledger misses nothing if it is passed over. */
    LOCAL = 32,   /* It changes the current context's GPU and no other. */
};

struct row {
    CUpti_CallbackId id;
    unsigned flags;
    gmd_handler_fn *before;
    gmd_handler_fn *after;
    unsigned variant;
};

#define ID(name) CUPTI_DRIVER_TRACE_CBID_##name
#define FREES(table) gmd_before_free, gmd_after_free, GMD_TABLE_##table
#define MAKES_CONTEXT(id, flags)                                                                   \
    id, CHANGES | (flags), gmd_before_context_create, gmd_after_context_create, id
#define ALLOCATES (CHANGES | ADMITS | LOCAL)
#define BEGINS_CAPTURE gmd_before_capture, gmd_after_begin_capture, 0

static const struct row rows[] = {
    {ID(cuMemAlloc_v2), ALLOCATES, gmd_admit_alloc, gmd_after_alloc, 0},
    {ID(cuMemAllocPitch_v2), ALLOCATES, gmd_admit_alloc_pitch, gmd_after_alloc_pitch, 0},
    {ID(cuMemAllocManaged), ADMITS, gmd_admit_alloc, gmd_after_alloc_managed, 0},
    {ID(cuMemFree_v2), CHANGES, FREES(DEVICE)},
    {ID(cuMemGetInfo_v2), READS, NULL, gmd_after_memory_info, 0},
    {ID(cuDeviceTotalMem_v2), READS, NULL, gmd_after_total_memory, 0},

    {ID(cuMemAllocHost_v2), 0, NULL, gmd_after_alloc_host, 0},
    {ID(cuMemHostAlloc), 0, NULL, gmd_after_alloc_host, 0},
    {ID(cuMemHostRegister), 0, NULL, gmd_after_host_register, 0},
    {ID(cuMemHostRegister_v2), 0, NULL, gmd_after_host_register, 0},
    {ID(cuMemFreeHost), 0, FREES(HOST)},
    {ID(cuMemHostUnregister), 0, FREES(HOST)},

    {ID(cuArrayCreate_v2), ALLOCATES, gmd_admit_array, gmd_after_array_create, 0},
    {ID(cuArray3DCreate_v2), ALLOCATES, gmd_admit_array_3d, gmd_after_array_3d_create, 0},
    {ID(cuMipmappedArrayCreate), ALLOCATES, gmd_admit_mipmap, gmd_after_mipmap_create, 0},
    {ID(cuArrayDestroy), CHANGES, FREES(OBJECT)},
    {ID(cuMipmappedArrayDestroy), CHANGES, FREES(OBJECT)},

    {ID(cuMemAllocAsync), ADMITS, gmd_admit_alloc_async, gmd_after_alloc_async, GMD_LEGACY_STREAM},
    {ID(cuMemAllocAsync_ptsz), ADMITS, gmd_admit_alloc_async, gmd_after_alloc_async,
     GMD_PER_THREAD_STREAM},
    {ID(cuMemAllocFromPoolAsync), ADMITS, gmd_admit_alloc_from_pool, gmd_after_alloc_from_pool,
     GMD_LEGACY_STREAM},
    {ID(cuMemAllocFromPoolAsync_ptsz), ADMITS, gmd_admit_alloc_from_pool, gmd_after_alloc_from_pool,
     GMD_PER_THREAD_STREAM},
    {ID(cuMemFreeAsync), 0, FREES(DEVICE)},
    {ID(cuMemFreeAsync_ptsz), 0, FREES(DEVICE)},
    {ID(cuMemPoolCreate), 0, NULL, gmd_after_pool_create, 0},
    {ID(cuMemPoolDestroy), CHANGES | DESTROYS, gmd_before_pool_destroy, gmd_after_pool_destroy, 0},
    {ID(cuMemPoolTrimTo), CHANGES, NULL, NULL, 0},
    {ID(cuDeviceSetMemPool), 0, NULL, gmd_after_pool_choice, 0},
    {GMD_CBID_cuMemSetMemPool, OPTIONAL, NULL, gmd_after_pool_choice, 0},

    {ID(cuStreamBeginCapture), 0, BEGINS_CAPTURE},
    {ID(cuStreamBeginCapture_ptsz), 0, BEGINS_CAPTURE},
    {ID(cuStreamBeginCapture_v2), 0, BEGINS_CAPTURE},
    {ID(cuStreamBeginCapture_v2_ptsz), 0, BEGINS_CAPTURE},
    {GMD_CBID_cuStreamBeginCaptureToGraph, OPTIONAL, BEGINS_CAPTURE},
    {GMD_CBID_cuStreamBeginCaptureToGraph_ptsz, OPTIONAL, BEGINS_CAPTURE},
    {ID(cuStreamEndCapture), 0, NULL, gmd_after_end_capture, 0},
    {ID(cuStreamEndCapture_ptsz), 0, NULL, gmd_after_end_capture, 0},
    {ID(cuDeviceGetGraphMemAttribute), 0, NULL, gmd_after_graph_query, 0},
    {ID(cuDeviceGraphMemTrim), CHANGES, NULL, NULL, 0},

    {ID(cuMemCreate), CHANGES | ADMITS, gmd_admit_create, gmd_after_create, 0},
    {ID(cuMemRetainAllocationHandle), 0, NULL, gmd_after_retain_handle, 0},
    {ID(cuMemRelease), CHANGES, gmd_before_release, gmd_after_release, 0},
    {ID(cuMemMap), 0, NULL, gmd_after_map, 0},
    {ID(cuMemUnmap), CHANGES, NULL, gmd_after_unmap, 0},
    {ID(cuMemMapArrayAsync), 0, NULL, gmd_after_map_array, 0},
    {ID(cuMemMapArrayAsync_ptsz), 0, NULL, gmd_after_map_array, 0},

    {ID(cuIpcOpenMemHandle), 0, NULL, gmd_after_ipc_open, 0},
    {ID(cuIpcOpenMemHandle_v2), 0, NULL, gmd_after_ipc_open, 0},
    {ID(cuIpcCloseMemHandle), 0, FREES(IPC)},
    {ID(cuMemImportFromShareableHandle), 0, NULL, gmd_after_import_handle, 0},
    {ID(cuMemPoolImportPointer), 0, NULL, gmd_after_pool_import, 0},
    {ID(cuImportExternalMemory), 0, NULL, gmd_after_import_external, 0},
    {ID(cuDestroyExternalMemory), 0, FREES(OBJECT)},

    {MAKES_CONTEXT(ID(cuDevicePrimaryCtxRetain), 0)},
    {MAKES_CONTEXT(ID(cuCtxCreate_v2), 0)},
    {MAKES_CONTEXT(ID(cuCtxCreate_v3), 0)},
    {MAKES_CONTEXT(GMD_CBID_cuCtxCreate_v4, OPTIONAL)},
    {MAKES_CONTEXT(GMD_CBID_cuGreenCtxCreate, OPTIONAL)},
    {ID(cuCtxSetLimit), CHANGES | LOCAL, NULL, NULL, 0},
    {ID(cuCtxDestroy), CHANGES | DESTROYS, NULL, NULL, 0},
    {ID(cuCtxDestroy_v2), CHANGES | DESTROYS, NULL, NULL, 0},
    {ID(cuCtxDetach), CHANGES | DESTROYS, NULL, NULL, 0},
    {ID(cuDevicePrimaryCtxRelease), CHANGES | DESTROYS, NULL, NULL, 0},
    {ID(cuDevicePrimaryCtxRelease_v2), CHANGES | DESTROYS, NULL, NULL, 0},
    {ID(cuDevicePrimaryCtxReset), CHANGES | DESTROYS, NULL, NULL, 0},
    {ID(cuDevicePrimaryCtxReset_v2), CHANGES | DESTROYS, NULL, NULL, 0},
    {GMD_CBID_cuGreenCtxDestroy, CHANGES | DESTROYS | OPTIONAL, NULL, NULL, 0},
};

static const CUpti_CallbackId resource_ids[] = {
    CUPTI_CBID_RESOURCE_CONTEXT_CREATED,
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,
    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
};

static const struct row *rows_by_id[N_IDS];

struct thread {
    const struct row *row; /* Of the traced call that the thread is in. */
    struct gmd_call call;
    uint32_t churned_gpu;
    bool is_in_handler; /* A signal handler that calls CUDA must not take our locks again. */
};

static _Thread_local struct thread this_thread;

static bool churns(const struct row *row)
{
    return (row->flags & (CHANGES | DESTROYS)) == CHANGES &&
           row->before != gmd_before_context_create;
}

static void enter(struct thread *thread, const struct row *row, const CUpti_CallbackData *data)
{
    thread->row = row;
    thread->call.params = data->functionParams;
    thread->call.context = data->context;
    thread->call.variant = row->variant;

    /* Before the change begins, so that it can take steady samples. */
    if ((row->flags & ADMITS) && gmd_terms_has_memory_limit())
        row->before(&thread->call);
    if (row->flags & CHANGES)
        gmd_sample_begin_change();
    if (churns(row))
        thread->churned_gpu = gmd_churn_begin(row->flags & LOCAL ? data->context : NULL);
    if (row->flags & DESTROYS)
        gmd_sample_begin_destruction();
    if (row->before && !(row->flags & ADMITS))
        row->before(&thread->call);
}

static void leave(struct thread *thread, const struct row *row, const CUpti_CallbackData *data)
{
    thread->call.params = data->functionParams;
    if (thread->call.admission.is_open)
        gmd_admit_overrule(&thread->call, data->functionReturnValue);
    thread->call.result = *(const CUresult *)data->functionReturnValue;

    if (row->after)
        row->after(&thread->call);
    if (thread->call.admission.is_open)
        gmd_admit_settle(&thread->call);
    if (row->flags & DESTROYS)
        gmd_sample_end_destruction();
    if (churns(row))
        gmd_churn_end(thread->churned_gpu);
    if (row->flags & CHANGES)
        gmd_sample_end_change();
    thread->row = NULL;
}

static void on_call(struct thread *thread, const struct row *row, const CUpti_CallbackData *data)
{
    if (data->callbackSite == CUPTI_API_EXIT && thread->row == row)
        leave(thread, row, data);
    else if (data->callbackSite == CUPTI_API_ENTER && !thread->row)
        enter(thread, row, data);
    else if (!(row->flags & READS))
        gmd_ledger_mark_incomplete("a memory call was made inside another");
}

static void on_resource(struct thread *thread, CUpti_CallbackId id, const CUpti_ResourceData *data)
{
    bool is_creating = thread->row && thread->row->before == gmd_before_context_create;

    gmd_sample_begin_change();
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
        gmd_on_context_created(is_creating ? &thread->call : NULL, data->context);
    else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        gmd_on_context_destroyed(data->context);
    else if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED)
        gmd_on_module_loaded(data->context, data->resourceDescriptor);
    else
        gmd_on_module_unloaded(data->context, data->resourceDescriptor);
    gmd_sample_end_change();
}

void gmd_calls_dispatch(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    int saved_errno = errno;
    struct thread *thread = &this_thread;

    if (gmd_host_is_claimed() && !thread->is_in_handler) {
        thread->is_in_handler = true;
        if (domain == CUPTI_CB_DOMAIN_DRIVER_API && !rows_by_id[id])
            gmd_launch_dispatch(id, data);
        else if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
            on_call(thread, rows_by_id[id], data);
        else
            on_resource(thread, id, data);
        thread->is_in_handler = false;
    }
    errno = saved_errno;
}

CUptiResult gmd_calls_enable(void)
{
    CUptiResult result = CUPTI_SUCCESS;

    for (const struct row *row = rows; !result && row < rows + GMD_COUNT(rows); row++) {
        rows_by_id[row->id] = row;
        result = gmd_share_enable(CUPTI_CB_DOMAIN_DRIVER_API, row->id);
        if (row->flags & OPTIONAL)
            result = CUPTI_SUCCESS;
    }
    for (size_t i = 0; !result && i < GMD_COUNT(resource_ids); i++)
        result = gmd_share_enable(CUPTI_CB_DOMAIN_RESOURCE, resource_ids[i]);
    return result;
}
