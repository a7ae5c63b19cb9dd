#include "injector/allocators/jax/failures.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "injector/allocators/jax/client.h"
#include "injector/allocators/jax/pjrt.h"
#include "injector/base/base.h"
#include "injector/base/gpus.h"

#define MARK "Out of memory while trying to allocate "
#define SAME_FAILURE_NS (10 * GMD_SECOND)

static _Thread_local uint64_t wanted_gpus;
static _Atomic uint64_t refused_ns;

void gmd_jax_failures_note_refusal(void)
{
    refused_ns = gmd_now_ns();
}

void gmd_jax_failures_note_gpus(uint64_t gpus)
{
    wanted_gpus = gpus;
}

/* "3774873600 bytes" or "3.52GiB". strtod would follow the job's locale. */
static uint64_t parse_size(const char *text)
{
    static const char prefixes[] = "KMGTP";
    double number = 0;
    double divisor = 0;

    for (; (*text >= '0' && *text <= '9') || *text == '.'; text++) {
        divisor = *text == '.' ? 1 : 10 * divisor;
        number = *text == '.' ? number : 10 * number + (*text - '0');
    }
    const char *prefix = *text ? strchr(prefixes, *text) : NULL;
    if (prefix)
        number *= (double)(1ULL << (10 * (prefix - prefixes + 1)));
    number /= GMD_MAX(divisor, 1);
    return number < (double)INT64_MAX ? (uint64_t)number : 0;
}

/* Of the pools that this thread's call used, the fullest. Newer releases name it. */
static uint32_t find_gpu(const struct gmd_jax_reading *reading, const char *text)
{
    const char *named = strstr(text, " with allocator ");
    uint64_t least_bytes = UINT64_MAX;
    uint32_t found = 0;

    if (named) {
        /* Those of the host and of collectives are no part of these figures. */
        const char *number = named + strlen(" with allocator GPU_");
        bool is_pool = strstr(named, " with allocator GPU_") && *number >= '0' && *number <= '9';
        return is_pool ? gmd_gpus_known_id((int)strtol(number, NULL, 10)) : 0;
    }
    for (uint32_t id = 1; id <= gmd_gpus_count(); id++) {
        const Gmd__ArrayPoolGpu *gpu = &reading->gpus[id];
        uint64_t room_bytes = GMD_MAX(gpu->limit_bytes, gpu->reserved_bytes) - gpu->used_bytes;
        if (gpu->gpu && (!wanted_gpus || wanted_gpus & gmd_jax_gpu_bit(id)) &&
            room_bytes < least_bytes) {
            least_bytes = room_bytes;
            found = id;
        }
    }
    return found;
}

/* An error comes again from every array that depends on the failed one, and each wait for those. */
static bool is_repeat(uint64_t requested_bytes, int64_t n_allocations)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t last_bytes, last_ns;
    static int64_t last_n_allocations;

    pthread_mutex_lock(&lock);
    uint64_t now_ns = gmd_now_ns();
    bool is_same = last_ns && requested_bytes == last_bytes &&
                   (n_allocations == last_n_allocations || now_ns - last_ns < SAME_FAILURE_NS);
    last_bytes = requested_bytes;
    last_ns = now_ns;
    last_n_allocations = n_allocations;
    pthread_mutex_unlock(&lock);
    return is_same;
}

static void report(const char *text)
{
    uint64_t requested_bytes = parse_size(text);
    struct gmd_jax_reading reading;

    uint32_t gpu = gmd_jax_client_read(&reading) ? find_gpu(&reading, text) : 0;
    if (!gpu || !reading.gpus[gpu].gpu || is_repeat(requested_bytes, reading.n_allocations))
        return;

    const Gmd__ArrayPoolGpu *held = &reading.gpus[gpu];
    bool by_driver = refused_ns && gmd_now_ns() - refused_ns < SAME_FAILURE_NS &&
                     held->reserved_bytes + requested_bytes <= held->limit_bytes;
    gmd_array_pool_report_oom(&gmd_jax_pool, gpu, requested_bytes, !by_driver);
}

/* This call has no result. */
static void *read_message(struct gmd_pjrt_args *args)
{
    gmd_pjrt[GMD_PJRT_ERROR_MESSAGE](args);
    if (!gmd_jax_is_followed() || !GMD_PJRT_HAS(args, message) || !args->message.text)
        return NULL;

    const char *mark = memmem(args->message.text, args->message.length, MARK, strlen(MARK));
    if (mark) {
        int saved_errno = errno;
        const char *rest = mark + strlen(MARK);
        char text[128] = "";
        memcpy(
            text, rest,
            GMD_MIN(sizeof(text) - 1, args->message.length - (size_t)(rest - args->message.text)));
        report(text);
        errno = saved_errno;
    }
    return NULL;
}

bool gmd_jax_failures_hook(void)
{
    return gmd_pjrt_hook(GMD_PJRT_ERROR_MESSAGE, read_message);
}
