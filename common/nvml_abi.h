/*
 * The few parts of NVML's binary interface that the daemon uses, so that it builds without nvml.h.
 * tests/daemon/test_nvml_abi.c compares them with NVIDIA's header.
 */
#ifndef GMD_NVML_ABI_H
#define GMD_NVML_ABI_H

#include <string.h>

enum {
    GMD_NVML_SUCCESS = 0,
    GMD_NVML_ERROR_NOT_SUPPORTED = 3,
    GMD_NVML_ERROR_NO_PERMISSION = 4,
    GMD_NVML_ERROR_INSUFFICIENT_SIZE = 7,
    GMD_NVML_ERROR_FUNCTION_NOT_FOUND = 13,
};

#define GMD_NVML_NOT_AVAILABLE (~0ULL)
#define GMD_NVML_MIG_ENABLED 1U
#define GMD_NVML_NO_INSTANCE (~0U)
#define GMD_NVML_UUID_BYTES 96
#define GMD_NVML_NAME_BYTES 96

struct gmd_nvml_device;

struct gmd_nvml_memory {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used; /* With what the driver reserves. */
};

struct gmd_nvml_memory_v2 {
    unsigned version;
    unsigned long long total;
    unsigned long long reserved;
    unsigned long long free;
    unsigned long long used;
};

#define GMD_NVML_MEMORY_V2 ((unsigned)sizeof(struct gmd_nvml_memory_v2) | 2U << 24)

struct gmd_nvml_utilization {
    unsigned gpu;
    unsigned memory;
};

/*
 * Of the _v2 and _v3 process lists. Drivers 535.43 to 535.86 write longer records for _v3, and
 * would overrun a buffer of these: call _v3 only where there is no _v2.
 */
struct gmd_nvml_process {
    unsigned pid;
    unsigned long long used_bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
};

/* CUDA gives a MIG device's UUID as bytes alone, so the injector spells it as a GPU's. */
static inline void gmd_uuid_as_cuda(char *uuid)
{
    static const char gpu[] = {'G', 'P', 'U'};
    if (strncmp(uuid, "MIG-", strlen("MIG-")) == 0)
        memcpy(uuid, gpu, sizeof(gpu));
}

#endif
