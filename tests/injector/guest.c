/*
 * A job with a profiler in it. It reads one command a line and answers "ok NUMBER". It calls CUPTI
 * through the loader's slots, as PyTorch does, or with --dlsym through look-ups, as JAX does.
 */
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/units.h"
#include "tests/injector/guest.h"
#include "tests/scenarios/burn.h"

#define CUPTI(name) ((__typeof__(name) *)(uses_dlsym ? dlsym(RTLD_DEFAULT, #name) : (void *)(name)))
#define CLOCK_SHIFT_NS (1000000 * GMD_SECOND)

CUpti_SubscriberHandle subscriber;
bool has_own_clock;

static bool uses_dlsym;
static __typeof__(cuptiFinalize) *early_finalize;
static __typeof__(cuptiSubscribe) *early_subscribe;
static __typeof__(cuptiUnsubscribe) *early_unsubscribe;
static CUfunction tick;
static clockid_t default_clock = CLOCK_REALTIME;
static _Atomic bool is_allocating;
static _Atomic long n_callbacks;
static _Atomic long n_kernels;
static _Atomic long n_mistimed;
static bool is_moving;

uint64_t read_clock(void)
{
    return gmd_clock_ns(default_clock) + (has_own_clock ? CLOCK_SHIFT_NS : 0);
}

bool is_recent(uint64_t time_ns)
{
    return llabs((long long)(read_clock() - time_ns)) < 60 * (long long)GMD_SECOND;
}

void on_callback(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details)
{
    (void)details;
    if (data == &subscriber && domain == CUPTI_CB_DOMAIN_DRIVER_API &&
        id == CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2)
        n_callbacks++;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2)
        on_allocation();
}

void on_request(uint8_t **buffer, size_t *size_bytes, size_t *max_records)
{
    *buffer = calloc(1, GMD_MIB);
    *size_bytes = GMD_MIB;
    *max_records = 0;
}

void count_kernel(void)
{
    n_kernels++;
}

void count_record(const CUpti_Activity *record)
{
    const CUpti_ActivityKernel9 *kernel = (const void *)record;

    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        return;
    if (is_recent(kernel->end) && kernel->end - kernel->start < GMD_MS)
        count_kernel();
    else if (n_mistimed++ == 0)
        fprintf(stderr, "a kernel ran from %lu to %lu, and it is now %lu\n", kernel->start,
                kernel->end, read_clock());
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size_bytes,
                        size_t valid_bytes)
{
    (void)context, (void)stream, (void)size_bytes;
    for (CUpti_Activity *record = NULL;
         cuptiActivityGetNextRecord(buffer, valid_bytes, &record) == CUPTI_SUCCESS;)
        count_record(record);
    free(buffer);
}

static long init(void)
{
    static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                              ".visible .entry tick(.param .u32 n)\n{\n ret;\n}\n";
    CUcontext context;
    CUmodule module;

    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
           cuModuleLoadData(&module, ptx) || cuModuleGetFunction(&tick, module, "tick");
}

static long allocate(void)
{
    CUdeviceptr address;
    return cuMemAlloc(&address, 2 * GMD_MIB);
}

static void *keep_allocating(void *context)
{
    CUdeviceptr address;

    cuCtxSetCurrent(context);
    while (is_allocating && cuMemAlloc(&address, 2 * GMD_MIB) == CUDA_SUCCESS)
        cuMemFree(address);
    return NULL;
}

/* Starts or stops a thread that allocates and frees. */
static long toggle_allocating(void)
{
    static pthread_t thread;
    CUcontext context;

    is_allocating = !is_allocating;
    if (!is_allocating)
        return pthread_join(thread, NULL);
    return cuCtxGetCurrent(&context) || pthread_create(&thread, NULL, keep_allocating, context);
}

static long get_pid(void)
{
    return getpid();
}

static long launch_ten(void)
{
    uint32_t n = 0;
    for (int i = 0; i < 10; i++)
        cuLaunchKernel(tick, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&n}, NULL);
    return cuCtxSynchronize();
}

/* A hundred kernels of 2 ms. */
static long burn(void)
{
    static CUfunction function;
    CUmodule module;
    uint32_t rounds = 500000;

    if (!function &&
        (cuModuleLoadData(&module, BURN_PTX) || cuModuleGetFunction(&function, module, BURN_NAME)))
        return 1;
    for (int i = 0; i < 100; i++)
        cuLaunchKernel(function, BURN_BLOCKS, 1, 1, BURN_THREADS, 1, 1, 0, NULL,
                       (void *[]){&rounds}, NULL);
    return cuCtxSynchronize();
}

static long subscribe(void)
{
    return CUPTI(cuptiSubscribe)(&subscriber, on_callback, &subscriber);
}

static long listen_to_driver(void)
{
    return CUPTI(cuptiEnableDomain)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
}

static long mute_domain(void)
{
    return CUPTI(cuptiEnableDomain)(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
}

static long mute_callback(void)
{
    return CUPTI(cuptiEnableCallback)(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                                      CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2);
}

static long toggle_id_zero(void)
{
    return CUPTI(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, 0) ||
           CUPTI(cuptiEnableCallback)(0, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, 0);
}

static long mute_all(void)
{
    return CUPTI(cuptiEnableAllDomains)(0, subscriber);
}

static long unsubscribe(void)
{
    return CUPTI(cuptiUnsubscribe)(subscriber);
}

static long finalize(void)
{
    return CUPTI(cuptiFinalize)();
}

/* Looked up before cuInit, so it cannot be redirected. */
static long finalize_directly(void)
{
    return early_finalize();
}

static void launch_late(void)
{
    launch_ten();
}

static long launch_at_exit(void)
{
    return atexit(launch_late);
}

static long use_own_clock(void)
{
    has_own_clock = true;
    return CUPTI(cuptiActivityRegisterTimestampCallback)(read_clock);
}

/* As after a real cuptiFinalize. */
static long expect_default_clock(void)
{
    has_own_clock = false;
    return 0;
}

static long expect_raw_clock(void)
{
    default_clock = CLOCK_MONOTONIC_RAW;
    return 0;
}

static long check_time(void)
{
    uint64_t time_ns;
    CUptiResult result = cuptiGetTimestamp(&time_ns);
    return result ? (long)result : -!is_recent(time_ns);
}

/* Past any redirect, so that it shows whether somebody really holds the subscription. */
static long subscribe_directly(void)
{
    CUpti_SubscriberHandle handle;
    CUptiResult result = early_subscribe(&handle, on_callback, NULL);
    return result ? result : early_unsubscribe(handle);
}

static long register_buffers(void)
{
    /* Being bound to this one from the start is what marks a profiler that may have come first. */
#ifdef BOUND_EARLY
    return cuptiActivityRegisterCallbacks(on_request, on_complete);
#else
    __typeof__(cuptiActivityRegisterCallbacks) *function =
        dlsym(RTLD_DEFAULT, "cuptiActivityRegisterCallbacks");
    return function(on_request, on_complete);
#endif
}

static long start(void)
{
    return CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

static long stop(void)
{
    return CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ||
           CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

static long take_callbacks(void)
{
    return atomic_exchange(&n_callbacks, 0);
}

static long take_kernels(void)
{
    return atomic_exchange(&n_kernels, 0);
}

static long take_mistimed(void)
{
    return atomic_exchange(&n_mistimed, 0);
}

/* The commands that follow run on a new thread. */
static long move(void)
{
    is_moving = true;
    return 0;
}

static const struct command commands[] = {
    {"init", init},
    {"alloc", allocate},
    {"toggle_allocating", toggle_allocating},
    {"pid", get_pid},
    {"launch", launch_ten},
    {"burn", burn},
    {"subscribe", subscribe},
    {"listen", listen_to_driver},
    {"mute-domain", mute_domain},
    {"mute-callback", mute_callback},
    {"toggle-id-zero", toggle_id_zero},
    {"mute-all", mute_all},
    {"unsubscribe", unsubscribe},
    {"finalize", finalize},
    {"finalize-directly", finalize_directly},
    {"launch-at-exit", launch_at_exit},
    {"own-clock", use_own_clock},
    {"default-clock", expect_default_clock},
    {"raw-clock", expect_raw_clock},
    {"time", check_time},
    {"subscribe-directly", subscribe_directly},
    {"buffers", register_buffers},
    {"start", start},
    {"stop", stop},
    {"callbacks", take_callbacks},
    {"kernels", take_kernels},
    {"mistimed", take_mistimed},
    {"new-thread", move},
    {0},
};

static const struct command *find(const struct command *command, const char *name)
{
    while (command->name && strcmp(command->name, name) != 0)
        command++;
    return command->name ? command : NULL;
}

static void *serve(void *context)
{
    char line[64];

    if (context)
        cuCtxSetCurrent(context);
    for (is_moving = false; !is_moving && fgets(line, sizeof(line), stdin);) {
        line[strcspn(line, "\n")] = '\0';
        const struct command *command = find(commands, line);
        if (!command && !(command = find(v2_commands, line)))
            exit(2);
        printf("ok %ld\n", command->run());
        fflush(stdout);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    early_finalize = dlsym(RTLD_DEFAULT, "cuptiFinalize");
    early_subscribe = dlsym(RTLD_DEFAULT, "cuptiSubscribe");
    early_unsubscribe = dlsym(RTLD_DEFAULT, "cuptiUnsubscribe");
    uses_dlsym = argc > 1 && strcmp(argv[1], "--dlsym") == 0;
    serve(NULL);
    while (is_moving) {
        CUcontext context;
        pthread_t thread;
        if (cuCtxGetCurrent(&context) || pthread_create(&thread, NULL, serve, context) ||
            pthread_join(thread, NULL))
            return 2;
    }
    return 0;
}
