#include "counters/collector/watch.h"

#include <stdatomic.h>
#include <string.h>

#include "common/common.h"
#include "counters/collector/sharing.h"
#include "cuda/cupti.h"

static _Atomic uint8_t roles[GMD_WATCH_N_IDS];

/* By name, as there are over a hundred, and each CUDA release adds some. */
static enum gmd_call_role role_of(const char *name)
{
    static const struct {
        const char *prefix;
        enum gmd_call_role role;
    } rows[] = {
        {"cuMemcpy", GMD_ROLE_MEMORY},
        {"cuMemset", GMD_ROLE_MEMORY},
        {"cuMemBatchDecompress", GMD_ROLE_MEMORY},
        {"cuStreamWriteValue", GMD_ROLE_MEMORY},
        {"cuMemAlloc", GMD_ROLE_MEMORY},
        {"cuMemCreate", GMD_ROLE_MEMORY},
        {"cuMemFree", GMD_ROLE_MEMORY},
        {"cuMemUnmap", GMD_ROLE_MEMORY},
        {"cuMemHostUnregister", GMD_ROLE_MEMORY},
        {"cuArrayDestroy", GMD_ROLE_MEMORY},
        {"cuMipmappedArrayDestroy", GMD_ROLE_MEMORY},
        {"cuIpcCloseMemHandle", GMD_ROLE_MEMORY},
        {"cuStreamWaitValue", GMD_ROLE_WAIT_VALUE},
        {"cuStreamBatchMemOp", GMD_ROLE_WAIT_VALUE},
        {"cuStreamWaitEvent", GMD_ROLE_WAIT_EVENT},
        {"cuIpcOpenEventHandle", GMD_ROLE_OPEN_EVENT},
        {"cuStreamBeginCapture", GMD_ROLE_BEGIN_CAPTURE},
        {"cuStreamEndCapture", GMD_ROLE_END_CAPTURE},
    };

    for (size_t i = 0; i < GMD_COUNT(rows); i++)
        if (strncmp(name, rows[i].prefix, strlen(rows[i].prefix)) == 0)
            return rows[i].role;
    return GMD_ROLE_NONE;
}

CUptiResult gmd_watch_enable(const struct gmd_profiler_api *api)
{
    CUptiResult result = gmd_cupti.enable_callback(CUPTI_CB_DOMAIN_RESOURCE,
                                                   CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    if (result == CUPTI_SUCCESS)
        result = gmd_cupti.enable_callback(CUPTI_CB_DOMAIN_RESOURCE,
                                           CUPTI_CBID_RESOURCE_CONTEXT_CREATED);

    for (CUpti_CallbackId id = 1; id < GMD_WATCH_N_IDS && result == CUPTI_SUCCESS; id++) {
        const char *name = NULL;
        if (api->name_callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || !name)
            continue;
        roles[id] = (uint8_t)role_of(name);
        if (gmd_sharing_watch(id, name) || roles[id] != GMD_ROLE_NONE)
            result = gmd_cupti.enable_callback(CUPTI_CB_DOMAIN_DRIVER_API, id);
        if (result == CUPTI_ERROR_INVALID_PARAMETER)
            result = CUPTI_SUCCESS; /* CUPTI has a name for a call that this driver lacks. */
    }
    gmd_cupti.cuptiGetLastError(); /* Most of those ids do not exist. */
    return result;
}

enum gmd_call_role gmd_watch_role(CUpti_CallbackId id)
{
    return id < GMD_WATCH_N_IDS ? (enum gmd_call_role)roles[id] : GMD_ROLE_NONE;
}
