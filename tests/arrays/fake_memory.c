/* The fake CuPy takes its segments through this, as the real one does through its memory module. */
#include <cuda.h>

__attribute__((visibility("default"))) CUdeviceptr take_segment(size_t bytes);

CUdeviceptr take_segment(size_t bytes)
{
    CUcontext context;
    CUdeviceptr address;

    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemAlloc(&address, bytes))
        return 0;
    return address;
}
