#include "injector/calls/overhead.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/array.h"
#include "injector/calls/churn.h"
#include "injector/calls/owner.h"
#include "injector/driver.h"
#include "injector/gpus.h"
#include "injector/host.h"
#include "injector/ledger/contexts.h"
#include "injector/limits/use.h"
#include "injector/sample.h"
#include "injector/stream/mailbox.h"
#include "proto/limits.h"

#define READ_TRIES 3

/* Measuring loads may take this long at a stretch, and one part in so many of the time after. */
#define BURST_NS (500 * GMD_MS)
#define TIME_SHARE 1000U
#define BACK_TO_BACK_NS GMD_MS

static struct changes {
    _Atomic uint64_t n_begun;
    _Atomic uint64_t n_ended;
} changes_by_ordinal[GMD_GPUS_MAX];

/* Held across a reading, and never across the job's call. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t paid_until_ns;

/* Each GPU's newest reading. */
static struct reading {
    uint64_t state; /* 0 if there is none. */
    int64_t bytes;
    int64_t gauge;
    uint64_t time_ns;
    unsigned n_loads; /* Under way. They share it, so no growth is counted twice. */
} readings[GMD_GPUS_MAX + 1];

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
    if (gmd_sample_take(&sample) < 0)
        return -1;

    Gmd__GpuSample *parts = &sample.gpus[gpu - 1];
    parts->context_bytes = parts->modules_bytes = 0;
    bool is_known = parts->local_memory_bytes >= 0 && parts->pool_cached_bytes >= 0;
    int64_t bytes = is_known ? gmd_sample_known_bytes(parts) : -1;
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
        gmd_log("NVML is slow to give the size of a context");
        if (gmd_now_ns() >= deadline_ns)
            return -1;
    }
}

int64_t gmd_overhead_read(uint32_t gpu, uint64_t deadline_ns)
{
    for (int i = 0; i < READ_TRIES; i++) {
        uint64_t state = gmd_churn_state(gpu);
        int64_t parts_bytes = sample_other_parts(gpu);
        int64_t driver_bytes = read_driver_bytes(gpu, deadline_ns);
        if (driver_bytes <= 0)
            return -1;
        /* Equal parts are not enough: the reading may hold what came and went meanwhile. */
        if (parts_bytes >= 0 && parts_bytes == sample_other_parts(gpu) && state != 0 &&
            state == gmd_churn_state(gpu))
            return driver_bytes >= parts_bytes ? driver_bytes - parts_bytes : -1;
    }
    return -1;
}

/*
 * The GPU's free memory plus our other parts, or -1. It costs a twentieth of a reading, and stays
 * the same until our overhead or another process's memory changes.
 */
static int64_t read_gauge(uint32_t gpu)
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

/* Brings the GPU's reading up to date. Returns false if there is none now. */
static bool renew(uint32_t gpu, bool may_trust_recent)
{
    struct reading *last = &readings[gpu];
    int ordinal = gmd_gpus_get(gpu)->ordinal;
    uint64_t start_ns = gmd_now_ns();
    uint64_t state = gmd_overhead_state(ordinal);
    int64_t gauge = state ? read_gauge(gpu) : -1;

    bool is_same =
        gauge == last->gauge || (may_trust_recent && start_ns - last->time_ns < BACK_TO_BACK_NS);
    if (gauge >= 0 && (state != last->state || !is_same))
        last->bytes = gmd_overhead_read(gpu, 0);
    bool is_good = gauge >= 0 && last->bytes >= 0 && state == gmd_overhead_state(ordinal);
    last->state = is_good ? state : 0;
    last->gauge = gauge;
    last->time_ns = gmd_now_ns();
    paid_until_ns = GMD_MAX(paid_until_ns, start_ns) + (last->time_ns - start_ns) * TIME_SHARE;
    return is_good;
}

static void note_missed(const struct gmd_load *load)
{
    gmd_ledger_lock();
    struct gmd_context *context = load->is_code ? gmd_contexts_find_id(load->context) : NULL;
    if (context)
        context->has_unmeasured_code = true;
    gmd_ledger_unlock();
}

void gmd_load_begin(struct gmd_load *load, bool is_code)
{
    struct gmd_owner owner = gmd_host.is_exiting ? (struct gmd_owner){0} : gmd_current_owner();
    *load = (struct gmd_load){owner.gpu, owner.context, is_code};
    gmd_use_note_module();
    if (load->gpu == 0)
        return;

    pthread_mutex_lock(&lock);
    struct reading *last = &readings[load->gpu];
    bool is_measured = gmd_mailbox_is_heard() &&
                       paid_until_ns <= gmd_now_ns() + BURST_NS * TIME_SHARE &&
                       (last->n_loads > 0 || renew(load->gpu, true));
    last->n_loads += is_measured;
    pthread_mutex_unlock(&lock);

    if (is_measured) {
        gmd_sample_begin_change();
    } else {
        note_missed(load);
        load->gpu = 0;
    }
}

void gmd_load_end(const struct gmd_load *load)
{
    pthread_mutex_lock(&lock);
    struct reading *last = &readings[load->gpu];
    struct reading before = *last;
    if (renew(load->gpu, false) && last->state == before.state) {
        gmd_ledger_lock();
        gmd_contexts_add_overhead(load->context, load->is_code, last->bytes - before.bytes,
                                  last->bytes);
        gmd_ledger_unlock();
    } else {
        note_missed(load);
    }
    last->n_loads--;
    pthread_mutex_unlock(&lock);
    gmd_use_note_module();
    gmd_sample_end_change();
}
