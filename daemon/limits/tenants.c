/* Which budgets a process belongs to. The contracts are in limits.h. */
#include <inttypes.h>
#include <string.h>

#include "common/array.h"
#include "common/clock.h"
#include "daemon/core/error.h"
#include "daemon/daemon.h"

/* A changed limit is kept for the next process of a script, but not without bound. */
#define KEEP_EMPTY_NS (3600 * GMD_SECOND)
#define KEEP_EMPTY_MAX 1024U
#define KEY_BYTES 256
#define NAME_BYTES (GMD_CGROUPS_TEXT_BYTES + 16)

static struct gmd_budget *find(const struct gmd_daemon *daemon, enum gmd_budget_kind kind,
                               uint32_t uid, const char *key)
{
    struct gmd_budget *budget;
    TAILQ_FOREACH (budget, &daemon->limits.budgets, link)
        if (budget->kind == kind && budget->uid == uid && budget->key &&
            strcmp(budget->key, key) == 0)
            return budget;
    return NULL;
}

struct gmd_budget *gmd_limits_find_run(const struct gmd_daemon *daemon, uint32_t uid,
                                       const char *run)
{
    char key[KEY_BYTES];
    snprintf(key, sizeof(key), "%s", run);
    return find(daemon, GMD_BUDGET_JOB, uid, key);
}

struct gmd_budget *gmd_limits_find_shared(const struct gmd_daemon *daemon, uint32_t uid,
                                          uint64_t shared_key)
{
    char key[KEY_BYTES];
    snprintf(key, sizeof(key), "%016" PRIx64, shared_key);
    return find(daemon, GMD_BUDGET_SHARED, uid, key);
}

static const struct gmd_rule *match_cgroup(const struct gmd_daemon *daemon, uint32_t pid,
                                           char text[static GMD_CGROUPS_TEXT_BYTES],
                                           const char **out_path)
{
    const struct gmd_rules *rules = &daemon->config.rules;
    if (!rules->has_cgroups || gmd_proc_read_cgroups(text, pid) < 0)
        return NULL;
    return gmd_rules_for_cgroups(rules, text, out_path);
}

struct gmd_budget *gmd_limits_find_cgroup(const struct gmd_daemon *daemon, uint32_t pid,
                                          struct gmd_limit *out_cap)
{
    char text[GMD_CGROUPS_TEXT_BYTES];
    const char *path;
    const struct gmd_rule *rule = match_cgroup(daemon, pid, text, &path);

    *out_cap = rule ? rule->limit : (struct gmd_limit){0};
    return rule ? find(daemon, GMD_BUDGET_CGROUP, 0, path) : NULL;
}

static int join(struct gmd_process *process, enum gmd_budget_kind kind, const char *key,
                const char *name, struct gmd_limit cap)
{
    struct gmd_limits *limits = &process->daemon->limits;
    uint32_t uid = kind == GMD_BUDGET_CGROUP ? 0 : process->uid;

    struct gmd_budget *budget = key ? find(process->daemon, kind, uid, key) : NULL;
    if (!budget) {
        budget = gmd_budget_new(kind, uid, key, name, cap);
        if (!budget)
            return -ENOMEM;
        TAILQ_INSERT_TAIL(&limits->budgets, budget, link);
    }
    gmd_member_join(&process->tenant.member, budget);
    limits->has_news = true;
    return 0;
}

/* Under the name that ps gives the job. */
static int join_job(struct gmd_process *process, const char *run)
{
    char key[KEY_BYTES];
    char name[NAME_BYTES];

    snprintf(key, sizeof(key), "%s", run);
    if (*key)
        snprintf(name, sizeof(name), "run:%.*s", (int)strcspn(key, "/"), key);
    else
        snprintf(name, sizeof(name), "process:%u", process->pid);
    return join(process, GMD_BUDGET_JOB, *key ? key : NULL, name,
                gmd_rules_for_user(&process->daemon->config.rules, process->uid));
}

static int join_cgroup(struct gmd_process *process)
{
    char text[GMD_CGROUPS_TEXT_BYTES];
    char name[NAME_BYTES];
    const char *path;

    const struct gmd_rule *rule = match_cgroup(process->daemon, process->pid, text, &path);
    if (!rule)
        return 0;
    snprintf(name, sizeof(name), "cgroup:%s", path);
    return join(process, GMD_BUDGET_CGROUP, path, name, rule->limit);
}

static int join_shared(struct gmd_process *process, uint64_t shared_key)
{
    char key[KEY_BYTES];
    char name[NAME_BYTES];

    snprintf(key, sizeof(key), "%016" PRIx64, shared_key);
    snprintf(name, sizeof(name), "shared:%.8s", key);
    return join(process, GMD_BUDGET_SHARED, key, name, (struct gmd_limit){0});
}

int gmd_limits_greet(struct gmd_process *process, const Gmd__Hello *hello, struct gmd_error *error)
{
    struct gmd_tenant *tenant = &process->tenant;
    if (process->ended_ns)
        return 0;

    tenant->told_hash = tenant->recall = tenant->recall_since_ns = 0;
    if (!tenant->process) {
        tenant->process = process;
        if (join_job(process, hello->run) < 0 || join_cgroup(process) < 0) {
            gmd_limits_leave(process);
            return GMD_NO_MEMORY(error);
        }
    }
    gmd_limits_tell(tenant);
    return 0;
}

int gmd_limits_ask(struct gmd_process *process, const Gmd__LimitAsk *ask, struct gmd_error *error)
{
    struct gmd_member *member = &process->tenant.member;
    if (!process->tenant.process)
        return 0;

    int r = gmd_member_ask(member, ask);
    if (r == 0 && ask->shared_key && !member->budgets[GMD_BUDGET_SHARED] && member->n_seats == 0)
        r = join_shared(process, ask->shared_key);
    if (r == -EBADMSG)
        return GMD_BAD_EVENT(error, "the limits that the process asks for are out of range");
    if (r < 0)
        return GMD_NO_MEMORY(error);

    process->tenant.is_told = process->daemon->limits.has_news = true;
    gmd_limits_tell(&process->tenant);
    return 0;
}

int gmd_limits_define(struct gmd_process *process, const Gmd__Definition *definition,
                      struct gmd_error *error)
{
    struct gmd_tenant *tenant = &process->tenant;

    /* A process that has connected again repeats its definitions. */
    if (definition->body_case != GMD__DEFINITION__BODY_GPU || !tenant->process ||
        definition->id != tenant->member.n_seats + 1)
        return 0;
    if (gmd_member_add_seat(&tenant->member, definition->gpu->uuid, definition->gpu->ordinal) < 0)
        return GMD_NO_MEMORY(error);

    /* Now, so that the limit gets there before the Ack that its first context waits for. */
    process->daemon->limits.has_news = true;
    gmd_limits_tell(tenant);
    return 0;
}

static void remove_budget(struct gmd_limits *limits, struct gmd_budget *budget)
{
    TAILQ_REMOVE(&limits->budgets, budget, link);
    gmd_budget_free(budget);
}

void gmd_limits_leave(struct gmd_process *process)
{
    struct gmd_limits *limits = &process->daemon->limits;
    const struct gmd_member before = process->tenant.member;
    if (!process->tenant.process)
        return;

    gmd_limits_cancel_draw(process);
    gmd_member_leave(&process->tenant.member);
    process->tenant = (struct gmd_tenant){0};
    limits->has_news = true;

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        struct gmd_budget *budget = before.budgets[kind];
        if (!budget || budget->n_members > 0)
            continue;
        budget->empty_since_ns = gmd_now_ns();
        if (!budget->key || !(budget->change.has_memory || budget->change.has_sm))
            remove_budget(limits, budget);
    }
}

/* It may have called exec, or closed our socket for good. Either way NVML knows what it holds. */
static void follow_nvml(const struct gmd_tenant *tenant, uint64_t since_ns)
{
    for (size_t i = 0; i < tenant->member.n_seats; i++) {
        struct gmd_seat *seat = tenant->member.seats[i];
        const Gmd__GpuReading *gpu =
            gmd_readings_gpu(tenant->process->daemon, seat->pots[GMD_BUDGET_JOB]->uuid, since_ns);
        if (!seat->is_known || !gpu || !gpu->holders_known)
            continue;

        int64_t bytes = 0;
        for (size_t j = 0; j < gpu->n_holders; j++)
            if (gpu->holders[j]->process == tenant->process->key)
                bytes = gpu->holders[j]->bytes;
        /* One that is still there comes back with managed memory that NVML does not count. */
        if (bytes == 0 || bytes > (int64_t)seat->granted_bytes) {
            seat->granted_bytes = seat->used_bytes = (uint64_t)bytes;
            seat->demand = 0;
            gmd_seat_update(seat);
            tenant->process->daemon->limits.has_news = true;
        }
    }
}

void gmd_limits_tick(struct gmd_daemon *daemon, uint64_t now_ns)
{
    size_t n_empty = 0;

    for (struct gmd_budget *budget = TAILQ_FIRST(&daemon->limits.budgets), *next; budget;
         budget = next) {
        next = TAILQ_NEXT(budget, link);
        if (budget->n_members == 0 &&
            (++n_empty > KEEP_EMPTY_MAX || now_ns - budget->empty_since_ns > KEEP_EMPTY_NS)) {
            remove_budget(&daemon->limits, budget);
            continue;
        }
        if (budget->kind != GMD_BUDGET_JOB)
            continue;

        struct gmd_member *member;
        LIST_FOREACH (member, &budget->members, links[GMD_BUDGET_JOB]) {
            struct gmd_tenant *tenant = (struct gmd_tenant *)member;
            if (tenant->is_told && TAILQ_EMPTY(&tenant->process->clients))
                follow_nvml(tenant, now_ns - GMD_TICK_NS);
            else if (tenant->is_told) /* It may not have been reading when there was news. */
                gmd_limits_tell(tenant);
        }
    }
}

void gmd_limits_init(struct gmd_daemon *daemon)
{
    TAILQ_INIT(&daemon->limits.budgets);
    LIST_INIT(&daemon->limits.waiting);
}

void gmd_limits_deinit(struct gmd_daemon *daemon)
{
    for (struct gmd_budget *budget = TAILQ_FIRST(&daemon->limits.budgets), *next; budget;
         budget = next) {
        next = TAILQ_NEXT(budget, link);
        remove_budget(&daemon->limits, budget);
    }
}
