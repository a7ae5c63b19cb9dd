/*
 * bench-commands-job stacks|churn|rate N
 *
 * The jobs that `scripts/bench commands` asks about. `stacks` keeps one allocation from each of N
 * stacks of 36 frames, `churn` makes N records, and `rate` makes N records a second. Each prints
 * its PID once there is something to ask about, and ends when standard input closes.
 */
#include <cuda.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"

#define BRANCH_FRAMES 35
#define BURST_NS (10 * GMD_MS)
#define STACKS_PER_BURST 200U
#define RECORDS_PER_BURST 5000U

static void check(CUresult result)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "bench-commands-job: CUDA error %d\n", (int)result);
        _exit(EXIT_FAILURE);
    }
}

typedef void branch_fn(uint64_t path, int n_left, size_t bytes);
static branch_fn *const branches[4];
static volatile unsigned
    n_returns[4]; /* Keeps the branches apart, and their frames on the stack. */

#define BRANCH(number)                                                                             \
    __attribute__((noinline)) static void branch_##number(uint64_t path, int n_left, size_t bytes) \
    {                                                                                              \
        CUdeviceptr pointer;                                                                       \
        if (n_left == 0)                                                                           \
            check(cuMemAllocAsync(&pointer, bytes, NULL));                                         \
        else                                                                                       \
            branches[path % 4](path >> 2 | path << 62, n_left - 1, bytes);                         \
        n_returns[number]++;                                                                       \
    }

BRANCH(0)
BRANCH(1)
BRANCH(2)
BRANCH(3)

static branch_fn *const branches[4] = {branch_0, branch_1, branch_2, branch_3};

static void pause_briefly(void)
{
    poll(NULL, 0, BURST_NS / GMD_MS);
}

/* Multiplying by an odd number keeps the paths distinct, and has them differ at every depth. */
static void make_stacks(uint64_t n_stacks)
{
    for (uint64_t i = 1; i <= n_stacks; i++) {
        branch_0(i * UINT64_C(0xd6e8feb86659fd93), BRANCH_FRAMES - 1, 512 * (1 + i % 97));
        if (i % STACKS_PER_BURST == 0)
            pause_briefly();
    }
}

static void make_records(uint64_t n_records)
{
    for (uint64_t i = 0; i < n_records / 2; i++) {
        CUdeviceptr pointer;
        check(cuMemAllocAsync(&pointer, 512 * (1 + i % 1021), NULL));
        check(cuMemFreeAsync(pointer, NULL));
    }
}

static bool has_input_ended(int wait_ms)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, wait_ms) != 0;
}

/* A burst that is late is not made up for, so the rate is never above the one asked for. */
static void keep_rate(uint64_t per_second)
{
    for (uint64_t due_ns = gmd_now_ns(); !has_input_ended(0);) {
        make_records(per_second * BURST_NS / GMD_SECOND);
        uint64_t now_ns = gmd_now_ns();
        due_ns = due_ns + BURST_NS > now_ns ? due_ns + BURST_NS : now_ns;
        struct timespec left = gmd_timespec(due_ns - now_ns);
        nanosleep(&left, NULL);
    }
}

int main(int argc, char **argv)
{
    const char *kind = argc == 3 ? argv[1] : "";
    if (strcmp(kind, "stacks") != 0 && strcmp(kind, "churn") != 0 && strcmp(kind, "rate") != 0) {
        fputs("usage: bench-commands-job stacks|churn|rate N\n", stderr);
        return 2;
    }

    uint64_t n = strtoull(argv[2], NULL, 10);
    CUcontext context;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));

    make_stacks(strcmp(kind, "stacks") == 0 ? n : 1);
    for (uint64_t i = 0; strcmp(kind, "churn") == 0 && i < n; i += RECORDS_PER_BURST) {
        make_records(RECORDS_PER_BURST);
        pause_briefly();
    }
    printf("%d\n", (int)getpid());
    fflush(stdout);
    if (strcmp(kind, "rate") == 0)
        keep_rate(n);
    has_input_ended(-1);
    return 0;
}
