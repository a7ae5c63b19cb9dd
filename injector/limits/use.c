#include "injector/limits/use.h"

#include <stdatomic.h>

#include "common/common.h"
#include "injector/base/gpus.h"
#include "injector/base/mailbox.h"
#include "injector/ledger/footprint.h"
#include "injector/queries/queries.h"
#include "proto/proto.h"

/*
 * With no daemon or no NVML a context cannot be measured. Its size follows the GPU's, and this is
 * a little more than it takes on an H100.
 */
#define CONTEXT_BYTES_PER_THREAD 1088U
#define FRESH_NS (100 * GMD_MS)

struct use {
    uint64_t pools_bytes;
    uint64_t graph_bytes;
    uint64_t local_memory_bytes;
    uint64_t contexts_bytes; /* With their modules. */
    int64_t unexplained_bytes;
    uint64_t newest_context_ns; /* With n_contexts, tells that a context has come or gone. */
    size_t n_contexts;
    uint64_t measured_ns;
    uint64_t n_modules_measured;
};

/* Under the ledger's lock. */
static struct use uses[GMD_GPUS_MAX + 1];
static uint64_t kept_ticket;

static _Atomic uint64_t last_ticket;
static _Atomic uint64_t n_modules;
static _Atomic uint32_t n_pool_requests;

uint64_t gmd_use_bytes(uint32_t gpu)
{
    const struct use *use = &uses[gpu];
    uint64_t bytes =
        gmd_ledger_bytes(gpu, GMD__KIND__KIND_ALLOCATION) +
        gmd_ledger_bytes(gpu, GMD__KIND__KIND_ARRAY) + gmd_ledger_bytes(gpu, GMD__KIND__KIND_VMM) +
        gmd_ledger_bytes(gpu, GMD__KIND__KIND_MANAGED) + gmd_footprint_rounding_bytes(gpu) +
        GMD_MAX(use->pools_bytes, gmd_ledger_bytes(gpu, GMD__KIND__KIND_POOL)) + use->graph_bytes +
        use->local_memory_bytes;

    /* A reading can correct what is put down to contexts, but not what the program asked for. */
    return bytes + (uint64_t)GMD_MAX((int64_t)use->contexts_bytes + use->unexplained_bytes, 0);
}

static uint64_t guess_contexts_bytes(const Gmd__GpuSample *sample)
{
    return sample->context_bytes >= 0
               ? 0
               : sample->n_contexts * gmd_gpus_get(sample->gpu)->n_resident_threads *
                     CONTEXT_BYTES_PER_THREAD;
}

/* A part that the driver would not tell stays as it was. */
static void keep(const Gmd__GpuSample *sample)
{
    struct use *use = &uses[sample->gpu];
    uint64_t newest_ns = 0;

    if (sample->pool_cached_bytes >= 0)
        use->pools_bytes = sample->pool_used_bytes + (uint64_t)sample->pool_cached_bytes;
    if (sample->graph_bytes >= 0)
        use->graph_bytes = (uint64_t)sample->graph_bytes;
    if (sample->local_memory_bytes >= 0)
        use->local_memory_bytes = (uint64_t)sample->local_memory_bytes;
    uint64_t contexts_bytes =
        (uint64_t)(GMD_MAX(sample->context_bytes, 0) + GMD_MAX(sample->modules_bytes, 0)) +
        guess_contexts_bytes(sample);
    /* A load that is entered late may be among the unexplained bytes already. */
    int64_t named_bytes = (int64_t)(contexts_bytes - use->contexts_bytes);
    if (named_bytes > 0 && use->unexplained_bytes > 0 && sample->n_contexts == use->n_contexts)
        use->unexplained_bytes -= GMD_MIN(named_bytes, use->unexplained_bytes);
    use->contexts_bytes = contexts_bytes;

    for (size_t i = 0; i < sample->n_contexts; i++)
        newest_ns = GMD_MAX(newest_ns, sample->contexts[i]->created_ns);
    if (sample->n_contexts != use->n_contexts || newest_ns != use->newest_context_ns) {
        /* It went with the last context, or with one that has been replaced. */
        if (sample->n_contexts == 0 || sample->n_contexts == use->n_contexts)
            use->unexplained_bytes = 0;
        use->measured_ns = 0;
    }
    use->n_contexts = sample->n_contexts;
    use->newest_context_ns = newest_ns;
}

static int take_and_keep(struct gmd_sample *sample)
{
    /* A slow thread's sample must not replace one that has seen a later allocation. */
    uint64_t ticket = ++last_ticket;
    int r = gmd_sample_take(sample);
    if (r < 0)
        return r;

    gmd_ledger_lock();
    for (size_t i = 0; ticket > kept_ticket && i < sample->message.n_gpus; i++)
        keep(&sample->gpus[i]);
    kept_ticket = GMD_MAX(kept_ticket, ticket);
    gmd_ledger_unlock();
    return 0;
}

bool gmd_use_refresh(void)
{
    struct gmd_sample sample;
    if (take_and_keep(&sample) < 0)
        return false;
    gmd_sample_deinit(&sample);
    return true;
}

void gmd_use_begin_pool_request(void)
{
    n_pool_requests++;
}

void gmd_use_end_pool_request(void)
{
    n_pool_requests--;
}

void gmd_use_note_pool_growth(uint32_t gpu, uint64_t bytes)
{
    if (gmd_use_refresh())
        return;
    gmd_ledger_lock();
    uses[gpu].pools_bytes += bytes;
    gmd_ledger_unlock();
}

/* Returns the sample's state, which is 0 unless there is a context and all is known and at rest. */
static uint64_t sample_explained(uint32_t gpu, int64_t *out_bytes)
{
    struct gmd_sample sample;
    if (take_and_keep(&sample) < 0)
        return 0;

    const Gmd__GpuSample *parts = &sample.gpus[gpu - 1];
    bool is_known =
        parts->pool_cached_bytes >= 0 && parts->graph_bytes >= 0 && parts->local_memory_bytes >= 0;
    uint64_t state = is_known && parts->n_contexts > 0 ? sample.state : 0;
    *out_bytes = gmd_sample_known_bytes(parts) + (int64_t)guess_contexts_bytes(parts);
    gmd_sample_deinit(&sample);
    return state;
}

bool gmd_use_measure(uint32_t gpu)
{
    int64_t explained_bytes = 0;
    uint64_t state = gmd_mailbox_is_heard() ? sample_explained(gpu, &explained_bytes) : 0;
    if (state == 0)
        return false;

    Gmd__Measure measure = GMD__MEASURE__INIT;
    measure.gpu = gpu;
    int64_t driver_bytes = gmd_mailbox_ask(&GMD_REPORT(MEASURE, measure, &measure), &measure.id);
    if (driver_bytes <= 0)
        return true;
    /* In this order: a request that has returned shows in the state. */
    if (n_pool_requests > 0 || sample_explained(gpu, &explained_bytes) != state)
        return false;

    gmd_ledger_lock();
    uses[gpu].unexplained_bytes = driver_bytes - explained_bytes;
    gmd_ledger_unlock();
    return true;
}

void gmd_use_measure_if_stale(uint32_t gpu)
{
    struct use *use = &uses[gpu];
    uint64_t n_modules_before = n_modules;

    gmd_ledger_lock();
    bool is_stale = use->measured_ns == 0 || use->n_modules_measured != n_modules_before ||
                    gmd_now_ns() >= use->measured_ns + FRESH_NS;
    gmd_ledger_unlock();
    if (!is_stale || !gmd_use_measure(gpu))
        return;

    gmd_ledger_lock();
    use->measured_ns = gmd_now_ns();
    use->n_modules_measured = n_modules_before;
    gmd_ledger_unlock();
}

void gmd_use_note_module(void)
{
    n_modules++;
}
