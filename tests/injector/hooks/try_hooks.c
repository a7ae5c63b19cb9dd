/*
 * try-hooks LIBCUDA: puts the direct hooks into that driver, which needs no GPU, and prints each
 * call that then comes through one with its arguments.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "injector/calls/calls.h"
#include "injector/hooks/direct.h"
#include "injector/kernels/counting.h"

static const char *const names[] = {
#define CALL(name, ...) #name,
#include "injector/calls/list.h"
#undef CALL
};

const char *gmd_call_name(enum gmd_call_id id)
{
    return names[id];
}

bool gmd_counting_is_in_profiler(void)
{
    return false;
}

CUresult gmd_call_enter(struct gmd_call *call, enum gmd_call_id id, const void *params)
{
    const cuMemAlloc_v2_params *alloc = params;
    const cuLaunchKernel_params *launch = params;

    call->handler = params; /* Any pointer shows that it is not passed over. */
    if (id == GMD_CALL_cuMemAlloc_v2)
        printf("%s %zu", names[id], alloc->bytesize);
    else
        printf("%s %u %u %p", names[id], launch->gridDimX, launch->sharedMemBytes,
               (void *)launch->extra);
    return id == GMD_CALL_cuMemAlloc_v2 ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

void gmd_call_leave(struct gmd_call *call, enum gmd_call_id id, CUresult result)
{
    (void)id;
    if (call->handler)
        printf(" -> %d\n", result);
}

int main(int argc, char **argv)
{
    void *driver = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    const char *problem = driver ? gmd_direct_start(driver) : "no such library";
    if (problem) {
        puts(problem);
        return 1;
    }

    __typeof__(cuMemAlloc) *alloc = dlsym(driver, "cuMemAlloc_v2");
    __typeof__(cuGetProcAddress) *get_address = dlsym(driver, "cuGetProcAddress_v2");
    __typeof__(cuLaunchKernel) *launch = NULL;
    CUdeviceptr address;

    get_address("cuLaunchKernel", (void **)&launch, 12000,
                CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL);
    alloc(&address, 12345);
    launch(NULL, 1, 2, 3, 4, 5, 6, 7, NULL, NULL, (void **)0x80);
    return gmd_direct_check() != NULL;
}
