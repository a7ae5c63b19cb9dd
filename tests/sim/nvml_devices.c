#include "nvml_devices.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"

#define MIG_PLACES 7U

static struct nvmlDevice_st devices[SIM_GPUS_MAX];
static struct nvmlDevice_st split_card = {.gpu = SIM_GPUS_MAX, .is_split = true};
static unsigned n_whole;
static unsigned n_instances;

/* GMD_SIM_MIG has one digit for each MIG device: the id of its GPU instance. */
static void make_devices(void)
{
    const char *ids = getenv("GMD_SIM_MIG");

    n_instances = ids ? (unsigned)GMD_MIN(strlen(ids), (size_t)sim_n_gpus()) : 0;
    n_whole = (unsigned)sim_n_gpus() - n_instances;
    for (unsigned i = 0; i < n_whole + n_instances; i++) {
        devices[i].gpu = (int)i;
        if (!ids || i < n_whole)
            continue;
        devices[i].gpu_instance = (unsigned)(ids[i - n_whole] - '0');
        for (unsigned j = n_whole; j < i; j++)
            devices[i].compute_instance += devices[j].gpu_instance == devices[i].gpu_instance;
    }
}

unsigned sim_nvml_n_cards(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_devices);
    return n_whole + (n_instances > 0);
}

nvmlDevice_t sim_nvml_card(unsigned index)
{
    unsigned place = (index + sim_nvml_n_cards() - 1) % sim_nvml_n_cards();
    return place < n_whole ? &devices[place] : &split_card;
}

uint64_t sim_nvml_used_bytes(nvmlDevice_t device)
{
    uint64_t bytes = device->gpu_instance ? 0 : sim_node_used_bytes(device->gpu);

    for (unsigned i = n_whole; i < n_whole + n_instances; i++)
        if (devices[i].gpu_instance == device->gpu_instance)
            bytes += sim_node_used_bytes(devices[i].gpu);
    return bytes;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current,
                                             unsigned *pending)
{
    nvmlReturn_t result = sim_nvml_check(device && !device->gpu_instance && current && pending);
    if (result == NVML_SUCCESS)
        *current = *pending = device->is_split ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
    return result;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *out)
{
    nvmlReturn_t result = sim_nvml_check(device && out);
    if (result == NVML_SUCCESS)
        *out = device->is_split ? MIG_PLACES : 0;
    return result;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                            nvmlDevice_t *out)
{
    nvmlReturn_t result = sim_nvml_check(device && device->is_split && index < MIG_PLACES && out);
    if (result != NVML_SUCCESS)
        return result;
    if (index >= n_instances || (index == 0 && sim_fault("mig-destroyed")))
        return NVML_ERROR_NOT_FOUND;
    *out = &devices[n_whole + index];
    return NVML_SUCCESS;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *out)
{
    nvmlReturn_t result = sim_nvml_check(device && device->gpu_instance && out);
    if (result == NVML_SUCCESS)
        *out = device->gpu_instance;
    return result;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *out)
{
    nvmlReturn_t result = sim_nvml_check(device && device->gpu_instance && out);
    if (result == NVML_SUCCESS)
        *out = device->compute_instance;
    return result;
}
