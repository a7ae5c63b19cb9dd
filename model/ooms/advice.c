/* Chooses the changes that would have let the request through, and are large enough to matter. */
#include "common/common.h"
#include "model/ooms/ooms.h"
#include "proto/role.h"

/* Of the whole. A change that frees less would only put the failure off. */
#define LEAST_PARTS 20

struct choice {
    int64_t needed_bytes;
    int64_t least_bytes;
    struct gmd_oom_advice *best;
    bool mends_cause[GMD_OOM_ADVICE_MAX];
    size_t n;
};

static struct gmd_oom_advice part_of(const char *change, int64_t bytes)
{
    return (struct gmd_oom_advice){.change = change, .bytes = bytes, .is_at_most = true};
}

static bool is_better(const struct choice *choice, size_t place, int64_t bytes, bool mends_cause)
{
    if (mends_cause != choice->mends_cause[place])
        return mends_cause;
    return bytes > choice->best[place].bytes;
}

static void offer(struct choice *choice, struct gmd_oom_advice advice, bool mends_cause)
{
    if (advice.bytes <= 0 || advice.bytes < choice->needed_bytes ||
        (!mends_cause && advice.bytes < choice->least_bytes))
        return;

    size_t place = choice->n;
    for (; place > 0 && is_better(choice, place - 1, advice.bytes, mends_cause); place--) {
        if (place < GMD_OOM_ADVICE_MAX) {
            choice->best[place] = choice->best[place - 1];
            choice->mends_cause[place] = choice->mends_cause[place - 1];
        }
    }
    if (place < GMD_OOM_ADVICE_MAX) {
        choice->best[place] = advice;
        choice->mends_cause[place] = mends_cause;
        choice->n = GMD_MIN(choice->n + 1, GMD_OOM_ADVICE_MAX);
    }
}

/* Segments that grow around tensors that do not are fragments. */
static struct gmd_oom_advice stop_growth(const struct gmd_oom *oom,
                                         const struct gmd_oom_evidence *evidence)
{
    struct gmd_oom_advice advice = {
        .change = "growth",
        .bytes = gmd_oom_piled_tensor_bytes(evidence) + evidence->gained_other_bytes +
                 (oom->has_tensors ? 0 : evidence->gained_cache_bytes),
    };

    for (Gmd__Role role = 0; evidence->has_roles && role < GMD_N_ROLES; role++)
        if (role != GMD__ROLE__ROLE_WEIGHTS &&
            evidence->gained_tensor_bytes[role] > advice.bytes / 2)
            advice.role = gmd_role_name(role);
    return advice;
}

/* Temporaries and the rest have no change that is known to shrink them. A role that is mostly
 * growth needs only that stopped. */
static void offer_roles(struct choice *choice, const struct gmd_oom_evidence *evidence,
                        bool mends_cause)
{
    static const char *const changes[GMD_N_ROLES] = {
        [GMD__ROLE__ROLE_WEIGHTS] = "weights",
        [GMD__ROLE__ROLE_GRADIENTS] = "gradients",
        [GMD__ROLE__ROLE_OPTIMIZER] = "optimizer",
        [GMD__ROLE__ROLE_ACTIVATIONS] = "activations",
    };

    for (size_t role = 0; role < GMD_N_ROLES; role++) {
        int64_t bytes = (int64_t)evidence->roles.bytes[role];
        int64_t gained_bytes =
            role == GMD__ROLE__ROLE_WEIGHTS ? 0 : evidence->gained_tensor_bytes[role];
        bytes -= gained_bytes;
        if (changes[role] && bytes >= choice->least_bytes && bytes > gained_bytes)
            offer(choice, part_of(changes[role], bytes), mends_cause);
    }
}

/* What the GPU, and any limit, had free above the allocator's own cap. */
static int64_t above_cap_bytes(const struct gmd_oom *oom)
{
    uint64_t room_bytes = oom->proc_gpu ? oom->proc_gpu->state.room_bytes : 0;

    if (room_bytes == 0)
        return oom->state.free_bytes;
    if (oom->state.driver_bytes < 0)
        return GMD_NO_FIGURE;
    return GMD_MIN(oom->state.free_bytes,
                   (int64_t)GMD_MIN(room_bytes, (uint64_t)GMD_BYTES_MAX) - oom->state.driver_bytes);
}

static void offer_allocator(struct choice *choice, const struct gmd_oom *oom,
                            const struct gmd_oom_diagnosis *diagnosis)
{
    const struct gmd_allocator_failure *failure = &diagnosis->failure;
    int64_t outside_bytes = diagnosis->outside_bytes - GMD_MAX(diagnosis->overhead_bytes, 0);

    offer(choice, part_of("fragments", failure->unused_bytes - failure->pool_bytes),
          diagnosis->verdict == GMD_VERDICT_FRAGMENTATION);
    offer(choice, part_of("graph_pools", failure->pool_bytes),
          diagnosis->verdict == GMD_VERDICT_GRAPH_POOLS);
    if (!diagnosis->is_growth || diagnosis->verdict != GMD_VERDICT_OUTSIDE)
        offer(choice, part_of("outside", outside_bytes), diagnosis->verdict == GMD_VERDICT_OUTSIDE);
    if (failure->by_fraction)
        offer(choice, part_of("fraction", above_cap_bytes(oom)), false);
}

size_t gmd_oom_advise(const struct gmd_proc *proc, const struct gmd_oom *oom,
                      const struct gmd_oom_evidence *evidence,
                      const struct gmd_oom_diagnosis *diagnosis,
                      struct gmd_oom_advice out[static GMD_OOM_ADVICE_MAX])
{
    const struct gmd_allocator_failure *failure = &diagnosis->failure;
    int64_t whole_bytes = gmd_oom_whole_bytes(failure);
    struct choice choice = {
        .needed_bytes =
            diagnosis->missing_bytes >= 0 ? diagnosis->missing_bytes : failure->requested_bytes,
        .least_bytes = whole_bytes / LEAST_PARTS,
        .best = out,
    };
    /* Libraries find out how much they can have by failing. An allocator's account is final. */
    if (whole_bytes <= 0 || (!oom->allocator && gmd_oom_is_recovered(proc, oom)))
        return 0;

    bool blames_tensors = diagnosis->verdict == GMD_VERDICT_TENSORS && !diagnosis->is_growth;
    offer(&choice, stop_growth(oom, evidence), diagnosis->is_growth);
    offer_roles(&choice, evidence, blames_tensors);
    offer(&choice,
          (struct gmd_oom_advice){.change = "neighbour", .bytes = diagnosis->neighbour_bytes},
          diagnosis->verdict == GMD_VERDICT_NEIGHBOUR);
    if (oom->allocator)
        offer_allocator(&choice, oom, diagnosis);
    if ((blames_tensors || choice.n == 0) && failure->requested_bytes >= choice.least_bytes)
        offer(&choice, part_of("request", failure->requested_bytes), blames_tensors);
    return choice.n;
}
