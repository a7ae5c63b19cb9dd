/* Commands for devices and contexts. */
#include <endian.h>
#include <string.h>

#include "gpujob.h"

static CUresult init(struct step *step)
{
    int n_devices;
    TRY(cuInit(0));
    TRY(cuDeviceGetCount(&n_devices));
    return reply(step, (uint64_t)n_devices);
}

CUresult job_use_device(CUdevice device)
{
    CUcontext context;
    TRY(cuInit(0));
    TRY(cuDevicePrimaryCtxRetain(&context, device));
    job_stream = NULL;
    return cuCtxSetCurrent(context);
}

static CUresult use(struct step *step)
{
    CUcontext context;
    TRY(job_use_device((CUdevice)step->in[0]));
    TRY(cuCtxGetCurrent(&context));
    return reply(step, (uintptr_t)context);
}

static CUresult release(struct step *step)
{
    return cuDevicePrimaryCtxRelease((CUdevice)step->in[0]);
}

static CUresult reset(struct step *step)
{
    return cuDevicePrimaryCtxReset((CUdevice)step->in[0]);
}

static CUresult create(struct step *step)
{
    CUcontext context;
    TRY(cuInit(0));
#if CUDA_VERSION >= 13000
    TRY(cuCtxCreate(&context, NULL, 0, (CUdevice)step->in[0]));
#else
    TRY(cuCtxCreate(&context, 0, (CUdevice)step->in[0]));
#endif
    job_stream = NULL;
    return reply(step, (uintptr_t)context);
}

static CUresult create_green(struct step *step)
{
    CUdevice device = (CUdevice)step->in[0];
    CUdevResource resource;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUcontext context;
    TRY(cuDeviceGetDevResource(device, &resource, CU_DEV_RESOURCE_TYPE_SM));
    TRY(cuDevResourceGenerateDesc(&description, &resource, 1));
    TRY(cuGreenCtxCreate(&green, description, device, CU_GREEN_CTX_DEFAULT_STREAM));
    TRY(cuCtxFromGreenCtx(&context, green));
    TRY(cuCtxSetCurrent(context));
    job_stream = NULL;
    return reply(step, (uintptr_t)green);
}

static CUresult destroy_green(struct step *step)
{
    return cuGreenCtxDestroy(AS(CUgreenCtx, step->in[0]));
}

static CUresult destroy(struct step *step)
{
    return cuCtxDestroy(AS(CUcontext, step->in[0]));
}

static CUresult set(struct step *step)
{
    job_stream = NULL;
    return cuCtxSetCurrent(AS(CUcontext, step->in[0]));
}

static CUresult current(struct step *step)
{
    CUcontext context;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    TRY(cuCtxGetCurrent(&context));
    TRY(cuThreadExchangeStreamCaptureMode(&mode));
    reply(step, (uintptr_t)context);
    reply(step, mode);
    return cuThreadExchangeStreamCaptureMode(&mode);
}

static CUresult uuid(struct step *step)
{
    CUuuid id;
    uint64_t halves[2];
    TRY(cuDeviceGetUuid_v2(&id, (CUdevice)step->in[0]));
    memcpy(halves, id.bytes, sizeof(halves));
    reply(step, be64toh(halves[0]));
    return reply(step, be64toh(halves[1]));
}

static CUresult memory_info(struct step *step)
{
    size_t free_bytes, total_bytes;
    TRY(cuMemGetInfo(&free_bytes, &total_bytes));
    reply(step, free_bytes);
    return reply(step, total_bytes);
}

static CUresult total_memory(struct step *step)
{
    size_t bytes;
    TRY(cuDeviceTotalMem(&bytes, (CUdevice)step->in[0]));
    return reply(step, bytes);
}

static CUresult local_memory(struct step *step)
{
    CUdevice device;
    size_t limit_bytes;
    int n_sms, n_threads;
    TRY(cuCtxGetDevice(&device));
    TRY(cuCtxGetLimit(&limit_bytes, CU_LIMIT_STACK_SIZE));
    TRY(cuDeviceGetAttribute(&n_sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
    TRY(cuDeviceGetAttribute(&n_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                             device));
    reply(step, limit_bytes);
    return reply(step, (uint64_t)n_sms * (uint64_t)n_threads);
}

static CUresult stack_limit(struct step *step)
{
    return cuCtxSetLimit(CU_LIMIT_STACK_SIZE, step->in[0]);
}

static CUresult synchronize(struct step *step)
{
    (void)step;
    return cuCtxSynchronize();
}

static CUresult synchronize_stream(struct step *step)
{
    (void)step;
    return cuStreamSynchronize(job_stream);
}

static CUresult synchronize_event(struct step *step)
{
    CUevent event;

    (void)step;
    TRY(cuEventCreate(&event, CU_EVENT_DEFAULT));
    TRY(cuEventRecord(event, job_stream));
    TRY(cuEventSynchronize(event));
    return cuEventDestroy(event);
}

const struct command context_commands[] = {
    {"init", init, "-> number of devices"},
    {"use", use, "DEVICE -> context; initialises, retains the primary context, makes it current"},
    {"release", release, "DEVICE"},
    {"reset", reset, "DEVICE"},
    {"ctx_create", create, "DEVICE -> context"},
    {"ctx_destroy", destroy, "CONTEXT"},
    {"green", create_green, "DEVICE -> green context, which becomes current"},
    {"green_destroy", destroy_green, "GREEN"},
    {"ctx_set", set, "CONTEXT"},
    {"current", current, "-> this thread's context and capture mode"},
    {"uuid", uuid, "DEVICE -> high half, low half"},
    {"mem_info", memory_info, "-> free bytes, total bytes"},
    {"total_memory", total_memory, "DEVICE -> bytes"},
    {"local_memory", local_memory, "-> stack bytes per thread, resident threads"},
    {"stack_limit", stack_limit, "BYTES"},
    {"sync", synchronize, ""},
    {"sync_stream", synchronize_stream, ""},
    {"sync_event", synchronize_event, ""},
    {0},
};
