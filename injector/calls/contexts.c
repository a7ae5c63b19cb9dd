/* Contexts coming and going. Each is measured while its maker waits, before anything is put in it.
 */
#include <pthread.h>

#include "common/common.h"
#include "injector/allocators/allocators.h"
#include "injector/base/base.h"
#include "injector/base/gpus.h"
#include "injector/calls/call.h"
#include "injector/calls/seen.h"
#include "injector/kernels/functions.h"
#include "injector/ledger/footprint.h"
#include "injector/limits/limits.h"
#include "injector/queries/oom.h"
#include "injector/queries/overhead.h"
#include "injector/queries/queries.h"
#include "injector/stacks/stacks.h"
#include "proto/proto.h"

#define MEASURE_MAX_NS GMD_SECOND
#define PRIMARY_WAIT_NS (10 * GMD_SECOND)

/*
 * Only its state afterwards shows whether a call began or ended a GPU's primary context, so such
 * calls take turns, as they do in the driver. Recursive, as a profiler's callback may make one.
 */
static pthread_mutex_t primary_locks[GMD_GPUS_MAX] = {[0 ... GMD_GPUS_MAX - 1] =
                                                          PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};

static pthread_mutex_t *primary_lock(const struct gmd_call *call)
{
    return &primary_locks[(unsigned)call->context.ordinal % GMD_GPUS_MAX];
}

static void take_turn(struct gmd_call *call)
{
    struct timespec deadline = gmd_timespec(gmd_clock_ns(CLOCK_REALTIME) + PRIMARY_WAIT_NS);
    call->context.holds_primary_lock = pthread_mutex_timedlock(primary_lock(call), &deadline) == 0;
}

static void end_turn(const struct gmd_call *call)
{
    if (call->context.holds_primary_lock)
        pthread_mutex_unlock(primary_lock(call));
}

static enum gmd_context_type type_of(const struct gmd_call *call)
{
    if (call->id == GMD_CALL_cuDevicePrimaryCtxRetain)
        return GMD_CONTEXT_PRIMARY;
    return call->id == GMD_CALL_cuGreenCtxCreate ? GMD_CONTEXT_GREEN : GMD_CONTEXT_PLAIN;
}

static CUdevice device_of(const struct gmd_call *call)
{
    /* cuCtxCreate_v4 and cuGreenCtxCreate, which older headers lack. */
    const struct {
        void *out;
        void *description;
        int words[2];
    } *newer = call->params;

    switch (call->id) {
    case GMD_CALL_cuDevicePrimaryCtxRetain:
        return ((const cuDevicePrimaryCtxRetain_params *)call->params)->dev;
    case GMD_CALL_cuCtxCreate_v2:
        return ((const cuCtxCreate_v2_params *)call->params)->dev;
    case GMD_CALL_cuCtxCreate_v3:
        return ((const cuCtxCreate_v3_params *)call->params)->dev;
    case GMD_CALL_cuGreenCtxCreate:
        return newer->words[0];
    default:
        return newer->words[1];
    }
}

/* The id of the GPU's primary context, or 0. */
static uint32_t find_primary(int ordinal)
{
    gmd_ledger_lock();
    const struct gmd_context *primary = gmd_contexts_find_primary(gmd_gpus_known_id(ordinal));
    uint32_t id = primary ? primary->id : 0;
    gmd_ledger_unlock();
    return id;
}

static bool has_contexts(uint32_t gpu)
{
    size_t n_contexts;
    bool has_any = false;

    gmd_ledger_lock();
    const struct gmd_context *contexts = gmd_contexts_list(&n_contexts);
    for (size_t i = 0; i < n_contexts; i++)
        has_any = has_any || contexts[i].gpu == gpu;
    gmd_ledger_unlock();
    return has_any;
}

static void before_create(struct gmd_call *call)
{
    int ordinal = call->context.ordinal = device_of(call);

    call->context.holds_primary_lock = false;
    if (type_of(call) != GMD_CONTEXT_PLAIN)
        take_turn(call);
    call->context.may_create = type_of(call) != GMD_CONTEXT_PRIMARY || !find_primary(ordinal);
    if (!call->context.may_create)
        return;

    gmd_loads_settle();
    call->context.state = gmd_overhead_begin_change(ordinal);
    uint32_t gpu = gmd_gpus_known_id(ordinal);
    call->context.overhead_bytes = has_contexts(gpu) ? gmd_overhead_read(gpu, 0) : 0;
    call->context.begun_ns = gmd_now_ns();
}

/* Returns its id, or 0. */
static uint32_t add(CUcontext handle, uint32_t gpu, enum gmd_context_type type)
{
    uint32_t stack = gmd_stacks_capture();
    int64_t limit_bytes = gmd_sample_stack_limit_bytes(handle);

    gmd_ledger_lock();
    struct gmd_context *context = gmd_contexts_add(handle, gpu, type);
    uint32_t id = context ? context->id : 0;
    if (context) {
        context->stack = stack;
        context->initial_stack_limit_bytes = (uint32_t)GMD_MAX(limit_bytes, 0);
    }
    gmd_ledger_unlock();
    return id;
}

/* A green context brings the primary one with it, and keeps that alive. */
static uint32_t add_primary_of_green(int ordinal, uint32_t gpu)
{
    CUcontext primary;
    if (find_primary(ordinal) ||
        gmd_driver.cuDevicePrimaryCtxRetain(&primary, ordinal) != CUDA_SUCCESS)
        return 0;

    gmd_driver.cuDevicePrimaryCtxRelease(ordinal);
    return add(primary, gpu, GMD_CONTEXT_PRIMARY);
}

static CUcontext context_of_green(void *green)
{
    CUcontext context = NULL;
    if (green && gmd_driver.cuCtxFromGreenCtx)
        gmd_driver.cuCtxFromGreenCtx(&context, green);
    return context;
}

/* What the call has cost, or -1. */
static int64_t measure(const struct gmd_call *call, uint32_t gpu)
{
    /* A driver that was slow to make the context is likely to keep NVML waiting too. */
    uint64_t now_ns = gmd_now_ns();
    uint64_t deadline_ns = now_ns + GMD_MIN(now_ns - call->context.begun_ns, MEASURE_MAX_NS);

    int64_t before_bytes = call->context.overhead_bytes;
    int64_t after_bytes = before_bytes < 0 ? -1 : gmd_overhead_read(gpu, deadline_ns);
    return after_bytes < 0 || after_bytes < before_bytes ? -1 : after_bytes - before_bytes;
}

static void set_size(uint32_t id, int64_t bytes)
{
    gmd_ledger_lock();
    struct gmd_context *context = gmd_contexts_find_id(id);
    if (context)
        context->own_bytes = bytes;
    gmd_ledger_unlock();
}

static void add_made(const struct gmd_call *call, uint32_t gpu)
{
    void *made = *(void **)gmd_call_first_pointer(call);
    bool is_green = type_of(call) == GMD_CONTEXT_GREEN;
    uint32_t primary = is_green ? add_primary_of_green(call->context.ordinal, gpu) : 0;
    uint32_t id = add(is_green ? context_of_green(made) : made, gpu, type_of(call));

    int64_t bytes = measure(call, gpu);
    gmd_overhead_end_change(call->context.ordinal);
    if (bytes >= 0 && gmd_overhead_state(call->context.ordinal) == call->context.state) {
        set_size(primary, bytes);
        set_size(id, primary ? 0 : bytes);
        gmd_loads_note_reading(gpu, call->context.state, call->context.overhead_bytes + bytes);
    } else {
        gmd_ledger_lock();
        gmd_footprint_note_unmeasured(gpu);
        gmd_ledger_unlock();
    }
    gmd_sample_refresh(gpu);
    /* The job's other processes must not use these bytes. */
    if (gmd_limits_has_memory())
        gmd_wakeup_signal(&gmd_prober_wakeup);
}

static void after_create(struct gmd_call *call)
{
    uint32_t gpu = gmd_call_asked_for_memory(call) ? gmd_gpus_id(call->context.ordinal) : 0;

    if (call->context.may_create && call->result == CUDA_SUCCESS && gpu)
        add_made(call, gpu);
    else if (call->context.may_create)
        gmd_overhead_end_change(call->context.ordinal);
    end_turn(call);
    gmd_allocators_on_context();

    /* How much a context would have needed is not known. */
    if (call->result == CUDA_ERROR_OUT_OF_MEMORY)
        gmd_oom_report(gpu, GMD__KIND__KIND_ALLOCATION, gmd_stacks_capture(), 0, call->cause);
}

static void forget_handles(void)
{
    gmd_seen_forget(GMD_HANDLE_CODE);
    gmd_seen_forget(GMD_HANDLE_GRAPH);
    gmd_functions_forget_names();
}

/*
 * Another thread can be given its addresses before the call returns. So its memory goes now if it
 * is sure to, and else as soon as one of them is seen again.
 */
static void begin_ending(struct gmd_call *call, uint32_t id, bool is_sure)
{
    call->context.ending = id;
    gmd_overhead_begin_change(call->context.ordinal);
    if (is_sure)
        forget_handles();

    gmd_ledger_lock();
    struct gmd_context *context = gmd_contexts_find_id(id);
    if (context)
        context->is_ending = true;
    if (context && is_sure && !gmd_host.is_exiting && gmd_allocations_reclaim(id))
        context->was_emptied = true;
    gmd_ledger_unlock();
}

static void finish_ending(uint32_t id, bool is_gone)
{
    gmd_ledger_lock();
    struct gmd_context *context = gmd_contexts_find_id(id);
    if (context && is_gone) {
        /* At exit a context's memory stays as the program left it, for the record. */
        if (!gmd_host.is_exiting)
            gmd_allocations_reclaim(id);
        uint32_t gpu = context->gpu;
        gmd_contexts_remove(context);
        gmd_footprint_update(gpu, gmd_host_now_ns());
        forget_handles();
    } else if (context) {
        context->is_ending = false;
        if (context->was_emptied)
            gmd_ledger_mark_incomplete("a context outlived the call that was to destroy it");
    }
    gmd_ledger_unlock();
}

static void check_primary(int ordinal)
{
    uint32_t id = find_primary(ordinal);
    unsigned flags;
    int is_active = 0;

    if (id) {
        gmd_driver.cuDevicePrimaryCtxGetState(ordinal, &flags, &is_active);
        finish_ending(id, !is_active);
    }
}

static void before_primary_end(struct gmd_call *call)
{
    call->context.ordinal = ((const cuDevicePrimaryCtxRelease_params *)call->params)->dev;
    take_turn(call);
    begin_ending(call, find_primary(call->context.ordinal),
                 call->handler == &gmd_handler_primary_reset);
}

static void after_primary_end(struct gmd_call *call)
{
    check_primary(call->context.ordinal);
    gmd_overhead_end_change(call->context.ordinal);
    end_turn(call);
}

static void before_destroy(struct gmd_call *call)
{
    void *handle = gmd_call_first_pointer(call);
    bool is_detach = call->id == GMD_CALL_cuCtxDetach;
    if (call->id == GMD_CALL_cuGreenCtxDestroy)
        handle = context_of_green(handle);

    gmd_ledger_lock();
    const struct gmd_context *known = gmd_contexts_find(handle);
    struct gmd_context context = known ? *known : (struct gmd_context){0};
    gmd_ledger_unlock();

    call->context.ending = 0;
    call->context.holds_primary_lock = false;
    if (!context.id || context.type == GMD_CONTEXT_PRIMARY)
        return;
    call->context.ordinal = gmd_gpus_get(context.gpu)->ordinal;
    if (context.type == GMD_CONTEXT_GREEN)
        take_turn(call);
    begin_ending(call, context.id, !is_detach);
}

static void after_destroy(struct gmd_call *call)
{
    bool is_gone = call->result == CUDA_SUCCESS;
    if (!call->context.ending)
        return;

    gmd_ledger_lock();
    struct gmd_context *context = gmd_contexts_find_id(call->context.ending);
    if (is_gone && context && call->id == GMD_CALL_cuCtxDetach && context->n_attached > 0) {
        context->n_attached--;
        is_gone = false;
    }
    gmd_ledger_unlock();

    finish_ending(call->context.ending, is_gone);
    if (call->id == GMD_CALL_cuGreenCtxDestroy)
        check_primary(call->context.ordinal);
    gmd_overhead_end_change(call->context.ordinal);
    end_turn(call);
}

static void after_attach(struct gmd_call *call)
{
    if (call->result != CUDA_SUCCESS)
        return;

    gmd_ledger_lock();
    struct gmd_context *context = gmd_contexts_find(*(void **)gmd_call_first_pointer(call));
    if (context)
        context->n_attached++;
    gmd_ledger_unlock();
}

static void after_limit(struct gmd_call *call)
{
    gmd_sample_refresh(call->owner.gpu);
}

#define CREATES .flags = GMD_CHANGES, .before = before_create, .after = after_create
#define ENDS_PRIMARY                                                                               \
    .flags = GMD_CHANGES | GMD_DESTROYS, .before = before_primary_end, .after = after_primary_end
const struct gmd_handler gmd_handler_primary_retain = {CREATES};
const struct gmd_handler gmd_handler_context_create = {CREATES};
const struct gmd_handler gmd_handler_primary_release = {ENDS_PRIMARY};
const struct gmd_handler gmd_handler_primary_reset = {ENDS_PRIMARY};
const struct gmd_handler gmd_handler_context_destroy = {
    .flags = GMD_CHANGES | GMD_DESTROYS, .before = before_destroy, .after = after_destroy};
const struct gmd_handler gmd_handler_context_attach = {.after = after_attach};
const struct gmd_handler gmd_handler_context_limit = {.flags = GMD_ALLOCATES, .after = after_limit};
