#include "daemon/nvml/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/common.h"
#include "daemon/nvml/gpu_errors.h"
#include "daemon/nvml/holders.h"
#include "daemon/nvml/known_gpus.h"
#include "daemon/nvml/mig.h"
#include "proto/proto.h"

#define LIBRARY_NAME "libnvidia-ml.so.1"
#define N_LISTS 3
#define MPS_LIST 2
#define LIST_MAX_PROCESSES 65536U

struct functions {
    int (*init)(void);
    int (*shutdown)(void);
    const char *(*error_string)(int);
    int (*get_count)(unsigned *);
    int (*get_handle)(unsigned, struct gmd_nvml_device **);
    int (*get_uuid)(struct gmd_nvml_device *, char *, unsigned);
    int (*get_name)(struct gmd_nvml_device *, char *, unsigned);
    int (*get_memory)(struct gmd_nvml_device *, struct gmd_nvml_memory *);
    int (*get_memory_v2)(struct gmd_nvml_device *, struct gmd_nvml_memory_v2 *);
    int (*get_utilization)(struct gmd_nvml_device *, struct gmd_nvml_utilization *);
    int (*get_processes[N_LISTS])(struct gmd_nvml_device *, unsigned *, struct gmd_nvml_process *);
    struct gmd_mig_functions mig;
};

#define FUNCTION(field) offsetof(struct functions, field)

/* Of several rows for one field, the first that the library has wins. */
static const struct {
    const char *name;
    size_t offset;
    bool is_required;
} symbols[] = {
    {"nvmlInit_v2", FUNCTION(init), true},
    {"nvmlShutdown", FUNCTION(shutdown), true},
    {"nvmlErrorString", FUNCTION(error_string), true},
    {"nvmlDeviceGetCount_v2", FUNCTION(get_count), true},
    {"nvmlDeviceGetHandleByIndex_v2", FUNCTION(get_handle), true},
    {"nvmlDeviceGetUUID", FUNCTION(get_uuid), true},
    {"nvmlDeviceGetName", FUNCTION(get_name), true},
    {"nvmlDeviceGetMemoryInfo", FUNCTION(get_memory), false},
    {"nvmlDeviceGetMemoryInfo_v2", FUNCTION(get_memory_v2), false},
    {"nvmlDeviceGetUtilizationRates", FUNCTION(get_utilization), false},
    {"nvmlDeviceGetComputeRunningProcesses_v2", FUNCTION(get_processes[0]), false},
    {"nvmlDeviceGetComputeRunningProcesses_v3", FUNCTION(get_processes[0]), true},
    {"nvmlDeviceGetGraphicsRunningProcesses_v2", FUNCTION(get_processes[1]), false},
    {"nvmlDeviceGetGraphicsRunningProcesses_v3", FUNCTION(get_processes[1]), false},
    {"nvmlDeviceGetMPSComputeRunningProcesses_v2", FUNCTION(get_processes[2]), false},
    {"nvmlDeviceGetMPSComputeRunningProcesses_v3", FUNCTION(get_processes[2]), false},
    {"nvmlDeviceGetMigMode", FUNCTION(mig.get_mode), false},
    {"nvmlDeviceGetMaxMigDeviceCount", FUNCTION(mig.get_max_count), false},
    {"nvmlDeviceGetMigDeviceHandleByIndex", FUNCTION(mig.get_handle), false},
    {"nvmlDeviceGetGpuInstanceId", FUNCTION(mig.get_gpu_instance), false},
    {"nvmlDeviceGetComputeInstanceId", FUNCTION(mig.get_compute_instance), false},
};

struct device {
    struct gmd_nvml_device *handle; /* NULL until it has answered. */
    char uuid[GMD_NVML_UUID_BYTES];
    char name[GMD_NVML_NAME_BYTES];
    int open_result;        /* NVML's, while there is no handle. */
    int64_t reserved_bytes; /* By the driver for itself; -1 until NVML has said. */
    int utilization_percent;
    bool is_split; /* MIG is on. */
    struct gmd_mig_device instances[GMD_MIG_DEVICES_MAX];
    size_t n_instances;
};

struct gmd_nvml {
    void *library; /* Not NULL while NVML is initialised. */
    struct functions call;
    struct device *devices;
    unsigned n_devices;
    struct gmd_known_gpus known;        /* Kept while the library is closed. */
    struct gmd_nvml_process *processes; /* The lists of the GPU being read. */
    size_t n_processes;
    size_t processes_capacity;
    struct gmd_error error;
};

static struct gmd_pass *new_pass(size_t max_gpus)
{
    struct gmd_pass *pass =
        calloc(1, sizeof(*pass) + max_gpus * (sizeof(pass->gpus[0]) + sizeof(Gmd__GpuReading *)));
    if (!pass)
        return NULL;
    gmd__reading__init(&pass->reading);
    pass->reading.error = pass->error.message;
    pass->reading.gpus = (Gmd__GpuReading **)(pass->gpus + max_gpus);
    pass->reading.started_ns = pass->reading.finished_ns = gmd_now_ns();
    return pass;
}

struct gmd_pass *gmd_pass_new_failed(const char *message)
{
    struct gmd_pass *pass = new_pass(0);
    if (pass)
        gmd_error_set(&pass->error, "%s", message);
    return pass;
}

void gmd_pass_free(struct gmd_pass *pass)
{
    for (size_t i = 0; pass && i < pass->reading.n_gpus; i++) {
        Gmd__GpuReading *gpu = pass->reading.gpus[i];
        for (size_t j = 0; j < gpu->n_holders; j++) {
            if (gpu->holders[j]->command != protobuf_c_empty_string)
                free(gpu->holders[j]->command);
        }
        free(gpu->holders);
    }
    if (pass)
        gmd_gpu_errors_deinit(&pass->reading);
    free(pass);
}

static bool find_functions(struct gmd_nvml *nvml, void *library)
{
    nvml->call = (struct functions){0};
    for (size_t i = 0; i < GMD_COUNT(symbols); i++) {
        void *function;
        char *field = (char *)&nvml->call + symbols[i].offset;
        memcpy(&function, field, sizeof(function));
        if (!function)
            function = dlsym(library, symbols[i].name);
        if (!function && symbols[i].is_required) {
            gmd_error_set(&nvml->error, "the driver is too old: NVML lacks %s", symbols[i].name);
            return false;
        }
        memcpy(field, &function, sizeof(function));
    }
    return true;
}

static bool succeeded(struct gmd_nvml *nvml, int result, const char *action)
{
    if (result != GMD_NVML_SUCCESS)
        gmd_error_set(&nvml->error, "NVML cannot %s: %s", action, nvml->call.error_string(result));
    return result == GMD_NVML_SUCCESS;
}

static bool open_library(struct gmd_nvml *nvml)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        gmd_error_set(&nvml->error, "cannot load NVML: %s", dlerror());
        return false;
    }
    if (!find_functions(nvml, library) || !succeeded(nvml, nvml->call.init(), "start")) {
        /* The next try may find the library of a driver that was installed meanwhile. */
        dlclose(library);
        return false;
    }
    nvml->library = library;
    return true;
}

static void close_library(struct gmd_nvml *nvml)
{
    if (nvml->library) {
        nvml->call.shutdown();
        dlclose(nvml->library);
    }
    free(nvml->devices);
    nvml->library = NULL;
    nvml->devices = NULL;
    nvml->n_devices = 0;
}

/* Returns NVML's result. */
static int name_device(const struct gmd_nvml *nvml, struct device *device)
{
    int result = nvml->call.get_uuid(device->handle, device->uuid, sizeof(device->uuid) - 1);
    if (result != GMD_NVML_SUCCESS)
        return result;
    if (nvml->call.get_name(device->handle, device->name, sizeof(device->name) - 1) !=
        GMD_NVML_SUCCESS)
        device->name[0] = '\0';
    return GMD_NVML_SUCCESS;
}

static void find_device(struct gmd_nvml *nvml, unsigned index)
{
    struct device device = {.reserved_bytes = -1, .utilization_percent = -1};
    int result = nvml->call.get_handle(index, &device.handle);
    if (result == GMD_NVML_SUCCESS)
        result = name_device(nvml, &device);
    nvml->devices[index] =
        result == GMD_NVML_SUCCESS ? device : (struct device){.open_result = result};
}

static bool find_devices(struct gmd_nvml *nvml)
{
    unsigned n_devices = 0;
    if (!succeeded(nvml, nvml->call.get_count(&n_devices), "count the GPUs"))
        return false;

    n_devices = GMD_MIN(n_devices, GMD_GPUS_MAX);
    if (n_devices != nvml->n_devices) {
        free(nvml->devices);
        nvml->devices = calloc(n_devices + 1, sizeof(*nvml->devices));
        nvml->n_devices = nvml->devices ? n_devices : 0;
    }
    /* A GPU that a control group hides from us is counted, but has no handle. */
    for (unsigned i = 0; i < nvml->n_devices; i++) {
        if (!nvml->devices[i].handle)
            find_device(nvml, i);
    }
    return true;
}

/* Returns NVML's result for the figures that stay unknown. */
static int read_memory(const struct gmd_nvml *nvml, struct device *device, Gmd__GpuReading *gpu)
{
    /* nvidia-smi shows the second version's figures. */
    struct gmd_nvml_memory_v2 v2 = {.version = GMD_NVML_MEMORY_V2};
    int result = nvml->call.get_memory_v2 ? nvml->call.get_memory_v2(device->handle, &v2)
                                          : GMD_NVML_ERROR_FUNCTION_NOT_FOUND;
    struct gmd_nvml_memory memory = {.total = v2.total, .free = v2.free, .used = v2.used};

    gpu->total_bytes = gpu->used_bytes = gpu->free_bytes = -1;
    if (result == GMD_NVML_SUCCESS) {
        device->reserved_bytes = gmd_nvml_bytes(v2.reserved);
        gpu->used_bytes = gmd_nvml_bytes(memory.used);
    } else {
        int old_result =
            nvml->call.get_memory ? nvml->call.get_memory(device->handle, &memory) : result;
        if (old_result != GMD_NVML_SUCCESS)
            return old_result;
        /* The first version counts the driver's reserve as used. */
        if (device->reserved_bytes >= 0 && gmd_nvml_bytes(memory.used) >= device->reserved_bytes)
            gpu->used_bytes = gmd_nvml_bytes(memory.used) - device->reserved_bytes;
    }
    gpu->total_bytes = gmd_nvml_bytes(memory.total);
    gpu->free_bytes = gmd_nvml_bytes(memory.free);
    return gpu->used_bytes >= 0 ? GMD_NVML_SUCCESS : result;
}

static int read_utilization(const struct gmd_nvml *nvml, const struct device *device)
{
    struct gmd_nvml_utilization rates;
    bool is_known = nvml->call.get_utilization &&
                    nvml->call.get_utilization(device->handle, &rates) == GMD_NVML_SUCCESS;
    return is_known && rates.gpu <= 100 ? (int)rates.gpu : -1;
}

/* Appends one list to nvml->processes, and returns NVML's result. */
static int read_list(struct gmd_nvml *nvml, const struct device *device, size_t list)
{
    if (!nvml->call.get_processes[list])
        return GMD_NVML_ERROR_FUNCTION_NOT_FOUND;

    size_t room = GMD_MAX(nvml->processes_capacity - nvml->n_processes, 64);
    while (room <= LIST_MAX_PROCESSES &&
           gmd_array_reserve(&nvml->processes, &nvml->processes_capacity, nvml->n_processes + room,
                             sizeof(*nvml->processes)) == 0) {
        unsigned n = (unsigned)room;
        int result =
            nvml->call.get_processes[list](device->handle, &n, nvml->processes + nvml->n_processes);
        if (result == GMD_NVML_SUCCESS)
            nvml->n_processes += GMD_MIN(n, room);
        if (result != GMD_NVML_ERROR_INSUFFICIENT_SIZE)
            return result;
        room = GMD_MAX(n, room) + room;
    }
    return GMD_NVML_ERROR_INSUFFICIENT_SIZE;
}

/* Returns NVML's result. instance is NULL for a whole GPU. */
static int read_holders(struct gmd_nvml *nvml, const struct device *device,
                        const struct gmd_mig_device *instance, Gmd__GpuReading *gpu)
{
    size_t n_plain = 0;

    nvml->n_processes = 0;
    for (size_t list = 0; list < N_LISTS; list++) {
        int result = read_list(nvml, device, list);
        bool has_no_such_list = list > 0 && (result == GMD_NVML_ERROR_NOT_SUPPORTED ||
                                             result == GMD_NVML_ERROR_FUNCTION_NOT_FOUND);
        if (result != GMD_NVML_SUCCESS && !has_no_such_list)
            return result;
        if (instance)
            nvml->n_processes = gmd_mig_keep_own(instance, nvml->processes, nvml->n_processes);
        if (list != MPS_LIST)
            n_plain = nvml->n_processes;
    }
    gpu->holders_known = gmd_holders_merge(gpu, nvml->processes, nvml->n_processes, n_plain) == 0;
    return GMD_NVML_SUCCESS;
}

static struct gmd_pass_gpu *read_device(struct gmd_nvml *nvml, struct device *device,
                                        const struct gmd_mig_device *instance, unsigned index,
                                        struct gmd_pass *pass)
{
    struct gmd_pass_gpu *slot = &pass->gpus[pass->reading.n_gpus];
    Gmd__GpuReading *gpu = pass->reading.gpus[pass->reading.n_gpus++] = &slot->reading;

    gmd__gpu_reading__init(gpu);
    gpu->uuid = memcpy(slot->uuid, device->uuid, sizeof(slot->uuid));
    gpu->name = memcpy(slot->name, device->name, sizeof(slot->name));
    gpu->index = index;
    gpu->utilization_percent = device->utilization_percent;
    int holders_result = read_holders(nvml, device, instance, gpu);
    int memory_result = read_memory(nvml, device, gpu);
    gmd_gpu_errors_note(&pass->reading, nvml->call.error_string, index, device->uuid,
                        gpu->total_bytes < 0 ? GMD_NVML_READ_MEMORY : GMD_NVML_READ_RESERVE,
                        memory_result);
    gmd_gpu_errors_note(&pass->reading, nvml->call.error_string, index, device->uuid,
                        GMD_NVML_LIST_PROCESSES, holders_result);
    return slot;
}

/* NVML gives a split GPU's own figures only to the privileged, but its instances' to anybody. */
static void read_instance(struct gmd_nvml *nvml, unsigned index,
                          const struct gmd_mig_device *instance, struct gmd_pass *pass)
{
    struct device device = {
        .handle = instance->handle, .reserved_bytes = -1, .utilization_percent = -1};
    if (name_device(nvml, &device) != GMD_NVML_SUCCESS)
        return;
    gmd_uuid_as_cuda(device.uuid);

    struct gmd_pass_gpu *slot = read_device(nvml, &device, instance, index, pass);
    gmd__mig__init(&slot->mig);
    slot->mig.parent_uuid =
        memcpy(slot->parent_uuid, nvml->devices[index].uuid, sizeof(slot->parent_uuid));
    slot->mig.index = instance->index;
    slot->mig.gpu_instance = instance->gpu_instance;
    slot->mig.compute_instance = instance->compute_instance;
    slot->reading.mig = &slot->mig;
}

/* Returns how many GPUs the pass will have. */
static size_t prepare_devices(struct gmd_nvml *nvml, bool is_quick)
{
    size_t n_gpus = 0;

    for (unsigned i = 0; i < nvml->n_devices; i++) {
        struct device *device = &nvml->devices[i];
        if (device->handle && !is_quick) {
            device->utilization_percent = read_utilization(nvml, device);
            device->is_split = gmd_mig_is_on(&nvml->call.mig, device->handle);
        }
        device->n_instances =
            device->is_split ? gmd_mig_find(&nvml->call.mig, device->handle, device->instances) : 0;
        n_gpus += GMD_MAX(device->n_instances, 1);
    }
    return n_gpus;
}

struct gmd_pass *gmd_nvml_read(struct gmd_nvml *nvml, bool is_quick)
{
    is_quick &= nvml->library != NULL;
    if (!nvml->library && !open_library(nvml))
        return gmd_pass_new_failed(nvml->error.message);

    uint64_t cpu_ns = gmd_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!is_quick && !find_devices(nvml)) {
        close_library(nvml);
        return gmd_pass_new_failed(nvml->error.message);
    }
    /* Before the pass's time starts: the shorter that is, the more often a sample matches it. */
    struct gmd_pass *pass = new_pass(prepare_devices(nvml, is_quick));
    if (!pass)
        return NULL;
    for (unsigned i = 0; i < nvml->n_devices; i++) {
        struct device *device = &nvml->devices[i];
        gmd_known_gpus_list(&nvml->known, i, device->uuid, nvml->n_devices);
        if (!device->handle)
            gmd_gpu_errors_note(&pass->reading, nvml->call.error_string, i, "", GMD_NVML_OPEN,
                                device->open_result);
        else if (device->n_instances == 0)
            read_device(nvml, device, NULL, i, pass);
        for (size_t j = 0; j < device->n_instances; j++)
            read_instance(nvml, i, &device->instances[j], pass);
    }
    gmd_known_gpus_note_vanished(&nvml->known, &pass->reading);
    pass->reading.finished_ns = gmd_now_ns();
    pass->cpu_ns = gmd_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    return pass;
}

struct gmd_pass *gmd_nvml_release(struct gmd_nvml *nvml)
{
    close_library(nvml);
    struct gmd_pass *pass = gmd_pass_new_failed("NVML is released until `gpumemctl nvml resume`");
    if (pass)
        pass->is_released = true;
    return pass;
}

struct gmd_nvml *gmd_nvml_new(void)
{
    return calloc(1, sizeof(struct gmd_nvml));
}

void gmd_nvml_free(struct gmd_nvml *nvml)
{
    if (!nvml)
        return;
    close_library(nvml);
    free(nvml->processes);
    free(nvml);
}
