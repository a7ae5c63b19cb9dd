/*
 * nvml_reader UUID: prints that GPU's total, used and free bytes three times: through the linker,
 * and from both versions of the call through dlopen and dlsym, as nvidia-smi reads them.
 */
#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>
#include <string.h>

static nvmlDevice_t find(const char *wanted)
{
    nvmlDevice_t device;
    char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];

    for (unsigned i = 0; nvmlDeviceGetHandleByIndex_v2(i, &device) == NVML_SUCCESS; i++)
        if (nvmlDeviceGetUUID(device, uuid, sizeof(uuid)) == NVML_SUCCESS && !strcmp(uuid, wanted))
            return device;
    return NULL;
}

int main(int argc, char **argv)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (argc != 2 || !library || nvmlInit_v2() != NVML_SUCCESS)
        return 2;

    /* What comes after this program is the preload, unless dlsym takes that for its caller. */
    if (dlsym(RTLD_NEXT, "dlsym") != dlsym(RTLD_DEFAULT, "dlsym") || dlsym(library, "nvmlNone") ||
        !dlerror())
        return 3;

    __typeof__(nvmlDeviceGetMemoryInfo) *read_v1 = dlsym(library, "nvmlDeviceGetMemoryInfo");
    __typeof__(nvmlDeviceGetMemoryInfo_v2) *read_v2 = dlsym(library, "nvmlDeviceGetMemoryInfo_v2");
    nvmlDevice_t device = find(argv[1]);
    nvmlMemory_t linked, v1;
    nvmlMemory_v2_t v2 = {.version = nvmlMemory_v2};
    if (nvmlDeviceGetMemoryInfo(device, &linked) || read_v1(device, &v1) || read_v2(device, &v2))
        return 4;
    if (read_v1(device, NULL) != NVML_ERROR_INVALID_ARGUMENT)
        return 5;

    printf("%llu %llu %llu\n", linked.total, linked.used, linked.free);
    printf("%llu %llu %llu\n", v1.total, v1.used, v1.free);
    printf("%llu %llu %llu\n", v2.total, v2.used, v2.free);
    return 0;
}
