#include "cuda/cuda.h"

#include <dlfcn.h>
#include <stdatomic.h>

/* CUmemLocationType by number, as older headers lack most of its names. */
enum {
    LOCATION_DEVICE = 1,
    LOCATION_FIRST_HOST = 2,
    LOCATION_LAST_HOST = 4,
    LOCATION_LOCALITY_DOMAIN = 6, /* Part of a GPU, whose ordinal is the low byte of the id. */
};

struct gmd_driver gmd_driver;

const char *gmd_driver_init(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
    if (!library)
        return "libcuda.so.1";

#define FIND(name)                                                                                 \
    gmd_driver.name = dlsym(library, GMD_SYMBOL_NAME(name));                                       \
    if (!gmd_driver.name)                                                                          \
        return GMD_SYMBOL_NAME(name);
    GMD_DRIVER_FUNCTIONS(FIND)

    /* CUDA 13's cuda.h renames it to a form that older drivers lack. */
    gmd_driver.event_elapsed_time = dlsym(library, "cuEventElapsedTime");
    if (!gmd_driver.event_elapsed_time)
        return "cuEventElapsedTime";
    gmd_driver.cuFuncGetName = dlsym(library, "cuFuncGetName");
    gmd_driver.cuKernelGetName = dlsym(library, "cuKernelGetName");
    gmd_driver.cuLibraryGetKernelCount = dlsym(library, "cuLibraryGetKernelCount");
    gmd_driver.cuCtxFromGreenCtx = dlsym(library, "cuCtxFromGreenCtx");
    gmd_driver.library = library;
    return NULL;
}

bool gmd_driver_relax(CUstreamCaptureMode *out_previous)
{
    *out_previous = CU_STREAM_CAPTURE_MODE_RELAXED;
    return gmd_driver.cuThreadExchangeStreamCaptureMode(out_previous) == CUDA_SUCCESS;
}

void gmd_driver_unrelax(CUstreamCaptureMode previous)
{
    gmd_driver.cuThreadExchangeStreamCaptureMode(&previous);
}

bool gmd_capture_has_ended(CUresult result)
{
    return result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
           result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

bool gmd_capture_count_end(_Atomic uint64_t *n_captures)
{
    uint64_t n = *n_captures;
    while (n > 0 && !atomic_compare_exchange_weak(n_captures, &n, n - 1))
        continue;
    return n > 0;
}

int gmd_location_device(CUmemLocation location)
{
    int type = (int)location.type;
    if (type >= LOCATION_FIRST_HOST && type <= LOCATION_LAST_HOST)
        return GMD_NO_DEVICE;
    if (type == LOCATION_LOCALITY_DOMAIN)
        return location.id & 0xff;
    return type == LOCATION_DEVICE && location.id >= 0 ? location.id : GMD_UNKNOWN_DEVICE;
}
