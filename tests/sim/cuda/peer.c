/* Access between devices. It is allowed and remembered by nobody, as no memory is ever touched. */
#include "driver.h"

SIM_API(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags), peer, flags)
{
    CUcontext context;
    SIM_TRY(sim_context_current(&context));
    SIM_REQUIRE(p->peerContext && p->Flags == 0);
    return p->peerContext->device == context->device ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
                                                     : CUDA_SUCCESS;
}

SIM_API(cuMemPoolSetAccess, (CUmemoryPool pool, const CUmemAccessDesc *access, size_t n), pool,
        access, n)
{
    CUdevice device;
    SIM_REQUIRE(p->map && p->count > 0);
    SIM_TRY(sim_device_check(p->map->location.id));
    return sim_pool_device(p->pool, &device);
}
