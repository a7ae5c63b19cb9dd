/* An allocator for a MemPool that can give its memory back and keep the addresses, as vLLM's does.
 */
#include <cuda.h>
#include <stdint.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))

EXPORT void *pool_allocate(size_t bytes, int device, void *stream);
EXPORT void pool_free(void *address, size_t bytes, int device, void *stream);
EXPORT void pool_sleep(void);
EXPORT void pool_wake(void);

static struct segment {
    CUdeviceptr address;
    size_t bytes;
    int device;
} segments[16];
static size_t n_segments;

static void map(const struct segment *segment)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = segment->device}};
    CUmemGenericAllocationHandle handle;

    if (cuMemCreate(&handle, segment->bytes, &properties, 0) ||
        cuMemMap(segment->address, segment->bytes, 0, handle, 0) || cuMemRelease(handle))
        abort();
}

void *pool_allocate(size_t bytes, int device, void *stream)
{
    struct segment *segment = &segments[n_segments++];

    (void)stream;
    *segment = (struct segment){.bytes = bytes, .device = device};
    if (cuMemAddressReserve(&segment->address, bytes, 0, 0, 0))
        abort();
    map(segment);
    return (void *)(uintptr_t)segment->address; /* NOLINT(performance-no-int-to-ptr) */
}

void pool_free(void *address, size_t bytes, int device, void *stream)
{
    (void)device, (void)stream;
    cuMemUnmap((uintptr_t)address, bytes);
}

void pool_sleep(void)
{
    for (size_t i = 0; i < n_segments; i++)
        cuMemUnmap(segments[i].address, segments[i].bytes);
}

void pool_wake(void)
{
    for (size_t i = 0; i < n_segments; i++)
        map(&segments[i]);
}
