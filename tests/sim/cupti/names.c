/* CUPTI's calls that only name or describe something. */
#include <signal.h>

#include "cupti_sim.h"

#define N_IDS 1024

static _Thread_local CUptiResult last_error;

CUptiResult sim_cupti_fail(CUptiResult error)
{
    last_error = error;
    return error;
}

/* It names only the simulator's calls that a tool looks for by name. */
SIM_EXPORT CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id,
                                            const char **out)
{
#define CALL(name) [CUPTI_DRIVER_TRACE_CBID_##name] = #name
    static const char *const names[N_IDS] = {
        CALL(cuMemcpyHtoD_v2),
        CALL(cuMemcpyDtoH_v2),
        CALL(cuMemcpyDtoDAsync_v2),
        CALL(cuMemsetD8_v2),
        CALL(cuMemsetD8Async),
        CALL(cuStreamBeginCapture_v2),
        CALL(cuStreamEndCapture),
        CALL(cuStreamBeginCapture_v2_ptsz),
        CALL(cuStreamEndCapture_ptsz),
        CALL(cuMemAlloc_v2),
        CALL(cuMemFree_v2),
        CALL(cuMemGetInfo_v2),
#include "sharing_names.h"
    };
    if (!out || domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= N_IDS || !names[id])
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    *out = names[id];
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiGetVersion(uint32_t *out)
{
    if (!out)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    if (sim_fault("cupti-needs-driver"))
        raise(SIGKILL);
    *out = CUPTI_API_VERSION + (sim_fault("cupti-too-new") ? 10000 : 0);
    return CUPTI_SUCCESS;
}

SIM_EXPORT CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *out)
{
    uint32_t id;
    bool found = out && sim_driver_identify(context, &id, out);
    return found ? CUPTI_SUCCESS : sim_cupti_fail(CUPTI_ERROR_INVALID_CONTEXT);
}

SIM_EXPORT CUptiResult cuptiGetContextId(CUcontext context, uint32_t *out)
{
    uint32_t device;
    bool found = out && sim_driver_identify(context, out, &device);
    return found ? CUPTI_SUCCESS : sim_cupti_fail(CUPTI_ERROR_INVALID_CONTEXT);
}

SIM_EXPORT CUptiResult cuptiGetLastError(void)
{
    CUptiResult error = last_error;
    last_error = CUPTI_SUCCESS;
    return error;
}

SIM_EXPORT CUptiResult cuptiGetResultString(CUptiResult result, const char **out)
{
#define NAME(code) [code] = #code
    static const char *const names[] = {
        NAME(CUPTI_SUCCESS),
        NAME(CUPTI_ERROR_INVALID_PARAMETER),
        NAME(CUPTI_ERROR_INVALID_CONTEXT),
        NAME(CUPTI_ERROR_INVALID_OPERATION),
        NAME(CUPTI_ERROR_MAX_LIMIT_REACHED),
        NAME(CUPTI_ERROR_NOT_COMPATIBLE),
        NAME(CUPTI_ERROR_NOT_INITIALIZED),
        NAME(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED),
    };
    if (!out || (size_t)result >= sizeof(names) / sizeof(names[0]) || !names[result])
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    *out = names[result];
    return CUPTI_SUCCESS;
}

/* It takes a library's NVTX calls, and does nothing with them. */
SIM_EXPORT int InitializeInjectionNvtx2(void *get_table);

int InitializeInjectionNvtx2(void *get_table)
{
    return get_table != NULL;
}
