/* Grants, recalls, and the Allowances that go with them. The contracts are in limits.h. */
#include "common/array.h"
#include "common/clock.h"
#include "common/units.h"
#include "daemon/core/error.h"
#include "daemon/core/log.h"
#include "daemon/daemon.h"
#include "proto/limits.h"

/* An injector looks for messages every 10 ms, and gives up on a Draw after 100. */
#define RECALL_LIMIT_NS (60 * GMD_MS)
/* Then a process counts as stopped. The one that waits for it stops asking after a second. */
#define SILENCE_LIMIT_NS (700 * GMD_MS)
#define NEWS_PERIOD_NS (20 * GMD_MS)
/* More than any GPU has, and small enough for the sum over all connections. */
#define FIGURE_MAX_BYTES (UINT64_C(1) << 46)

static uint64_t hash_allowance(const Gmd__Allowance *gpu, uint64_t seed)
{
    const uint64_t figures[] = {gpu->limit_bytes, gpu->room_bytes,  gpu->alone_bytes,
                                gpu->share,       gpu->alone_share, gpu->is_shared};
    return gmd_hash(figures, sizeof(figures), seed);
}

static Gmd__LimitChange *change_of(const struct gmd_member *member, enum gmd_budget_kind kind)
{
    Gmd__LimitChange *change = member->budgets[kind] ? &member->budgets[kind]->change : NULL;
    return change && (change->has_memory || change->has_sm) ? change : NULL;
}

static uint64_t hash_change(const Gmd__LimitChange *change, uint64_t seed)
{
    if (!change)
        return seed;
    const uint64_t figures[] = {change->has_memory, change->memory_bytes, change->has_sm,
                                change->sm_percent};
    return gmd_hash(figures, sizeof(figures), seed);
}

void gmd_limits_tell(struct gmd_tenant *tenant)
{
    static Gmd__Allowance gpus[GMD_GPUS_MAX + 1];
    static Gmd__Allowance *pointers[GMD_GPUS_MAX + 1];
    const struct gmd_member *member = &tenant->member;

    /* A stopped job must not be buried in them. */
    struct gmd_client *client = gmd_process_injector(tenant->process);
    if (!client || gmd_channel_unsent_bytes(&client->channel) > 0)
        return;

    Gmd__Allowances allowances = GMD__ALLOWANCES__INIT;
    allowances.gpus = pointers;
    allowances.n_gpus = GMD_MIN(member->n_seats, GMD_GPUS_MAX) + 1;
    allowances.recall = tenant->recall;
    allowances.job = change_of(member, GMD_BUDGET_JOB);
    allowances.shared = change_of(member, GMD_BUDGET_SHARED);

    bool is_limited = false;
    uint64_t hash = hash_change(allowances.job, hash_change(allowances.shared, tenant->recall));
    for (size_t i = 0; i < allowances.n_gpus; i++) {
        gpus[i] = gmd_member_allowance(member, i > 0 ? member->seats[i - 1] : NULL);
        pointers[i] = &gpus[i];
        hash = hash_allowance(&gpus[i], hash);
        is_limited |= gpus[i].limit_bytes || gpus[i].share;
    }
    /* With no limit it stops reporting. */
    for (size_t i = 0; !is_limited && i < member->n_seats; i++)
        member->seats[i]->is_known = false;

    tenant->is_told |= is_limited;
    if (!tenant->is_told || hash == tenant->told_hash)
        return;
    tenant->told_hash = hash;

    Gmd__Reply reply = GMD__REPLY__INIT;
    reply.body_case = GMD__REPLY__BODY_ALLOWANCES;
    reply.allowances = &allowances;
    gmd_client_reply(client, &reply);
}

/* One that waits for a grant itself has nothing to spare. */
static bool can_give_back(const struct gmd_tenant *tenant)
{
    return gmd_process_injector(tenant->process) && !tenant->waiting_seat;
}

static bool is_silent(const struct gmd_tenant *tenant, uint64_t now_ns)
{
    return tenant->recall_since_ns != 0 && now_ns >= tenant->recall_since_ns + SILENCE_LIMIT_NS;
}

/*
 * Counts the other seats that bear on the tenant's Draw and have not answered its recall: all those
 * of a pot that lacks the room, and any whose use is not known.
 */
static size_t count_debtors(const struct gmd_tenant *tenant, const struct gmd_seat *seat,
                            bool sends_recall)
{
    uint64_t now_ns = gmd_now_ns();
    size_t n_debtors = 0;

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++) {
        const struct gmd_pot *pot = seat->pots[kind];
        if (!pot || !pot->limit.memory_bytes || tenant->want_bytes > pot->limit.memory_bytes)
            continue;

        bool is_short =
            pot->granted_bytes - seat->granted_bytes + tenant->want_bytes > pot->limit.memory_bytes;
        const struct gmd_seat *other;
        LIST_FOREACH (other, &pot->seats, links[kind]) {
            struct gmd_tenant *debtor = (struct gmd_tenant *)other->member;
            if (debtor == tenant || (!is_short && other->is_known) ||
                other->answered_recall >= tenant->awaited_recall || !can_give_back(debtor))
                continue;
            if (sends_recall) {
                debtor->recall = tenant->awaited_recall;
                debtor->recall_since_ns =
                    debtor->recall_since_ns ? debtor->recall_since_ns : now_ns;
                gmd_limits_tell(debtor);
            }
            n_debtors += debtor->recall >= tenant->awaited_recall && !is_silent(debtor, now_ns);
        }
    }
    return n_debtors;
}

static bool starts_waiting(struct gmd_tenant *tenant, struct gmd_seat *seat)
{
    struct gmd_daemon *daemon = tenant->process->daemon;

    tenant->awaited_recall = ++daemon->limits.last_recall;
    if (count_debtors(tenant, seat, true) == 0)
        return false;
    tenant->waiting_seat = seat;
    tenant->is_waiting = true;
    tenant->deadline_ns = gmd_now_ns() + RECALL_LIMIT_NS;
    LIST_INSERT_HEAD(&daemon->limits.waiting, tenant, waiting_link);
    gmd_turns_hurry(&daemon->turns);
    return true;
}

static void resume(struct gmd_tenant *tenant)
{
    struct gmd_client *client = TAILQ_FIRST(&tenant->process->clients);

    LIST_REMOVE(tenant, waiting_link);
    tenant->is_waiting = false;
    if (client && !client->channel.is_closed)
        gmd_channel_resume(&client->channel);
}

void gmd_limits_cancel_draw(struct gmd_process *process)
{
    if (process->tenant.is_waiting)
        resume(&process->tenant);
    process->tenant.waiting_seat = NULL;
}

static void log_if_over(const struct gmd_client *client, struct gmd_pot *pot)
{
    bool is_over = pot->limit.memory_bytes && pot->used_bytes > pot->limit.memory_bytes;

    if (is_over && !pot->was_over && gmd_user_may_log(client->user, GMD_LOG_OOMS, gmd_now_ns()))
        gmd_log("over its limit: %s holds %s of %s on %s", pot->budget->name,
                gmd_format_size((int64_t)pot->used_bytes).text,
                gmd_format_size((int64_t)pot->limit.memory_bytes).text, pot->uuid);
    pot->was_over = is_over;
}

static void take_figures(const struct gmd_client *client, struct gmd_seat *seat,
                         const Gmd__Draw *draw)
{
    struct gmd_tenant *tenant = &client->process->tenant;

    seat->is_known = true;
    seat->used_bytes = GMD_MIN(draw->used_bytes, FIGURE_MAX_BYTES);
    seat->granted_bytes = GMD_MIN(draw->keep_bytes, FIGURE_MAX_BYTES);
    seat->demand = draw->demand;
    gmd_seat_update(seat);

    uint64_t recall = GMD_MIN(draw->recall, tenant->recall);
    if (recall == tenant->recall)
        tenant->recall_since_ns = 0;
    else if (recall > seat->answered_recall)
        tenant->recall_since_ns = gmd_now_ns();
    seat->answered_recall = recall;
    tenant->cannot_refuse = draw->cannot_refuse;

    for (size_t kind = 0; kind < GMD_N_BUDGET_KINDS; kind++)
        if (seat->pots[kind])
            log_if_over(client, seat->pots[kind]);
}

static void answer(struct gmd_client *client, struct gmd_seat *seat, uint64_t id, bool has_waited)
{
    struct gmd_tenant *tenant = &client->process->tenant;

    bool is_decided = count_debtors(tenant, seat, false) == 0;
    if (is_decided && tenant->want_bytes <= FIGURE_MAX_BYTES)
        gmd_seat_grant(seat, tenant->want_bytes, !has_waited);
    gmd_limits_tell(tenant);

    Gmd__Ack ack = GMD__ACK__INIT;
    ack.id = id;
    ack.driver_bytes = is_decided ? (int64_t)seat->granted_bytes : -1;
    Gmd__Reply reply = GMD__REPLY__INIT;
    reply.body_case = GMD__REPLY__BODY_ACK;
    reply.ack = &ack;
    gmd_client_reply(client, &reply);
}

int gmd_limits_draw(struct gmd_client *client, const Gmd__Draw *draw, struct gmd_error *error)
{
    struct gmd_tenant *tenant = &client->process->tenant;
    if (!tenant->process)
        return 0; /* It has ended. */
    if (draw->gpu == 0 || draw->gpu > tenant->member.n_seats)
        return GMD_BAD_EVENT(error, "a draw names GPU %u, which is not defined", draw->gpu);
    if (tenant->is_waiting)
        return -EAGAIN;

    struct gmd_seat *seat = tenant->member.seats[draw->gpu - 1];
    bool has_waited = tenant->waiting_seat != NULL;
    tenant->waiting_seat = NULL;
    client->daemon->limits.has_news = true;
    if (!has_waited)
        take_figures(client, seat, draw);
    if (draw->id == 0)
        return 0;

    tenant->want_bytes = draw->want_bytes;
    if (!has_waited && starts_waiting(tenant, seat))
        return -EAGAIN;
    answer(client, seat, draw->id, has_waited);
    return 0;
}

static void spread_news(struct gmd_limits *limits)
{
    struct gmd_budget *budget;

    limits->has_news = false;
    limits->told_ns = gmd_now_ns();
    TAILQ_FOREACH (budget, &limits->budgets, link) {
        if (!budget->has_news)
            continue;
        budget->has_news = false;
        struct gmd_member *member;
        LIST_FOREACH (member, &budget->members, links[budget->kind])
            gmd_limits_tell((struct gmd_tenant *)member);
    }
}

void gmd_limits_work(struct gmd_daemon *daemon)
{
    struct gmd_limits *limits = &daemon->limits;

    for (struct gmd_tenant *tenant = LIST_FIRST(&limits->waiting), *next; tenant; tenant = next) {
        next = LIST_NEXT(tenant, waiting_link);
        if (count_debtors(tenant, tenant->waiting_seat, false) == 0 ||
            gmd_turns_is_due(&daemon->turns, tenant->deadline_ns))
            resume(tenant);
    }
    if (limits->has_news && gmd_turns_is_due(&daemon->turns, limits->told_ns + NEWS_PERIOD_NS))
        spread_news(limits);
}
