/*
 * stacks_job LIBRARY FUNCTION: allocates 2 MiB through a function of sample.h in a library that it
 * opens late, prints the lines of the calls, and holds the memory until its input ends.
 * Another thread holds the loader's lock during the allocation.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "common/units.h"
#include "tests/injector/stacks/hold_loader.h"
#include "tests/injector/stacks/sample.h"

static int allocation_line;

static uint32_t allocate(void)
{
    CUdeviceptr pointer;
    volatile CUresult result = (allocation_line = __LINE__, cuMemAlloc(&pointer, 2 * GMD_MIB));
    return result;
}

int main(int n_arguments, char **arguments)
{
    CUcontext context;
    if (n_arguments != 3)
        errx(2, "usage: stacks_job LIBRARY FUNCTION");
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
        errx(1, "no context");

    void *library = dlopen(arguments[1], RTLD_NOW);
    if (!library)
        errx(1, "%s", dlerror());
    sample_fn *function;
    *(void **)&function = dlsym(library, arguments[2]);
    const uint32_t *lines = dlsym(library, "sample_lines");
    hold_loader();
    if (!function || !lines || chdir("/") < 0 || function(allocate) != CUDA_SUCCESS)
        errx(1, "no allocation");
    release_loader();

    printf("%d %u %u %u\n", allocation_line, lines[0], lines[1], lines[2]);
    (void)fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
