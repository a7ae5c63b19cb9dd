/* The steps that wait for newer figures. The contracts are in steps.h. */
#include "common/clock.h"
#include "daemon/query/steps.h"

/* Under a flood there is always more to read, so an answer cannot wait for all of it. */
#define BUSY_READ_LIMIT_NS (3 * GMD_MS)
#define SETTLE_LIMIT_NS GMD_SECOND
#define SYNC_LIMIT_NS (500 * GMD_MS)
#define KERNEL_SYNC_LIMIT_NS (1500 * GMD_MS)
#define READING_LIMIT_NS (500 * GMD_MS)
#define OPTIONAL_READING_LIMIT_NS (4 * GMD_MS)
#define RETRY_LIMIT_NS (100 * GMD_MS)
#define SYMBOLS_LIMIT_NS (10 * GMD_SECOND)
#define BRIEF_SYMBOLS_LIMIT_NS (2 * GMD_SECOND)

static int begin_settling(struct gmd_query *query)
{
    gmd_watcher_poll(&query->services->processes->watcher);
    gmd_turns_hurry(&query->core->turns);
    return 0;
}

static bool is_settled(struct gmd_query *query)
{
    struct gmd_turns *turns = &query->core->turns;
    if (turns->turn == query->began_turn)
        return false;

    /* A process that ended before the query has been seen by the poll after it. */
    const struct gmd_process *ending = TAILQ_FIRST(&query->services->processes->ending);
    if (ending && ending->ended_turn <= query->began_turn + 1)
        return false;
    return TAILQ_EMPTY(&query->client->channel.queue->channels) ||
           gmd_turns_is_due(turns, query->began_ns + BUSY_READ_LIMIT_NS);
}

const struct gmd_query_step gmd_step_settle = {begin_settling, is_settled, SETTLE_LIMIT_NS};

static int send_syncs(struct gmd_query *query, bool with_kernels)
{
    for (size_t i = 0; i < query->n_targets; i++) {
        struct gmd_target *target = &query->targets[i];
        struct gmd_process *process = gmd_processes_find(query->services->processes, target->key);
        target->sync = 0;
        if (!process)
            continue;

        /* A job that has let one limit pass is probably stopped. */
        bool is_silent = process->unanswered_since_ns &&
                         process->unanswered_since_ns + SYNC_LIMIT_NS - GMD_MS <= query->began_ns;
        gmd_process_sync(process, with_kernels);
        if (!is_silent)
            target->sync = process->sent_sync;
    }
    return 0;
}

static int begin_sync(struct gmd_query *query)
{
    return send_syncs(query, false);
}

static int begin_kernel_sync(struct gmd_query *query)
{
    return send_syncs(query, true);
}

static int begin_sync_after_start(struct gmd_query *query)
{
    if (query->has_asked_for_cupti)
        return begin_kernel_sync(query);
    query->deadline_ns = query->began_ns;
    return 0;
}

static bool are_synced(struct gmd_query *query)
{
    for (; query->n_ready < query->n_targets; query->n_ready++) {
        const struct gmd_target *target = &query->targets[query->n_ready];
        const struct gmd_process *process =
            gmd_processes_find(query->services->processes, target->key);
        if (process && (process->ended_ns ||
                        (gmd_process_injector(process) && process->answered_sync < target->sync &&
                         !gmd_model_is_suspended(query->core->model, target->key))))
            return false;
    }
    return true;
}

const struct gmd_query_step gmd_step_sync = {begin_sync, are_synced, SYNC_LIMIT_NS};
const struct gmd_query_step gmd_step_sync_kernels = {begin_kernel_sync, are_synced,
                                                     KERNEL_SYNC_LIMIT_NS};
const struct gmd_query_step gmd_step_sync_after_start = {begin_sync_after_start, are_synced,
                                                         KERNEL_SYNC_LIMIT_NS};

static bool has_reading(struct gmd_query *query)
{
    return !gmd_readings_may_come(query->services->readings, query->began_ns);
}

static void request_reading(struct gmd_query *query)
{
    if (!has_reading(query) &&
        !gmd_readings_request(query->services->readings, query->client->user))
        query->deadline_ns = query->began_ns;
}

static int begin_fresh_reading(struct gmd_query *query)
{
    for (size_t i = 0; i < query->n_targets; i++) {
        if (gmd_processes_find(query->services->processes, query->targets[i].key)) {
            request_reading(query);
            return 0;
        }
    }
    query->deadline_ns = query->began_ns;
    return 0;
}

static int begin_recent_reading(struct gmd_query *query)
{
    const struct gmd_pass *last = query->services->readings->last;
    if (last &&
        (query->began_ns - last->reading.finished_ns) / 2 < query->core->config.nvml_interval_ns)
        query->deadline_ns = query->began_ns + OPTIONAL_READING_LIMIT_NS;
    request_reading(query);
    return 0;
}

const struct gmd_query_step gmd_step_fresh_reading = {begin_fresh_reading, has_reading,
                                                      READING_LIMIT_NS};
const struct gmd_query_step gmd_step_recent_reading = {begin_recent_reading, has_reading,
                                                       READING_LIMIT_NS};

static bool has_any_reading(struct gmd_query *query)
{
    return gmd_model_has_reading(query->core->model);
}

const struct gmd_query_step gmd_step_first_reading = {NULL, has_any_reading, 0};

static int if_unmatched(struct gmd_query *query, int (*begin)(struct gmd_query *))
{
    if (gmd_model_is_unmatched(query->core->model, query->selector.key))
        return begin(query);
    query->deadline_ns = query->began_ns;
    return 0;
}

static int begin_another_reading(struct gmd_query *query)
{
    return if_unmatched(query, begin_fresh_reading);
}

static int begin_another_sync(struct gmd_query *query)
{
    return if_unmatched(query, begin_sync);
}

const struct gmd_query_step gmd_step_reading_if_unmatched = {begin_another_reading, has_reading,
                                                             RETRY_LIMIT_NS};
const struct gmd_query_step gmd_step_sync_if_unmatched = {begin_another_sync, are_synced,
                                                          RETRY_LIMIT_NS};

static bool are_named(struct gmd_query *query)
{
    while (query->n_ready < query->n_targets &&
           !gmd_symbolizer_is_busy(query->services->symbolizer, query->targets[query->n_ready].key))
        query->n_ready++;
    return query->n_ready == query->n_targets;
}

const struct gmd_query_step gmd_step_symbols = {NULL, are_named, SYMBOLS_LIMIT_NS};
const struct gmd_query_step gmd_step_brief_symbols = {NULL, are_named, BRIEF_SYMBOLS_LIMIT_NS};

static bool has_turn(struct gmd_query *query)
{
    struct gmd_user *user = query->client->user;
    struct gmd_turns *turns = &query->core->turns;
    if (user->answered_turn == turns->turn) {
        gmd_turns_hurry(turns);
        return false;
    }
    user->answered_turn = turns->turn;
    return true;
}

const struct gmd_query_step gmd_step_await_turn = {NULL, has_turn, 0};
