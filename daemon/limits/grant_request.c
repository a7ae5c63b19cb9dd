/* Requests for grants, and the recalls that make room for them. The contracts are in limits.h. */
#include "common/clock.h"
#include "common/common.h"
#include "common/units.h"
#include "daemon/core/log.h"
#include "daemon/limits/limits.h"

/* An injector looks for messages every 10 ms, and gives up on a request after 100. */
#define RECALL_LIMIT_NS (60 * GMD_MS)
/* Then a process counts as stopped. The one that waits for it stops asking after a second. */
#define SILENCE_LIMIT_NS (700 * GMD_MS)
#define NOTIFY_PERIOD_NS (20 * GMD_MS)
/* More than any GPU has, and small enough for the sum over all connections. */
#define FIGURE_MAX_BYTES (UINT64_C(1) << 46)

/* One that waits for a grant itself has nothing to spare. */
static bool can_give_back(const struct gmd_limited_process *limited)
{
    return gmd_process_injector(limited->process) && !limited->waiting_grant;
}

static bool is_silent(const struct gmd_limited_process *limited, uint64_t now_ns)
{
    return limited->recall_since_ns != 0 && now_ns >= limited->recall_since_ns + SILENCE_LIMIT_NS;
}

/*
 * Counts the other grants that bear on the process's request and have not answered its recall: all
 * those of a GPU budget that lacks the room, and any whose use is not known.
 */
static size_t count_unanswered(const struct gmd_limited_process *limited,
                               const struct gmd_grant *grant, bool sends_recall)
{
    uint64_t now_ns = gmd_now_ns();
    size_t n_unanswered = 0;

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        const struct gmd_gpu_budget *gpu_budget = grant->gpu_budgets[kind];
        if (!gpu_budget || !gpu_budget->limit.memory_bytes ||
            limited->want_bytes > gpu_budget->limit.memory_bytes)
            continue;

        bool is_short = gpu_budget->granted_bytes - grant->granted_bytes + limited->want_bytes >
                        gpu_budget->limit.memory_bytes;
        const struct gmd_grant *other;
        LIST_FOREACH (other, &gpu_budget->grants, links[kind]) {
            struct gmd_limited_process *other_process = (struct gmd_limited_process *)other->member;
            if (other_process == limited || (!is_short && other->is_known) ||
                other->answered_recall >= limited->awaited_recall || !can_give_back(other_process))
                continue;
            if (sends_recall) {
                other_process->recall = limited->awaited_recall;
                other_process->recall_since_ns =
                    other_process->recall_since_ns ? other_process->recall_since_ns : now_ns;
                gmd_limits_notify(other_process);
            }
            n_unanswered += other_process->recall >= limited->awaited_recall &&
                            !is_silent(other_process, now_ns);
        }
    }
    return n_unanswered;
}

static bool starts_waiting(struct gmd_limits *limits, struct gmd_limited_process *limited,
                           struct gmd_grant *grant)
{
    limited->awaited_recall = ++limits->last_recall;
    if (count_unanswered(limited, grant, true) == 0)
        return false;
    limited->waiting_grant = grant;
    limited->is_waiting = true;
    limited->deadline_ns = gmd_now_ns() + RECALL_LIMIT_NS;
    LIST_INSERT_HEAD(&limits->waiting, limited, waiting_link);
    gmd_turns_hurry(&limits->core->turns);
    return true;
}

static void resume(struct gmd_limited_process *limited)
{
    const struct gmd_process_connection *first = TAILQ_FIRST(&limited->process->connections);

    LIST_REMOVE(limited, waiting_link);
    limited->is_waiting = false;
    if (first && !first->client->channel.is_closed)
        gmd_channel_resume(&first->client->channel);
}

void gmd_limits_cancel_request(struct gmd_limited_process *limited)
{
    if (!limited)
        return;
    if (limited->is_waiting)
        resume(limited);
    limited->waiting_grant = NULL;
}

static void log_if_over(const struct gmd_client *client, struct gmd_gpu_budget *gpu_budget)
{
    bool is_over =
        gpu_budget->limit.memory_bytes && gpu_budget->used_bytes > gpu_budget->limit.memory_bytes;

    if (is_over && !gpu_budget->was_over &&
        gmd_user_may_log(client->user, GMD_LOG_OOMS, gmd_now_ns()))
        gmd_log("over its limit: %s holds %s of %s on %s", gpu_budget->budget->name,
                gmd_format_size((int64_t)gpu_budget->used_bytes).text,
                gmd_format_size((int64_t)gpu_budget->limit.memory_bytes).text, gpu_budget->uuid);
    gpu_budget->was_over = is_over;
}

static void take_figures(const struct gmd_client *client, struct gmd_grant *grant,
                         const Gmd__GrantRequest *request)
{
    struct gmd_limited_process *limited = (struct gmd_limited_process *)grant->member;

    grant->is_known = true;
    grant->used_bytes = GMD_MIN(request->used_bytes, FIGURE_MAX_BYTES);
    grant->granted_bytes = GMD_MIN(request->keep_bytes, FIGURE_MAX_BYTES);
    grant->demand = request->demand;
    gmd_grant_update(grant);

    uint64_t recall = GMD_MIN(request->recall, limited->recall);
    if (recall == limited->recall)
        limited->recall_since_ns = 0;
    else if (recall > grant->answered_recall)
        limited->recall_since_ns = gmd_now_ns();
    grant->answered_recall = recall;
    limited->cannot_refuse = request->cannot_refuse;

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++)
        if (grant->gpu_budgets[kind])
            log_if_over(client, grant->gpu_budgets[kind]);
}

static void answer(struct gmd_client *client, struct gmd_grant *grant, uint64_t id, bool has_waited)
{
    struct gmd_limited_process *limited = (struct gmd_limited_process *)grant->member;

    bool is_decided = count_unanswered(limited, grant, false) == 0;
    if (is_decided && limited->want_bytes <= FIGURE_MAX_BYTES)
        gmd_grant_raise(grant, limited->want_bytes, !has_waited);
    gmd_limits_notify(limited);
    gmd_client_acknowledge(client, id, is_decided ? (int64_t)grant->granted_bytes : -1, false);
}

int gmd_limits_request_grant(struct gmd_limits *limits,
                             const struct gmd_process_connection *connection,
                             const Gmd__GrantRequest *request, struct gmd_error *error)
{
    struct gmd_client *client = connection->client;
    struct gmd_limited_process *limited = gmd_limits_find(limits, connection->process->key);
    if (!limited)
        return 0; /* It has ended. */
    if (request->gpu == 0 || request->gpu > limited->member.n_grants)
        return GMD_BAD_EVENT(error, "a request for a grant names GPU %u, which is not defined",
                             request->gpu);
    if (limited->is_waiting)
        return -EAGAIN;

    struct gmd_grant *grant = limited->member.grants[request->gpu - 1];
    bool has_waited = limited->waiting_grant != NULL;
    limited->waiting_grant = NULL;
    limits->is_dirty = true;
    if (!has_waited)
        take_figures(client, grant, request);
    if (request->id == 0)
        return 0;

    limited->want_bytes = request->want_bytes;
    if (!has_waited && starts_waiting(limits, limited, grant))
        return -EAGAIN;
    answer(client, grant, request->id, has_waited);
    return 0;
}

static void notify_dirty_budgets(struct gmd_limits *limits)
{
    struct gmd_budget *budget;

    limits->is_dirty = false;
    limits->notified_ns = gmd_now_ns();
    TAILQ_FOREACH (budget, &limits->budgets, link) {
        if (!budget->is_dirty)
            continue;
        budget->is_dirty = false;
        gmd_limits_notify_members(budget);
    }
}

void gmd_limits_work(struct gmd_limits *limits)
{
    for (struct gmd_limited_process *limited = LIST_FIRST(&limits->waiting), *next; limited;
         limited = next) {
        next = LIST_NEXT(limited, waiting_link);
        if (count_unanswered(limited, limited->waiting_grant, false) == 0 ||
            gmd_turns_is_due(&limits->core->turns, limited->deadline_ns))
            resume(limited);
    }
    if (limits->is_dirty &&
        gmd_turns_is_due(&limits->core->turns, limits->notified_ns + NOTIFY_PERIOD_NS))
        notify_dirty_budgets(limits);

    gmd_saved_changes_work(&limits->saved, &limits->budgets, &limits->core->turns);
}
