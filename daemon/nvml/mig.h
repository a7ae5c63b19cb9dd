/* Finds the MIG devices of a GPU. For the sampler's thread only. */
#ifndef GMD_DAEMON_NVML_MIG_H
#define GMD_DAEMON_NVML_MIG_H

#include <stdbool.h>
#include <stddef.h>

#include "common/nvml_abi.h"

#define GMD_MIG_DEVICES_MAX 16U /* Of one GPU. No card has more than 8. */

/* Any is NULL in a driver from before MIG. */
struct gmd_mig_functions {
    int (*get_mode)(struct gmd_nvml_device *, unsigned *, unsigned *);
    int (*get_max_count)(struct gmd_nvml_device *, unsigned *);
    int (*get_handle)(struct gmd_nvml_device *, unsigned, struct gmd_nvml_device **);
    int (*get_gpu_instance)(struct gmd_nvml_device *, unsigned *);
    int (*get_compute_instance)(struct gmd_nvml_device *, unsigned *);
};

struct gmd_mig_device {
    struct gmd_nvml_device *handle;
    unsigned index;
    unsigned gpu_instance;
    unsigned compute_instance;
};

bool gmd_mig_is_on(const struct gmd_mig_functions *call, struct gmd_nvml_device *gpu);

/* Returns how many there are. NVML reuses their handles, so ask again for each pass. */
size_t gmd_mig_find(const struct gmd_mig_functions *call, struct gmd_nvml_device *gpu,
                    struct gmd_mig_device out[static GMD_MIG_DEVICES_MAX]);

/* Keeps the processes that are not in another instance, and returns their number. */
size_t gmd_mig_keep_own(const struct gmd_mig_device *device, struct gmd_nvml_process *processes,
                        size_t n_processes);

#endif
