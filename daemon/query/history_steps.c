#include "daemon/query/history_steps.h"

#include "daemon/query/steps.h"

#define SAVING_LIMIT_NS (2 * GMD_SECOND)
#define RESUMING_LIMIT_NS (500 * GMD_MS)

static int give_up_if_stalled(struct gmd_query *query)
{
    if (query->search && gmd_history_is_stalled(query->services->history, query->began_ns))
        query->deadline_ns = query->began_ns;
    return 0;
}

static int start_search(struct gmd_query *query)
{
    struct gmd_history *history = query->services->history;
    const struct gmd_viewer *viewer = gmd_query_viewer(query);
    bool is_recorded = query->request->body_case == GMD__REQUEST__BODY_RECORD;
    Gmd__Query question = GMD__QUERY__INIT;

    question.topic = GMD__TOPIC__TOPIC_PS;
    question.all = true;
    if (!is_recorded)
        question = *query->request->query;
    question.selector = &query->selector;
    int r = question.topic == GMD__TOPIC__TOPIC_HISTORY
                ? gmd_history_list(history, &question, viewer, &query->search, &query->error)
                : gmd_history_find_processes(history, &question, is_recorded, viewer,
                                             &query->search, &query->error);
    return r < 0 ? r : give_up_if_stalled(query);
}

static bool is_search_over(struct gmd_query *query)
{
    return !query->search || gmd_history_search_is_over(query->services->history, query->search);
}

static bool are_jobs_resumed(struct gmd_query *query)
{
    return *query->selector.run || !gmd_history_is_resuming(query->services->history);
}

void gmd_query_end_search(struct gmd_query *query)
{
    gmd_history_release(query->services->history, query->search);
    query->search = NULL;
}

static bool is_saved(struct gmd_query *query)
{
    return !gmd_history_is_behind(query->services->history, query->began_ns);
}

static int answer_history(struct gmd_query *query)
{
    struct gmd_buffer json = {0};
    int r = gmd_history_answer_list(query->services->history, query->search, &json, &query->error);

    gmd_query_end_search(query);
    if (r == 0)
        r = gmd_query_send(query, &json);
    gmd_buffer_deinit(&json);
    return r;
}

const struct gmd_query_step gmd_step_search_history = {start_search, is_search_over,
                                                       GMD_SEARCH_LIMIT_NS};
const struct gmd_query_step gmd_step_finish_search = {give_up_if_stalled, is_search_over,
                                                      GMD_SEARCH_LIMIT_NS};
const struct gmd_query_step gmd_step_await_resuming = {NULL, are_jobs_resumed, RESUMING_LIMIT_NS};
const struct gmd_query_step gmd_step_await_saving = {NULL, is_saved, SAVING_LIMIT_NS};
const struct gmd_query_step gmd_step_answer_history = {answer_history, NULL, 0};
