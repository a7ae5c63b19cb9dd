/* Commands that make many calls, faster than a test could step them. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "common/clock.h"
#include "gpujob.h"

#define RANDOM_THREADS_MAX 16
#define RANDOM_SLOTS 8

#define POOL_SPIKE_MAX 256

static CUresult spike(struct step *step)
{
    CUdeviceptr address;
    TRY(cuMemAlloc(&address, step->in[0]));
    uint64_t start_ns = gmd_now_ns();
    TRY(cuMemFree(address));
    return reply(step, gmd_now_ns() - start_ns);
}

static CUresult alloc_free(struct step *step)
{
    uint64_t n = 0;
    for (; job_goes_on(n, step->in[0]); n++) {
        CUdeviceptr address;
        TRY(cuMemAllocAsync(&address, step->in[1], job_stream));
        TRY(cuMemFreeAsync(address, job_stream));
    }
    return reply(step, n);
}

static CUresult pool_spike(struct step *step)
{
    CUdeviceptr addresses[POOL_SPIKE_MAX];
    if (step->in[0] > POOL_SPIKE_MAX)
        return CUDA_ERROR_INVALID_VALUE;

    for (uint64_t i = 0; i < step->in[0]; i++)
        TRY(cuMemAllocAsync(&addresses[i], step->in[1], job_stream));
    for (uint64_t i = 0; i < step->in[0]; i++)
        TRY(cuMemFreeAsync(addresses[i], job_stream));
    return cuStreamSynchronize(job_stream);
}

static CUresult alloc_many(struct step *step)
{
    for (uint64_t i = 0; i < step->in[0]; i++) {
        CUdeviceptr address;
        TRY(cuMemAlloc(&address, step->in[1]));
    }
    return CUDA_SUCCESS;
}

/* Counts the calls after which errno is no longer what it was before them. */
#define WATCH_ERRNO(call)                                                                          \
    (errno = EOWNERDEAD, result = (call), n_changed += errno != EOWNERDEAD, result)

static CUresult watch_errno(struct step *step)
{
    uint64_t n_changed = 0;
    CUresult result;
    CUcontext context;
    CUdeviceptr address;
    TRY(WATCH_ERRNO(cuInit(0)));
    TRY(WATCH_ERRNO(cuDevicePrimaryCtxRetain(&context, 0)));
    TRY(WATCH_ERRNO(cuCtxSetCurrent(context)));
    TRY(WATCH_ERRNO(cuMemAlloc(&address, 4096)));
    TRY(WATCH_ERRNO(cuMemFree(address)));
    TRY(WATCH_ERRNO(cuMemAllocAsync(&address, 4096, NULL)));
    TRY(WATCH_ERRNO(cuMemFreeAsync(address, NULL)));
    TRY(WATCH_ERRNO(job_launch(0, 1, 1)));
    if (WATCH_ERRNO(cuMemAlloc(&address, UINT64_C(1) << 42)) != CUDA_ERROR_OUT_OF_MEMORY)
        return CUDA_ERROR_UNKNOWN;
    TRY(WATCH_ERRNO(cuDevicePrimaryCtxReset(0)));
    return reply(step, n_changed);
}

/* A count of bytes, and the highest that it has been. */
struct gauge {
    _Atomic uint64_t bytes, high_bytes;
};

struct shared_calls {
    CUcontext context;
    uint64_t n_rounds;
    /* What is certainly live, and what may be: the true peak lies between their highs. */
    struct gauge surely, maybe;
    _Atomic uint64_t n_calls;
};

struct caller {
    struct shared_calls *shared;
    pthread_t thread;
    unsigned seed;
    CUresult result;
};

static void raise_gauge(struct gauge *gauge, uint64_t bytes)
{
    uint64_t now = atomic_fetch_add(&gauge->bytes, bytes) + bytes;
    uint64_t high = gauge->high_bytes;
    while (now > high && !atomic_compare_exchange_weak(&gauge->high_bytes, &high, now))
        continue;
}

static CUresult call_at_random(struct shared_calls *shared, unsigned seed)
{
    CUdeviceptr addresses[RANDOM_SLOTS] = {0};
    uint64_t sizes[RANDOM_SLOTS] = {0};
    TRY(cuCtxSetCurrent(shared->context));
    for (uint64_t round = 0; job_goes_on(round, shared->n_rounds); round++, shared->n_calls++) {
        int slot = rand_r(&seed) % RANDOM_SLOTS;
        bool pooled = slot % 2;
        if (addresses[slot]) {
            shared->surely.bytes -= sizes[slot];
            TRY(pooled ? cuMemFreeAsync(addresses[slot], NULL) : cuMemFree(addresses[slot]));
            shared->maybe.bytes -= sizes[slot];
            addresses[slot] = 0;
        } else {
            /* Different sizes that round alike, so that they get each other's addresses. */
            sizes[slot] = (UINT64_C(4) << 20) - (uint64_t)(rand_r(&seed) % 65536);
            raise_gauge(&shared->maybe, sizes[slot]);
            TRY(pooled ? cuMemAllocAsync(&addresses[slot], sizes[slot], NULL)
                       : cuMemAlloc(&addresses[slot], sizes[slot]));
            raise_gauge(&shared->surely, sizes[slot]);
        }
    }
    return CUDA_SUCCESS;
}

static void *run_caller(void *argument)
{
    struct caller *caller = argument;
    caller->result = call_at_random(caller->shared, caller->seed);
    return NULL;
}

static CUresult random_calls(struct step *step)
{
    struct shared_calls shared = {.n_rounds = step->in[1]};
    struct caller callers[RANDOM_THREADS_MAX];
    if (step->in[0] > RANDOM_THREADS_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(cuCtxGetCurrent(&shared.context));

    for (uint64_t i = 0; i < step->in[0]; i++) {
        callers[i] = (struct caller){.shared = &shared, .seed = (unsigned)(step->in[2] * 100 + i)};
        if (pthread_create(&callers[i].thread, NULL, run_caller, &callers[i]) != 0)
            abort();
    }
    CUresult result = CUDA_SUCCESS;
    for (uint64_t i = 0; i < step->in[0]; i++) {
        pthread_join(callers[i].thread, NULL);
        if (callers[i].result != CUDA_SUCCESS)
            result = callers[i].result;
    }
    reply(step, shared.surely.bytes);
    reply(step, shared.surely.high_bytes);
    reply(step, shared.maybe.high_bytes);
    reply(step, shared.n_calls);
    return result;
}

const struct command load_commands[] = {
    {"spike", spike, "BYTES -> nanoseconds from the allocation's return to the free's"},
    {"alloc_free", alloc_free, "COUNT BYTES -> count; allocates from the pool and frees"},
    {"pool_spike", pool_spike, "COUNT BYTES; allocates all from the pool, frees all, synchronizes"},
    {"alloc_many", alloc_many, "COUNT BYTES; allocates and never frees"},
    {"random_calls", random_calls,
     "THREADS CALLS SEED -> bytes left, least peak, greatest peak, calls"},
    {"watch_errno", watch_errno, "-> number of calls, from cuInit to a reset, that changed errno"},
    {0},
};
