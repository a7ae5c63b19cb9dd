#include <cuda.h>

#include "tests/pytorch/fake/native.h"

uint64_t allocator_take_segment(uint64_t bytes, fake_pool_fn *pool)
{
    CUdeviceptr address;

    if (pool)
        return (uintptr_t)pool(bytes, 0, NULL);
    return cuMemAlloc(&address, bytes) == CUDA_SUCCESS ? address : 0;
}

void allocator_report(void *address, int64_t bytes, size_t allocated, size_t reserved, int device)
{
    struct fake_device where = {1, (int8_t)device};

#ifdef LACKS_IMPORTS
    (void)address, (void)bytes, (void)allocated, (void)reserved, (void)where;
#else
    if (address)
        c10_report_usage(address, bytes, allocated, reserved, where);
    else
        c10_report_failure(bytes, allocated, reserved, where);
#endif
}
