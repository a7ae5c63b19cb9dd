/*
 * Contexts coming and going. No query tells a context's size, so the daemon reads NVML while the
 * call that makes it waits, before the program can allocate under it.
 */
#include <stdatomic.h>

#include "common/array.h"
#include "injector/calls/churn.h"
#include "injector/calls/handlers.h"
#include "injector/calls/table.h"
#include "injector/gpus.h"
#include "injector/host.h"
#include "injector/limits/terms.h"
#include "injector/oom.h"
#include "injector/prober.h"
#include "injector/sample.h"
#include "injector/stacks/stacks.h"
#include "injector/stream/mailbox.h"
#include "proto/limits.h"

#define MEASURE_TRIES 3
#define MEASURE_MAX_NS GMD_SECOND

static _Atomic bool is_exiting;

/*
 * NVML gives one figure for a GPU, so a context cannot be measured while another comes or goes
 * there. Calls for the primary context are counted apart: however many overlap, they make one.
 */
struct gmd_overlap {
    _Atomic uint32_t n_begun;
    _Atomic uint32_t n_ended;
};

static struct overlaps {
    struct gmd_overlap primary;
    struct gmd_overlap others;
} overlaps_by_ordinal[GMD_GPUS_MAX];

static struct overlaps *overlaps_on(int ordinal)
{
    return &overlaps_by_ordinal[(unsigned)ordinal % GMD_GPUS_MAX];
}

/* Returns the bytes that the parts other than contexts explain, or -1. */
static int64_t sample_other_parts(uint32_t gpu)
{
    struct gmd_sample sample;
    if (gmd_sample_take(&sample) < 0)
        return -1;

    Gmd__GpuSample *parts = &sample.gpus[gpu - 1];
    parts->context_bytes = 0;
    bool is_known = parts->local_memory_bytes >= 0 && parts->pool_cached_bytes >= 0;
    int64_t bytes = is_known ? gmd_sample_known_bytes(parts) : -1;
    gmd_sample_deinit(&sample);
    return bytes;
}

/* Asks again for a late reading, until the deadline. */
static int64_t read_driver_bytes(uint32_t gpu, uint64_t deadline_ns)
{
    Gmd__Measure measure = GMD__MEASURE__INIT;
    measure.gpu = gpu;

    for (;; measure.is_repeat = true) {
        int64_t bytes = gmd_mailbox_ask(&GMD_REPORT(MEASURE, measure, &measure), &measure.id);
        if (bytes != GMD_READING_LATE)
            return bytes;
        gmd_log("NVML is slow to give the size of a context");
        if (gmd_now_ns() >= deadline_ns)
            return -1;
    }
}

/* Returns NVML's figure less those parts, or -1. */
static int64_t measure_rest(uint32_t gpu, uint64_t deadline_ns)
{
    for (int i = 0; i < MEASURE_TRIES; i++) {
        uint64_t state = gmd_churn_state(gpu);
        int64_t parts_bytes = sample_other_parts(gpu);
        int64_t driver_bytes = read_driver_bytes(gpu, deadline_ns);
        if (driver_bytes <= 0)
            return -1;
        /* Equal parts are not enough: the reading may hold what came and went meanwhile. */
        if (parts_bytes >= 0 && parts_bytes == sample_other_parts(gpu) && state != 0 &&
            state == gmd_churn_state(gpu))
            return driver_bytes >= parts_bytes ? driver_bytes - parts_bytes : -1;
    }
    return -1;
}

static enum gmd_context_type type_of(const struct gmd_call *call)
{
    if (call->variant == CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRetain)
        return GMD_CONTEXT_PRIMARY;
    return call->variant == GMD_CBID_cuGreenCtxCreate ? GMD_CONTEXT_GREEN : GMD_CONTEXT_PLAIN;
}

static CUdevice device_of(const struct gmd_call *call)
{
    /* cuCtxCreate_v4 and cuGreenCtxCreate, which older headers lack. */
    const struct {
        void *out;
        void *description;
        int words[2];
    } *newer = call->params;

    switch (call->variant) {
    case CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRetain:
        return ((const cuDevicePrimaryCtxRetain_params *)call->params)->dev;
    case CUPTI_DRIVER_TRACE_CBID_cuCtxCreate_v2:
        return ((const cuCtxCreate_v2_params *)call->params)->dev;
    case CUPTI_DRIVER_TRACE_CBID_cuCtxCreate_v3:
        return ((const cuCtxCreate_v3_params *)call->params)->dev;
    case GMD_CBID_cuGreenCtxCreate:
        return newer->words[0];
    default:
        return newer->words[1];
    }
}

static void begin_overlap(struct gmd_call *call)
{
    struct overlaps *on = overlaps_on(device_of(call));
    bool is_primary = type_of(call) == GMD_CONTEXT_PRIMARY;

    call->creation.n_begun_if_alone =
        on->others.n_ended + (is_primary ? 0 : on->primary.n_ended + 1);
    call->creation.counted_in = is_primary ? &on->primary : &on->others;
    call->creation.counted_in->n_begun++;
}

static bool was_alone(const struct gmd_call *call)
{
    const struct overlaps *on = overlaps_on(device_of(call));
    bool is_primary = type_of(call) == GMD_CONTEXT_PRIMARY;

    return call->creation.counted_in &&
           call->creation.n_begun_if_alone ==
               on->others.n_begun + (is_primary ? 0 : on->primary.n_begun);
}

void gmd_before_context_create(struct gmd_call *call)
{
    size_t n_contexts;
    bool has_others = false;

    gmd_ledger_lock();
    uint32_t gpu = gmd_gpus_known_id(device_of(call));
    bool only_retains = type_of(call) == GMD_CONTEXT_PRIMARY && gmd_contexts_find_primary(gpu);
    call->creation.counted_in = NULL;
    if (!only_retains)
        begin_overlap(call);
    const struct gmd_context *contexts = gmd_contexts_list(&n_contexts);
    for (size_t i = 0; i < n_contexts; i++)
        has_others = has_others || contexts[i].gpu == gpu;
    gmd_ledger_unlock();

    call->creation.n_made = 0;
    call->creation.other_bytes = has_others ? -1 : 0;
    if (has_others && !only_retains)
        call->creation.other_bytes = measure_rest(gpu, 0);
    call->creation.begun_ns = gmd_now_ns();
}

void gmd_on_context_created(struct gmd_call *call, CUcontext context)
{
    uint32_t ordinal = UINT32_MAX;
    gmd_cupti.cuptiGetDeviceId(context, &ordinal);
    uint32_t gpu = gmd_gpus_id((int)ordinal);
    if (gpu == 0)
        return;

    bool is_awaited = call && call->creation.n_made < GMD_COUNT(call->creation.made);
    if (is_awaited) {
        call->creation.gpu = gpu;
        call->creation.made[call->creation.n_made++] = context;
    }
    gmd_ledger_lock();
    struct gmd_context *made = gmd_contexts_add(context, gpu);
    if (made)
        made->is_ready = !is_awaited;
    gmd_ledger_unlock();
}

static void describe_made(const struct gmd_call *call)
{
    uint32_t stack = gmd_stacks_capture();

    for (uint32_t i = 0; i < call->creation.n_made; i++) {
        bool is_last = i + 1 == call->creation.n_made;
        int64_t limit_bytes = gmd_sample_stack_limit_bytes(call->creation.made[i]);

        gmd_ledger_lock();
        struct gmd_context *context = gmd_contexts_find(call->creation.made[i]);
        if (context) {
            context->type = is_last ? type_of(call) : GMD_CONTEXT_PRIMARY;
            context->stack = stack;
            context->initial_stack_limit_bytes = (uint32_t)GMD_MAX(limit_bytes, 0);
            context->is_ready = true;
        }
        gmd_ledger_unlock();
    }
}

static void measure_made(const struct gmd_call *call)
{
    /* A driver that was slow to make the context is likely to keep NVML waiting too. */
    uint64_t now_ns = gmd_now_ns();
    uint64_t deadline_ns = now_ns + GMD_MIN(now_ns - call->creation.begun_ns, MEASURE_MAX_NS);

    int64_t before_bytes = call->creation.other_bytes;
    int64_t after_bytes = before_bytes < 0 ? -1 : measure_rest(call->creation.gpu, deadline_ns);
    if (after_bytes < 0 || after_bytes < before_bytes || !was_alone(call))
        return;

    gmd_ledger_lock();
    for (uint32_t i = 0; i < call->creation.n_made; i++) {
        struct gmd_context *context = gmd_contexts_find(call->creation.made[i]);
        if (context)
            context->own_bytes = i == 0 ? after_bytes - before_bytes : 0;
    }
    gmd_ledger_unlock();
}

void gmd_after_context_create(struct gmd_call *call)
{
    bool has_made = call->result == CUDA_SUCCESS && call->creation.n_made > 0;
    if (has_made) {
        describe_made(call);
        measure_made(call);
        if (gmd_terms_has_memory_limit())
            gmd_prober_wake(); /* The job's other processes must not draw on these bytes. */
    }
    if (call->creation.counted_in)
        call->creation.counted_in->n_ended++;
    if (has_made)
        return;

    for (uint32_t i = 0; i < call->creation.n_made; i++)
        gmd_on_context_destroyed(call->creation.made[i]);
    /* How much a context would have needed is not known. */
    if (call->result == CUDA_ERROR_OUT_OF_MEMORY)
        gmd_oom_report(gmd_gpus_id(device_of(call)), GMD__KIND__KIND_ALLOCATION,
                       gmd_stacks_capture(), 0, call->cause);
}

void gmd_on_context_destroyed(CUcontext context)
{
    gmd_sample_begin_destruction();
    gmd_ledger_lock();
    struct gmd_context *known = gmd_contexts_find(context);
    if (known && !is_exiting)
        gmd_allocations_reclaim(known->id);
    if (known) {
        struct gmd_overlap *others = &overlaps_on(gmd_gpus_get(known->gpu)->ordinal)->others;
        others->n_begun++;
        others->n_ended++;
        gmd_contexts_remove(known);
    }
    gmd_ledger_unlock();
    gmd_sample_end_destruction();
}

void gmd_on_unseen_change(int ordinal, bool is_beginning)
{
    struct gmd_overlap *others = &overlaps_on(ordinal)->others;
    ++*(is_beginning ? &others->n_begun : &others->n_ended);
}

void gmd_on_exit_begun(void)
{
    is_exiting = true;
}
