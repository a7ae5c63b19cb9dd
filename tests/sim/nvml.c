/* The simulated NVML. It numbers the GPUs in an order of its own: the last on the bus is first. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <fcntl.h>
#include <nvml.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/units.h"
#include "node.h"
#include "nvml_devices.h"
#include "settings.h"

#define RESERVED_BYTES (480 * GMD_MIB) /* The driver's own, which no process holds. */

static atomic_int n_users;
static atomic_int control_fd = -1; /* Open while there are users, as /dev/nvidiactl is. */

bool sim_nvml_is_ready(void)
{
    sim_fault_hang("nvml-hang");
    return n_users != 0;
}

static bool is_lost(nvmlDevice_t device)
{
    return device->gpu == 0 && sim_fault("nvml-gpu-lost");
}

static nvmlReturn_t check_device(nvmlDevice_t device, bool arguments_are_valid)
{
    nvmlReturn_t result = sim_nvml_check(device && arguments_are_valid);
    return result == NVML_SUCCESS && is_lost(device) ? NVML_ERROR_GPU_IS_LOST : result;
}

static nvmlReturn_t copy_text(char *out, unsigned size_bytes, const char *text)
{
    if (strlen(text) >= size_bytes)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    snprintf(out, size_bytes, "%s", text);
    return NVML_SUCCESS;
}

SIM_EXPORT nvmlReturn_t nvmlInit_v2(void)
{
    sim_fault_hang("nvml-hang");
    if (sim_fault("nvml-unavailable"))
        return NVML_ERROR_DRIVER_NOT_LOADED;
    char path[PATH_MAX];
    if (n_users++ == 0 && sim_shared_path(path, "nvidiactl"))
        control_fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
    return NVML_SUCCESS;
}

SIM_EXPORT nvmlReturn_t nvmlShutdown(void)
{
    nvmlReturn_t result = sim_nvml_check(true);
    if (result == NVML_SUCCESS && --n_users == 0 && control_fd >= 0)
        close(atomic_exchange(&control_fd, -1));
    return result;
}

SIM_EXPORT const char *nvmlErrorString(nvmlReturn_t result)
{
    switch (result) {
    case NVML_SUCCESS:
        return "Success";
    case NVML_ERROR_UNINITIALIZED:
        return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT:
        return "Invalid Argument";
    case NVML_ERROR_INSUFFICIENT_SIZE:
        return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED:
        return "Driver Not Loaded";
    case NVML_ERROR_NOT_SUPPORTED:
        return "Not Supported";
    case NVML_ERROR_GPU_IS_LOST:
        return "GPU is lost";
    default:
        return "Unknown Error";
    }
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out)
{
    nvmlReturn_t result = sim_nvml_check(out);
    if (result == NVML_SUCCESS)
        *out = sim_nvml_n_cards() - sim_fault("nvml-gpu-vanished");
    return result;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out)
{
    index += index >= 1 && sim_fault("nvml-gpu-vanished");
    nvmlReturn_t result = sim_nvml_check(out && index < sim_nvml_n_cards());
    if (result == NVML_SUCCESS && is_lost(sim_nvml_card(index)))
        return NVML_ERROR_UNKNOWN;
    if (result == NVML_SUCCESS)
        *out = sim_nvml_card(index);
    return result;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *out, unsigned size_bytes)
{
    nvmlReturn_t result = check_device(device, out);
    if (result != NVML_SUCCESS)
        return result;
    char uuid[SIM_UUID_TEXT_BYTES];
    sim_gpu_uuid_text(device->gpu, uuid);
    for (size_t i = 0; device->gpu_instance && i < strlen("MIG"); i++)
        uuid[i] = "MIG"[i];
    return copy_text(out, size_bytes, uuid);
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *out, unsigned size_bytes)
{
    nvmlReturn_t result = check_device(device, out);
    return result == NVML_SUCCESS ? copy_text(out, size_bytes, SIM_GPU_NAME) : result;
}

/* This older call counts the reserved memory as used; the _v2 one does not. */
SIM_EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out)
{
    nvmlReturn_t result = check_device(device, out);
    if (result != NVML_SUCCESS)
        return result;
    if (device->is_split)
        return NVML_ERROR_NO_PERMISSION;
    if (sim_fault("nvml-no-memory"))
        return NVML_ERROR_NOT_SUPPORTED;
    out->total = RESERVED_BYTES + sim_gpu_total_bytes();
    out->used = RESERVED_BYTES + sim_nvml_used_bytes(device);
    out->free = out->total > out->used ? out->total - out->used : 0;
    return NVML_SUCCESS;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out)
{
    if (out && out->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlMemory_t memory;
    nvmlReturn_t result = nvmlDeviceGetMemoryInfo(device, out ? &memory : NULL);
    if (result == NVML_SUCCESS && sim_fault("nvml-memory-v2-fails"))
        return NVML_ERROR_UNKNOWN;
    if (result == NVML_SUCCESS)
        *out = (nvmlMemory_v2_t){.version = nvmlMemory_v2,
                                 .total = memory.total,
                                 .reserved = RESERVED_BYTES,
                                 .free = memory.free,
                                 .used = memory.used - RESERVED_BYTES};
    return result;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out)
{
    nvmlReturn_t result = check_device(device, out);
    if (result != NVML_SUCCESS)
        return result;
    if (device->is_split || device->gpu_instance)
        return NVML_ERROR_NOT_SUPPORTED;
    struct sim_holder holders[SIM_PROCESSES_MAX];
    *out = (nvmlUtilization_t){0};
    for (size_t i = sim_node_holders(device->gpu, holders); i > 0; i--) {
        if (holders[i - 1].last_work_ns + GMD_SECOND > gmd_now_ns())
            out->gpu = 100;
    }
    return NVML_SUCCESS;
}

static nvmlReturn_t list_holders(nvmlDevice_t device, unsigned *n_infos, nvmlProcessInfo_t *infos)
{
    nvmlReturn_t result = check_device(device, n_infos && (infos || *n_infos == 0));
    if (result != NVML_SUCCESS)
        return result;
    if (device->is_split)
        return NVML_ERROR_NO_PERMISSION;

    struct sim_holder holders[SIM_PROCESSES_MAX];
    size_t n_holders = sim_node_holders(device->gpu, holders);
    bool hidden = sim_fault("nvml-no-process-memory");
    unsigned n_listed = 0;
    for (size_t i = 0; i < n_holders; i++) {
        if (!holders[i].has_context || !holders[i].pid || n_listed++ >= *n_infos)
            continue;
        infos[n_listed - 1] = (nvmlProcessInfo_t){
            .pid = holders[i].pid,
            .usedGpuMemory = hidden ? (uint64_t)NVML_VALUE_NOT_AVAILABLE : holders[i].bytes,
            .gpuInstanceId = device->gpu_instance ? device->gpu_instance : UINT32_MAX,
            .computeInstanceId = device->gpu_instance ? device->compute_instance : UINT32_MAX};
    }
    result = n_listed > *n_infos ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
    *n_infos = n_listed;
    return result;
}

static nvmlReturn_t list_nobody(nvmlDevice_t device, unsigned *n_infos)
{
    nvmlReturn_t result = check_device(device, n_infos);
    if (result == NVML_SUCCESS)
        *n_infos = 0;
    return result;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device,
                                                                unsigned *n_infos,
                                                                nvmlProcessInfo_t *infos)
{
    nvmlReturn_t result =
        sim_fault("mps") ? list_nobody(device, n_infos) : list_holders(device, n_infos, infos);
    sim_fault_hang("nvml-answer-hang");
    if (sim_fault("nvml-slow"))
        poll(NULL, 0, 10);
    return result;
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v2(nvmlDevice_t device,
                                                                 unsigned *n_infos,
                                                                 nvmlProcessInfo_t *infos)
{
    (void)infos;
    return list_nobody(device, n_infos);
}

SIM_EXPORT nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v2(nvmlDevice_t device,
                                                                   unsigned *n_infos,
                                                                   nvmlProcessInfo_t *infos)
{
    bool has_clients = sim_fault("mps") || sim_fault("mps-in-both-lists");
    return has_clients ? list_holders(device, n_infos, infos) : list_nobody(device, n_infos);
}

/* Drivers 535.43 to 535.86 have one more field in each record of the _v3 lists. */
static nvmlReturn_t widen(nvmlReturn_t result, const unsigned *n_infos, nvmlProcessInfo_t *infos)
{
    struct wide_info {
        nvmlProcessInfo_t info;
        unsigned long long protected_bytes;
    };

    if (result != NVML_SUCCESS || !sim_fault("nvml-wide-records"))
        return result;
    for (size_t i = *n_infos; i-- > 0;) {
        struct wide_info wide = {.info = infos[i]};
        memcpy((char *)infos + i * sizeof(wide), &wide, sizeof(wide));
    }
    return result;
}

#define LIST_V3(name)                                                                              \
    SIM_EXPORT nvmlReturn_t name##_v3(nvmlDevice_t device, unsigned *n_infos,                      \
                                      nvmlProcessInfo_t *infos)                                    \
    {                                                                                              \
        return widen(name##_v2(device, n_infos, infos), n_infos, infos);                           \
    }

LIST_V3(nvmlDeviceGetComputeRunningProcesses)
LIST_V3(nvmlDeviceGetGraphicsRunningProcesses)
LIST_V3(nvmlDeviceGetMPSComputeRunningProcesses)
