#include "model/state/breakdown.h"

#include "common/common.h"
#include "model/state/footprint.h"

const struct gmd_part_name gmd_part_names[GMD_N_PARTS] = {
    {GMD_PART_ALLOCATIONS, "allocations"},
    {GMD_PART_ARRAYS, "arrays"},
    {GMD_PART_VMM, "vmm"},
    {GMD_PART_POOL_USED, "pool_used"},
    {GMD_PART_POOL_CACHED, "pool_cached"},
    {GMD_PART_GRAPH, "graph"},
    {GMD_PART_ROUNDING, "rounding"},
    {GMD_PART_LOCAL_MEMORY, "local_memory"},
    {GMD_PART_MODULES, "modules"},
    {GMD_PART_CONTEXT, "context"},
};

const char *gmd_part_name(enum gmd_part part)
{
    size_t i = 0;

    while (gmd_part_names[i].part != part)
        i++;
    return gmd_part_names[i].name;
}

/* The newest sample, with the ledger's own parts as they are now. */
static struct gmd_parts ledger_parts(const struct gmd_process_gpu *proc_gpu)
{
    const uint64_t *kind_bytes = proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE].kind_bytes;
    struct gmd_parts parts = proc_gpu->sampled;
    int64_t *bytes = parts.bytes;
    int64_t pool_bytes = gmd_add_figures(bytes[GMD_PART_POOL_USED], bytes[GMD_PART_POOL_CACHED]);

    bytes[GMD_PART_ALLOCATIONS] = (int64_t)kind_bytes[GMD__KIND__KIND_ALLOCATION];
    bytes[GMD_PART_ARRAYS] = (int64_t)kind_bytes[GMD__KIND__KIND_ARRAY];
    bytes[GMD_PART_VMM] = (int64_t)kind_bytes[GMD__KIND__KIND_VMM];
    bytes[GMD_PART_POOL_USED] = (int64_t)kind_bytes[GMD__KIND__KIND_POOL];
    bytes[GMD_PART_POOL_CACHED] = GMD_MAX(pool_bytes - bytes[GMD_PART_POOL_USED], GMD_NO_FIGURE);
    /* An injector that keeps no footprint has graphs' memory only in its samples. */
    if (gmd_footprint_is_kept(proc_gpu) &&
        (bytes[GMD_PART_GRAPH] >= 0 || kind_bytes[GMD__KIND__KIND_GRAPH] > 0))
        bytes[GMD_PART_GRAPH] = (int64_t)kind_bytes[GMD__KIND__KIND_GRAPH];
    return parts;
}

static struct gmd_parts newest_parts(const struct gmd_process_gpu *proc_gpu)
{
    const struct gmd_change_log *log = &proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE].log;
    bool overtaken =
        log->n_changes > 0 && log->changes[log->n_changes - 1].time_ns > proc_gpu->state.sample_ns;

    return overtaken ? ledger_parts(proc_gpu) : proc_gpu->sampled;
}

/* Memory that moves between a pool's used and cached parts changes nothing for the driver. */
static bool parts_agree(const struct gmd_parts *a, const struct gmd_parts *b)
{
    for (size_t i = 0; i < GMD_N_PARTS; i++)
        if (i != GMD_PART_POOL_USED && i != GMD_PART_POOL_CACHED && a->bytes[i] != b->bytes[i])
            return false;

    int64_t a_cached = a->bytes[GMD_PART_POOL_CACHED];
    int64_t b_cached = b->bytes[GMD_PART_POOL_CACHED];
    return (a_cached < 0) == (b_cached < 0) &&
           a->bytes[GMD_PART_POOL_USED] + a_cached == b->bytes[GMD_PART_POOL_USED] + b_cached;
}

bool gmd_process_gpu_is_empty(const struct gmd_process_gpu *proc_gpu)
{
    for (size_t i = 0; i < GMD_N_PARTS; i++)
        if (proc_gpu->sampled.bytes[i] > 0)
            return false;
    return proc_gpu->n_contexts == 0 &&
           proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE].account.bytes == 0;
}

int64_t gmd_process_gpu_driver_bytes(const struct gmd_proc *proc,
                                     const struct gmd_process_gpu *proc_gpu)
{
    /* Only a reading from after the suspension can show that something is left. */
    if (gmd_proc_is_suspended(proc))
        return proc_gpu->state.listed &&
                       proc_gpu->state.reading_started_ns > proc->state.suspension_changed_ns
                   ? proc_gpu->state.driver_bytes
                   : 0;

    bool ending = gmd_proc_has_ended(proc) || proc->state.goodbye_ns;
    int64_t bytes = ending ? proc_gpu->state.last_driver_bytes : proc_gpu->state.driver_bytes;

    /* The reading is from before the first allocation. */
    return bytes == 0 && gmd_process_gpu_allocated_bytes(proc, proc_gpu) > 0 ? GMD_NO_FIGURE
                                                                             : bytes;
}

bool gmd_process_gpu_pair_is_current(const struct gmd_proc *proc,
                                     const struct gmd_process_gpu *proc_gpu)
{
    struct gmd_parts parts = newest_parts(proc_gpu);

    return proc_gpu->state.paired_driver_bytes >= 0 &&
           proc_gpu->state.paired_driver_bytes == gmd_process_gpu_driver_bytes(proc, proc_gpu) &&
           parts_agree(&parts, &proc_gpu->paired);
}

int64_t gmd_parts_known_bytes(const struct gmd_parts *parts)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < GMD_N_PARTS; i++)
        bytes += GMD_MAX(parts->bytes[i], 0);
    return bytes;
}

int64_t gmd_process_gpu_unexplained_bytes(const struct gmd_process_gpu *proc_gpu)
{
    int64_t driver_bytes = gmd_plausible_bytes(proc_gpu->state.paired_driver_bytes);
    return driver_bytes < 0 ? 0 : driver_bytes - gmd_parts_known_bytes(&proc_gpu->paired);
}

static void keep_pair(struct gmd_process_gpu *proc_gpu, struct gmd_parts parts,
                      int64_t driver_bytes, uint64_t time_ns)
{
    Gmd__ProcessGpuState *state = &proc_gpu->state;
    bool follows_peak = state->paired_ns <= gmd_footprint_space(proc_gpu)->account.peak_ns;
    /* Code that is measured late explains bytes that the driver held already. */
    bool corrects = state->paired_driver_bytes == driver_bytes &&
                    state->peak_unexplained_bytes == gmd_process_gpu_unexplained_bytes(proc_gpu);

    int64_t before_bytes = gmd_process_gpu_unexplained_bytes(proc_gpu);
    int64_t bytes = gmd_plausible_bytes(driver_bytes) - gmd_parts_known_bytes(&parts);
    int64_t least_bytes = GMD_MIN(before_bytes, bytes);
    if (!parts_agree(&parts, &proc_gpu->paired) &&
        GMD_MAX(before_bytes, bytes) - least_bytes <= GMD_FOOTPRINT_TOLERANCE_BYTES)
        state->lasting_unexplained_bytes = GMD_MAX(state->lasting_unexplained_bytes, least_bytes);

    proc_gpu->paired = parts;
    state->paired_driver_bytes = driver_bytes;
    state->paired_ns = time_ns;
    if (follows_peak || corrects)
        state->peak_unexplained_bytes = gmd_process_gpu_unexplained_bytes(proc_gpu);
}

void gmd_process_gpu_pair(const struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu)
{
    Gmd__ProcessGpuState *state = &proc_gpu->state;

    if (gmd_proc_is_suspended(proc))
        return;
    /* Zeros from before the process came to this GPU say nothing now. */
    if (!gmd_process_gpu_is_empty(proc_gpu)) {
        if (!state->listed && state->driver_bytes == 0)
            state->driver_bytes = GMD_NO_FIGURE;
        if (state->last_driver_bytes == 0 && state->driver_bytes != 0)
            state->last_driver_bytes = GMD_NO_FIGURE;
        if (state->paired_driver_bytes == 0)
            state->paired_driver_bytes = GMD_NO_FIGURE;
    }
    if (state->driver_bytes < 0)
        return;
    if (state->steady_since_ns && state->steady_since_ns <= state->reading_started_ns &&
        state->reading_finished_ns <= state->sample_ns) {
        keep_pair(proc_gpu, proc_gpu->sampled, state->driver_bytes, state->reading_finished_ns);
    } else if (gmd_process_gpu_pair_is_current(proc, proc_gpu)) {
        keep_pair(proc_gpu, newest_parts(proc_gpu), state->paired_driver_bytes,
                  GMD_MAX(state->paired_ns, state->reading_finished_ns));
    }
}

struct gmd_breakdown gmd_process_gpu_breakdown_now(const struct gmd_proc *proc,
                                                   const struct gmd_process_gpu *proc_gpu)
{
    if (gmd_proc_is_suspended(proc))
        return (struct gmd_breakdown){.driver_bytes = gmd_process_gpu_driver_bytes(proc, proc_gpu)};
    if (gmd_process_gpu_pair_is_current(proc, proc_gpu))
        return (struct gmd_breakdown){newest_parts(proc_gpu), proc_gpu->state.paired_driver_bytes,
                                      0};
    return (struct gmd_breakdown){ledger_parts(proc_gpu), GMD_NO_FIGURE, 0};
}

struct gmd_breakdown gmd_process_gpu_breakdown(const struct gmd_proc *proc,
                                               const struct gmd_process_gpu *proc_gpu,
                                               uint64_t now_ns)
{
    const Gmd__ProcessGpuState *state = &proc_gpu->state;

    if (gmd_proc_is_suspended(proc) || gmd_process_gpu_pair_is_current(proc, proc_gpu) ||
        state->paired_driver_bytes < 0 || gmd_process_gpu_driver_bytes(proc, proc_gpu) < 0)
        return gmd_process_gpu_breakdown_now(proc, proc_gpu);

    uint64_t until_ns = gmd_proc_has_ended(proc) ? proc->state.end_ns : now_ns;
    uint64_t age_ns = gmd_elapsed_ns(state->paired_ns, until_ns);
    return (struct gmd_breakdown){proc_gpu->paired, state->paired_driver_bytes,
                                  GMD_MAX(age_ns, GMD_MS)};
}
