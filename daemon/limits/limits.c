/* Processes joining and leaving their budgets. The contracts are in limits.h. */
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/common.h"
#include "daemon/core/log.h"
#include "daemon/limits/limits.h"

/* A changed limit is kept for the job's next process, but not without bound. */
#define KEEP_EMPTY_NS (GMD_SECOND * 86400 * 7)
/* Unrelated work may come to use the same cache. */
#define KEEP_EMPTY_SHARED_NS (3600 * GMD_SECOND)
/* Of each user, and of the administrators together. */
#define KEEP_EMPTY_MAX 1024U
/* The file has a bound too. Past so many of all users, each keeps only a few. */
#define KEEP_EMPTY_ALL_USERS 8192U
#define KEEP_EMPTY_FEW 16U

struct gmd_budget *gmd_limits_find_budget(const struct gmd_limits *limits,
                                          enum gmd_budget_kind kind, const char *key)
{
    struct gmd_budget *budget;
    TAILQ_FOREACH (budget, &limits->budgets, link)
        if (budget->kind == kind && strcmp(budget->key, key) == 0)
            return budget;
    return NULL;
}

static void remove_budget(struct gmd_limits *limits, struct gmd_budget *budget)
{
    limits->saved.is_stale |= gmd_budget_is_changed(budget);
    TAILQ_REMOVE(&limits->budgets, budget, link);
    gmd_budget_free(budget);
}

/* Accepts NULL. With is_final, no process will come to join it. */
static void retire_if_empty(struct gmd_limits *limits, struct gmd_budget *budget, bool is_final)
{
    if (!budget || budget->n_members > 0)
        return;
    if (is_final || !gmd_budget_is_changed(budget)) {
        remove_budget(limits, budget);
        return;
    }
    budget->empty_since_ns = gmd_now_ns();
    TAILQ_REMOVE(&limits->budgets, budget, link);
    TAILQ_INSERT_TAIL(&limits->budgets, budget, link);
}

/* Takes those that administrators have changed, or else those that only their owners have. */
static void forget_empty(struct gmd_limits *limits, bool is_admins, uint64_t now_ns)
{
    struct gmd_map n_kept_by_user = GMD_MAP_INIT(size_t);
    size_t n_kept = 0;

    for (struct gmd_budget *budget = TAILQ_LAST(&limits->budgets, gmd_budgets), *older; budget;
         budget = older) {
        uint64_t keep_ns = budget->kind == GMD_BUDGET_SHARED ? KEEP_EMPTY_SHARED_NS : KEEP_EMPTY_NS;
        older = TAILQ_PREV(budget, gmd_budgets, link);
        if (budget->n_members > 0 ||
            (budget->is_memory_uncapped || budget->is_sm_uncapped) != is_admins)
            continue;

        size_t *n_own =
            gmd_map_put(&n_kept_by_user, is_admins ? 1 : (uint64_t)budget->changed_by_uid + 1);
        if (!n_own)
            break;
        if (*n_own >= (n_kept < KEEP_EMPTY_ALL_USERS ? KEEP_EMPTY_MAX : KEEP_EMPTY_FEW) ||
            now_ns > budget->empty_since_ns + keep_ns) {
            remove_budget(limits, budget);
        } else {
            (*n_own)++;
            n_kept++;
        }
    }
    gmd_map_deinit(&n_kept_by_user);
}

static struct gmd_applicant describe(const struct gmd_limits *limits,
                                     const struct gmd_limited_process *limited)
{
    const struct gmd_process *process = limited->process;
    return (struct gmd_applicant){
        .uid = process->uid,
        .pid = process->pid,
        .cgroup = &process->cgroup,
        .own_cgroup = &limits->processes->own_cgroup,
        .run = limited->run,
        .start = process->start_ticks ? process->start_ticks : process->instance,
    };
}

static int join(struct gmd_limits *limits, struct gmd_member *member, enum gmd_budget_kind kind,
                const struct gmd_applicant *applicant)
{
    const struct gmd_rules *rules = &limits->core->config.rules;
    struct gmd_budget *before = member->budgets[kind];
    struct gmd_budget_place place;

    gmd_budget_place_find(&place, kind, applicant, rules);
    for (size_t i = 0; i < GMD_COUNT(place.rules); i++)
        if (place.rules[i])
            limits->has_matched[place.rules[i] - rules->items] = true;

    /* A process stays in its run, whichever user it has become. */
    struct gmd_budget *budget = before && kind == GMD_BUDGET_RUN ? before : NULL;
    if (!budget && place.key[0])
        budget = gmd_limits_find_budget(limits, kind, place.key);
    if (!budget && place.key[0]) {
        budget = gmd_budget_new(kind, place.key, place.name);
        if (!budget)
            return -ENOMEM;
        TAILQ_INSERT_TAIL(&limits->budgets, budget, link);
    }
    if (budget && budget->n_members == 0) {
        budget->uid = applicant->uid;
        budget->is_private = place.is_private;
    }

    int r = gmd_member_move(member, kind, budget, place.cap);
    if (before != budget)
        retire_if_empty(limits, before, false);
    retire_if_empty(limits, budget, false);
    limits->is_dirty = true;
    return r;
}

/* All but the shared one, which follows from what the process asks for. */
static int join_budgets(struct gmd_limits *limits, struct gmd_limited_process *limited)
{
    struct gmd_applicant applicant = describe(limits, limited);
    int r = 0;

    for (enum gmd_budget_kind kind = 0; r == 0 && kind < GMD_N_BUDGET_KINDS; kind++)
        if (kind != GMD_BUDGET_SHARED)
            r = join(limits, &limited->member, kind, &applicant);
    return r;
}

void gmd_limits_apply_rules(struct gmd_limits *limits)
{
    struct gmd_limited_process **slot;

    memset(limits->has_matched, 0, sizeof(limits->has_matched));
    for (size_t cursor = 0; (slot = gmd_map_next(&limits->by_key, &cursor));)
        if (join_budgets(limits, *slot) < 0)
            gmd_log("out of memory: the new limits do not hold for PID %u", (*slot)->process->pid);
    for (size_t cursor = 0; (slot = gmd_map_next(&limits->by_key, &cursor));)
        gmd_limits_notify(*slot);
}

void gmd_limits_change(struct gmd_limits *limits, struct gmd_budget *budget,
                       const Gmd__LimitChange *change, const struct gmd_viewer *by)
{
    gmd_budget_change(budget, change, by->privileged);
    budget->changed_by_uid = by->uid;
    gmd_limits_notify_members(budget);
    limits->saved.is_stale = true;
    gmd_turns_hurry(&limits->core->turns);
}

static struct gmd_limited_process *add(struct gmd_limits *limits, struct gmd_process *process,
                                       const char *run)
{
    struct gmd_limited_process *limited = calloc(1, sizeof(*limited));
    struct gmd_limited_process **slot = limited ? gmd_map_put(&limits->by_key, process->key) : NULL;
    if (!slot) {
        free(limited);
        return NULL;
    }
    limited->process = process;
    snprintf(limited->run, sizeof(limited->run), "%s", run);
    return *slot = limited;
}

int gmd_limits_join(struct gmd_limits *limits, struct gmd_process *process, const Gmd__Hello *hello,
                    struct gmd_error *error)
{
    if (process->ended_ns)
        return 0;

    struct gmd_limited_process *limited = gmd_limits_find(limits, process->key);
    if (!limited)
        limited = add(limits, process, hello->run);
    if (!limited || join_budgets(limits, limited) < 0) {
        gmd_limits_leave(limits, process->key);
        return GMD_NO_MEMORY(error);
    }
    limited->sent_hash = limited->recall = limited->recall_since_ns = 0;
    gmd_limits_notify(limited);
    return 0;
}

int gmd_limits_ask(struct gmd_limits *limits, struct gmd_process *process, const Gmd__LimitAsk *ask,
                   struct gmd_error *error)
{
    struct gmd_limited_process *limited = gmd_limits_find(limits, process->key);
    if (!limited)
        return 0;

    struct gmd_member *member = &limited->member;
    struct gmd_applicant applicant = describe(limits, limited);
    applicant.shared_key = ask->shared_key;
    applicant.is_default_cache = ask->is_default_cache;
    int r = gmd_member_ask(member, ask);
    if (r == 0)
        r = join(limits, member, GMD_BUDGET_SHARED, &applicant);
    if (r == -EBADMSG)
        return GMD_BAD_EVENT(error, "the limits that the process asks for are out of range");
    if (r < 0)
        return GMD_NO_MEMORY(error);

    limited->is_subscribed = limits->is_dirty = true;
    gmd_limits_notify(limited);
    return 0;
}

int gmd_limits_define(struct gmd_limits *limits, struct gmd_process *process,
                      const Gmd__Definition *definition, struct gmd_error *error)
{
    struct gmd_limited_process *limited = gmd_limits_find(limits, process->key);

    /* A process that has connected again repeats its definitions. */
    if (definition->body_case != GMD__DEFINITION__BODY_GPU || !limited ||
        definition->id != limited->member.n_grants + 1)
        return 0;
    if (gmd_member_add_gpu(&limited->member, definition->gpu->uuid, definition->gpu->ordinal) < 0)
        return GMD_NO_MEMORY(error);

    /* Now, so that the limit gets there before the Ack that its first context waits for. */
    limits->is_dirty = true;
    gmd_limits_notify(limited);
    return 0;
}

void gmd_limits_leave(struct gmd_limits *limits, uint32_t key)
{
    struct gmd_limited_process *limited = gmd_limits_find(limits, key);
    if (!limited)
        return;

    const struct gmd_member before = limited->member;
    bool has_ended = limited->process->ended_ns != 0;
    gmd_limits_cancel_request(limited);
    gmd_member_leave(&limited->member);
    gmd_map_erase(&limits->by_key, gmd_map_find(&limits->by_key, key));
    free(limited);
    limits->is_dirty = true;

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++)
        if (before.budgets[kind])
            retire_if_empty(limits, before.budgets[kind],
                            has_ended && before.budgets[kind]->is_private);
}

/* It may have called exec, or closed our socket for good. Either way NVML knows what it holds. */
static void follow_nvml(struct gmd_limits *limits, const struct gmd_limited_process *limited,
                        uint64_t since_ns)
{
    for (size_t i = 0; i < limited->member.n_grants; i++) {
        struct gmd_grant *grant = limited->member.grants[i];
        const Gmd__GpuReading *gpu =
            gmd_readings_gpu(limits->readings, grant->gpu_budgets[GMD_BUDGET_RUN]->uuid, since_ns);
        if (!grant->is_known || !gpu || !gpu->holders_known)
            continue;

        int64_t bytes = 0;
        for (size_t j = 0; j < gpu->n_holders; j++)
            if (gpu->holders[j]->process == limited->process->key)
                bytes = gpu->holders[j]->bytes;
        /* One that is still there comes back with managed memory that NVML does not count. */
        if (bytes == 0 || bytes > (int64_t)grant->granted_bytes) {
            grant->granted_bytes = grant->used_bytes = (uint64_t)bytes;
            grant->demand = 0;
            gmd_grant_update(grant);
            limits->is_dirty = true;
        }
    }
}

void gmd_limits_tick(struct gmd_limits *limits, uint64_t now_ns)
{
    /* No number of users' changes may push out an administrator's. */
    forget_empty(limits, true, now_ns);
    forget_empty(limits, false, now_ns);

    struct gmd_budget *budget;
    TAILQ_FOREACH (budget, &limits->budgets, link) {
        if (budget->kind != GMD_BUDGET_RUN)
            continue;

        struct gmd_member *member;
        LIST_FOREACH (member, &budget->members, links[GMD_BUDGET_RUN]) {
            struct gmd_limited_process *limited = (struct gmd_limited_process *)member;
            if (limited->is_subscribed && TAILQ_EMPTY(&limited->process->connections))
                follow_nvml(limits, limited, now_ns - GMD_TICK_NS);
            else if (limited->is_subscribed) /* It may not have been reading when the limits
                                                changed. */
                gmd_limits_notify(limited);
        }
    }
}

void gmd_limits_init(struct gmd_limits *limits, struct gmd_core *core,
                     const struct gmd_processes *processes, const struct gmd_readings *readings)
{
    *limits = (struct gmd_limits){.core = core,
                                  .processes = processes,
                                  .readings = readings,
                                  .by_key = GMD_MAP_INIT(struct gmd_limited_process *)};
    TAILQ_INIT(&limits->budgets);
}

void gmd_limits_deinit(struct gmd_limits *limits)
{
    const void *slot;
    for (size_t cursor = 0; (slot = gmd_map_next(&limits->by_key, &cursor)); cursor--)
        gmd_limits_leave(limits, (uint32_t)gmd_map_key(slot));
    gmd_map_deinit(&limits->by_key);

    for (struct gmd_budget *budget = TAILQ_FIRST(&limits->budgets), *next; budget; budget = next) {
        next = TAILQ_NEXT(budget, link);
        remove_budget(limits, budget);
    }
}
