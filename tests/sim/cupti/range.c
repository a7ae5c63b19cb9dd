/*
 * CUPTI's range profiler, with automatic ranges and kernel replay. It is as hard on its caller as
 * the real one may be: it allocates through the driver API, waits for the whole context, and aborts
 * where results or memory would be harmed.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/units.h"
#include "counters.h"
#include "counters/collector/cupti_abi.h"
#include "cupti_sim.h"
#include "tests/sim/settings.h"

#define LASTING_BYTES (64 * GMD_MIB) /* From the first replay until it is disabled. */
#define BACKUP_BYTES (512 * GMD_MIB) /* During a replay of several passes. */
#define RANGES_MAX 64

/* One for each device. */
static struct profiler {
    CUcontext context; /* NULL while it is disabled. */
    uint32_t context_id;
    int lock_fd;
    struct gmd_range_config config;
    bool is_started;
    bool is_replaying;
    CUdeviceptr lasting;
    struct sim_range ranges[RANGES_MAX];
    size_t n_ranges;
} profilers[SIM_GPUS_MAX];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_initialized;

static void require(bool condition, const char *complaint)
{
    if (condition)
        return;
    fprintf(stderr, "simulated CUPTI: %s\n", complaint);
    abort();
}

static void replay(struct profiler *profiler, bool has_passes)
{
    CUdeviceptr backup = 0;

    cuCtxSynchronize();
    if (!profiler->lasting)
        cuMemAlloc(&profiler->lasting, LASTING_BYTES);
    if (has_passes)
        cuMemAlloc(&backup, BACKUP_BYTES);
    sim_fault_hang("replay-hang");
    if (backup)
        cuMemFree(backup);
}

static void on_work(const struct sim_work *work)
{
    struct profiler *profiler = &profilers[work->device];
    uint64_t n_blocks = (uint64_t)work->grid[0] * work->grid[1] * work->grid[2];
    uint64_t n_threads = (uint64_t)work->block[0] * work->block[1] * work->block[2];

    pthread_mutex_lock(&lock);
    require(!profiler->is_replaying, "a replay undid another thread's work");
    bool is_range = profiler->is_started && profiler->context_id == work->context_id &&
                    work->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    profiler->is_replaying = is_range;
    pthread_mutex_unlock(&lock);
    if (!is_range)
        return;

    require(strncmp(work->name, "nccl", strlen("nccl")) != 0, "a collective hung under replay");
    replay(profiler, ((const struct sim_config *)profiler->config.config)->n_passes > 1);

    pthread_mutex_lock(&lock);
    if (profiler->n_ranges < RANGES_MAX)
        profiler->ranges[profiler->n_ranges++] =
            (struct sim_range){n_blocks * n_threads, n_blocks * ((n_threads + 31) / 32),
                               sim_activity_is_enabled(work->kind)};
    profiler->is_replaying = false;
    pthread_mutex_unlock(&lock);
}

/* Exports a function whose struct ends with `last`. The body follows, and runs under the lock. */
#define RANGE_API(name, type, last)                                                                \
    static CUptiResult run_##name(struct gmd_range_##type *p);                                     \
    SIM_EXPORT CUptiResult name(struct gmd_range_##type *p);                                       \
    CUptiResult name(struct gmd_range_##type *p)                                                   \
    {                                                                                              \
        const struct gmd_range_##type right = {GMD_RANGE_HEAD(type, last)};                        \
        if (!p || p->head.size_bytes != right.head.size_bytes)                                     \
            return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);                                  \
        pthread_mutex_lock(&lock);                                                                 \
        CUptiResult result = is_initialized ? run_##name(p) : CUPTI_ERROR_NOT_INITIALIZED;         \
        pthread_mutex_unlock(&lock);                                                               \
        return result == CUPTI_SUCCESS ? result : sim_cupti_fail(result);                          \
    }                                                                                              \
    static CUptiResult run_##name(struct gmd_range_##type *p)

static struct profiler *use(void *object)
{
    struct profiler *profiler = object;
    uint32_t id = 0;
    uint32_t device = 0;

    require(profiler && profiler->context, "a range profiler was used after it was disabled");
    require(sim_driver_identify(profiler->context, &id, &device) && id == profiler->context_id,
            "a range profiler outlived its context");
    return profiler;
}

SIM_EXPORT CUptiResult cuptiProfilerInitialize(struct gmd_range_head *p);

CUptiResult cuptiProfilerInitialize(struct gmd_range_head *p)
{
    if (!p || p->size_bytes != sizeof(*p))
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    is_initialized = true;
    sim_driver_profile(on_work);
    return CUPTI_SUCCESS;
}

RANGE_API(cuptiDeviceGetChipName, chip, name)
{
    p->name = SIM_CHIP;
    return p->device < (size_t)sim_n_gpus() ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_DEVICE;
}

static CUptiResult check_access(CUcontext context, uint32_t *out_id, uint32_t *out_device)
{
    if (!sim_driver_identify(context, out_id, out_device))
        return CUPTI_ERROR_INVALID_CONTEXT;
    if (sim_fault("counters-denied"))
        return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
    if (sim_fault("counters-busy") || profilers[*out_device].context)
        return CUPTI_ERROR_HARDWARE_BUSY;
    return sim_fault("mps") ? CUPTI_ERROR_UNKNOWN : CUPTI_SUCCESS;
}

RANGE_API(cuptiProfilerGetCounterAvailability, availability, image)
{
    uint32_t id;
    uint32_t device;

    if (p->image)
        p->image[p->image_bytes - 1] = 1;
    p->image_bytes = 16;
    return check_access(p->context, &id, &device);
}

RANGE_API(cuptiRangeProfilerEnable, enable, profiler)
{
    struct profiler made = {.context = p->context, .lock_fd = -1};
    uint32_t device;
    char name[32];
    char path[PATH_MAX];

    CUptiResult result = check_access(p->context, &made.context_id, &device);
    if (result != CUPTI_SUCCESS)
        return result;

    /* One process at a time has a GPU's counters. */
    snprintf(name, sizeof(name), "counters.%u", device);
    if (sim_shared_path(path, name))
        made.lock_fd = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0666);
    if (made.lock_fd >= 0 && flock(made.lock_fd, LOCK_EX | LOCK_NB) < 0) {
        close(made.lock_fd);
        return CUPTI_ERROR_HARDWARE_BUSY;
    }
    profilers[device] = made;
    p->profiler = &profilers[device];
    return CUPTI_SUCCESS;
}

RANGE_API(cuptiRangeProfilerDisable, plain, profiler)
{
    struct profiler old = *use(p->profiler);
    CUcontext popped;

    *(struct profiler *)p->profiler = (struct profiler){0};
    if (old.lock_fd >= 0)
        close(old.lock_fd);
    pthread_mutex_unlock(&lock);
    if (cuCtxPushCurrent(old.context) == CUDA_SUCCESS) {
        cuCtxSynchronize();
        cuMemFree(old.lasting);
        cuCtxPopCurrent(&popped);
    }
    pthread_mutex_lock(&lock);
    return CUPTI_SUCCESS;
}

RANGE_API(cuptiRangeProfilerGetCounterDataSize, size, image_bytes)
{
    use(p->profiler);
    p->image_bytes = sizeof(struct sim_image) + p->max_ranges * sizeof(struct sim_range);
    bool is_right = sim_counters_of(p->metrics, p->n_metrics) && p->max_nodes >= p->max_ranges;
    return is_right ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

RANGE_API(cuptiRangeProfilerCounterDataImageInitialize, clear, image)
{
    use(p->profiler);
    *(struct sim_image *)p->image = (struct sim_image){.magic = SIM_IMAGE_MAGIC};
    return CUPTI_SUCCESS;
}

RANGE_API(cuptiRangeProfilerSetConfig, config, level)
{
    if (((const struct sim_config *)p->config)->magic != SIM_CONFIG_MAGIC ||
        ((const struct sim_image *)p->image)->magic != SIM_IMAGE_MAGIC ||
        p->range_mode != GMD_RANGE_AUTO || p->replay_mode != GMD_REPLAY_KERNEL || p->n_levels != 1)
        return CUPTI_ERROR_INVALID_PARAMETER;
    use(p->profiler)->config = *p;
    return CUPTI_SUCCESS;
}

RANGE_API(cuptiRangeProfilerStart, plain, profiler)
{
    struct profiler *profiler = use(p->profiler);
    if (!profiler->config.config || profiler->is_started)
        return CUPTI_ERROR_INVALID_OPERATION;
    profiler->is_started = true;
    return CUPTI_SUCCESS;
}

RANGE_API(cuptiRangeProfilerStop, stop, has_all_passes)
{
    struct profiler *profiler = use(p->profiler);
    if (!profiler->is_started)
        return CUPTI_ERROR_INVALID_OPERATION;
    profiler->is_started = false;
    p->has_all_passes = 1;
    return CUPTI_SUCCESS;
}

/* It adds to what the image holds. */
RANGE_API(cuptiRangeProfilerDecodeData, decode, n_dropped)
{
    struct profiler *profiler = use(p->profiler);
    struct sim_image *image = (void *)profiler->config.image;
    if (!image || profiler->is_started)
        return CUPTI_ERROR_INVALID_OPERATION;
    if (sim_fault("counters-decode-fails"))
        return CUPTI_ERROR_UNKNOWN;

    size_t capacity = (profiler->config.image_bytes - sizeof(*image)) / sizeof(struct sim_range);
    image->counters = ((const struct sim_config *)profiler->config.config)->counters;
    p->n_dropped = 0;
    if (sim_fault("counters-late"))
        return CUPTI_SUCCESS;
    for (size_t i = 0; i < profiler->n_ranges; i++) {
        if (image->n_ranges < capacity)
            image->ranges[image->n_ranges++] = profiler->ranges[i];
        else
            p->n_dropped++;
    }
    profiler->n_ranges = 0;
    return CUPTI_SUCCESS;
}

RANGE_API(cuptiRangeProfilerGetCounterDataInfo, count, n_ranges)
{
    p->n_ranges = ((const struct sim_image *)p->image)->n_ranges;
    return CUPTI_SUCCESS;
}
