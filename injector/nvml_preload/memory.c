/* NVML's memory figures, as a job under a limit should see them. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/common.h"
#include "injector/nvml_preload/nvml_preload.h"
#include "injector/nvml_preload/view.h"

#define MAX_PROCESSES 512U

typedef struct gmd_nvml_device *device_t;
typedef int by_index_fn(unsigned index, device_t *out);
typedef int uuid_fn(device_t device, char *out, unsigned size_bytes);
typedef int processes_fn(device_t device, unsigned *n, struct gmd_nvml_process *out);

static int find_index(device_t device)
{
    by_index_fn *by_index = (by_index_fn *)gmd_preload_real("nvmlDeviceGetHandleByIndex_v2");
    device_t other;

    for (unsigned index = 0; by_index && by_index(index, &other) == GMD_NVML_SUCCESS; index++)
        if (other == device)
            return (int)index;
    return -1;
}

/* Without starting CUDA. Like GPUs have the same order in both; the daemon knows the ones in use.
 */
static int guess_ordinal(int index, const char *uuid)
{
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    if (!entry)
        return index;

    for (int ordinal = 0; *entry; ordinal++) {
        size_t length = strcspn(entry, ",");
        char *end;
        long number = strtol(entry, &end, 10);
        if (end > entry ? number == index : length > 0 && strncmp(entry, uuid, length) == 0)
            return ordinal;
        entry += length + (entry[length] == ',');
    }
    return -1;
}

static pid_t parent_of(pid_t pid)
{
    char text[512];
    snprintf(text, sizeof(text), "/proc/%d/stat", pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
    fclose(file);

    const char *rest = strrchr(text, ')');
    return rest && strlen(rest) > strlen(") S ") ? (pid_t)strtol(rest + strlen(") S "), NULL, 10)
                                                 : 0;
}

/* With no daemon each process has the limit to itself, so this finds the nearest that is listed. */
static uint64_t find_own_use(device_t device, uint64_t if_unknown_bytes)
{
    processes_fn *list =
        (processes_fn *)gmd_preload_real("nvmlDeviceGetComputeRunningProcesses_v2");
    if (!list)
        list = (processes_fn *)gmd_preload_real("nvmlDeviceGetComputeRunningProcesses_v3");
    struct gmd_nvml_process processes[MAX_PROCESSES];
    unsigned n = MAX_PROCESSES;

    if (!list || list(device, &n, processes) != GMD_NVML_SUCCESS)
        return if_unknown_bytes;
    for (pid_t pid = getpid(); pid > 0; pid = parent_of(pid))
        for (const struct gmd_nvml_process *listed = processes; listed < processes + n; listed++)
            if (listed->pid == (unsigned)pid && listed->used_bytes != GMD_NVML_NOT_AVAILABLE)
                return listed->used_bytes;
    return if_unknown_bytes;
}

/* Returns false, with nothing changed, if there is no limit. */
static bool narrow(device_t device, struct gmd_nvml_memory *memory)
{
    int saved_errno = errno;
    uuid_fn *get_uuid = (uuid_fn *)gmd_preload_real("nvmlDeviceGetUUID");
    char uuid[GMD_NVML_UUID_BYTES] = "";

    if (get_uuid)
        get_uuid(device, uuid, sizeof(uuid));
    int index = find_index(device);
    int ordinal = guess_ordinal(index, uuid);
    gmd_uuid_as_cuda(uuid);
    struct gmd_limit_view view = gmd_limit_view_take(uuid, ordinal, index);
    if (view.limit_bytes > 0) {
        uint64_t used_bytes = view.has_use ? view.used_bytes : find_own_use(device, memory->used);
        memory->total = GMD_MIN(memory->total, view.limit_bytes);
        memory->used = GMD_MIN(memory->total, used_bytes);
        memory->free = GMD_MIN(memory->free, memory->total - memory->used);
    }
    errno = saved_errno;
    return view.limit_bytes > 0;
}

int nvmlDeviceGetMemoryInfo(device_t device, struct gmd_nvml_memory *memory)
{
    __typeof__(nvmlDeviceGetMemoryInfo) *real = gmd_preload_real(__func__);
    int result = real ? real(device, memory) : GMD_NVML_ERROR_FUNCTION_NOT_FOUND;

    if (result == GMD_NVML_SUCCESS)
        narrow(device, memory);
    return result;
}

int nvmlDeviceGetMemoryInfo_v2(device_t device, struct gmd_nvml_memory_v2 *memory)
{
    __typeof__(nvmlDeviceGetMemoryInfo_v2) *real = gmd_preload_real(__func__);
    int result = real ? real(device, memory) : GMD_NVML_ERROR_FUNCTION_NOT_FOUND;
    if (result != GMD_NVML_SUCCESS)
        return result;

    struct gmd_nvml_memory seen = {memory->total, memory->free, memory->used};
    if (narrow(device, &seen))
        *memory = (struct gmd_nvml_memory_v2){
            .version = memory->version, .total = seen.total, .free = seen.free, .used = seen.used};
    return result;
}
