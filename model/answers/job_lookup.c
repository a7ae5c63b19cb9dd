/* What the daemon asks about jobs, other than their figures. The contracts are in ask.h. */
#include "model/answers/jobs.h"
#include "model/jobs/name.h"

bool gmd_model_is_placed_in(const struct gmd_model *model, uint32_t key, const char *job)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && gmd_proc_is_placed_in(proc, job);
}

bool gmd_job_is_lone_process(const struct gmd_job *job)
{
    return job->kind == GMD_JOB_PROCESS;
}

const struct gmd_job *gmd_proc_get_job(const struct gmd_proc *proc)
{
    return proc->member.job;
}

bool gmd_model_has_job(const struct gmd_model *model, const Gmd__Selector *selector)
{
    for (size_t i = 0; i < model->jobs.n; i++)
        if (gmd_job_matches(model->jobs.items[i], selector))
            return true;
    return false;
}

static bool has_unmerged_records(const struct gmd_job *job)
{
    bool has_queued = false;

    for (size_t i = 0; i < job->members.n; i++)
        has_queued |= job->members.items[i]->member.queue.n_changes > 0;
    return has_queued && job->members.n > 1;
}

int gmd_model_visit_unmerged(const struct gmd_model *model, const Gmd__Selector *selector,
                             int (*visit)(void *context, uint32_t key), void *context)
{
    int r = 0;

    for (size_t i = 0; r == 0 && i < model->jobs.n; i++) {
        const struct gmd_job *job = model->jobs.items[i];
        if (!has_unmerged_records(job) || !gmd_job_matches(job, selector))
            continue;
        for (size_t j = 0; r == 0 && j < job->members.n; j++)
            if (job->members.items[j]->member.is_running)
                r = visit(context, job->members.items[j]->key);
    }
    return r;
}
