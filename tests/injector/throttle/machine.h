/*
 * A model of jobs on one GPU, on a simulated clock. Launches queue up; the GPU serves the jobs in
 * time slices, which a suspended kernel's record includes; and records come late and out of order.
 */
#ifndef GMD_TEST_MACHINE_H
#define GMD_TEST_MACHINE_H

#include "common/clock.h"
#include "injector/throttle/pace.h"

#define US UINT64_C(1000)

/* Launches of one kind in a row. */
struct phase {
    uint32_t n_launches;
    uint64_t kernel_ns;
    uint64_t host_ns;  /* Before each launch, on top of the call's own time. */
    uint32_t n_nodes;  /* Not 0: each launch is a graph of this many kernels. */
    uint64_t kind;     /* By default each phase has its own. */
    uint32_t n_beside; /* Further streams, whose kernels run at the same time as this one. */
    bool waits;        /* For the GPU, at its end. */
};

/* Its phases repeat. The last of them is followed by one with no launches. */
struct job {
    const struct phase *phases;
    uint32_t percent; /* 0 for no limit. */

    uint64_t record_delay_ns;
    int64_t clock_skew_ns;
    uint64_t guest_from_ns; /* A profiler has the records in this time. */
    uint64_t guest_to_ns;
    bool loses_records;
    bool has_no_times;

    double
        done; /* Set by the run: the kernel time finished in the measured span, over its length. */
};

/* Runs at most four jobs from time 0, and measures them from from_ns on. */
void machine_run(struct job *jobs, size_t n_jobs, uint64_t from_ns, uint64_t to_ns);

#endif
