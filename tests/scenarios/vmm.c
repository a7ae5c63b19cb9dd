/* Commands for virtual memory management. */
#include "gpujob.h"

static CUresult create(struct step *step, CUmemLocation location, bool exportable)
{
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .requestedHandleTypes =
                                          exportable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : 0,
                                      .location = location};
    TRY(cuMemCreate(&handle, step->in[0], &properties, 0));
    return reply(step, handle);
}

static CUresult create_on_device(struct step *step)
{
    CUmemLocation location = {.type = step->in[3] ? step->in[3] : CU_MEM_LOCATION_TYPE_DEVICE,
                              .id = (int)step->in[1]};
    return create(step, location, step->in[2]);
}

static CUresult create_on_host(struct step *step)
{
    return create(step, (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST_NUMA}, false);
}

static CUresult release(struct step *step)
{
    return cuMemRelease(step->in[0]);
}

static CUresult reserve(struct step *step)
{
    CUdeviceptr address;
    TRY(cuMemAddressReserve(&address, step->in[0], 0, 0, 0));
    return reply(step, address);
}

static CUresult map(struct step *step)
{
    return cuMemMap(step->in[0], step->in[1], 0, step->in[2], 0);
}

static CUresult unmap(struct step *step)
{
    return cuMemUnmap(step->in[0], step->in[1]);
}

static CUresult retain(struct step *step)
{
    CUmemGenericAllocationHandle handle;
    TRY(cuMemRetainAllocationHandle(&handle, AS(void *, step->in[0])));
    return reply(step, handle);
}

const struct command vmm_commands[] = {
    {"vmm_create", create_on_device, "BYTES [DEVICE] [EXPORTABLE] [LOCATION_TYPE] -> handle"},
    {"vmm_host", create_on_host, "BYTES -> handle of host memory"},
    {"vmm_release", release, "HANDLE"},
    {"vmm_reserve", reserve, "BYTES -> address"},
    {"vmm_map", map, "ADDRESS BYTES HANDLE"},
    {"vmm_unmap", unmap, "ADDRESS BYTES"},
    {"vmm_retain", retain, "ADDRESS -> handle"},
    {0},
};
