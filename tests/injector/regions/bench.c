/* What a push and pop cost with nothing between them. See docs/reference/measurements.md. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/common.h"

#define N_PAIRS 200000
#define N_ROUNDS 31

static nvtxDomainHandle_t domain;
static nvtxEventAttributes_t event = {.version = NVTX_VERSION, .size = sizeof(event)};

static void short_name(void)
{
    nvtxRangePushA("forward");
    nvtxRangePop();
}

static void long_name(void)
{
    nvtxRangePushA(
        "aten::convolution_backward, seq = 18211, op_id = 906345, sizes = [[64, 256, 56, 56]]");
    nvtxRangePop();
}

static void registered_in_domain(void)
{
    nvtxDomainRangePushEx(domain, &event);
    nvtxDomainRangePop(domain);
}

static void start_and_end(void)
{
    nvtxRangeEnd(nvtxRangeStartA("forward"));
}

static int ascending(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

int main(void)
{
    static const struct {
        const char *name;
        void (*pair)(void);
    } cases[] = {
        {"push + pop, 7 bytes", short_name},
        {"push + pop, 84 bytes", long_name},
        {"push + pop, registered, in a domain", registered_in_domain},
        {"start + end", start_and_end},
    };

    if (nvtxRangePushA("outer") != 0)
        puts("No tool answers: these are the costs without NVTX_INJECTION64_PATH.");
    domain = nvtxDomainCreateA("NCCL");
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "ncclAllReduce");

    for (size_t i = 0; i < GMD_COUNT(cases); i++) {
        double pair_ns[N_ROUNDS];
        for (size_t round = 0; round < N_ROUNDS; round++) {
            uint64_t start_ns = gmd_clock_ns(CLOCK_THREAD_CPUTIME_ID);
            for (int j = 0; j < N_PAIRS; j++)
                cases[i].pair();
            pair_ns[round] = (double)(gmd_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / N_PAIRS;
        }
        qsort(pair_ns, N_ROUNDS, sizeof(*pair_ns), ascending);
        printf("%-38s %6.1f ns\n", cases[i].name, pair_ns[N_ROUNDS / 2]);
    }
    return 0;
}
