/*
 * Counts a kernel's operations from inside the program. The kernel adds a constant to one float for
 * each thread, so flop_count_sp is the number of threads. See docs/reference/counters-api.md.
 */
#include <cuda.h>
#include <gpumem/counters.h>
#include <stdio.h>
#include <stdlib.h>

#define CUDA(call) check((call) == CUDA_SUCCESS, #call " failed")
#define COUNTERS(call) check((call) == 0, NULL)

/* As PTX, so that no nvcc is needed. */
static const char ptx[] = ".version 6.0\n"
                          ".target sm_60\n"
                          ".address_size 64\n"
                          ".visible .entry add_constant(.param .u64 numbers)\n"
                          "{\n"
                          " .reg .u32 %thread;\n"
                          " .reg .u64 %address;\n"
                          " .reg .f32 %number;\n"
                          " ld.param.u64 %address, [numbers];\n"
                          " mov.u32 %thread, %tid.x;\n"
                          " mad.wide.u32 %address, %thread, 4, %address;\n"
                          " ld.global.f32 %number, [%address];\n"
                          " add.f32 %number, %number, 100.0;\n"
                          " st.global.f32 [%address], %number;\n"
                          " ret;\n"
                          "}\n";

static void check(int is_fine, const char *message)
{
    if (is_fine)
        return;
    fprintf(stderr, "example: %s\n", message ? message : gpumem_counters_error());
    exit(1);
}

static void print(const struct gpumem_counters *counters, unsigned n_threads)
{
    for (size_t k = 0; k < gpumem_counters_n_kernels(counters); k++) {
        printf("%s, %u threads:", gpumem_counters_kernel_name(counters, k), n_threads);
        for (size_t m = 0; m < gpumem_counters_n_metrics(counters); m++)
            printf(" %s=%g", gpumem_counters_metric_name(counters, m),
                   gpumem_counters_value(counters, k, m));
        printf("\n");
    }
}

int main(int argc, char **argv)
{
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr numbers;
    void *arguments[] = {&numbers};
    struct gpumem_counters *counters;

    CUDA(cuInit(0));
    CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuModuleLoadData(&module, ptx));
    CUDA(cuModuleGetFunction(&kernel, module, "add_constant"));
    CUDA(cuMemAlloc(&numbers, 100 * sizeof(float)));
    CUDA(cuMemsetD8(numbers, 0, 100 * sizeof(float)));

    const char *metrics = argc > 1 ? argv[1] : "flop_count_sp,flop_count_dp";
    COUNTERS(gpumem_counters_new(&counters, metrics, NULL));
    for (unsigned n_threads = 100; n_threads >= 50; n_threads -= 50) {
        COUNTERS(gpumem_counters_start(counters));
        CUDA(cuLaunchKernel(kernel, 1, 1, 1, n_threads, 1, 1, 0, NULL, arguments, NULL));
        COUNTERS(gpumem_counters_stop(counters));
        print(counters, n_threads);
        COUNTERS(gpumem_counters_reset(counters));
    }
    printf("passes: %u\n", gpumem_counters_n_passes(counters));

    gpumem_counters_free(counters);
    CUDA(cuMemFree(numbers));
    return 0;
}
