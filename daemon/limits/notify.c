/* Sends injectors the limits in force. The contracts are in limits.h. */
#include "common/common.h"
#include "daemon/limits/limits.h"
#include "proto/proto.h"

static uint64_t hash_limits(const Gmd__EffectiveLimit *gpu, uint64_t seed)
{
    const uint64_t figures[] = {gpu->limit_bytes, gpu->room_bytes,  gpu->alone_bytes,
                                gpu->share,       gpu->alone_share, gpu->is_shared};
    return gmd_hash(figures, sizeof(figures), seed);
}

static Gmd__LimitChange *change_of(const struct gmd_member *member, enum gmd_budget_kind kind)
{
    struct gmd_budget *budget = member->budgets[kind];
    return budget && gmd_budget_is_changed(budget) ? &budget->change : NULL;
}

static uint64_t hash_change(const Gmd__LimitChange *change, uint64_t seed)
{
    if (!change)
        return seed;
    const uint64_t figures[] = {change->has_memory, change->memory_bytes, change->has_sm,
                                change->sm_percent};
    return gmd_hash(figures, sizeof(figures), seed);
}

void gmd_limits_notify(struct gmd_limited_process *limited)
{
    static Gmd__EffectiveLimit gpus[GMD_GPUS_MAX + 1];
    static Gmd__EffectiveLimit *pointers[GMD_GPUS_MAX + 1];
    const struct gmd_member *member = &limited->member;

    /* A stopped job must not be buried in them. */
    struct gmd_client *client = gmd_process_injector(limited->process);
    if (!client || gmd_channel_unsent_bytes(&client->channel) > 0)
        return;

    Gmd__EffectiveLimits update = GMD__EFFECTIVE_LIMITS__INIT;
    update.gpus = pointers;
    update.n_gpus = GMD_MIN(member->n_grants, GMD_GPUS_MAX) + 1;
    update.recall = limited->recall;
    update.job = change_of(member, GMD_BUDGET_RUN);
    update.shared = change_of(member, GMD_BUDGET_SHARED);

    bool is_limited = false;
    uint64_t hash = hash_change(update.job, hash_change(update.shared, limited->recall));
    for (size_t i = 0; i < update.n_gpus; i++) {
        gpus[i] = gmd_member_effective_limits(member, i > 0 ? member->grants[i - 1] : NULL);
        pointers[i] = &gpus[i];
        hash = hash_limits(&gpus[i], hash);
        is_limited |= gpus[i].limit_bytes || gpus[i].share;
    }
    /* With no limit it stops reporting. */
    for (size_t i = 0; !is_limited && i < member->n_grants; i++)
        member->grants[i]->is_known = false;

    limited->is_subscribed |= is_limited;
    if (!limited->is_subscribed || hash == limited->sent_hash)
        return;
    limited->sent_hash = hash;

    Gmd__Reply reply = GMD__REPLY__INIT;
    reply.body_case = GMD__REPLY__BODY_EFFECTIVE_LIMITS;
    reply.effective_limits = &update;
    gmd_client_reply(client, &reply);
}

void gmd_limits_notify_members(const struct gmd_budget *budget)
{
    struct gmd_member *member;
    LIST_FOREACH (member, &budget->members, links[budget->kind])
        gmd_limits_notify((struct gmd_limited_process *)member);
}
