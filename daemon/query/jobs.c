/* The step that chooses whom `jobs` waits for. The contract is in steps.h. */
#include "daemon/daemon.h"
#include "daemon/query/steps.h"
#include "model/jobs/job.h"
#include "model/registry.h"

static bool is_unsettled(const struct gmd_job *job)
{
    bool has_queued = false;

    for (size_t i = 0; i < job->members.n; i++)
        has_queued |= job->members.items[i]->queue.n_changes > 0;
    return has_queued && job->members.n > 1;
}

static int select_jobs(struct gmd_query *query)
{
    const struct gmd_model *model = query->daemon->model;
    int r = 0;

    for (size_t i = 0; i < model->jobs.n; i++) {
        const struct gmd_job *job = model->jobs.items[i];
        if (!is_unsettled(job) || !gmd_job_matches(job, &query->selector))
            continue;
        for (size_t j = 0; r == 0 && j < job->members.n; j++)
            if (job->members.items[j]->runs_in_job)
                r = gmd_query_add_target(query, job->members.items[j]->key);
    }
    return r;
}

const struct gmd_step gmd_step_select_jobs = {select_jobs, NULL, 0};
