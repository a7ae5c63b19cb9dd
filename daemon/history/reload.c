/* Loads processes from the history for one answer. The contracts are in history.h. */
#include <stdlib.h>

#include "daemon/core/core.h"
#include "daemon/history/lookup.h"
#include "proto/history_key.h"

#define MAX_OOM_PROCESSES 100U
#define MAX_JOB_PROCESSES 1024U

static bool is_about_ooms(const Gmd__Query *query)
{
    return query->topic == GMD__TOPIC__TOPIC_OOMS;
}

static bool names_something(const Gmd__Selector *selector)
{
    return selector->pid || selector->key || *selector->job;
}

static bool model_has_match(const struct gmd_history *history, const Gmd__Query *query,
                            const struct gmd_viewer *viewer)
{
    struct gmd_error error;
    uint32_t key;
    return gmd_model_resolve(history->parts.model, query->selector, viewer, &key, &error) != -ESRCH;
}

static bool needs_history(const struct gmd_history *history, const Gmd__Query *query,
                          const struct gmd_viewer *viewer)
{
    const Gmd__Selector *selector = query->selector;

    /* `run` asks about its own processes as they end, and must not wait for a disk. */
    if (!history->db_thread || *selector->run ||
        (selector->key && !(selector->key & GMD_HISTORY_KEY_BIT)))
        return false;
    if (is_about_ooms(query))
        return query->with_history || names_something(selector);
    if (gmd_query_sums_processes(query))
        return names_something(selector) &&
               !(selector->pid && model_has_match(history, query, viewer));
    if (query->topic == GMD__TOPIC__TOPIC_PS)
        return query->all && names_something(selector) && !model_has_match(history, query, viewer);
    return !model_has_match(history, query, viewer);
}

int gmd_history_find_processes(struct gmd_history *history, const Gmd__Query *query,
                               const struct gmd_viewer *viewer, struct gmd_search **out,
                               struct gmd_error *error)
{
    if (!needs_history(history, query, viewer))
        return 0;
    struct gmd_search *search = gmd_lookup_new(query->selector, viewer);
    if (!search)
        return GMD_NO_MEMORY(error);

    search->needs_ooms = is_about_ooms(query);
    if (search->needs_ooms) {
        search->max_rows = MAX_OOM_PROCESSES;
    } else if (search->job[0] && !search->pid) {
        search->max_rows = MAX_JOB_PROCESSES;
    } else {
        /* A PID means its latest holder, and no name at all the viewer's only process. */
        search->max_rows = 1;
        if (!names_something(query->selector) && !search->has_uid && !viewer->privileged) {
            search->has_uid = true;
            search->uid = viewer->uid;
        }
    }
    gmd_db_thread_ask(history->db_thread, search);
    *out = search;
    return 0;
}

/* Fills loaded with the processes that the model does not have too. Returns 0 or -ENOMEM. */
static int choose_found(struct gmd_loaded_procs *loaded, const struct gmd_history *history,
                        const struct gmd_search *search, Gmd__Topic topic)
{
    loaded->procs = calloc(search->n_found + 1, sizeof(struct gmd_proc *));
    if (!loaded->procs)
        return -ENOMEM;
    for (size_t i = 0; i < search->n_found; i++) {
        const struct gmd_found *found = &search->found[i];
        if (search->key || found->daemon_ns != history->daemon_ns ||
            !gmd_model_remembers(history->parts.model, found->live_key, topic))
            loaded->procs[loaded->n_procs++] = found->proc;
    }
    return 0;
}

/* Returns 0 if an answer from only the newest rows is of use, with a remark if one is due. */
static int check_excess(const struct gmd_search *search, struct gmd_error *note)
{
    if (!search->has_more || (search->pid && !search->needs_ooms))
        return 0;
    if (search->needs_ooms) {
        gmd_history_remark(note, "older reports are left out; choose by PID, --job or --user");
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

int gmd_history_answer_with(struct gmd_history *history, const struct gmd_search *search,
                            const Gmd__Query *query, const struct gmd_viewer *viewer,
                            struct gmd_buffer *out, struct gmd_error *error)
{
    struct gmd_error note;
    struct gmd_loaded_procs loaded = {.warning = note.message};

    /* Without the history, the model still says what it knows, and the note what is missing. */
    int r = 0;
    if (gmd_lookup_check(history, search, &note) == 0) {
        r = check_excess(search, &note);
        if (r < 0)
            *error = note;
        else if (choose_found(&loaded, history, search, query->topic) < 0)
            r = GMD_NO_MEMORY(error);
    }
    /* What else the history lacks is no concern of a process that was asked for by its id. */
    if (r == 0 && loaded.n_procs > 0 && query->selector->key)
        note.message[0] = '\0';
    if (r == 0)
        r = gmd_model_answer_with(history->parts.model, &loaded, query, viewer, gmd_now_ns(), out,
                                  error);
    if (r == -ESRCH)
        gmd_history_remark(error, "%s",
                           *note.message ? note.message : "the history has none either");
    free(loaded.procs);
    return r;
}
