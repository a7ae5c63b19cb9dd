/* Which budgets a process belongs to. The contracts are in limits.h. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/common.h"
#include "daemon/limits/limits.h"

/* A changed limit is kept for the next process of a script, but not without bound. */
#define KEEP_EMPTY_NS (3600 * GMD_SECOND)
#define KEEP_EMPTY_MAX 1024U
#define KEY_BYTES 256
#define NAME_BYTES (GMD_CGROUPS_TEXT_BYTES + 16)

static struct gmd_budget *find(const struct gmd_limits *limits, enum gmd_budget_kind kind,
                               uint32_t uid, const char *key)
{
    struct gmd_budget *budget;
    TAILQ_FOREACH (budget, &limits->budgets, link)
        if (budget->kind == kind && budget->uid == uid && budget->key &&
            strcmp(budget->key, key) == 0)
            return budget;
    return NULL;
}

struct gmd_budget *gmd_limits_find_run(const struct gmd_limits *limits, uint32_t uid,
                                       const char *run)
{
    char key[KEY_BYTES];
    snprintf(key, sizeof(key), "%s", run);
    return find(limits, GMD_BUDGET_JOB, uid, key);
}

struct gmd_budget *gmd_limits_find_shared(const struct gmd_limits *limits, uint32_t uid,
                                          uint64_t shared_key)
{
    char key[KEY_BYTES];
    snprintf(key, sizeof(key), "%016" PRIx64, shared_key);
    return find(limits, GMD_BUDGET_SHARED, uid, key);
}

static const struct gmd_rule *match_cgroup(const struct gmd_limits *limits, uint32_t pid,
                                           char text[static GMD_CGROUPS_TEXT_BYTES],
                                           const char **out_path)
{
    const struct gmd_rules *rules = &limits->core->config.rules;
    if (!rules->has_cgroups || gmd_proc_read_cgroups(text, pid) < 0)
        return NULL;
    return gmd_rules_for_cgroups(rules, text, out_path);
}

struct gmd_budget *gmd_limits_find_cgroup(const struct gmd_limits *limits, uint32_t pid,
                                          struct gmd_limit *out_cap)
{
    char text[GMD_CGROUPS_TEXT_BYTES];
    const char *path;
    const struct gmd_rule *rule = match_cgroup(limits, pid, text, &path);

    *out_cap = rule ? rule->limit : (struct gmd_limit){0};
    return rule ? find(limits, GMD_BUDGET_CGROUP, 0, path) : NULL;
}

static int join(struct gmd_limits *limits, struct gmd_limited_process *limited,
                enum gmd_budget_kind kind, const char *key, const char *name, struct gmd_limit cap)
{
    uint32_t uid = kind == GMD_BUDGET_CGROUP ? 0 : limited->process->uid;

    struct gmd_budget *budget = key ? find(limits, kind, uid, key) : NULL;
    if (!budget) {
        budget = gmd_budget_new(kind, uid, key, name, cap);
        if (!budget)
            return -ENOMEM;
        TAILQ_INSERT_TAIL(&limits->budgets, budget, link);
    }
    gmd_member_join(&limited->member, budget);
    limits->is_dirty = true;
    return 0;
}

/* Under the name that ps gives the job. */
static int join_job(struct gmd_limits *limits, struct gmd_limited_process *limited, const char *run)
{
    char key[KEY_BYTES];
    char name[NAME_BYTES];

    snprintf(key, sizeof(key), "%s", run);
    if (*key)
        snprintf(name, sizeof(name), "run:%.*s", (int)strcspn(key, "/"), key);
    else
        snprintf(name, sizeof(name), "process:%u", limited->process->pid);
    return join(limits, limited, GMD_BUDGET_JOB, *key ? key : NULL, name,
                gmd_rules_for_user(&limits->core->config.rules, limited->process->uid));
}

static int join_cgroup(struct gmd_limits *limits, struct gmd_limited_process *limited)
{
    char text[GMD_CGROUPS_TEXT_BYTES];
    char name[NAME_BYTES];
    const char *path;

    const struct gmd_rule *rule = match_cgroup(limits, limited->process->pid, text, &path);
    if (!rule)
        return 0;
    snprintf(name, sizeof(name), "cgroup:%s", path);
    return join(limits, limited, GMD_BUDGET_CGROUP, path, name, rule->limit);
}

static int join_shared(struct gmd_limits *limits, struct gmd_limited_process *limited,
                       uint64_t shared_key)
{
    char key[KEY_BYTES];
    char name[NAME_BYTES];

    snprintf(key, sizeof(key), "%016" PRIx64, shared_key);
    snprintf(name, sizeof(name), "shared:%.8s", key);
    return join(limits, limited, GMD_BUDGET_SHARED, key, name, (struct gmd_limit){0});
}

static struct gmd_limited_process *add(struct gmd_limits *limits, struct gmd_process *process)
{
    struct gmd_limited_process *limited = calloc(1, sizeof(*limited));
    struct gmd_limited_process **slot = limited ? gmd_map_put(&limits->by_key, process->key) : NULL;
    if (!slot) {
        free(limited);
        return NULL;
    }
    limited->process = process;
    return *slot = limited;
}

int gmd_limits_join(struct gmd_limits *limits, struct gmd_process *process, const Gmd__Hello *hello,
                    struct gmd_error *error)
{
    if (process->ended_ns)
        return 0;

    struct gmd_limited_process *limited = gmd_limits_find(limits, process->key);
    if (!limited) {
        limited = add(limits, process);
        if (!limited || join_job(limits, limited, hello->run) < 0 ||
            join_cgroup(limits, limited) < 0) {
            gmd_limits_leave(limits, process->key);
            return GMD_NO_MEMORY(error);
        }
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
    int r = gmd_member_ask(member, ask);
    if (r == 0 && ask->shared_key && !member->budgets[GMD_BUDGET_SHARED] && member->n_grants == 0)
        r = join_shared(limits, limited, ask->shared_key);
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

static void remove_budget(struct gmd_limits *limits, struct gmd_budget *budget)
{
    TAILQ_REMOVE(&limits->budgets, budget, link);
    gmd_budget_free(budget);
}

void gmd_limits_leave(struct gmd_limits *limits, uint32_t key)
{
    struct gmd_limited_process *limited = gmd_limits_find(limits, key);
    if (!limited)
        return;

    const struct gmd_member before = limited->member;
    gmd_limits_cancel_request(limited);
    gmd_member_leave(&limited->member);
    gmd_map_erase(&limits->by_key, gmd_map_find(&limits->by_key, key));
    free(limited);
    limits->is_dirty = true;

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        struct gmd_budget *budget = before.budgets[kind];
        if (!budget || budget->n_members > 0)
            continue;
        budget->empty_since_ns = gmd_now_ns();
        if (!budget->key || !gmd_budget_is_changed(budget))
            remove_budget(limits, budget);
    }
}

/* It may have called exec, or closed our socket for good. Either way NVML knows what it holds. */
static void follow_nvml(struct gmd_limits *limits, const struct gmd_limited_process *limited,
                        uint64_t since_ns)
{
    for (size_t i = 0; i < limited->member.n_grants; i++) {
        struct gmd_grant *grant = limited->member.grants[i];
        const Gmd__GpuReading *gpu =
            gmd_readings_gpu(limits->readings, grant->gpu_budgets[GMD_BUDGET_JOB]->uuid, since_ns);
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
    size_t n_empty = 0;

    for (struct gmd_budget *budget = TAILQ_FIRST(&limits->budgets), *next; budget; budget = next) {
        next = TAILQ_NEXT(budget, link);
        if (budget->n_members == 0 &&
            (++n_empty > KEEP_EMPTY_MAX || now_ns - budget->empty_since_ns > KEEP_EMPTY_NS)) {
            remove_budget(limits, budget);
            continue;
        }
        if (budget->kind != GMD_BUDGET_JOB)
            continue;

        struct gmd_member *member;
        LIST_FOREACH (member, &budget->members, links[GMD_BUDGET_JOB]) {
            struct gmd_limited_process *limited = (struct gmd_limited_process *)member;
            if (limited->is_subscribed && TAILQ_EMPTY(&limited->process->connections))
                follow_nvml(limits, limited, now_ns - GMD_TICK_NS);
            else if (limited->is_subscribed) /* It may not have been reading when the limits
                                                changed. */
                gmd_limits_notify(limited);
        }
    }
}

bool gmd_budget_is_enforced(const struct gmd_budget *budget)
{
    const struct gmd_member *member;

    LIST_FOREACH (member, &budget->members, links[budget->kind]) {
        const struct gmd_limited_process *limited = (const struct gmd_limited_process *)member;
        if (!limited->process->answers_syncs || limited->cannot_refuse)
            return false;
    }
    return true;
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
