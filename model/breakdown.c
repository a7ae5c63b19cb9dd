#include "model/breakdown.h"

#include "common/array.h"
#include "common/clock.h"
#include "model/registry.h"

static const struct {
    enum gmd_part part;
    const char *name;
} part_names[] = {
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

    while (part_names[i].part != part)
        i++;
    return part_names[i].name;
}

/* The newest sample, with the ledger's own parts as they are now. */
static struct gmd_parts ledger_parts(const struct gmd_holding *holding)
{
    const uint64_t *kind_bytes = holding->books[GMD__SPACE__SPACE_DEVICE].kind_bytes;
    struct gmd_parts parts = holding->sampled;
    int64_t *bytes = parts.bytes;
    int64_t pool_bytes = gmd_add_figures(bytes[GMD_PART_POOL_USED], bytes[GMD_PART_POOL_CACHED]);

    bytes[GMD_PART_ALLOCATIONS] = (int64_t)kind_bytes[GMD__KIND__KIND_ALLOCATION];
    bytes[GMD_PART_ARRAYS] = (int64_t)kind_bytes[GMD__KIND__KIND_ARRAY];
    bytes[GMD_PART_VMM] = (int64_t)kind_bytes[GMD__KIND__KIND_VMM];
    bytes[GMD_PART_POOL_USED] = (int64_t)kind_bytes[GMD__KIND__KIND_POOL];
    bytes[GMD_PART_POOL_CACHED] = GMD_MAX(pool_bytes - bytes[GMD_PART_POOL_USED], GMD_UNKNOWN);
    return parts;
}

static struct gmd_parts newest_parts(const struct gmd_holding *holding)
{
    const struct gmd_history *history = &holding->books[GMD__SPACE__SPACE_DEVICE].history;
    bool overtaken = history->n_changes > 0 &&
                     history->changes[history->n_changes - 1].time_ns > holding->state.sample_ns;

    return overtaken ? ledger_parts(holding) : holding->sampled;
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

bool gmd_holding_is_empty(const struct gmd_holding *holding)
{
    for (size_t i = 0; i < GMD_N_PARTS; i++)
        if (holding->sampled.bytes[i] > 0)
            return false;
    return holding->n_contexts == 0 && holding->books[GMD__SPACE__SPACE_DEVICE].account.bytes == 0;
}

int64_t gmd_holding_driver_bytes(const struct gmd_proc *proc, const struct gmd_holding *holding)
{
    /* Only a reading from after the suspension can show that something is left. */
    if (gmd_proc_is_suspended(proc))
        return holding->state.listed &&
                       holding->state.reading_started_ns > proc->state.suspension_changed_ns
                   ? holding->state.driver_bytes
                   : 0;

    bool ending = gmd_proc_has_ended(proc) || proc->state.goodbye_ns;
    int64_t bytes = ending ? holding->state.last_driver_bytes : holding->state.driver_bytes;

    /* The reading is from before the first allocation. */
    return bytes == 0 && gmd_holding_allocated_bytes(proc, holding) > 0 ? GMD_UNKNOWN : bytes;
}

static bool pair_is_current(const struct gmd_proc *proc, const struct gmd_holding *holding)
{
    struct gmd_parts parts = newest_parts(holding);

    return holding->state.paired_driver_bytes >= 0 &&
           holding->state.paired_driver_bytes == gmd_holding_driver_bytes(proc, holding) &&
           parts_agree(&parts, &holding->paired);
}

void gmd_holding_pair(const struct gmd_proc *proc, struct gmd_holding *holding)
{
    Gmd__HoldingState *state = &holding->state;

    if (gmd_proc_is_suspended(proc))
        return;
    /* Zeros from before the process came to this GPU say nothing now. */
    if (!gmd_holding_is_empty(holding)) {
        if (!state->listed && state->driver_bytes == 0)
            state->driver_bytes = GMD_UNKNOWN;
        if (state->last_driver_bytes == 0 && state->driver_bytes != 0)
            state->last_driver_bytes = GMD_UNKNOWN;
        if (state->paired_driver_bytes == 0)
            state->paired_driver_bytes = GMD_UNKNOWN;
    }
    if (state->driver_bytes < 0)
        return;
    if (state->steady_since_ns && state->steady_since_ns <= state->reading_started_ns &&
        state->reading_finished_ns <= state->sample_ns) {
        holding->paired = holding->sampled;
        state->paired_driver_bytes = state->driver_bytes;
        state->paired_ns = state->reading_finished_ns;
    } else if (pair_is_current(proc, holding)) {
        holding->paired = newest_parts(holding);
        state->paired_ns = GMD_MAX(state->paired_ns, state->reading_finished_ns);
    }
}

struct gmd_breakdown gmd_holding_breakdown_now(const struct gmd_proc *proc,
                                               const struct gmd_holding *holding)
{
    if (gmd_proc_is_suspended(proc))
        return (struct gmd_breakdown){.driver_bytes = gmd_holding_driver_bytes(proc, holding)};
    if (pair_is_current(proc, holding))
        return (struct gmd_breakdown){newest_parts(holding), holding->state.paired_driver_bytes, 0};
    return (struct gmd_breakdown){ledger_parts(holding), GMD_UNKNOWN, 0};
}

struct gmd_breakdown gmd_holding_breakdown(const struct gmd_proc *proc,
                                           const struct gmd_holding *holding, uint64_t now_ns)
{
    const Gmd__HoldingState *state = &holding->state;

    if (gmd_proc_is_suspended(proc) || pair_is_current(proc, holding) ||
        state->paired_driver_bytes < 0 || gmd_holding_driver_bytes(proc, holding) < 0)
        return gmd_holding_breakdown_now(proc, holding);

    uint64_t until_ns = gmd_proc_has_ended(proc) ? proc->state.end_ns : now_ns;
    uint64_t age_ns = gmd_elapsed_ns(state->paired_ns, until_ns);
    return (struct gmd_breakdown){holding->paired, state->paired_driver_bytes,
                                  GMD_MAX(age_ns, GMD_MS)};
}

static bool is_unmatched(const struct gmd_model *model, uint32_t key, bool only_if_unsampled)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    if (!proc || !proc->traced || gmd_proc_has_ended(proc) || proc->state.disconnected ||
        gmd_proc_is_suspended(proc))
        return false;

    for (size_t i = 0; i < proc->gpus.n; i++) {
        const struct gmd_holding *holding = proc->gpus.items[i];
        if (gmd_holding_is_used(holding) && holding->state.driver_bytes >= 0 &&
            (!only_if_unsampled || holding->state.sample_ns < holding->state.reading_finished_ns) &&
            !pair_is_current(proc, holding))
            return true;
    }
    return false;
}

bool gmd_model_wants_sample(const struct gmd_model *model, uint32_t key)
{
    return is_unmatched(model, key, true);
}

bool gmd_model_is_unmatched(const struct gmd_model *model, uint32_t key)
{
    return is_unmatched(model, key, false);
}

void gmd_write_breakdown(struct gmd_writer *writer, const struct gmd_parts *parts,
                         int64_t driver_bytes)
{
    int64_t explained_bytes = 0;

    gmd_writer_open(writer, "breakdown_bytes", '{');
    for (size_t i = 0; i < GMD_COUNT(part_names); i++) {
        int64_t bytes = parts->bytes[part_names[i].part];
        gmd_writer_figure(writer, part_names[i].name, bytes);
        explained_bytes += GMD_MAX(bytes, 0);
    }
    if (driver_bytes < 0)
        gmd_writer_null(writer, "unexplained");
    else
        gmd_writer_int(writer, "unexplained", driver_bytes - explained_bytes);
    gmd_writer_close(writer, '}');
}
