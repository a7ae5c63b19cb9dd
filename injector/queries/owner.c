#include "injector/queries/owner.h"

#include "cuda/cuda.h"
#include "injector/base/gpus.h"
#include "injector/ledger/contexts.h"

CUcontext gmd_current_context(void)
{
    CUcontext context = NULL;
    gmd_driver.cuCtxGetCurrent(&context);
    return context;
}

struct gmd_owner gmd_owner_of(CUcontext context)
{
    struct gmd_owner owner = {0};

    gmd_ledger_lock();
    const struct gmd_context *known = gmd_contexts_find(context);
    if (known)
        owner = (struct gmd_owner){known->gpu, gmd_contexts_owner(known)};
    gmd_ledger_unlock();
    return owner;
}

struct gmd_owner gmd_current_owner(void)
{
    CUcontext context = gmd_current_context();
    struct gmd_owner owner = gmd_owner_of(context);
    CUdevice device;
    unsigned version;

    /* A destroyed primary context stays current, and only the first of these fails on it. */
    if (owner.gpu || !context || gmd_driver.cuCtxGetApiVersion(context, &version) != CUDA_SUCCESS ||
        gmd_driver.cuCtxGetDevice(&device) != CUDA_SUCCESS)
        return owner;

    uint32_t gpu = gmd_gpus_id(device);
    gmd_ledger_lock();
    if (gpu && !gmd_contexts_find(context))
        gmd_contexts_add(context, gpu, GMD_CONTEXT_UNSEEN);
    gmd_ledger_unlock();
    return gmd_owner_of(context);
}
