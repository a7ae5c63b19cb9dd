#include "daemon/history/job_resume.h"

#include <stdlib.h>

#include "common/text.h"
#include "daemon/core/turns.h"
#include "daemon/history/state.h"

#define RETRY_NS (2 * GMD_SECOND)

static void retry_later(struct gmd_history *history)
{
    history->resume.retry_ns = gmd_now_ns() + RETRY_NS;
}

static void ask(struct gmd_history *history, const struct gmd_resumable_job *job)
{
    struct gmd_search *search = malloc(sizeof(*search));
    if (!search) {
        retry_later(history);
        return;
    }

    /* No job outlives a boot, and Slurm may give its numbers out again. */
    *search = (struct gmd_search){.wants_previous_peak = true,
                                  .key = job->id,
                                  .daemon_ns = history->daemon_ns,
                                  .uid = job->uid,
                                  .since_unix_ns = job->boot_unix_ns,
                                  .asker = job->uid};
    gmd_text_copy(search->job, sizeof(search->job), job->name);
    gmd_db_thread_ask(history->db_thread, search);
    history->resume.search = search;
}

static void take_answer(struct gmd_history *history, const struct gmd_search *search)
{
    /* The previous steps' rows may be among those that wait for the disk. */
    if (search->failure || (search->previous_peak_bytes < 0 && search->n_unwritten > 0))
        retry_later(history);
    else
        gmd_model_resume_job(history->parts.model, search->key, search->previous_peak_bytes);
}

void gmd_job_resume_work(struct gmd_history *history)
{
    struct gmd_job_resume *resume = &history->resume;
    struct gmd_resumable_job job;

    if (resume->search && !gmd_db_thread_is_done(history->db_thread, resume->search))
        return;
    if (resume->search)
        take_answer(history, resume->search);
    gmd_job_resume_stop(history);

    if (resume->retry_ns && gmd_turns_is_due(history->parts.turns, resume->retry_ns))
        *resume = (struct gmd_job_resume){0};
    while (!resume->search &&
           gmd_model_next_resumable(history->parts.model, &resume->last_job_id, &job))
        ask(history, &job);
}

void gmd_job_resume_stop(struct gmd_history *history)
{
    if (history->resume.search)
        gmd_db_thread_release(history->db_thread, history->resume.search);
    history->resume.search = NULL;
}
