/* The step that lists budgets. The contract is in steps.h. */
#include "common/json_writer.h"
#include "daemon/query/steps.h"

static void write_limit(struct gmd_writer *writer, struct gmd_limit limit)
{
    gmd_writer_known(writer, "memory_limit_bytes", limit.memory_bytes != 0, limit.memory_bytes);
    gmd_writer_known(writer, "sm_limit_percent", limit.sm_percent != 0, limit.sm_percent);
}

/* Writes, for each limit, why some member cannot be held to it. */
static void write_unenforced_reasons(struct gmd_writer *writer, const struct gmd_query *query,
                                     const struct gmd_budget *budget)
{
    const struct gmd_member *member;
    const char *memory_reason = NULL;
    const char *compute_reason = NULL;

    LIST_FOREACH (member, &budget->members, links[budget->kind]) {
        const struct gmd_limited_process *limited = (const struct gmd_limited_process *)member;
        const char *problem = gmd_model_cupti_problem(query->core->model, limited->process->key);

        /* Only CUPTI's callbacks can fail to refuse, so one process never has both faults. */
        if (!limited->process->answers_syncs)
            memory_reason = compute_reason = "a process is not traced";
        else if (limited->cannot_refuse && problem)
            compute_reason = problem;
        else if (limited->cannot_refuse)
            memory_reason = "the driver or CUPTI lets a refused allocation through";
    }
    if (gmd_limits_has_outsider(query->services->limits, budget))
        memory_reason = compute_reason = "a process is not traced";
    gmd_writer_text(writer, "memory_unenforced_reason", memory_reason);
    gmd_writer_text(writer, "sm_unenforced_reason", compute_reason);
}

static void write_gpu_budget(struct gmd_writer *writer, const struct gmd_query *query,
                             const struct gmd_gpu_budget *gpu_budget)
{
    const Gmd__GpuReading *reading =
        gmd_readings_gpu(query->services->readings, gpu_budget->uuid, 0);
    bool is_known = gmd_gpu_budget_is_known(gpu_budget);

    gmd_writer_open(writer, NULL, '{');
    gmd_writer_text(writer, "uuid", gpu_budget->uuid);
    gmd_writer_known(writer, "index", reading != NULL, reading ? reading->index : 0);
    write_limit(writer, gpu_budget->limit);
    gmd_writer_known(writer, "used_bytes", is_known, gpu_budget->used_bytes);
    gmd_writer_known(writer, "granted_bytes", is_known, gpu_budget->granted_bytes);
    gmd_writer_bool(writer, "over",
                    gpu_budget->limit.memory_bytes &&
                        gpu_budget->used_bytes > gpu_budget->limit.memory_bytes);
    gmd_writer_close(writer, '}');
}

static void write_budget(struct gmd_writer *writer, const struct gmd_query *query,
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
    gmd_writer_text(writer, "set_by", gmd_budget_is_changed(budget) ? "command" : set_by);

    uint64_t n_suspended = 0;
    gmd_writer_open(writer, "pids", '[');
    LIST_FOREACH (member, &budget->members, links[budget->kind]) {
        const struct gmd_limited_process *limited = (const struct gmd_limited_process *)member;
        gmd_writer_known(writer, NULL, limited->process->pid != 0, limited->process->pid);
        n_suspended += gmd_model_is_suspended(query->core->model, limited->process->key);
    }
    gmd_writer_close(writer, ']');
    gmd_writer_bool(writer, "enforced", gmd_limits_are_enforced(query->services->limits, budget));
    write_unenforced_reasons(writer, query, budget);
    gmd_writer_uint(writer, "n_suspended", n_suspended);

    struct gmd_gpu_budget **slot;
    gmd_writer_open(writer, "gpus", '[');
    for (size_t cursor = 0; (slot = gmd_map_next(&budget->gpu_budgets, &cursor));)
        write_gpu_budget(writer, query, *slot);
    gmd_writer_close(writer, ']');
    gmd_writer_close(writer, '}');
}

static void write_defaults(struct gmd_writer *writer, const struct gmd_query *query)
{
    const struct gmd_rules *rules = &query->core->config.rules;

    gmd_writer_open(writer, "defaults", '[');
    for (size_t i = 0; i < rules->n_items; i++) {
        gmd_writer_open(writer, NULL, '{');
        gmd_writer_text(writer, "key", gmd_rule_key(rules->items[i].kind));
        gmd_writer_text(writer, "subject", rules->items[i].subject);
        gmd_writer_uint(writer, "line", rules->items[i].line);
        write_limit(writer, rules->items[i].limit);
        gmd_writer_bool(writer, "matched", query->services->limits->has_matched[i]);
        gmd_writer_close(writer, '}');
    }
    gmd_writer_close(writer, ']');
}

static int answer(struct gmd_query *query)
{
    struct gmd_buffer json = {0};
    struct gmd_writer writer = gmd_answer_begin(query->core->model, &json);
    const struct gmd_budget *budget;

    gmd_writer_open(&writer, "limits", '[');
    TAILQ_FOREACH (budget, &query->services->limits->budgets, link)
        if (gmd_query_selects_budget(query, budget))
            write_budget(&writer, query, budget);
    gmd_writer_close(&writer, ']');
    write_defaults(&writer, query);
    const char *problem = query->core->settings_problem.message;
    gmd_writer_text(&writer, "settings_problem", *problem ? problem : NULL);

    int r = gmd_answer_end(&writer, 0, 0, &query->error);
    if (r == 0)
        r = gmd_query_send(query, &json);
    gmd_buffer_deinit(&json);
    return r;
}

const struct gmd_query_step gmd_step_answer_limits = {answer, NULL, 0};
