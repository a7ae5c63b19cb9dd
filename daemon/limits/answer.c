/* The limits query: changing a budget, and listing them. The contracts are in limits.h. */
#include <string.h>

#include "common/array.h"
#include "common/units.h"
#include "daemon/core/error.h"
#include "daemon/core/log.h"
#include "daemon/daemon.h"
#include "model/ask.h"

static const struct gmd_viewer *viewer_of(const struct gmd_query *query)
{
    return &query->client->peer.viewer;
}

static bool is_changed(const struct gmd_budget *budget)
{
    return budget->change.has_memory || budget->change.has_sm;
}

static bool has_limit(const struct gmd_budget *budget)
{
    struct gmd_limit lowest = gmd_budget_lowest(budget);
    return lowest.memory_bytes || lowest.sm_percent;
}

/* The kind before the colon may be left out. */
static bool is_named(const struct gmd_budget *budget, const char *name)
{
    return strcmp(budget->name, name) == 0 || strcmp(strchr(budget->name, ':') + 1, name) == 0;
}

/* A Slurm job, pod or container is no budget itself, and stands for those of its processes. */
static bool is_meant(const struct gmd_query *query, const struct gmd_budget *budget)
{
    const struct gmd_member *member;

    LIST_FOREACH (member, &budget->members, links[budget->kind]) {
        uint32_t key = ((const struct gmd_tenant *)member)->process->key;
        if (gmd_model_is_placed_in(query->daemon->model, key, query->selector.job))
            return true;
    }
    return is_named(budget, query->selector.job);
}

static bool is_selected(const struct gmd_query *query, const struct gmd_budget *budget)
{
    const Gmd__Selector *selector = &query->selector;
    if (budget->n_members == 0 || !(has_limit(budget) || is_changed(budget)))
        return false;
    if (selector->key == 0)
        return !*selector->job || is_meant(query, budget);

    const struct gmd_process *process = gmd_processes_find(query->daemon, selector->key);
    return process && process->tenant.member.budgets[budget->kind] == budget;
}

static int resolve_process(struct gmd_query *query, const struct gmd_member **out)
{
    uint32_t key;
    int r = gmd_model_resolve(query->daemon->model, &query->selector, viewer_of(query), &key,
                              &query->error);
    if (r < 0)
        return r;

    const struct gmd_process *process = gmd_processes_find(query->daemon, key);
    if (!process || !process->tenant.process)
        return GMD_FAIL(&query->error, -ENODATA, "the process has no limits: %s",
                        process && !process->ended_ns ? "no injector is in it" : "it has ended");
    query->selector.key = key;
    *out = &process->tenant.member;
    return 0;
}

/* Anybody can give a run the name of another's, so the viewer's own goes first. */
static int resolve_name(struct gmd_query *query, struct gmd_budget **out)
{
    struct gmd_budget *found[2] = {NULL, NULL};
    size_t n_found[2] = {0, 0};
    struct gmd_budget *budget;

    TAILQ_FOREACH (budget, &query->daemon->limits.budgets, link) {
        if (budget->n_members == 0 ||
            !(budget->kind == GMD_BUDGET_JOB ? is_meant(query, budget)
                                             : is_named(budget, query->selector.job)))
            continue;
        size_t is_foreign = budget->uid != viewer_of(query)->uid;
        found[is_foreign] = budget;
        n_found[is_foreign]++;
    }
    size_t best = n_found[0] ? 0 : 1;
    if (!found[best])
        return GMD_FAIL(&query->error, -ESRCH,
                        "no running job is named %s; see `gpumemctl ps` and `gpumemctl limit`",
                        query->selector.job);
    if (n_found[best] > 1 && is_named(found[best], query->selector.job))
        return GMD_FAIL(&query->error, -ENOTUNIQ, "several jobs are named %s; give a PID",
                        query->selector.job);
    if (n_found[best] > 1 && query->request->query->limit_change)
        return GMD_FAIL(&query->error, -ENOTUNIQ,
                        "the processes of %s have separate budgets; give a PID",
                        query->selector.job);
    *out = found[best];
    return 0;
}

static bool bears_on(const struct gmd_budget *budget, const Gmd__LimitChange *change)
{
    struct gmd_limit lowest = gmd_budget_lowest(budget);
    return (change->has_memory && (lowest.memory_bytes || budget->change.has_memory)) ||
           (change->has_sm && (lowest.sm_percent || budget->change.has_sm));
}

/* A process stands for its job, unless that limit comes from a budget that it shares. */
static struct gmd_budget *choose(const struct gmd_member *member, const Gmd__LimitChange *change)
{
    struct gmd_budget *job = member->budgets[GMD_BUDGET_JOB];
    struct gmd_budget *shared = member->budgets[GMD_BUDGET_SHARED];
    return shared && !bears_on(job, change) && bears_on(shared, change) ? shared : job;
}

static int check_change(struct gmd_query *query, const struct gmd_budget *budget,
                        const Gmd__LimitChange *change)
{
    if (change->sm_percent > 100 || change->memory_bytes > INT64_MAX)
        return GMD_FAIL(&query->error, -EINVAL, "the new limit is out of range");
    if (viewer_of(query)->privileged)
        return 0;
    if (budget->kind == GMD_BUDGET_CGROUP || budget->uid != viewer_of(query)->uid)
        return GMD_FAIL(&query->error, -EACCES,
                        "only %sroot and the admin group may change the limits of %s",
                        budget->kind == GMD_BUDGET_CGROUP ? "" : "its owner, ", budget->name);

    struct gmd_limit now = gmd_budget_lowest(budget);
    if (change->has_memory &&
        gmd_lower_limit(now.memory_bytes, change->memory_bytes) != change->memory_bytes)
        return GMD_FAIL(&query->error, -EACCES,
                        "only root and the admin group may raise or remove the memory limit of %s",
                        gmd_format_size((int64_t)now.memory_bytes).text);
    if (change->has_sm && gmd_lower_limit(now.sm_percent, change->sm_percent) != change->sm_percent)
        return GMD_FAIL(
            &query->error, -EACCES,
            "only root and the admin group may raise or remove the compute limit of %u%%",
            now.sm_percent);
    return 0;
}

static int make_change(struct gmd_query *query, struct gmd_budget *budget,
                       const Gmd__LimitChange *change)
{
    int r = check_change(query, budget, change);
    if (r < 0)
        return r;

    gmd_budget_change(budget, change);
    struct gmd_member *member;
    LIST_FOREACH (member, &budget->members, links[budget->kind])
        gmd_limits_tell((struct gmd_tenant *)member);

    if (viewer_of(query)->privileged ||
        gmd_user_may_log(query->client->user, GMD_LOG_OOMS, query->began_ns))
        gmd_log("uid %u changed the limits of %s: memory %s, compute %u%%", viewer_of(query)->uid,
                budget->name,
                budget->limit.memory_bytes
                    ? gmd_format_size((int64_t)budget->limit.memory_bytes).text
                    : "none",
                budget->limit.sm_percent ? budget->limit.sm_percent : 100);
    return 0;
}

static int resolve_and_change(struct gmd_query *query)
{
    const Gmd__LimitChange *change = query->request->query->limit_change;
    const Gmd__Selector *selector = &query->selector;
    struct gmd_budget *budget = NULL;
    int r = 0;

    if (selector->pid || selector->key || (change && !*selector->job)) {
        const struct gmd_member *member;
        r = resolve_process(query, &member);
        if (r == 0 && change)
            budget = choose(member, change);
    } else if (*selector->job) {
        r = resolve_name(query, &budget);
    }
    return r == 0 && change ? make_change(query, budget, change) : r;
}

static int select_budgets(struct gmd_query *query)
{
    int r = resolve_and_change(query);

    for (const struct gmd_budget *budget = TAILQ_FIRST(&query->daemon->limits.budgets);
         r == 0 && budget; budget = TAILQ_NEXT(budget, link)) {
        if (!is_selected(query, budget))
            continue;
        for (const struct gmd_member *member = LIST_FIRST(&budget->members); r == 0 && member;
             member = LIST_NEXT(member, links[budget->kind]))
            r = gmd_query_add_target(query, ((const struct gmd_tenant *)member)->process->key);
    }
    return r;
}

static void write_limit(struct gmd_writer *writer, struct gmd_limit limit)
{
    gmd_writer_known(writer, "memory_limit_bytes", limit.memory_bytes != 0, limit.memory_bytes);
    gmd_writer_known(writer, "sm_limit_percent", limit.sm_percent != 0, limit.sm_percent);
}

bool gmd_pot_is_known(const struct gmd_pot *pot)
{
    const struct gmd_seat *seat;

    LIST_FOREACH (seat, &pot->seats, links[pot->budget->kind])
        if (!seat->is_known)
            return false;
    return true;
}

bool gmd_budget_is_enforced(const struct gmd_budget *budget)
{
    const struct gmd_member *member;

    LIST_FOREACH (member, &budget->members, links[budget->kind]) {
        const struct gmd_tenant *tenant = (const struct gmd_tenant *)member;
        if (!tenant->process->answers_syncs || tenant->cannot_refuse)
            return false;
    }
    return true;
}

/* Writes, for each limit, why some member cannot be held to it. */
static void write_lapse(struct gmd_writer *writer, const struct gmd_daemon *daemon,
                        const struct gmd_budget *budget)
{
    const struct gmd_member *member;
    const char *memory_reason = NULL;
    const char *compute_reason = NULL;

    LIST_FOREACH (member, &budget->members, links[budget->kind]) {
        const struct gmd_tenant *tenant = (const struct gmd_tenant *)member;
        const char *problem = gmd_model_cupti_problem(daemon->model, tenant->process->key);

        /* Only CUPTI's callbacks can fail to refuse, so one process never has both faults. */
        if (!tenant->process->answers_syncs)
            memory_reason = compute_reason = "a process is not traced";
        else if (tenant->cannot_refuse && problem)
            compute_reason = problem;
        else if (tenant->cannot_refuse)
            memory_reason = "the driver or CUPTI lets a refused allocation through";
    }
    gmd_writer_text(writer, "memory_unenforced_reason", memory_reason);
    gmd_writer_text(writer, "sm_unenforced_reason", compute_reason);
}

static void write_pot(struct gmd_writer *writer, const struct gmd_daemon *daemon,
                      const struct gmd_pot *pot)
{
    const Gmd__GpuReading *reading = gmd_readings_gpu(daemon, pot->uuid, 0);
    bool is_known = gmd_pot_is_known(pot);

    gmd_writer_open(writer, NULL, '{');
    gmd_writer_text(writer, "uuid", pot->uuid);
    gmd_writer_known(writer, "index", reading != NULL, reading ? reading->index : 0);
    write_limit(writer, pot->limit);
    gmd_writer_known(writer, "used_bytes", is_known, pot->used_bytes);
    gmd_writer_known(writer, "granted_bytes", is_known, pot->granted_bytes);
    gmd_writer_bool(writer, "over",
                    pot->limit.memory_bytes && pot->used_bytes > pot->limit.memory_bytes);
    gmd_writer_close(writer, '}');
}

static void write_budget(struct gmd_writer *writer, const struct gmd_daemon *daemon,
                         const struct gmd_budget *budget)
{
    const struct gmd_member *member;
    bool is_default = (budget->cap.memory_bytes || budget->cap.sm_percent) &&
                      budget->limit.memory_bytes == budget->cap.memory_bytes &&
                      budget->limit.sm_percent == budget->cap.sm_percent;
    const char *set_by = is_default ? "config" : "job";

    gmd_writer_open(writer, NULL, '{');
    gmd_writer_text(writer, "job", budget->name);
    gmd_writer_known(writer, "uid", budget->kind != GMD_BUDGET_CGROUP, budget->uid);
    write_limit(writer, budget->limit);
    gmd_writer_text(writer, "set_by", is_changed(budget) ? "command" : set_by);

    uint64_t n_suspended = 0;
    gmd_writer_open(writer, "pids", '[');
    LIST_FOREACH (member, &budget->members, links[budget->kind]) {
        const struct gmd_tenant *tenant = (const struct gmd_tenant *)member;
        gmd_writer_known(writer, NULL, tenant->process->pid != 0, tenant->process->pid);
        n_suspended += gmd_model_is_suspended(daemon->model, tenant->process->key);
    }
    gmd_writer_close(writer, ']');
    gmd_writer_bool(writer, "enforced", gmd_budget_is_enforced(budget));
    write_lapse(writer, daemon, budget);
    gmd_writer_uint(writer, "n_suspended", n_suspended);

    struct gmd_pot **slot;
    gmd_writer_open(writer, "gpus", '[');
    for (size_t cursor = 0; (slot = gmd_map_next(&budget->pots, &cursor));)
        write_pot(writer, daemon, *slot);
    gmd_writer_close(writer, ']');
    gmd_writer_close(writer, '}');
}

static int answer(struct gmd_query *query)
{
    struct gmd_buffer json = {0};
    struct gmd_writer writer = gmd_answer_begin(query->daemon->model, &json);
    const struct gmd_budget *budget;

    gmd_writer_open(&writer, "limits", '[');
    TAILQ_FOREACH (budget, &query->daemon->limits.budgets, link)
        if (is_selected(query, budget))
            write_budget(&writer, query->daemon, budget);
    gmd_writer_close(&writer, ']');

    int r = gmd_answer_end(&writer, 0, 0, &query->error);
    if (r == 0)
        r = gmd_query_send(query, &json);
    gmd_buffer_deinit(&json);
    return r;
}

const struct gmd_step gmd_step_select_budgets = {select_budgets, NULL, 0};
const struct gmd_step gmd_step_answer_limits = {answer, NULL, 0};
