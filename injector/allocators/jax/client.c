#include "injector/allocators/jax/client.h"

#include <pthread.h>

#include "common/common.h"
#include "injector/allocators/jax/pjrt.h"
#include "injector/base/base.h"
#include "injector/base/gpus.h"
#include "injector/queries/queries.h"
#include "injector/stacks/stacks.h"

struct gmd_array_pool gmd_jax_pool = {.name = "JAX",
                                      .id = GMD_ALLOCATOR_JAX,
                                      .framework = GMD__FRAMEWORK__FRAMEWORK_JAX,
                                      .used_kind = GMD__KIND__KIND_JAX_USED,
                                      .free_kind = GMD__KIND__KIND_JAX_FREE};

/* Held while the pools are read, so that the client's end and a fork wait for that. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *client;
static struct gmd_jax_reading last;
static struct {
    void *_Atomic device, *_Atomic memory;
} gpus[GMD_GPUS_MAX + 1];
static _Atomic bool is_over;
static bool has_python;
static void (*tell_of_client)(size_t n_devices);

bool gmd_jax_is_followed(void)
{
    return !is_over && gmd_host_is_claimed() && (!has_python || gmd_stacks_python_runs());
}

uint32_t gmd_jax_gpu_of(const void *device_or_memory)
{
    for (uint32_t id = gmd_gpus_count(); device_or_memory && id > 0; id--)
        if (gpus[id].memory == device_or_memory || gpus[id].device == device_or_memory)
            return id;
    return 0;
}

static bool give_up(const char *reason)
{
    is_over = true;
    gmd_array_pool_leave_alone(&gmd_jax_pool, reason);
    return false;
}

static bool read_pool(uint32_t gpu)
{
    Gmd__ArrayPoolGpu *figures = &last.gpus[gpu];
    struct gmd_pjrt_args args;

    if (!gmd_pjrt_ask(&args, GMD_PJRT_DEVICE_MEMORY_STATS, gpus[gpu].device) ||
        !args.stats.pool.is_set || !args.stats.peak.is_set)
        return give_up("its allocator keeps no pool, so the driver sees each array");
    if (args.stats.used_bytes < 0 || args.stats.used_bytes > args.stats.pool.value ||
        args.stats.used_bytes > args.stats.peak.value || args.stats.limit.value < 0)
        return give_up("its pool's figures contradict each other");

    last.n_allocations += args.stats.n_allocations.value;
    if (!gmd_jax_is_followed()) {
        figures->peak_used_bytes = (uint64_t)args.stats.peak.value;
        return figures->gpu != 0;
    }
    gmd__array_pool_gpu__init(figures);
    figures->gpu = gpu;
    figures->used_bytes = (uint64_t)args.stats.used_bytes;
    figures->reserved_bytes = (uint64_t)args.stats.pool.value;
    figures->peak_used_bytes = (uint64_t)args.stats.peak.value;
    figures->limit_bytes = args.stats.limit.is_set ? (uint64_t)args.stats.limit.value : 0;
    /* A plugin that does not work it out gives 0. */
    figures->largest_free_bytes =
        args.stats.largest_free.value > 0 || figures->used_bytes == figures->reserved_bytes
            ? args.stats.largest_free.value
            : -1;
    return true;
}

static bool read_locked(void)
{
    last.n_allocations = 0;
    for (uint32_t id = 1; id <= gmd_gpus_count() && !is_over; id++)
        if (gpus[id].device && read_pool(id))
            gmd_array_pool_set(&gmd_jax_pool, &last.gpus[id]);
    return client && !is_over;
}

bool gmd_jax_client_read(struct gmd_jax_reading *out)
{
    pthread_mutex_lock(&lock);
    bool has_figures = read_locked();
    if (out)
        *out = last;
    pthread_mutex_unlock(&lock);
    return has_figures;
}

static bool add_device(void *device)
{
    struct gmd_pjrt_args id, memory;

    uint32_t gpu = gmd_pjrt_ask(&id, GMD_PJRT_DEVICE_HARDWARE_ID, device) && id.id >= 0
                       ? gmd_gpus_known_id(id.id)
                       : 0;
    if (!gpu || gpus[gpu].device || !gmd_pjrt_ask(&memory, GMD_PJRT_DEVICE_DEFAULT_MEMORY, device))
        return give_up("its devices are not one for each GPU");
    gpus[gpu].device = device;
    gpus[gpu].memory = memory.handle;
    return true;
}

/* jaxlib asks as soon as it has a client. The making of one is under way before we can hook it. */
static void *list_devices(struct gmd_pjrt_args *args)
{
    void *error = gmd_pjrt[GMD_PJRT_CLIENT_ADDRESSABLE_DEVICES](args);
    if (error || !gmd_jax_is_followed() || !GMD_PJRT_HAS(args, list))
        return error;

    pthread_mutex_lock(&lock);
    if (!client) {
        client = args->subject;
        for (size_t i = 0; i < args->list.n && add_device(args->list.items[i]); i++)
            continue;
        if (read_locked())
            tell_of_client(args->list.n);
    } else if (client != args->subject) {
        give_up("it has two clients at once, each with a pool");
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void forget_client(void)
{
    read_locked();
    for (uint32_t id = 1; id <= gmd_gpus_count(); id++) {
        if (gpus[id].device && gmd_jax_is_followed()) {
            last.gpus[id].used_bytes = last.gpus[id].reserved_bytes = 0;
            last.gpus[id].largest_free_bytes = 0;
            gmd_array_pool_set(&gmd_jax_pool, &last.gpus[id]);
            last.gpus[id].gpu = 0;
        }
        gpus[id].device = gpus[id].memory = NULL;
    }
    client = NULL;
}

static void *destroy_client(struct gmd_pjrt_args *args)
{
    if (gmd_host_is_claimed()) {
        pthread_mutex_lock(&lock);
        if (client == args->subject)
            forget_client();
        pthread_mutex_unlock(&lock);
    }
    return gmd_pjrt[GMD_PJRT_CLIENT_DESTROY](args);
}

/* A child that drops an array needs the pool's own lock, which a reading holds. */
static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&lock);
}

bool gmd_jax_client_hook(void (*on_client)(size_t n_devices))
{
    tell_of_client = on_client;
    has_python = gmd_stacks_python_runs();
    return pthread_atfork(before_fork, after_fork, after_fork) == 0 &&
           gmd_pjrt_hook(GMD_PJRT_CLIENT_DESTROY, destroy_client) &&
           gmd_pjrt_hook(GMD_PJRT_CLIENT_ADDRESSABLE_DEVICES, list_devices);
}

void gmd_jax_client_stop(uint64_t deadline_ns)
{
    struct timespec deadline =
        gmd_timespec(gmd_clock_ns(CLOCK_REALTIME) + deadline_ns - gmd_now_ns());

    if (!gmd_sample_is_changing() && pthread_mutex_timedlock(&lock, &deadline) == 0) {
        read_locked();
        pthread_mutex_unlock(&lock);
    }
    is_over = true;
}
