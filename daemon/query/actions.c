/* The steps that choose processes and produce output. The contracts are in steps.h. */
#include <errno.h>
#include <stdlib.h>

#include "common/clock.h"
#include "daemon/query/history_steps.h"
#include "daemon/query/steps.h"
#include "model/walk.h"

/* Under the shortest wait for a Sync, so that a wait which was given up always counts. */
#define LATE_NS (400 * GMD_MS)

static int resolve(struct gmd_query *query)
{
    /* A process from the history has nothing to wait for. */
    if (query->search)
        return 0;

    uint32_t key;
    int r = gmd_model_resolve(query->core->model, &query->selector, gmd_query_viewer(query), &key,
                              &query->error);
    if (r < 0)
        return r;
    /* Or a process that starts while we wait could make the selector ambiguous. */
    query->selector.key = key;
    return gmd_query_add_target(query, key);
}

static bool is_own(const struct gmd_query *query, uint32_t key)
{
    return gmd_model_selects(query->core->model, &query->selector, gmd_query_viewer(query), key);
}

/* With no target nothing is waited for, and the model then words the refusal. */
static int resolve_own(struct gmd_query *query)
{
    int r = resolve(query);
    if (r == 0 && !is_own(query, query->selector.key))
        query->n_targets = 0;
    return r;
}

static int select_own(struct gmd_query *query)
{
    int r = 0;
    for (uint32_t key = 0; r == 0 && (key = gmd_model_next_key(query->core->model, key));) {
        if (is_own(query, key))
            r = gmd_query_add_target(query, key);
    }
    return r;
}

static bool follows_one_process(const struct gmd_query *query)
{
    return query->selector.pid != 0 || query->selector.key != 0;
}

static int select_recorded(struct gmd_query *query)
{
    if (!follows_one_process(query))
        return select_own(query);

    /* The selector keeps no key of ours, so that a recording by PID goes on after an exec. */
    uint32_t key;
    int r = gmd_model_resolve(query->core->model, &query->selector, gmd_query_viewer(query), &key,
                              &query->error);
    if (r == -ESRCH && gmd_history_get_health(query->services->history).is_enabled)
        gmd_history_remark(&query->error, "one that is only in the history cannot be recorded");
    if (r < 0)
        return r;
    if (!is_own(query, key))
        return GMD_FAIL(&query->error, -EACCES,
                        "only its owner, root and the admin group may record that process");
    return gmd_query_add_target(query, key);
}

static int add_target(void *context, uint32_t key)
{
    return gmd_query_add_target(context, key);
}

static int select_jobs(struct gmd_query *query)
{
    return gmd_model_visit_unmerged(query->core->model, &query->selector, add_target, query);
}

static int select_members(struct gmd_query *query)
{
    int r = 0;
    const void *member;
    query->n_targets = 0;
    for (size_t cursor = 0; r == 0 && (member = gmd_map_next(&query->recording->members, &cursor));)
        r = gmd_query_add_target(query, (uint32_t)gmd_map_key(member));
    return r;
}

const struct gmd_query_step gmd_step_resolve = {resolve, NULL, 0};
const struct gmd_query_step gmd_step_resolve_own = {resolve_own, NULL, 0};
const struct gmd_query_step gmd_step_select = {select_own, NULL, 0};
const struct gmd_query_step gmd_step_select_recorded = {select_recorded, NULL, 0};
const struct gmd_query_step gmd_step_select_jobs = {select_jobs, NULL, 0};
const struct gmd_query_step gmd_step_select_members = {select_members, NULL, 0};

static void note_late_targets(const struct gmd_query *query)
{
    uint64_t now_ns = gmd_now_ns();

    for (size_t i = 0; i < query->n_targets; i++) {
        struct gmd_process *process =
            gmd_processes_find(query->services->processes, query->targets[i].key);
        if (process && process->unanswered_since_ns &&
            process->unanswered_since_ns + LATE_NS <= now_ns)
            gmd_model_set_late(query->core->model, process->key, true);
    }
}

static int answer(struct gmd_query *query)
{
    struct gmd_model *model = query->core->model;
    struct gmd_buffer json = {0};
    Gmd__Query question = *query->request->query;
    question.selector = &query->selector;

    note_late_targets(query);
    int r = query->mark ? gmd_model_answer_kernels_since(model, query->mark, &json, &query->error)
            : query->search
                ? gmd_history_answer_with(query->services->history, query->search, &question,
                                          gmd_query_viewer(query), &json, &query->error)
                : gmd_model_answer(model, &question, gmd_query_viewer(query), gmd_now_ns(), &json,
                                   &query->error);
    gmd_query_end_search(query);
    if (r == 0)
        r = gmd_query_send(query, &json);
    gmd_buffer_deinit(&json);
    return r;
}

const struct gmd_query_step gmd_step_answer = {answer, NULL, 0};

static int start_recording(struct gmd_query *query)
{
    query->recording =
        gmd_recording_new(query->services->recordings, query->client, &query->selector);
    if (!query->recording)
        return GMD_NO_MEMORY(&query->error);
    for (size_t i = 0; i < query->n_targets; i++)
        gmd_recording_take_in(query->recording, query->targets[i].key);
    return 0;
}

static bool is_recorded(struct gmd_query *query)
{
    return query->is_stop_requested ||
           (follows_one_process(query) && !gmd_recording_has_running_member(query->recording));
}

static int finish_recording(struct gmd_query *query)
{
    gmd_recording_finish(query->recording);
    gmd_recording_free(query->recording);
    query->recording = NULL;
    return 0;
}

const struct gmd_query_step gmd_step_start_recording = {start_recording, NULL, 0};
const struct gmd_query_step gmd_step_record = {NULL, is_recorded, 0};
const struct gmd_query_step gmd_step_finish_recording = {finish_recording, NULL, 0};
