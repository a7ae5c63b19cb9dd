/* The NVML calls that this library replaces, and the way to the real ones. */
#ifndef GMD_PRELOAD_NVML_H
#define GMD_PRELOAD_NVML_H

#include "common/nvml_abi.h"

#pragma GCC visibility push(default)
int nvmlDeviceGetMemoryInfo(struct gmd_nvml_device *device, struct gmd_nvml_memory *memory);
int nvmlDeviceGetMemoryInfo_v2(struct gmd_nvml_device *device, struct gmd_nvml_memory_v2 *memory);
#pragma GCC visibility pop

/* A function of the NVML that the program has loaded, or NULL. */
void *gmd_preload_real(const char *name);

#endif
