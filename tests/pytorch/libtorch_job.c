/*
 * libtorch_job LIBRARY [miscounts | hides_segment | exits]: a program with no Python that loads the
 * fake libc10_cuda after cuInit. Two threads on each of two GPUs make and free tensors. It prints
 * each GPU's live bytes, peak and segments, and then waits for the end of its input.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/pytorch/fake/native.h"

#define N_GPUS 2
#define N_SLOTS 16
#define SLOT_BYTES (UINT64_C(4) << 20)

static __typeof__(allocator_take_segment) *take_segment;
static __typeof__(allocator_report) *report;

/* Each slot is a segment that holds one tensor or none. */
static struct allocator {
    pthread_mutex_t lock;
    int device;
    unsigned seed;
    char *addresses[N_SLOTS];
    int64_t sizes[N_SLOTS];
    uint64_t allocated, peak, reserved;
} allocators[N_GPUS];

static _Thread_local bool must_exit;

/* The injector reads the clock under its lock. An exit from here stands for a signal handler's. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORT int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (must_exit) {
        must_exit = false;
        exit(3);
    }
    return (int)syscall(SYS_clock_gettime, clock, now);
}

static void toggle(struct allocator *allocator)
{
    int slot = rand_r(&allocator->seed) % N_SLOTS;
    int64_t bytes = allocator->sizes[slot] ? -allocator->sizes[slot]
                                           : INT64_C(512) << rand_r(&allocator->seed) % 14;

    if (!allocator->addresses[slot]) {
        allocator->addresses[slot] =
            (char *)take_segment(SLOT_BYTES, NULL); /* NOLINT(performance-no-int-to-ptr) */
        allocator->reserved += SLOT_BYTES;
    }
    allocator->sizes[slot] += bytes;
    allocator->allocated += (uint64_t)bytes;
    if (allocator->allocated > allocator->peak)
        allocator->peak = allocator->allocated;
    report(allocator->addresses[slot], bytes, allocator->allocated, allocator->reserved,
           allocator->device);
}

static void *work(void *context)
{
    struct allocator *allocator = context;
    CUcontext primary;

    if (cuDevicePrimaryCtxRetain(&primary, allocator->device) || cuCtxSetCurrent(primary))
        abort();
    for (int i = 0; i < 2000; i++) {
        pthread_mutex_lock(&allocator->lock);
        toggle(allocator);
        pthread_mutex_unlock(&allocator->lock);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[2 * N_GPUS];
    void *library = argc > 1 && cuInit(0) == CUDA_SUCCESS ? dlopen(argv[1], RTLD_LAZY) : NULL;
    if (!library)
        return 2;

    *(void **)&take_segment = dlsym(library, "allocator_take_segment");
    *(void **)&report = dlsym(library, "allocator_report");
    for (int i = 0; i < N_GPUS; i++)
        allocators[i] =
            (struct allocator){.lock = PTHREAD_MUTEX_INITIALIZER, .device = i, .seed = (unsigned)i};
    allocators[1].allocated = argc > 2 && strcmp(argv[2], "miscounts") == 0 ? 512 : 0;
    allocators[1].reserved = argc > 2 && strcmp(argv[2], "hides_segment") == 0 ? SLOT_BYTES : 0;
    for (int i = 0; i < 2 * N_GPUS; i++)
        pthread_create(&threads[i], NULL, work, &allocators[i % N_GPUS]);
    for (int i = 0; i < 2 * N_GPUS; i++)
        pthread_join(threads[i], NULL);

    __typeof__(c10_n_reports) *n_reports;
    *(void **)&n_reports = dlsym(library, "c10_n_reports");
    printf("{\"n_reports\": %" PRIu64 ", \"gpus\": [", n_reports ? n_reports() : 0);
    for (int i = 0; i < N_GPUS; i++)
        printf("%s[%" PRIu64 ", %" PRIu64 ", %" PRIu64 "]", i ? ", " : "", allocators[i].allocated,
               allocators[i].peak, allocators[i].reserved);
    puts("]}");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    must_exit = argc > 2 && strcmp(argv[2], "exits") == 0;
    for (int i = 0; must_exit && i < 100; i++)
        toggle(&allocators[0]);
    return 0;
}
