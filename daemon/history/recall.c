/* Brings processes back from the history for one answer. The contracts are in steps.h. */
#include <stdlib.h>

#include "daemon/core/error.h"
#include "daemon/daemon.h"
#include "daemon/history/search.h"
#include "daemon/history/steps.h"
#include "model/past.h"
#include "model/registry.h"

#define MAX_OOM_PROCESSES 100U
#define MAX_JOB_PROCESSES 1024U

static bool is_about_ooms(const struct gmd_query *query)
{
    return query->request->query->topic == GMD__TOPIC__TOPIC_OOMS;
}

static bool names_something(const Gmd__Selector *selector)
{
    return selector->pid || selector->key || *selector->job;
}

static bool model_has_match(const struct gmd_query *query)
{
    struct gmd_error error;
    uint32_t key;
    return gmd_model_resolve(query->daemon->model, &query->selector, &query->client->peer.viewer,
                             &key, &error) != -ESRCH;
}

static bool needs_history(const struct gmd_query *query)
{
    const Gmd__Selector *selector = &query->selector;
    const Gmd__Query *question = query->request->query;

    /* `run` asks about its own processes as they end, and must not wait for a disk. */
    if (!query->daemon->archive.clerk || *selector->run ||
        (selector->key && !(selector->key & GMD_PAST_KEY_BIT)))
        return false;
    if (is_about_ooms(query))
        return question->with_history || names_something(selector);
    if (gmd_query_sums_processes(question))
        return names_something(selector) && !(selector->pid && model_has_match(query));
    if (question->topic == GMD__TOPIC__TOPIC_PS)
        return question->all && names_something(selector) && !model_has_match(query);
    return !model_has_match(query);
}

static int recall(struct gmd_query *query)
{
    const struct gmd_viewer *viewer = &query->client->peer.viewer;

    if (!needs_history(query))
        return 0;
    struct gmd_search *search = gmd_inquiry_new(query);
    if (!search)
        return GMD_NO_MEMORY(&query->error);

    search->needs_ooms = is_about_ooms(query);
    if (search->needs_ooms) {
        search->max_rows = MAX_OOM_PROCESSES;
    } else if (search->job[0] && !search->pid) {
        search->max_rows = MAX_JOB_PROCESSES;
    } else {
        /* A PID means its latest holder, and no name at all the viewer's only process. */
        search->max_rows = 1;
        if (!names_something(&query->selector) && !search->has_uid && !viewer->privileged) {
            search->has_uid = true;
            search->uid = viewer->uid;
        }
    }
    gmd_inquiry_start(query, search);
    return 0;
}

const struct gmd_step gmd_step_recall = {recall, gmd_inquiry_is_over, GMD_SEARCH_LIMIT_NS};

/* Fills past with the processes that the model does not have too. Returns 0 or -ENOMEM. */
static int choose_found(struct gmd_past *past, const struct gmd_query *query)
{
    const struct gmd_search *search = query->search;

    past->procs = calloc(search->found.n + 1, sizeof(struct gmd_proc *));
    if (!past->procs)
        return -ENOMEM;
    for (size_t i = 0; i < search->found.n; i++) {
        const struct gmd_found *found = &search->found.items[i];
        if (search->key || found->daemon_ns != query->daemon->archive.daemon_ns ||
            !gmd_model_remembers(query->daemon->model, found->live_key,
                                 query->request->query->topic))
            past->procs[past->n_procs++] = found->proc;
    }
    return 0;
}

/* Returns 0 if an answer from only the newest rows is of use, with a remark if one is due. */
static int check_excess(const struct gmd_query *query, struct gmd_error *note)
{
    const struct gmd_search *search = query->search;

    if (!search->has_more || (search->pid && !search->needs_ooms))
        return 0;
    if (search->needs_ooms) {
        gmd_inquiry_remark(note, "older reports are left out; choose by PID, --job or --user");
        return 0;
    }
    if (search->job[0])
        return GMD_FAIL(note, -E2BIG,
                        "that job has too many ended processes to load at once; "
                        "choose one by PID or --rank, from `gpumemctl history --job`");
    return GMD_FAIL(note, -ENODATA,
                    "no running process matches, and several ended ones do; "
                    "choose one by PID, from `gpumemctl history`");
}

int gmd_query_answer_with_history(struct gmd_query *query, const Gmd__Query *question,
                                  struct gmd_buffer *out)
{
    struct gmd_error note;
    struct gmd_past past = {.warning = note.message};

    /* Without the history, the model still says what it knows, and the note what is missing. */
    int r = 0;
    if (gmd_inquiry_check(query, &note) == 0) {
        r = check_excess(query, &note);
        if (r < 0)
            query->error = note;
        else if (choose_found(&past, query) < 0)
            r = GMD_NO_MEMORY(&query->error);
    }
    /* What else the history lacks is no concern of a process that was asked for by its id. */
    if (r == 0 && past.n_procs > 0 && query->selector.key)
        note.message[0] = '\0';
    if (r == 0)
        r = gmd_past_answer(query->daemon->model, &past, question, &query->client->peer.viewer,
                            gmd_now_ns(), out, &query->error);
    if (r == -ESRCH)
        gmd_inquiry_remark(&query->error, "%s",
                           *note.message ? note.message : "the history has none either");
    free(past.procs);
    gmd_inquiry_end(query);
    return r;
}
