#include "daemon/history/job_resume.h"

#include <stdlib.h>

#include "common/common.h"
#include "daemon/core/turns.h"
#include "daemon/history/job_saving.h"
#include "daemon/history/state.h"

#define RETRY_NS (2 * GMD_SECOND)

bool gmd_job_resume_is_due(const struct gmd_history *history, const struct gmd_job *job)
{
    struct gmd_job_identity identity;

    gmd_job_identify(job, &identity);
    return !identity.is_looked_up && identity.uid >= 0 &&
           !(gmd_job_is_lone_process(job) && identity.start_ns > history->started_ns);
}

bool gmd_history_is_resuming(const struct gmd_history *history)
{
    return history->resume.search && !history->resume.retry_ns;
}

static void retry_later(struct gmd_history *history)
{
    history->resume.retry_ns = gmd_now_ns() + RETRY_NS;
}

static void ask(struct gmd_history *history, const struct gmd_job *job)
{
    struct gmd_search *search = malloc(sizeof(*search));
    if (!search) {
        retry_later(history);
        return;
    }

    *search = (struct gmd_search){.wants_earlier_job = true, .daemon_ns = history->daemon_ns};
    gmd_job_identify(job, &search->earlier.identity);
    search->asker = (uint32_t)search->earlier.identity.uid;
    gmd_db_thread_ask(history->db_thread, search);
    history->resume.search = search;
}

static void take_answer(struct gmd_history *history, const struct gmd_search *search)
{
    struct gmd_model *model = history->parts.model;
    const struct gmd_earlier_job *earlier = &search->earlier;
    uint32_t id = earlier->identity.id;
    uint64_t now_unix_ns = gmd_clock_ns(CLOCK_REALTIME);

    /* The earlier steps' rows may be among those that wait for the disk. */
    if (search->failure || (!earlier->state.size_bytes && search->n_unwritten > 0)) {
        retry_later(history);
        return;
    }
    bool is_resumed = gmd_model_resume_job(
        model, id, &earlier->state, now_unix_ns - GMD_MIN(earlier->saved_unix_ns, now_unix_ns));
    if (is_resumed)
        gmd_job_saving_continue(history, id, earlier->origin);
    if (earlier->peak_bytes >= 0)
        gmd_model_raise_job_peak(model, id, (uint64_t)earlier->peak_bytes);

    const struct gmd_job *job = gmd_model_job_after(model, id - 1);
    struct gmd_job_identity identity;
    if (!job || (!is_resumed && earlier->peak_bytes < 0))
        return;
    gmd_job_identify(job, &identity);
    if (identity.id == id && identity.has_ended)
        gmd_history_save_job(history, job);
}

void gmd_job_resume_work(struct gmd_history *history)
{
    struct gmd_job_resume *resume = &history->resume;
    const struct gmd_job *job;

    if (resume->search && !gmd_db_thread_is_done(history->db_thread, resume->search))
        return;
    if (resume->search)
        take_answer(history, resume->search);
    gmd_job_resume_stop(history);

    if (resume->retry_ns && gmd_turns_is_due(history->parts.turns, resume->retry_ns))
        *resume = (struct gmd_job_resume){0};
    while (!resume->search &&
           (job = gmd_model_job_after(history->parts.model, resume->last_job_id))) {
        struct gmd_job_identity identity;
        gmd_job_identify(job, &identity);
        resume->last_job_id = identity.id;
        if (gmd_job_resume_is_due(history, job))
            ask(history, job);
    }
}

void gmd_job_resume_stop(struct gmd_history *history)
{
    if (history->resume.search)
        gmd_db_thread_release(history->db_thread, history->resume.search);
    history->resume.search = NULL;
}
