/* The size of a grant, and the limits in force for its member. The contracts are in budget.h. */
#include "common/common.h"
#include "daemon/limits/budget.h"

/* The spare part of a grant is at most this small a part of an equal share of what is left. */
#define SPARE_DIVISOR 4U

static uint64_t less(uint64_t bytes, uint64_t taken_bytes)
{
    return bytes > taken_bytes ? bytes - taken_bytes : 0;
}

static const struct gmd_gpu_budget *limited_gpu_budget(const struct gmd_grant *grant, size_t kind)
{
    const struct gmd_gpu_budget *gpu_budget = grant->gpu_budgets[kind];
    return gpu_budget && gpu_budget->limit.memory_bytes ? gpu_budget : NULL;
}

static uint64_t available_in(const struct gmd_gpu_budget *gpu_budget, const struct gmd_grant *grant)
{
    return less(gpu_budget->limit.memory_bytes, gpu_budget->granted_bytes - grant->granted_bytes);
}

uint64_t gmd_grant_available_bytes(const struct gmd_grant *grant)
{
    uint64_t bytes = UINT64_MAX;

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++)
        if (limited_gpu_budget(grant, kind))
            bytes = GMD_MIN(bytes, available_in(grant->gpu_budgets[kind], grant));
    return bytes;
}

void gmd_grant_raise(struct gmd_grant *grant, uint64_t want_bytes, bool is_generous)
{
    if (want_bytes > gmd_grant_available_bytes(grant))
        return;

    uint64_t spare_bytes = is_generous ? GMD_SPARE_GRANT_BYTES : 0;
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        const struct gmd_gpu_budget *gpu_budget = limited_gpu_budget(grant, kind);
        if (gpu_budget)
            spare_bytes = GMD_MIN(spare_bytes, (available_in(gpu_budget, grant) - want_bytes) /
                                                   (SPARE_DIVISOR * gpu_budget->n_grants));
    }
    grant->granted_bytes = want_bytes + spare_bytes;
    gmd_grant_update(grant);
}

static void lower_memory(Gmd__EffectiveLimit *effective, uint64_t limit_bytes, uint64_t room_bytes,
                         uint64_t alone_bytes)
{
    if (limit_bytes == 0)
        return;

    bool is_first = effective->limit_bytes == 0;
    effective->limit_bytes = gmd_lower_limit(effective->limit_bytes, limit_bytes);
    effective->room_bytes = is_first ? room_bytes : GMD_MIN(effective->room_bytes, room_bytes);
    effective->alone_bytes = is_first ? alone_bytes : GMD_MIN(effective->alone_bytes, alone_bytes);
}

static void lower_share(Gmd__EffectiveLimit *effective, uint32_t percent, uint32_t share,
                        size_t n_sharers)
{
    if (percent == 0)
        return;

    uint64_t equal_share = GMD_MAX(percent * (GMD_WHOLE_GPU / 100) / n_sharers, 1);
    effective->share = (uint32_t)gmd_lower_limit(effective->share, share ? share : equal_share);
    effective->alone_share = (uint32_t)gmd_lower_limit(effective->alone_share, equal_share);
}

static void lower_to_gpu_budget(Gmd__EffectiveLimit *effective,
                                const struct gmd_gpu_budget *gpu_budget,
                                const struct gmd_grant *grant)
{
    uint64_t limit_bytes = gpu_budget->limit.memory_bytes;
    uint64_t alone_bytes =
        grant->granted_bytes + less(limit_bytes, gpu_budget->granted_bytes) / gpu_budget->n_grants;

    lower_memory(effective, limit_bytes,
                 less(limit_bytes, gpu_budget->used_bytes - grant->used_bytes),
                 GMD_MIN(alone_bytes, available_in(gpu_budget, grant)));
    lower_share(effective, gpu_budget->limit.sm_percent, gpu_budget->share, gpu_budget->n_grants);
    effective->is_shared |= limit_bytes && !gpu_budget->budget->is_private;
}

Gmd__EffectiveLimit gmd_member_effective_limits(const struct gmd_member *member,
                                                const struct gmd_grant *grant)
{
    Gmd__EffectiveLimit effective = GMD__EFFECTIVE_LIMIT__INIT;

    effective.gpu = grant ? grant->gpu : 0;
    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        const struct gmd_budget *budget = member->budgets[kind];
        if (budget && grant) {
            lower_to_gpu_budget(&effective, grant->gpu_budgets[kind], grant);
        } else if (budget) {
            uint64_t bytes = budget->limit.memory_bytes;
            lower_memory(&effective, bytes, bytes, bytes / budget->n_members);
            lower_share(&effective, budget->limit.sm_percent, 0, budget->n_members);
        }
    }
    return effective;
}
