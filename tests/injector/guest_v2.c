/* The guest profiler's V2 calls. Each answers CUPTI's result, or -1 for a wrong value. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/cupti_v2_abi.h"
#include "tests/injector/guest.h"

#define V2(name) ((__typeof__((struct functions){0}.name))dlsym(RTLD_DEFAULT, #name))
#define KERNELS CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
#define EXTERNAL_ID 77

enum attribute {
    PER_THREAD_BUFFERS = 9,
    CHOSEN_FIELDS = 11,
    ALLOWS_OTHERS = 12,
    THREAD_ID_TYPE = 21,
};

struct functions {
    gmd_subscribe_v2_fn *cuptiSubscribe_v2;
    GMD_CUPTI_V2_FUNCTIONS(GMD_CUPTI_V2_POINTER)
};

static CUpti_SubscriberHandle other_subscriber;
static CUpti_SubscriberHandle readers[2]; /* Whose buffers each of the two callbacks gets. */
static int current;
static bool has_chosen_fields;
static char holder[64];
static bool starts_in_callback;
static long result_in_callback = -1;

static long subscribe_with(uint8_t allows_others)
{
    struct gmd_subscriber_params params = {sizeof(params), "guest", holder, sizeof(holder),
                                           allows_others};
    return V2(cuptiSubscribe_v2)(&subscriber, on_callback, &subscriber, &params);
}

static long subscribe_alone(void)
{
    return subscribe_with(0);
}

static long subscribe_with_others(void)
{
    return subscribe_with(1);
}

static long subscribe_plainly(void)
{
    return V2(cuptiSubscribe_v2)(&subscriber, on_callback, &subscriber, NULL);
}

static long is_held_by_guest(void)
{
    fprintf(stderr, "the holder is \"%s\"\n", holder);
    return strstr(holder, "guest") != NULL;
}

/* Makes the other of two subscribers the one that commands use. */
static long swap(void)
{
    CUpti_SubscriberHandle before = subscriber;
    subscriber = other_subscriber;
    other_subscriber = before;
    current = !current;
    return 0;
}

static void request(uint8_t **buffer, size_t *size_bytes, size_t *max_records, void *details)
{
    (void)details;
    on_request(buffer, size_bytes, max_records);
}

static void read_buffer(CUpti_SubscriberHandle reader, uint8_t *buffer, size_t valid_bytes)
{
    for (CUpti_Activity *record = NULL;
         V2(cuptiActivityGetNextRecord_v2)(reader, buffer, valid_bytes, &record) ==
         CUPTI_SUCCESS;) {
        if (!has_chosen_fields)
            count_record(record);
        else if (record->kind == KERNELS)
            count_kernel();
    }
    free(buffer);
}

static void complete_first(uint8_t *buffer, size_t size_bytes, size_t valid_bytes, void *details)
{
    (void)size_bytes, (void)details;
    read_buffer(readers[0], buffer, valid_bytes);
}

static void complete_second(uint8_t *buffer, size_t size_bytes, size_t valid_bytes, void *details)
{
    (void)size_bytes, (void)details;
    read_buffer(readers[1], buffer, valid_bytes);
}

static long register_buffers(void)
{
    readers[current] = subscriber;
    return V2(cuptiActivityRegisterCallbacks_v2)(subscriber, request,
                                                 current ? complete_second : complete_first);
}

static long start(void)
{
    static int fields[] = {0, 1, 2}; /* The kind, and the next two. */
    struct {
        size_t size_bytes;
        size_t selection_bytes;
        size_t n_fields;
        int *fields;
    } config = {sizeof(config), sizeof(config) - sizeof(size_t), 3, fields};

    return V2(cuptiActivityEnable_v2)(subscriber, KERNELS, has_chosen_fields ? &config : NULL);
}

void on_allocation(void)
{
    if (starts_in_callback)
        result_in_callback = start();
    starts_in_callback = false;
}

/* Starts from the callback of the next allocation. */
static long start_in_callback(void)
{
    starts_in_callback = true;
    return 0;
}

static long get_result_in_callback(void)
{
    return result_in_callback;
}

static long start_and_dump(void)
{
    return V2(cuptiActivityEnableAndDump_v2)(subscriber, KERNELS, NULL);
}

static long start_for_nobody(void)
{
    return V2(cuptiActivityEnable_v2)(NULL, KERNELS, NULL);
}

static long flush(void)
{
    return cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

static long stop(void)
{
    long result = V2(cuptiActivityDisable_v2)(subscriber, KERNELS, NULL);
    return result ? result : flush();
}

static long check_time(void)
{
    uint64_t time_ns;
    CUptiResult result = V2(cuptiGetTimestamp_v2)(subscriber, &time_ns);
    return result ? (long)result : -!is_recent(time_ns);
}

static long check_dropped(void)
{
    size_t n_dropped;
    CUptiResult result = V2(cuptiActivityGetNumDroppedRecords_v2)(subscriber, NULL, 0, &n_dropped);
    return result ? (long)result : -(n_dropped > 0);
}

static long set(CUpti_SubscriberHandle handle, int attribute, uint64_t value, size_t size_bytes)
{
    return V2(cuptiActivitySetAttribute_v2)(handle, attribute, &size_bytes, &value);
}

static long use_system_thread_ids(void)
{
    return set(subscriber, THREAD_ID_TYPE, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM, sizeof(int));
}

static long use_per_thread_buffers(void)
{
    return set(NULL, PER_THREAD_BUFFERS, 1, 1);
}

static long toggle_fields(void)
{
    has_chosen_fields = !has_chosen_fields;
    return set(subscriber, CHOSEN_FIELDS, has_chosen_fields, 1);
}

static long use_own_clock(void)
{
    long result = set(subscriber, GMD_ATTRIBUTE_CLOCK, (uintptr_t)read_clock, sizeof(uintptr_t));
    has_own_clock = result == CUPTI_SUCCESS;
    return result;
}

/* Answers 100 and the value. */
static long ask_if_others_are_allowed(void)
{
    uint8_t value;
    CUptiResult result =
        V2(cuptiActivityGetAttribute_v2)(NULL, ALLOWS_OTHERS, &(size_t){1}, &value);
    return result ? (long)result : 100 + value;
}

static long push_id(void)
{
    return V2(cuptiActivityPushExternalCorrelationId_v2)(
        subscriber, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, EXTERNAL_ID);
}

static long pop_id(void)
{
    uint64_t id;
    CUptiResult result = V2(cuptiActivityPopExternalCorrelationId_v2)(
        subscriber, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0, &id);
    return result ? (long)result : -(id != EXTERNAL_ID);
}

static long skip_driver_call(void)
{
    return V2(cuptiActivityEnableDriverApi_v2)(subscriber, CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent,
                                               0);
}

static long skip_runtime_call(void)
{
    return V2(cuptiActivityEnableRuntimeApi_v2)(subscriber,
                                                CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020, 0);
}

const struct command v2_commands[] = {
    {"v2-subscribe", subscribe_with_others},
    {"v2-subscribe-alone", subscribe_alone},
    {"v2-subscribe-plainly", subscribe_plainly},
    {"v2-holder", is_held_by_guest},
    {"swap", swap},
    {"v2-buffers", register_buffers},
    {"v2-start", start},
    {"v2-start-in-callback", start_in_callback},
    {"v2-started", get_result_in_callback},
    {"v2-start-and-dump", start_and_dump},
    {"v2-start-for-nobody", start_for_nobody},
    {"v2-stop", stop},
    {"flush", flush},
    {"v2-time", check_time},
    {"v2-dropped", check_dropped},
    {"v2-thread-ids", use_system_thread_ids},
    {"v2-per-thread", use_per_thread_buffers},
    {"v2-fields", toggle_fields},
    {"v2-own-clock", use_own_clock},
    {"v2-others", ask_if_others_are_allowed},
    {"v2-push", push_id},
    {"v2-pop", pop_id},
    {"v2-skip-driver-call", skip_driver_call},
    {"v2-skip-runtime-call", skip_runtime_call},
    {0},
};
