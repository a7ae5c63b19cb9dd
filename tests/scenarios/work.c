/* Commands for kernels, copies, streams and graphs. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "burn.h"
#include "common/common.h"
#include "gpujob.h"

#define PTX_HEADER ".version 7.0\n.target sm_75\n.address_size 64\n"
#define BURN_INDEX 4
#define COLLECTIVE "ncclDevKernel_AllReduce_Sum_f32_RING_LL"

_Thread_local CUstream job_stream;

/* Each is a library of its own, which the driver loads into a context at its first launch. */
static struct {
    const char *name;
    const char *ptx;
    CUkernel handle;
} kernels[] = {
    {"tick", PTX_HEADER ".visible .entry tick(.param .u32 n)\n{\n ret;\n}\n", NULL},
    {"_Z5scaleIfEvi", PTX_HEADER ".visible .entry _Z5scaleIfEvi(.param .u32 n)\n{\n ret;\n}\n",
     NULL},
    /* The index is an argument and the accesses are volatile, so the array cannot be dropped. */
    {"big_stack",
     PTX_HEADER ".global .align 4 .b8 sink[4];\n"
                ".visible .entry big_stack(.param .u32 n)\n{\n"
                " .local .align 4 .b8 depot[8192];\n"
                " .reg .u32 %r<3>;\n .reg .u64 %d<4>;\n"
                " ld.param.u32 %r1, [n];\n mov.u64 %d1, depot;\n cvta.local.u64 %d1, %d1;\n"
                " mul.wide.u32 %d2, %r1, 4;\n add.u64 %d3, %d1, %d2;\n"
                " st.volatile.u32 [%d3], %r1;\n ld.volatile.u32 %r2, [%d1];\n"
                " st.global.u32 [sink], %r2;\n ret;\n}\n",
     NULL},
    {"big_global",
     PTX_HEADER ".visible .global .align 4 .b8 table[33554432];\n"
                ".visible .entry big_global(.param .u32 n)\n{\n"
                " .reg .u32 %r<2>;\n"
                " ld.param.u32 %r1, [n];\n st.global.u32 [table], %r1;\n ret;\n}\n",
     NULL},
    [BURN_INDEX] = {BURN_NAME, BURN_PTX, NULL},
    {COLLECTIVE, PTX_HEADER ".visible .entry " COLLECTIVE "(.param .u32 n)\n{\n ret;\n}\n", NULL},
    /* It prints only if its argument is not 0. */
    {"may_print",
     PTX_HEADER ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);\n"
                ".global .align 1 .b8 format[2] = {10, 0};\n"
                ".visible .entry may_print(.param .u32 n)\n{\n"
                " .reg .u32 %r<2>;\n .reg .u64 %d<2>;\n .reg .pred %p;\n"
                " .param .b64 f;\n .param .b64 a;\n .param .b32 r;\n"
                " ld.param.u32 %r1, [n];\n setp.eq.u32 %p, %r1, 0;\n @%p ret;\n"
                " cvta.global.u64 %d1, format;\n st.param.b64 [f], %d1;\n st.param.b64 [a], 0;\n"
                " call (r), vprintf, (f, a);\n ret;\n}\n",
     NULL},
};

static CUlibrary libraries[GMD_COUNT(kernels)];

static CUresult find_kernel(uint64_t index, CUkernel *out)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (index >= GMD_COUNT(kernels))
        return CUDA_ERROR_NOT_FOUND;

    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    if (!kernels[index].handle) {
        result =
            cuLibraryLoadData(&libraries[index], kernels[index].ptx, NULL, NULL, 0, NULL, NULL, 0);
        if (result == CUDA_SUCCESS)
            result =
                cuLibraryGetKernel(&kernels[index].handle, libraries[index], kernels[index].name);
    }
    *out = kernels[index].handle;
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult job_launch(uint64_t kernel, unsigned n_blocks, unsigned n_threads)
{
    CUkernel handle;
    unsigned zero = 0;
    void *arguments[] = {&zero};
    TRY(find_kernel(kernel, &handle));
    return cuLaunchKernel((CUfunction)handle, n_blocks, 1, 1, n_threads, 1, 1, 0, job_stream,
                          arguments, NULL);
}

static CUresult launch(struct step *step)
{
    uint64_t n = 0;
    for (; job_goes_on(n, step->in[0]); n++)
        TRY(job_launch(step->in[1], (unsigned)GMD_MAX(step->in[2], 1),
                       (unsigned)GMD_MAX(step->in[3], 1)));
    return reply(step, n);
}

static CUresult launch_once(struct step *step)
{
    CUmodule module;
    CUfunction function;
    unsigned zero = 0;
    void *arguments[] = {&zero};
    if (step->in[0] >= GMD_COUNT(kernels))
        return CUDA_ERROR_NOT_FOUND;

    TRY(cuModuleLoadData(&module, kernels[step->in[0]].ptx));
    TRY(cuModuleGetFunction(&function, module, kernels[step->in[0]].name));
    TRY(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, job_stream, arguments, NULL));
    TRY(cuCtxSynchronize());
    return cuModuleUnload(module);
}

static CUresult unload(struct step *step)
{
    if (step->in[0] >= GMD_COUNT(kernels) || !kernels[step->in[0]].handle)
        return CUDA_ERROR_NOT_FOUND;
    kernels[step->in[0]].handle = NULL;
    return cuLibraryUnload(libraries[step->in[0]]);
}

static CUresult burn(struct step *step)
{
    CUkernel handle;
    unsigned rounds = (unsigned)step->in[1];
    void *arguments[] = {&rounds};
    const CUlaunchConfig config = {BURN_BLOCKS, 1, 1, BURN_THREADS, 1, 1, 0, job_stream, NULL, 0};
    uint64_t n = 0;

    TRY(find_kernel(BURN_INDEX, &handle));
    for (CUfunction function = (CUfunction)handle; job_goes_on(n, step->in[0]); n++) {
        if (step->in[2] == 0)
            TRY(cuLaunchKernel(function, BURN_BLOCKS, 1, 1, BURN_THREADS, 1, 1, 0, job_stream,
                               arguments, NULL));
        else if (step->in[2] == 1)
            TRY(cuLaunchCooperativeKernel(function, BURN_BLOCKS, 1, 1, BURN_THREADS, 1, 1, 0,
                                          job_stream, arguments));
        else
            TRY(cuLaunchKernelEx(&config, function, arguments, NULL));
    }
    return reply(step, n);
}

static CUresult copy_with_host(struct step *step, bool to_device)
{
    void *host = calloc(1, step->in[1]);
    if (!host)
        return CUDA_ERROR_OPERATING_SYSTEM;
    CUresult result = to_device ? cuMemcpyHtoD(step->in[0], host, step->in[1])
                                : cuMemcpyDtoH(host, step->in[0], step->in[1]);
    free(host);
    return result;
}

static CUresult copy_in(struct step *step)
{
    return copy_with_host(step, true);
}

static CUresult copy_out(struct step *step)
{
    return copy_with_host(step, false);
}

static CUresult copy(struct step *step)
{
    return cuMemcpyDtoDAsync(step->in[0], step->in[1], step->in[2], job_stream);
}

static CUresult set(struct step *step)
{
    return cuMemsetD8Async(step->in[0], 1, step->in[1], job_stream);
}

static CUresult new_stream(struct step *step)
{
    TRY(cuStreamCreate(&job_stream, CU_STREAM_NON_BLOCKING));
    return reply(step, (uintptr_t)job_stream);
}

static CUresult set_stream(struct step *step)
{
    job_stream = AS(CUstream, step->in[0]);
    return CUDA_SUCCESS;
}

static CUresult capture(struct step *step)
{
    (void)step;
    if (!job_stream)
        TRY(cuStreamCreate(&job_stream, CU_STREAM_NON_BLOCKING));
    return cuStreamBeginCapture(job_stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

static CUresult recapture(struct step *step)
{
    CUresult (*begin)(CUstream, CUstreamCaptureMode, CUgraph, void *, void *) =
        dlsym(RTLD_DEFAULT, "cuStreamBeginRecaptureToGraph");

    (void)step;
    return begin ? begin(job_stream, CU_STREAM_CAPTURE_MODE_GLOBAL, NULL, NULL, NULL)
                 : CUDA_ERROR_NOT_FOUND;
}

static CUresult end_capture(struct step *step)
{
    CUgraph graph;
    CUgraphExec runnable;
    TRY(cuStreamEndCapture(job_stream, &graph));
    TRY(cuGraphInstantiateWithFlags(&runnable, graph, 0));
    TRY(cuGraphDestroy(graph));
    return reply(step, (uintptr_t)runnable);
}

static CUresult replay(struct step *step)
{
    uint64_t n = 0;
    for (; job_goes_on(n, step->in[1]); n++)
        TRY(cuGraphLaunch(AS(CUgraphExec, step->in[0]), job_stream));
    return reply(step, n);
}

static CUresult free_graph(struct step *step)
{
    CUdevice device;
    TRY(cuGraphExecDestroy(AS(CUgraphExec, step->in[0])));
    TRY(cuCtxGetDevice(&device));
    return cuDeviceGraphMemTrim(device);
}

static CUresult graph_reserved(struct step *step)
{
    cuuint64_t bytes;
    TRY(cuDeviceGetGraphMemAttribute((CUdevice)step->in[0], CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                                     &bytes));
    return reply(step, bytes);
}

const struct command work_commands[] = {
    {"launch", launch,
     "COUNT [KERNEL] [BLOCKS] [THREADS] -> count; kernel 0 is tick, 1 scale<float>,\n"
     "                  2 big_stack (8 KiB a thread), 3 big_global (32 MiB of globals),\n"
     "                  5 one that is named like a collective, 6 may_print"},
    {"unload", unload, "KERNEL; unloads its library from every context"},
    {"launch_once", launch_once, "KERNEL; loads its module, launches it, and unloads that"},
    {"burn", burn,
     "COUNT ROUNDS [HOW] -> count; kernels of about 4 ns a round. HOW is 0 for a plain\n"
     "                  launch, 1 for a cooperative one, 2 for cuLaunchKernelEx"},
    {"copy_in", copy_in, "ADDRESS BYTES"},
    {"copy_out", copy_out, "ADDRESS BYTES"},
    {"copy", copy, "TO FROM BYTES"},
    {"memset", set, "ADDRESS BYTES"},
    {"stream", new_stream, "-> stream, which this thread then uses"},
    {"stream_set", set_stream, "STREAM"},
    {"capture", capture, "; begins a stream capture"},
    {"recapture", recapture, "; the same by the call of CUDA 13.3, on the simulator"},
    {"end_capture", end_capture, "-> graph"},
    {"replay", replay, "GRAPH COUNT -> count"},
    {"free_graph", free_graph, "GRAPH; also trims the device's graph memory"},
    {"graph_reserved", graph_reserved, "DEVICE -> bytes"},
    {0},
};
