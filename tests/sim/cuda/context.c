/* Contexts, their fixed cost and their local memory. */
#include <stdlib.h>

#include "driver.h"

#define CONTEXT_BYTES (254 * GMD_MIB) /* Without local memory. */
#define CUPTI_BYTES (12 * GMD_MIB)
#define GREEN_BYTES (6 * GMD_MIB)
#define DEFAULT_STACK_BYTES 1024
#define DEPTH_MAX 16

static struct gmd_map contexts = SIM_SET_INIT;
static struct {
    CUcontext context; /* The same handle again after a reset. */
    unsigned n_references;
} primaries[SIM_GPUS_MAX];

static _Thread_local CUcontext stack[DEPTH_MAX + 1]; /* One more for announce(). */
static _Thread_local size_t depth;

CUcontext sim_context_top(void)
{
    return depth ? stack[depth - 1] : NULL;
}

CUresult sim_context_current(CUcontext *out)
{
    *out = sim_context_top();
    if (!*out)
        return CUDA_ERROR_INVALID_CONTEXT;
    if ((*out)->parent && (*out)->alive)
        *out = (*out)->parent;
    return (*out)->alive ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

bool sim_driver_identify(CUcontext context, uint32_t *out_id, uint32_t *out_device)
{
    if (!context)
        context = sim_context_top();
    sim_lock();
    bool found = sim_object_exists(&contexts, context) && context->alive;
    if (found) {
        *out_id = context->id;
        *out_device = (uint32_t)context->device;
    }
    sim_unlock();
    return found;
}

static uint64_t local_memory_bytes(uint64_t stack_bytes)
{
    return stack_bytes * SIM_N_SMS * SIM_THREADS_PER_SM;
}

CUresult sim_context_set_stack_limit(CUcontext context, uint64_t bytes)
{
    SIM_REQUIRE(bytes <= 512 * GMD_KIB);
    bytes = sim_round_up(bytes, 16);
    uint64_t before = local_memory_bytes(context->stack_limit_bytes);
    uint64_t after = local_memory_bytes(bytes);
    if (after > before)
        SIM_TRY(sim_device_charge(context->device, after - before));
    else
        sim_device_refund(context->device, before - after);
    context->stack_limit_bytes = bytes;
    return CUDA_SUCCESS;
}

CUresult sim_context_grow(CUcontext context, uint64_t bytes)
{
    SIM_TRY(sim_device_charge(context->device, bytes));
    context->own_bytes += bytes;
    return CUDA_SUCCESS;
}

static CUcontext new_context(CUdevice device)
{
    CUcontext context = sim_object_new(&contexts, sizeof(*context));
    context->id = (uint32_t)contexts.n_entries;
    context->device = device;
    return context;
}

/* The context is current while the tool hears of it. */
static void announce(CUpti_CallbackIdResource id, CUcontext context)
{
    stack[depth++] = context;
    sim_raise_resource(id, context, NULL);
    depth--;
}

static CUresult start_context(CUcontext context)
{
    context->own_bytes = CONTEXT_BYTES + (sim_tool_is_subscribed() ? CUPTI_BYTES : 0);
    if (context->parent)
        context->own_bytes = GREEN_BYTES;
    context->stack_limit_bytes = context->parent ? 0 : DEFAULT_STACK_BYTES;
    SIM_TRY(sim_device_charge(context->device,
                              context->own_bytes + local_memory_bytes(context->stack_limit_bytes)));
    context->alive = true;
    context->n_streams_made = 0;
    context->has_device_heap = false;
    sim_checkpoint_map_devices();
    sim_node_count_contexts(sim_device_gpu(context->device), 1);
    announce(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, context);
    return CUDA_SUCCESS;
}

static CUresult start_once(CUcontext context)
{
    sim_hang_unlocked("context-hang");
    sim_change_begin();
    CUresult result = context->alive ? CUDA_SUCCESS : start_context(context);
    sim_change_end();
    return result;
}

static void stop_context(CUcontext context)
{
    sim_change_begin();
    if (context->alive) {
        announce(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context);
        sim_modules_reclaim(context);
        context->alive = false;
        sim_memory_reclaim(context);
        sim_streams_reclaim(context);
        sim_events_reclaim(context);
        sim_node_count_contexts(sim_device_gpu(context->device), -1);
        sim_device_refund(context->device,
                          context->own_bytes + local_memory_bytes(context->stack_limit_bytes));
    }
    sim_change_end();
}

static CUresult retain_primary(CUdevice device, CUcontext *out)
{
    SIM_REQUIRE(out);
    SIM_TRY(sim_device_check(device));
    if (!primaries[device].context)
        primaries[device].context = new_context(device);

    SIM_TRY(start_once(primaries[device].context));
    primaries[device].n_references++;
    *out = primaries[device].context;
    return CUDA_SUCCESS;
}

static CUresult release_primary(CUdevice device)
{
    SIM_TRY(sim_device_check(device));
    if (primaries[device].n_references == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primaries[device].n_references == 0)
        stop_context(primaries[device].context);
    return CUDA_SUCCESS;
}

SIM_API(cuDevicePrimaryCtxRetain, (CUcontext * out, CUdevice device), out, device)
{
    return retain_primary(p->dev, p->pctx);
}

SIM_API(cuDevicePrimaryCtxRelease_v2, (CUdevice device), device)
{
    return release_primary(p->dev);
}

SIM_API(cuDevicePrimaryCtxReset_v2, (CUdevice device), device)
{
    SIM_TRY(sim_device_check(p->dev));
    if (primaries[p->dev].context)
        stop_context(primaries[p->dev].context);
    return CUDA_SUCCESS;
}

SIM_API(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active), device, flags,
        active)
{
    SIM_REQUIRE(p->flags && p->active);
    SIM_TRY(sim_device_check(p->dev));
    *p->flags = 0;
    *p->active = primaries[p->dev].context && primaries[p->dev].context->alive;
    return CUDA_SUCCESS;
}

static CUresult create_context(CUcontext *out, CUdevice device)
{
    SIM_REQUIRE(out && depth < DEPTH_MAX);
    SIM_TRY(sim_device_check(device));
    CUcontext context = new_context(device);
    SIM_TRY(start_once(context));
    *out = stack[depth++] = context;
    return CUDA_SUCCESS;
}

SIM_API(cuCtxCreate_v2, (CUcontext * out, unsigned flags, CUdevice device), out, flags, device)
{
    return create_context(p->pctx, p->dev);
}

#if CUDA_VERSION >= 12050
SIM_API(cuCtxCreate_v4,
        (CUcontext * out, CUctxCreateParams *options, unsigned flags, CUdevice device), out,
        options, flags, device)
{
    return create_context(p->pctx, p->dev);
}
#endif

CUresult sim_context_new_green(CUdevice device, CUcontext *out)
{
    CUcontext primary;
    SIM_TRY(retain_primary(device, &primary));
    *out = new_context(device);
    (*out)->parent = primary;
    return start_once(*out);
}

CUresult sim_context_destroy(CUcontext context)
{
    if (!sim_object_exists(&contexts, context) || !context->alive ||
        primaries[context->device].context == context)
        return CUDA_ERROR_INVALID_CONTEXT;
    stop_context(context);
    if (sim_context_top() == context)
        depth--;
    return context->parent ? release_primary(context->device) : CUDA_SUCCESS;
}

SIM_API(cuCtxDestroy_v2, (CUcontext context), context)
{
    return sim_context_destroy(p->ctx);
}

SIM_API(cuCtxPushCurrent_v2, (CUcontext context), context)
{
    if (!sim_object_exists(&contexts, p->ctx))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!p->ctx->alive && sim_fault("dead-handles-crash"))
        abort();
    SIM_REQUIRE(depth < DEPTH_MAX);
    stack[depth++] = p->ctx;
    return CUDA_SUCCESS;
}

SIM_API(cuCtxPopCurrent_v2, (CUcontext * out), out)
{
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (p->pctx)
        *p->pctx = stack[depth];
    return CUDA_SUCCESS;
}

SIM_API(cuCtxSetCurrent, (CUcontext context), context)
{
    if (p->ctx && !sim_object_exists(&contexts, p->ctx))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth > 0)
        depth--;
    if (p->ctx)
        stack[depth++] = p->ctx;
    return CUDA_SUCCESS;
}

SIM_API(cuCtxGetCurrent, (CUcontext * out), out)
{
    SIM_REQUIRE(p->pctx);
    *p->pctx = sim_context_top();
    return CUDA_SUCCESS;
}

SIM_API(cuCtxGetDevice, (CUdevice * out), out)
{
    CUcontext context;
    SIM_REQUIRE(p->device);
    SIM_TRY(sim_context_current(&context));
    *p->device = context->device;
    return CUDA_SUCCESS;
}

SIM_API(cuCtxGetApiVersion, (CUcontext context, unsigned *out), context, out)
{
    SIM_REQUIRE(p->version && sim_object_exists(&contexts, p->ctx));
    *p->version = 3020;
    return p->ctx->alive ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

SIM_API(cuCtxGetLimit, (size_t * out, CUlimit limit), out, limit)
{
    CUcontext context;
    sim_hang_unlocked("query-hang");
    SIM_REQUIRE(p->pvalue);
    SIM_TRY(sim_context_current(&context));
    SIM_TRY(sim_capture_check());
    if (p->limit != CU_LIMIT_STACK_SIZE)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    *p->pvalue = context->stack_limit_bytes;
    return CUDA_SUCCESS;
}

SIM_API(cuCtxSetLimit, (CUlimit limit, size_t value), limit, value)
{
    CUcontext context;
    SIM_TRY(sim_context_current(&context));
    if (p->limit != CU_LIMIT_STACK_SIZE)
        return CUDA_ERROR_UNSUPPORTED_LIMIT;
    return sim_context_set_stack_limit(context, p->value);
}
