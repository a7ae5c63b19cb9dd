#include "daemon/nvml/mig.h"

#include "common/common.h"

bool gmd_mig_is_on(const struct gmd_mig_functions *call, struct gmd_nvml_device *gpu)
{
    unsigned current;
    unsigned pending;

    return call->get_mode && call->get_max_count && call->get_handle && call->get_gpu_instance &&
           call->get_compute_instance &&
           call->get_mode(gpu, &current, &pending) == GMD_NVML_SUCCESS &&
           current == GMD_NVML_MIG_ENABLED;
}

size_t gmd_mig_find(const struct gmd_mig_functions *call, struct gmd_nvml_device *gpu,
                    struct gmd_mig_device out[static GMD_MIG_DEVICES_MAX])
{
    unsigned n_places;
    size_t n = 0;

    if (call->get_max_count(gpu, &n_places) != GMD_NVML_SUCCESS)
        return 0;
    /* A place may be empty, with devices after it. */
    for (unsigned i = 0; i < GMD_MIN(n_places, GMD_MIG_DEVICES_MAX); i++) {
        struct gmd_mig_device *device = &out[n];
        device->index = i;
        n += call->get_handle(gpu, i, &device->handle) == GMD_NVML_SUCCESS &&
             call->get_gpu_instance(device->handle, &device->gpu_instance) == GMD_NVML_SUCCESS &&
             call->get_compute_instance(device->handle, &device->compute_instance) ==
                 GMD_NVML_SUCCESS;
    }
    return n;
}

static bool may_be(unsigned id, unsigned own_id)
{
    return id == own_id || id == GMD_NVML_NO_INSTANCE;
}

size_t gmd_mig_keep_own(const struct gmd_mig_device *device, struct gmd_nvml_process *processes,
                        size_t n_processes)
{
    size_t n_kept = 0;

    for (size_t i = 0; i < n_processes; i++)
        if (may_be(processes[i].gpu_instance, device->gpu_instance) &&
            may_be(processes[i].compute_instance, device->compute_instance))
            processes[n_kept++] = processes[i];
    return n_kept;
}
