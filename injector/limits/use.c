#include "injector/limits/use.h"

#include <stdatomic.h>

#include "common/common.h"
#include "injector/base/gpus.h"
#include "injector/base/mailbox.h"
#include "injector/ledger/contexts.h"
#include "injector/ledger/footprint.h"
#include "injector/queries/queries.h"
#include "proto/proto.h"

/*
 * With no daemon or no NVML a context cannot be measured. Its size follows the GPU's, and this is
 * a little more than it takes on an H100.
 */
#define CONTEXT_BYTES_PER_THREAD 1088U
#define FRESH_NS (100 * GMD_MS)

/* A GPU's contexts, but for green ones. */
struct contexts {
    size_t n;
    uint64_t newest_ns;    /* With n, tells that one has come or gone. */
    int64_t bytes;         /* With their code, and with the guess. */
    int64_t guessed_bytes; /* For those that were not measured. */
};

/* What counts beside the footprint. Under the ledger's lock. */
static struct use {
    struct contexts contexts;
    int64_t unexplained_bytes;
    uint64_t measured_ns;
    uint64_t n_modules_measured;
} uses[GMD_GPUS_MAX + 1];

static _Atomic uint64_t n_modules;

static struct contexts read_contexts(uint32_t gpu)
{
    size_t n_all;
    const struct gmd_context *all = gmd_contexts_list(&n_all);
    struct contexts contexts = {0};

    for (const struct gmd_context *context = all; context < all + n_all; context++) {
        if (context->gpu != gpu || context->type == GMD_CONTEXT_GREEN)
            continue;
        contexts.n++;
        contexts.newest_ns = GMD_MAX(contexts.newest_ns, context->created_ns);
        if (context->own_bytes < 0)
            contexts.guessed_bytes +=
                (int64_t)gmd_gpus_get(gpu)->n_resident_threads * CONTEXT_BYTES_PER_THREAD;
    }
    contexts.bytes = gmd_contexts_overhead_bytes(gpu) + contexts.guessed_bytes;
    return contexts;
}

/* Brings the unexplained bytes in line with what has become of the contexts since. */
static struct use *follow_contexts(uint32_t gpu)
{
    struct use *use = &uses[gpu];
    struct contexts now = read_contexts(gpu);

    /* A load that is entered late may be among the unexplained bytes already. */
    int64_t named_bytes = now.bytes - use->contexts.bytes;
    if (named_bytes > 0 && use->unexplained_bytes > 0 && now.n == use->contexts.n)
        use->unexplained_bytes -= GMD_MIN(named_bytes, use->unexplained_bytes);

    if (now.n != use->contexts.n || now.newest_ns != use->contexts.newest_ns) {
        /* It went with the last context, or with one that has been replaced. */
        if (now.n == 0 || now.n == use->contexts.n)
            use->unexplained_bytes = 0;
        use->measured_ns = 0;
    }
    use->contexts = now;
    return use;
}

uint64_t gmd_use_bytes(uint32_t gpu)
{
    const struct use *use = follow_contexts(gpu);
    /* A reading can correct what is put down to contexts, but not what the program asked for. */
    int64_t beside_bytes =
        use->contexts.guessed_bytes + GMD_MAX(use->unexplained_bytes, -use->contexts.bytes);

    return (uint64_t)((int64_t)gmd_footprint_add_up(gpu) + beside_bytes) +
           gmd_ledger_bytes(gpu, GMD__KIND__KIND_MANAGED);
}

/* Returns a sample's state, which is 0 unless there is a context and all is known and at rest. */
static uint64_t sample_state(uint32_t gpu)
{
    struct gmd_sample sample;
    if (gmd_sample_take(&sample) < 0)
        return 0;

    const Gmd__GpuSample *parts = &sample.gpus[gpu - 1];
    bool is_known =
        parts->pool_cached_bytes >= 0 && parts->graph_bytes >= 0 && parts->local_memory_bytes >= 0;
    uint64_t state = is_known && parts->n_contexts > 0 ? sample.state : 0;
    gmd_sample_deinit(&sample);
    return state;
}

bool gmd_use_measure(uint32_t gpu)
{
    uint64_t state = gmd_mailbox_is_heard() ? sample_state(gpu) : 0;
    if (state == 0)
        return false;

    Gmd__Measure measure = GMD__MEASURE__INIT;
    measure.gpu = gpu;
    int64_t driver_bytes = gmd_mailbox_ask(&GMD_REPORT(MEASURE, measure, &measure), &measure.id);
    if (driver_bytes <= 0)
        return true;

    gmd_ledger_lock();
    struct contexts contexts = follow_contexts(gpu)->contexts;
    int64_t explained_bytes = (int64_t)gmd_footprint_add_up(gpu) + contexts.guessed_bytes;
    gmd_ledger_unlock();
    if (sample_state(gpu) != state)
        return false;

    gmd_ledger_lock();
    uses[gpu].contexts = contexts;
    uses[gpu].unexplained_bytes = driver_bytes - explained_bytes;
    gmd_ledger_unlock();
    return true;
}

void gmd_use_measure_if_stale(uint32_t gpu)
{
    uint64_t n_modules_before = n_modules;

    gmd_ledger_lock();
    struct use *use = follow_contexts(gpu);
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
