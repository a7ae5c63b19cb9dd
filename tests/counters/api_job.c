/*
 * For each line that it reads, makes a call of the C API or some launches. It answers with JSON, a
 * tab and the error's text.
 */
#include <cuda.h>
#include <gpumem/counters.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/scenarios/burn.h"

#define RECEIVE BURN_NAME "_allreduce"
#define ENTRY(name) ".visible .entry " name "()\n{\n ret;\n}\n"
#define N_RACERS 4

static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n" ENTRY("tick")
    ENTRY("_Z5scaleIfEvi") ENTRY("ncclDevKernel_Broadcast");

static CUcontext context;
static CUmodule module;
static struct gpumem_counters *counters;
static pthread_rwlock_t starting = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static atomic_bool is_racing;
static atomic_int n_raced;

static int launch(const char *name, unsigned n_threads)
{
    CUfunction kernel;

    if (!module && (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
                    cuCtxSetCurrent(context) || cuModuleLoadData(&module, ptx)))
        return 1;
    return cuCtxSetCurrent(context) || cuModuleGetFunction(&kernel, module, name) ||
           cuLaunchKernel(kernel, 1, 1, 1, n_threads, 1, 1, 0, NULL, NULL, NULL);
}

static int export(void)
{
    CUdeviceptr address;
    CUipcMemHandle handle;
    return cuMemAlloc(&address, 1 << 21) || cuIpcGetMemHandle(&handle, address);
}

static int receive(unsigned rounds)
{
    CUmodule own;
    CUfunction kernel;
    void *arguments[] = {&rounds};
    return cuModuleLoadData(&own, BURN_PTX_NAMED(RECEIVE)) ||
           cuModuleGetFunction(&kernel, own, RECEIVE) ||
           cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL);
}

static void *run_racer(void *unused)
{
    while (is_racing) {
        pthread_rwlock_rdlock(&starting);
        if (launch("tick", 32) != 0)
            abort();
        n_raced++;
        pthread_rwlock_unlock(&starting);
    }
    return unused;
}

/* Stops while other threads launch. A start needs them to be between two calls. */
static int race(void)
{
    pthread_t threads[N_RACERS];
    int r = 0;

    is_racing = true;
    for (int i = 0; i < N_RACERS; i++)
        pthread_create(&threads[i], NULL, run_racer, NULL);
    for (int i = 0; i < 10 && r == 0; i++) {
        for (int before = n_raced; n_raced < before + N_RACERS;)
            sched_yield();
        r = gpumem_counters_stop(counters);
        pthread_rwlock_wrlock(&starting);
        r = r ? r : gpumem_counters_start(counters);
        pthread_rwlock_unlock(&starting);
    }
    is_racing = false;
    for (int i = 0; i < N_RACERS; i++)
        pthread_join(threads[i], NULL);
    return r;
}

static int run(const char *command, const char *first, const char *second)
{
    if (strcmp(command, "new") == 0)
        return gpumem_counters_new(&counters, first, second);
    if (strcmp(command, "launch") == 0 && first && second)
        return launch(first, (unsigned)strtoul(second, NULL, 10));
    if (strcmp(command, "export") == 0)
        return export();
    if (strcmp(command, "receive") == 0 && first)
        return receive((unsigned)strtoul(first, NULL, 10));
    if (strcmp(command, "second-gpu") == 0)
        return cuDevicePrimaryCtxRetain(&(CUcontext){NULL}, 1);
    if (strcmp(command, "race") == 0)
        return race();
    if (strcmp(command, "start") == 0)
        return gpumem_counters_start(counters);
    if (strcmp(command, "stop") == 0)
        return gpumem_counters_stop(counters);
    if (strcmp(command, "reset") == 0)
        return gpumem_counters_reset(counters);
    if (strcmp(command, "free") != 0)
        abort();
    gpumem_counters_free(counters);
    counters = NULL;
    return 0;
}

static void print_kernels(void)
{
    size_t n_kernels = gpumem_counters_n_kernels(counters);
    size_t n_metrics = gpumem_counters_n_metrics(counters);

    if (gpumem_counters_kernel_name(counters, n_kernels) ||
        gpumem_counters_metric_name(counters, n_metrics) ||
        !isnan(gpumem_counters_value(counters, 0, n_metrics)))
        abort();

    printf(", \"passes\": %u, \"skipped\": %" PRIu64 ", \"kernels\": {",
           gpumem_counters_n_passes(counters), gpumem_counters_n_skipped(counters));
    for (size_t k = 0; k < n_kernels; k++) {
        printf("%s\"%s\": {\"launches\": %" PRIu64, k ? ", " : "",
               gpumem_counters_kernel_name(counters, k), gpumem_counters_n_launches(counters, k));
        for (size_t m = 0; m < n_metrics; m++)
            printf(", \"%s\": %.17g", gpumem_counters_metric_name(counters, m),
                   gpumem_counters_value(counters, k, m));
        printf("}");
    }
    printf("}");
}

int main(void)
{
    char line[256];

    while (fgets(line, sizeof(line), stdin)) {
        const char *command = strtok(line, " \n");
        const char *first = strtok(NULL, " \n");
        int r = run(command ? command : "", first, strtok(NULL, " \n"));

        printf("{\"result\": %d", r);
        if (counters)
            print_kernels();
        printf("}\t%s\n", r < 0 ? gpumem_counters_error() : "");
        fflush(stdout);
    }
    return 0;
}
