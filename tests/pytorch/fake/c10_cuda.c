#include <cuda.h>

#include "tests/pytorch/fake/native.h"

struct data_pointer {
    size_t words[4];
};
typedef struct data_pointer allocate_fn(const void *allocator, size_t bytes);

static struct data_pointer allocate(const void *allocator, size_t bytes)
{
    return (struct data_pointer){{(uintptr_t)allocator, 0, 0, bytes}};
}

static allocate_fn *const functions[] = {NULL, NULL, allocate};
static allocate_fn *const *const volatile native_allocator = functions;
EXPORT const volatile void *
    current_allocator __asm__("_ZN3c104cuda20CUDACachingAllocator9allocatorE") = &native_allocator;

void allocator_ask(size_t bytes)
{
    if (native_allocator[2](NULL, bytes).words[3] != bytes)
        __builtin_trap();
}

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
