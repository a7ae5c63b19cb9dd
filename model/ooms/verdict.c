/* Joins an allocator's account of a failure with the driver's, and names the cause. */
#include "common/common.h"
#include "common/units.h"
#include "model/ooms/ooms.h"

/* Beside its context, a job of any size takes up to this for code and its threads' stacks. */
#define USUAL_OVERHEAD_BYTES ((int64_t)GMD_GIB)

static int64_t others_bytes(const struct gmd_proc *proc, const struct gmd_oom *oom)
{
    bool lists_process = false;
    int64_t bytes = 0;

    for (size_t i = 0; i < oom->n_holders; i++) {
        const Gmd__OomHolder *holder = &oom->holders[i];
        if (holder->pid != 0 && holder->pid == proc->identity.pid)
            lists_process = true;
        else if (holder->bytes < 0)
            return GMD_NO_FIGURE;
        else
            bytes = GMD_MIN(bytes + gmd_plausible_bytes(holder->bytes), GMD_BYTES_MAX);
    }
    /* One that could not get a context is not listed. */
    return lists_process || (oom->state.requested_bytes == 0 && oom->n_holders > 0) ? bytes
                                                                                    : GMD_NO_FIGURE;
}

/* Of the parts before end. */
static int64_t sum_parts(const struct gmd_oom *oom, enum gmd_part end)
{
    int64_t bytes = 0;

    for (size_t i = 0; i < end; i++)
        bytes += GMD_MAX(oom->parts.bytes[i], 0);
    return bytes;
}

/* What the driver held for the process when it refused, by NVML or else by its parts. */
static int64_t own_bytes(const struct gmd_oom *oom)
{
    if (oom->state.driver_bytes >= 0 || !oom->has_parts || oom->parts.bytes[GMD_PART_CONTEXT] < 0)
        return oom->state.driver_bytes;
    return sum_parts(oom, GMD_N_PARTS);
}

/* All that the driver held and the job never asked for, as far as that is usual. */
static int64_t overhead_bytes(const struct gmd_oom *oom, int64_t held_bytes)
{
    int64_t unasked_bytes = GMD_MAX(held_bytes - sum_parts(oom, GMD_PART_LOCAL_MEMORY), 0);

    return GMD_MIN(unasked_bytes,
                   GMD_MAX(oom->parts.bytes[GMD_PART_CONTEXT], 0) + USUAL_OVERHEAD_BYTES);
}

/* What was neither free nor the allocator's. */
static int64_t find_rest_bytes(const struct gmd_allocator_failure *failure)
{
    if (failure->by_fraction)
        return 0;
    if (failure->free_bytes < 0)
        return GMD_BYTES_MAX;
    return GMD_MAX(failure->total_bytes - failure->free_bytes - failure->tensor_bytes -
                       failure->unused_bytes,
                   0);
}

static void share_out_rest(const struct gmd_proc *proc, const struct gmd_oom *oom,
                           struct gmd_oom_diagnosis *diagnosis)
{
    const struct gmd_allocator_failure *failure = &diagnosis->failure;
    if (failure->by_fraction) {
        diagnosis->outside_bytes = diagnosis->overhead_bytes = diagnosis->neighbour_bytes = 0;
        return;
    }

    /* The process's own figure comes second: it has the pages of a half-grown segment in it. */
    int64_t others = oom->state.by_limit ? GMD_NO_FIGURE : others_bytes(proc, oom);
    int64_t own = own_bytes(oom);
    if ((others < 0 && own < 0) || failure->free_bytes < 0)
        return;

    /* What NVML gives to nobody is held by a process that it cannot show. */
    int64_t reserved_bytes = failure->tensor_bytes + failure->unused_bytes;
    int64_t rest_bytes = find_rest_bytes(failure);
    int64_t outside_bytes = own >= 0 ? GMD_MAX(own - reserved_bytes, 0) : rest_bytes;
    outside_bytes = GMD_MIN(outside_bytes, rest_bytes - GMD_MIN(GMD_MAX(others, 0), rest_bytes));
    diagnosis->outside_bytes = outside_bytes;
    diagnosis->neighbour_bytes = rest_bytes - outside_bytes;
    if (oom->has_parts)
        diagnosis->overhead_bytes = GMD_MIN(
            overhead_bytes(oom, GMD_MAX(own, reserved_bytes + outside_bytes)), outside_bytes);
}

int64_t gmd_oom_whole_bytes(const struct gmd_allocator_failure *failure)
{
    return failure->total_bytes >= 0 || !failure->by_fraction
               ? failure->total_bytes
               : failure->tensor_bytes + failure->unused_bytes + failure->requested_bytes;
}

static enum gmd_verdict blame_unused(const struct gmd_allocator_failure *failure)
{
    return failure->pool_bytes > failure->unused_bytes / 2 ? GMD_VERDICT_GRAPH_POOLS
                                                           : GMD_VERDICT_FRAGMENTATION;
}

/*
 * A GPU that is full of tensors also has a few free blocks, a context and small neighbours, any of
 * which might have covered the last request. So a cause must also be large enough to matter.
 */
static enum gmd_verdict weigh(const struct gmd_oom_diagnosis *diagnosis, int64_t outside_bytes)
{
    const struct gmd_allocator_failure *failure = &diagnosis->failure;
    int64_t whole_bytes = gmd_oom_whole_bytes(failure);
    int64_t unused_bytes = failure->unused_bytes;
    int64_t most_bytes = GMD_MAX(GMD_MAX(outside_bytes, diagnosis->neighbour_bytes), unused_bytes);

    if (failure->total_bytes >= 0 &&
        failure->tensor_bytes + failure->requested_bytes + GMD_MAX(diagnosis->overhead_bytes, 0) >
            failure->total_bytes)
        return GMD_VERDICT_TENSORS;
    if (failure->may_lack_part && unused_bytes >= failure->requested_bytes)
        return GMD_VERDICT_NONE;
    if (unused_bytes >= failure->requested_bytes - GMD_MAX(failure->free_bytes, 0) &&
        unused_bytes >= (failure->tensor_bytes + unused_bytes) / 10 &&
        unused_bytes >= whole_bytes / 100)
        return blame_unused(failure);
    if (most_bytes < whole_bytes / 20)
        return GMD_VERDICT_TENSORS;
    if (diagnosis->outside_bytes < 0)
        return GMD_VERDICT_NONE;
    /* The tensors alone may or may not have fitted under a cap of unknown size. */
    if (failure->total_bytes < 0 && unused_bytes < failure->requested_bytes)
        return GMD_VERDICT_NONE;
    if (most_bytes == diagnosis->neighbour_bytes)
        return GMD_VERDICT_NEIGHBOUR;
    return most_bytes == outside_bytes ? GMD_VERDICT_OUTSIDE : blame_unused(failure);
}

/* Of the memory outside the allocator. If its holders are unknown, the most that any may have. */
static int64_t avoidable_bytes(const struct gmd_oom *oom, const struct gmd_oom_diagnosis *diagnosis)
{
    const struct gmd_allocator_failure *failure = &diagnosis->failure;

    if (diagnosis->outside_bytes >= 0)
        return diagnosis->outside_bytes - GMD_MAX(diagnosis->overhead_bytes, 0);
    if (!oom->has_parts)
        return find_rest_bytes(failure);
    return GMD_MAX(find_rest_bytes(failure) - USUAL_OVERHEAD_BYTES,
                   sum_parts(oom, GMD_PART_LOCAL_MEMORY) - failure->tensor_bytes -
                       failure->unused_bytes);
}

/* What keeps growing fills any room, so a cause that holds less has only hastened the end. */
static void judge(struct gmd_oom_diagnosis *diagnosis, const struct gmd_oom *oom,
                  const struct gmd_oom_evidence *evidence)
{
    int64_t outside_bytes = avoidable_bytes(oom, diagnosis);
    int64_t tensor_gain = gmd_oom_piled_tensor_bytes(evidence);
    int64_t outside_gain = GMD_MIN(evidence->gained_other_bytes, diagnosis->outside_bytes);
    int64_t rival_bytes =
        GMD_MAX(GMD_MAX(diagnosis->neighbour_bytes, diagnosis->failure.unused_bytes),
                gmd_oom_whole_bytes(&diagnosis->failure) / 20);

    rival_bytes = GMD_MAX(rival_bytes, diagnosis->missing_bytes);
    diagnosis->is_growth = true;
    if (tensor_gain > GMD_MAX(rival_bytes, outside_bytes)) {
        diagnosis->verdict = GMD_VERDICT_TENSORS;
    } else if (outside_gain > GMD_MAX(rival_bytes, tensor_gain)) {
        diagnosis->verdict = GMD_VERDICT_OUTSIDE;
    } else {
        diagnosis->verdict = weigh(diagnosis, outside_bytes);
        diagnosis->is_growth = false;
    }
}

/* Under a limit, what was free of it is unknown. */
static struct gmd_allocator_failure describe_refusal(const Gmd__OomState *state)
{
    return (struct gmd_allocator_failure){
        .requested_bytes = (int64_t)GMD_MIN(state->requested_bytes, (uint64_t)GMD_BYTES_MAX),
        .total_bytes = state->by_limit
                           ? (int64_t)GMD_MIN(state->limit_bytes, (uint64_t)GMD_BYTES_MAX)
                           : gmd_plausible_bytes(state->total_bytes),
        .free_bytes = state->by_limit ? GMD_NO_FIGURE : gmd_plausible_bytes(state->free_bytes),
    };
}

struct gmd_oom_diagnosis gmd_oom_diagnose(const struct gmd_proc *proc, const struct gmd_oom *oom,
                                          const struct gmd_oom_evidence *evidence)
{
    struct gmd_oom_diagnosis diagnosis = {
        .failure = oom->allocator ? oom->allocator->describe_oom(oom->allocator_report)
                                  : describe_refusal(&oom->state),
        .missing_bytes = GMD_NO_FIGURE,
        .outside_bytes = GMD_NO_FIGURE,
        .overhead_bytes = GMD_NO_FIGURE,
        .neighbour_bytes = GMD_NO_FIGURE,
    };

    /* An allocator that only passes the driver's refusal on knows no more of the GPU than that. */
    if (!diagnosis.failure.by_fraction && diagnosis.failure.total_bytes < 0) {
        diagnosis.failure.total_bytes = describe_refusal(&oom->state).total_bytes;
        diagnosis.failure.free_bytes = describe_refusal(&oom->state).free_bytes;
    }
    int64_t room_bytes = GMD_MAX(diagnosis.failure.free_bytes, diagnosis.failure.block_bytes);
    if (diagnosis.failure.free_bytes >= 0 && diagnosis.failure.requested_bytes > room_bytes)
        diagnosis.missing_bytes = diagnosis.failure.requested_bytes - room_bytes;
    if (oom->allocator) {
        share_out_rest(proc, oom, &diagnosis);
        judge(&diagnosis, oom, evidence);
    } else if (!oom->state.by_limit) {
        diagnosis.neighbour_bytes = others_bytes(proc, oom);
    }
    return diagnosis;
}
