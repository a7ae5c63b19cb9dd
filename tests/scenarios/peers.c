/* Commands that let other devices and processes at this one's memory, or wait for them. */
#include <sys/mman.h>

#include "burn.h"
#include "gpujob.h"

#define RECEIVE BURN_NAME "_allreduce"

static CUresult enable_peer(struct step *step)
{
    return cuCtxEnablePeerAccess(AS(CUcontext, step->in[0]), 0);
}

static CUmemAccessDesc access_for(uint64_t device, uint64_t is_read_only)
{
    return (CUmemAccessDesc){.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = (int)device},
                             .flags = is_read_only ? CU_MEM_ACCESS_FLAGS_PROT_READ
                                                   : CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

static CUresult open_range(struct step *step)
{
    CUmemAccessDesc access = access_for(step->in[2], step->in[3]);
    return cuMemSetAccess(step->in[0], step->in[1], &access, 1);
}

static CUresult open_pool(struct step *step)
{
    CUmemAccessDesc access = access_for(step->in[1], 0);
    return cuMemPoolSetAccess(AS(CUmemoryPool, step->in[0]), &access, 1);
}

static CUresult register_shared(struct step *step)
{
    void *start =
        mmap(NULL, step->in[0], PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return CUDA_ERROR_OPERATING_SYSTEM;
    TRY(cuMemHostRegister(start, step->in[0], 0));
    return reply(step, (uintptr_t)start);
}

static CUresult receive(struct step *step)
{
    CUmodule module;
    CUfunction function;
    unsigned rounds = (unsigned)step->in[0];
    void *arguments[] = {&rounds};

    TRY(cuModuleLoadData(&module, BURN_PTX_NAMED(RECEIVE)));
    TRY(cuModuleGetFunction(&function, module, RECEIVE));
    return cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, job_stream, arguments, NULL);
}

const struct command peer_commands[] = {
    {"peer_enable", enable_peer, "CONTEXT; lets the current context at that one's memory"},
    {"vmm_access", open_range, "ADDRESS BYTES DEVICE [READ_ONLY]"},
    {"pool_access", open_pool, "POOL DEVICE"},
    {"register_shared", register_shared, "BYTES -> address of a shared mapping"},
    {"receive", receive,
     "ROUNDS; a kernel that is named like a collective, and lasts as burn does"},
    {0},
};
