/*
 * This folder is libgpumem-nvml.so, which shows a memory limit in NVML. It runs on the thread that
 * calls NVML. Here are the calls that it replaces, and the way to the real ones.
 */
#ifndef GMD_INJECTOR_NVML_PRELOAD_NVML_PRELOAD_H
#define GMD_INJECTOR_NVML_PRELOAD_NVML_PRELOAD_H

#include "common/nvml_abi.h"

#pragma GCC visibility push(default)
int nvmlDeviceGetMemoryInfo(struct gmd_nvml_device *device, struct gmd_nvml_memory *memory);
int nvmlDeviceGetMemoryInfo_v2(struct gmd_nvml_device *device, struct gmd_nvml_memory_v2 *memory);
#pragma GCC visibility pop

typedef void *gmd_dlsym_fn(void *handle, const char *name);
gmd_dlsym_fn *gmd_preload_dlsym(void);

/* A function of the NVML that the program has loaded, or NULL. */
void *gmd_preload_real(const char *name);

#endif
