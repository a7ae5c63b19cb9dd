/* The steps that choose processes and produce output. The contracts are in steps.h. */
#include <errno.h>
#include <stdlib.h>

#include "common/clock.h"
#include "daemon/query/history_steps.h"
#include "daemon/query/steps.h"
#include "model/walk.h"

/* Under the shortest wait for a Sync, so that a wait which was given up always counts. */
#define LATE_NS (400 * GMD_MS)
/* A socket holds about this much of a very busy job. */
#define READ_AHEAD_PERIOD_NS (10 * GMD_MS)
/* For writing processes into a new recording, in one turn of the loop. */
#define RECORDING_SLICE_NS (20 * GMD_MS)

#define NOT_OWN "only its owner, root and the admin group may record that process"

static int resolve(struct gmd_query *query)
{
    uint32_t key;
    int r = gmd_model_resolve(query->core->model, &query->selector, gmd_query_viewer(query), &key,
                              &query->error);
    /* With a search, the answer chooses among what that has found too. */
    if (r < 0)
        return query->search ? 0 : r;
    /* Or a process that starts while we wait could make the selector ambiguous. */
    if (!query->search)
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
    if (query->n_targets > 0 && !is_own(query, query->targets->key))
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
    if (r < 0)
        return r == -ESRCH && query->search ? 0 : r;
    if (!is_own(query, key))
        return GMD_FAIL(&query->error, -EACCES, NOT_OWN);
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

struct long_answer {
    struct gmd_channel_queue *queue;
    uint64_t due_ns;
};

/* Or a busy job would lose records while another's answer is made. */
static void keep_reading(void *context)
{
    struct long_answer *state = context;

    if (gmd_now_ns() < state->due_ns)
        return;
    gmd_channel_queue_read_ahead(state->queue);
    state->due_ns = gmd_now_ns() + READ_AHEAD_PERIOD_NS;
}

static int answer(struct gmd_query *query)
{
    struct gmd_model *model = query->core->model;
    struct gmd_buffer json = {0};
    Gmd__Query question = *query->request->query;
    question.selector = &query->selector;
    struct gmd_viewer viewer = *gmd_query_viewer(query);
    viewer.on_progress = keep_reading;
    viewer.context = &(struct long_answer){.queue = query->client->channel.queue,
                                           .due_ns = gmd_now_ns() + READ_AHEAD_PERIOD_NS};

    note_late_targets(query);
    int r = query->mark ? gmd_model_answer_kernels_since(model, query->mark, &json, &query->error)
            : query->search
                ? gmd_history_answer_with(query->services->history, query->search, &question,
                                          &viewer, &json, &query->error)
                : gmd_model_answer(model, &question, &viewer, gmd_now_ns(), &json, &query->error);
    gmd_query_end_search(query);
    if (r == 0)
        r = gmd_query_send(query, &json);
    gmd_buffer_deinit(&json);
    return r;
}

const struct gmd_query_step gmd_step_answer = {answer, NULL, 0};

/* Keeps the loaded processes that the viewer may record. */
static int select_loaded(struct gmd_query *query, struct gmd_loaded_procs *loaded)
{
    size_t n_kept = 0;

    for (size_t i = 0; i < loaded->n_procs; i++)
        if (gmd_model_selects(gmd_saved_model(loaded->procs[i]), &query->selector,
                              gmd_query_viewer(query), gmd_proc_key(loaded->procs[i])))
            loaded->procs[n_kept++] = loaded->procs[i];

    bool has_any = loaded->n_procs > 0;
    loaded->n_procs = n_kept;
    if (!follows_one_process(query) || query->n_targets + n_kept > 0)
        return 0;
    if (has_any)
        return GMD_FAIL(&query->error, -EACCES, NOT_OWN);
    return GMD_FAIL(&query->error, -ESRCH, "no process matches; %s",
                    *loaded->warning ? loaded->warning : "the history has none either");
}

static int open_recording(struct gmd_query *query, const struct gmd_loaded_procs *loaded)
{
    /* Only what will take in nothing of this boot can go by the clock of another. */
    bool is_all_past =
        query->n_targets == 0 && (query->request->record->state_only || follows_one_process(query));

    query->recording = gmd_recording_new(query->services->recordings, query->client,
                                         &query->selector, loaded, is_all_past);
    if (!query->recording)
        return GMD_NO_MEMORY(&query->error);
    /* One that has left memory meanwhile is among the loaded. */
    size_t n_kept = 0;
    for (size_t i = 0; i < query->n_targets; i++)
        if (loaded->n_procs == 0 || gmd_model_get_proc(query->core->model, query->targets[i].key))
            query->targets[n_kept++] = query->targets[i];
    query->n_targets = n_kept;
    return 0;
}

/* Large processes go in over several turns, and no faster than the client reads. */
static bool has_taken_in_targets(struct gmd_query *query)
{
    uint64_t end_ns = gmd_now_ns() + RECORDING_SLICE_NS;

    for (; query->n_ready < query->n_targets; query->n_ready++) {
        if (gmd_channel_unsent_bytes(&query->client->channel) >
            query->core->config.max_backlog_bytes / 4)
            return false;
        if (gmd_now_ns() >= end_ns) {
            gmd_turns_hurry(&query->core->turns);
            return false;
        }
        gmd_recording_take_in(query->recording, query->targets[query->n_ready].key);
    }
    return true;
}

static int start_recording(struct gmd_query *query)
{
    struct gmd_error note = {""};
    struct gmd_loaded_procs loaded = {.warning = note.message};
    int r = 0;

    if (query->search)
        r = gmd_history_lend(query->services->history, query->search, GMD__TOPIC__TOPIC_PS, &loaded,
                             &note, &query->error);
    if (r == 0)
        r = select_loaded(query, &loaded);
    if (r == 0)
        r = open_recording(query, &loaded);
    free(loaded.procs);
    gmd_query_end_search(query);
    return r;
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

const struct gmd_query_step gmd_step_start_recording = {start_recording, has_taken_in_targets, 0};
const struct gmd_query_step gmd_step_record = {NULL, is_recorded, 0};
const struct gmd_query_step gmd_step_finish_recording = {finish_recording, NULL, 0};
