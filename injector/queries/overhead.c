#include "injector/queries/overhead.h"

#include <stdatomic.h>

#include "common/common.h"
#include "cuda/cuda.h"
#include "injector/base/base.h"
#include "injector/base/mailbox.h"
#include "injector/ledger/contexts.h"
#include "injector/ledger/footprint.h"
#include "injector/queries/alloc_generation.h"
#include "injector/queries/queries.h"
#include "proto/proto.h"

#define READ_TRIES 3

static struct changes {
    _Atomic uint64_t n_begun;
    _Atomic uint64_t n_ended;
} changes_by_ordinal[GMD_GPUS_MAX];

static struct changes *changes_on(int ordinal)
{
    return &changes_by_ordinal[(unsigned)ordinal % GMD_GPUS_MAX];
}

uint64_t gmd_overhead_begin_change(int ordinal)
{
    uint64_t n_ended = changes_on(ordinal)->n_ended;
    changes_on(ordinal)->n_begun++;
    return 1 + n_ended + 1;
}

void gmd_overhead_end_change(int ordinal)
{
    changes_on(ordinal)->n_ended++;
}

uint64_t gmd_overhead_state(int ordinal)
{
    uint64_t n_ended = changes_on(ordinal)->n_ended;
    return changes_on(ordinal)->n_begun == n_ended ? 1 + n_ended : 0;
}

/* Returns the bytes of the parts that are not overhead, or -1. */
static int64_t sample_other_parts(uint32_t gpu)
{
    struct gmd_sample sample;
    if (gmd_sample_take_one(&sample, gpu) < 0)
        return -1;

    const Gmd__GpuSample *parts = &sample.gpus[gpu - 1];
    gmd_ledger_lock();
    /* Graph memory that a launch under way has taken is not in the footprint yet. */
    bool is_known =
        parts->local_memory_bytes >= 0 && parts->pool_cached_bytes >= 0 &&
        (uint64_t)GMD_MAX(parts->graph_bytes, 0) == gmd_ledger_bytes(gpu, GMD__KIND__KIND_GRAPH);
    int64_t bytes =
        is_known ? (int64_t)gmd_footprint_add_up(gpu) - gmd_contexts_overhead_bytes(gpu) : -1;
    gmd_ledger_unlock();
    gmd_sample_deinit(&sample);
    return bytes;
}

/* Asks again for a late reading, until the deadline. */
static int64_t read_driver_bytes(uint32_t gpu, uint64_t deadline_ns)
{
    Gmd__Measure measure = GMD__MEASURE__INIT;
    measure.gpu = gpu;

    for (;; measure.is_repeat = true) {
        int64_t bytes = gmd_mailbox_ask(&GMD_REPORT(MEASURE, measure, &measure), &measure.id);
        if (bytes != GMD_READING_LATE)
            return bytes;
        gmd_job_log("NVML is slow to give the size of a context or of loaded code");
        if (gmd_now_ns() >= deadline_ns)
            return -1;
    }
}

int64_t gmd_overhead_read(uint32_t gpu, uint64_t deadline_ns)
{
    for (int i = 0; i < READ_TRIES; i++) {
        uint64_t state = gmd_alloc_generation(gpu);
        int64_t parts_bytes = sample_other_parts(gpu);
        int64_t driver_bytes = read_driver_bytes(gpu, deadline_ns);
        if (driver_bytes <= 0)
            return -1;
        /* Equal parts are not enough: the reading may hold what came and went meanwhile. */
        if (parts_bytes >= 0 && parts_bytes == sample_other_parts(gpu) && state != 0 &&
            state == gmd_alloc_generation(gpu))
            return driver_bytes >= parts_bytes ? driver_bytes - parts_bytes : -1;
    }
    return -1;
}

int64_t gmd_overhead_fingerprint(uint32_t gpu)
{
    CUstreamCaptureMode mode;
    size_t free_bytes;
    size_t total_bytes;

    if (!gmd_driver_relax(&mode))
        return -1;
    CUresult result = gmd_driver.cuMemGetInfo(&free_bytes, &total_bytes);
    gmd_driver_unrelax(mode);
    int64_t parts_bytes = result == CUDA_SUCCESS ? sample_other_parts(gpu) : -1;
    return parts_bytes < 0 ? -1 : (int64_t)free_bytes + parts_bytes;
}
