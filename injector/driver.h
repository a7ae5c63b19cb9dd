/* The driver's functions that the injector calls itself, found at run time. */
#ifndef GMD_DRIVER_H
#define GMD_DRIVER_H

#include <cuda.h>
#include <stdbool.h>

/* cuda.h renames some of these to their _v2 forms, and the look-up follows it. */
#define GMD_DRIVER_FUNCTIONS(X)                                                                    \
    X(cuDriverGetVersion)                                                                          \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetMemPool)                                                                          \
    X(cuDeviceGetGraphMemAttribute)                                                                \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxGetState)                                                                  \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetApiVersion)                                                                          \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxGetLimit)                                                                               \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamIsCapturing)                                                                         \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuMemPoolGetAttribute)                                                                       \
    X(cuMemPoolTrimTo)                                                                             \
    X(cuMemCreate)                                                                                 \
    X(cuMemRelease)                                                                                \
    X(cuPointerGetAttribute)                                                                       \
    X(cuMemGetAddressRange)                                                                        \
    X(cuMemGetAllocationPropertiesFromHandle)                                                      \
    X(cuMemGetInfo)                                                                                \
    X(cuFuncGetAttribute)                                                                          \
    X(cuKernelGetAttribute)                                                                        \
    X(cuGraphGetNodes)                                                                             \
    X(cuGraphNodeGetType)                                                                          \
    X(cuGraphChildGraphNodeGetGraph)                                                               \
    X(cuEventCreate)                                                                               \
    X(cuEventRecord)                                                                               \
    X(cuEventQuery)

#if CUDA_VERSION >= 13000
/* CUDA 13 declares it only through a macro named cuDeviceGetUuid. */
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev);
#endif

#define GMD_FUNCTION_POINTER(name) __typeof__(name) *(name);
#define GMD_SYMBOL_NAME(name) #name

struct gmd_driver {
    void *library;
    GMD_DRIVER_FUNCTIONS(GMD_FUNCTION_POINTER)
    CUresult (*event_elapsed_time)(float *out_ms, CUevent start, CUevent end);
    /* NULL where the driver is older than they are. */
    CUresult (*cuFuncGetName)(const char **out, CUfunction function);
    CUresult (*cuKernelGetName)(const char **out, CUkernel kernel);
    CUresult (*cuLibraryGetKernelCount)(unsigned *out, CUlibrary library);
    CUresult (*cuCtxFromGreenCtx)(CUcontext *out, void *green);
};

extern struct gmd_driver gmd_driver;

/* Returns NULL, or the name of what is missing. */
const char *gmd_driver_init(void);

/*
 * Around our own queries, which in any other capture mode would invalidate a graph capture, on
 * whichever thread. If the first returns false, none may be made.
 */
bool gmd_driver_relax(CUstreamCaptureMode *out_previous);
void gmd_driver_unrelax(CUstreamCaptureMode previous);

#endif
