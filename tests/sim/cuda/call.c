#include "call.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "driver.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change_ended = PTHREAD_COND_INITIALIZER;
static bool changing;

static const struct sim_tool *_Atomic tool;
static sim_profiler_fn *_Atomic profiler;
static atomic_bool ready;
static bool yields;
static bool ignores_changes;
static atomic_uint last_correlation_id;

static _Thread_local bool in_callback;
static _Thread_local uint32_t correlation_id;

void sim_driver_attach(const struct sim_tool *new_tool)
{
    tool = new_tool;
}

void sim_driver_profile(sim_profiler_fn *new_profiler)
{
    profiler = new_profiler;
}

static void refuse_calls(void)
{
    ready = false;
}

void sim_call_set_ready(void)
{
    pthread_atfork(NULL, NULL, refuse_calls);
    yields = sim_fault("yield");
    ignores_changes = sim_fault("callbacks-read-only");
    ready = true;
}

void sim_lock(void)
{
    pthread_mutex_lock(&lock);
}

void sim_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void sim_hang_unlocked(const char *fault)
{
    sim_unlock();
    sim_fault_hang(fault);
    sim_lock();
}

void sim_change_begin(void)
{
    while (changing)
        pthread_cond_wait(&change_ended, &lock);
    changing = true;
}

void sim_change_end(void)
{
    changing = false;
    pthread_cond_broadcast(&change_ended);
}

static bool wants_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    bool is_wanted = !in_callback && tool && tool->wants_callback(domain, id);
    if (is_wanted)
        sim_node_note_cupti();
    return is_wanted;
}

static void raise_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    uint32_t outer_id = correlation_id;
    in_callback = true;
    tool->callback(domain, id, data);
    in_callback = false;
    correlation_id = outer_id;
}

static void raise_site(struct sim_call *call, CUpti_ApiCallbackSite site)
{
    CUcontext context = sim_context_top();
    call->data.callbackSite = site;
    call->data.context = context;
    call->data.contextUid = context ? context->id : 0;
    raise_callback(CUPTI_CB_DOMAIN_DRIVER_API, call->id, &call->data);
}

bool sim_call_enter(struct sim_call *call, CUpti_CallbackId id, const char *name, void *params)
{
    call->result = CUDA_ERROR_NOT_INITIALIZED;
    call->id = ready ? id : CUPTI_DRIVER_TRACE_CBID_INVALID;
    if (call->id == CUPTI_DRIVER_TRACE_CBID_INVALID)
        return false;

    correlation_id = atomic_fetch_add_explicit(&last_correlation_id, 1, memory_order_relaxed) + 1;
    call->ignores_changes = ignores_changes;
    call->traced = wants_callback(CUPTI_CB_DOMAIN_DRIVER_API, id);
    if (call->traced) {
        call->correlation_data = 0;
        call->data = (CUpti_CallbackData){.functionName = name,
                                          .symbolName = sim_launch_symbol(id, params),
                                          .functionParams = params,
                                          .functionReturnValue = &call->result,
                                          .correlationData = &call->correlation_data,
                                          .correlationId = correlation_id};
        raise_site(call, CUPTI_API_ENTER);
    }
    /* Only a tool can change errno, which is how the tests catch one that does. */
    call->saved_errno = errno;
    sim_lock();
    sim_checkpoint_wait();
    return true;
}

CUresult sim_call_exit(struct sim_call *call)
{
    if (call->id == CUPTI_DRIVER_TRACE_CBID_INVALID)
        return call->result;

    sim_unlock();
    /* Lets another thread get a freed address before the free's exit callback. */
    if (yields)
        sched_yield();
    errno = call->saved_errno;
    if (call->traced)
        raise_site(call, CUPTI_API_EXIT);
    return call->result;
}

void sim_raise_resource(CUpti_CallbackIdResource id, CUcontext context, void *descriptor)
{
    if (!wants_callback(CUPTI_CB_DOMAIN_RESOURCE, id))
        return;

    CUpti_ResourceData data = {.context = context, .resourceDescriptor = descriptor};
    sim_unlock();
    raise_callback(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
    sim_lock();
}

static void profile_work(const struct sim_work *work)
{
    sim_profiler_fn *function = profiler;
    uint32_t outer_id = correlation_id;
    if (!function)
        return;

    sim_unlock();
    function(work);
    sim_lock();
    correlation_id = outer_id;
}

void sim_record_work(struct sim_work *work)
{
    profile_work(work);
    if (!sim_tool_records(work->kind))
        return;

    sim_node_note_cupti();
    work->correlation_id = correlation_id;
    sim_unlock();
    tool->record(work);
    sim_lock();
}

bool sim_tool_is_subscribed(void)
{
    return tool && tool->is_subscribed();
}

bool sim_tool_records(CUpti_ActivityKind kind)
{
    return tool && tool->wants_record(kind);
}
