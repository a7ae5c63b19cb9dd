#include "injector/driver.h"

#include <dlfcn.h>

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
