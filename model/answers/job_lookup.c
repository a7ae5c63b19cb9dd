/* What the daemon asks about jobs, other than their figures. The contracts are in ask.h. */
#include "model/jobs/members.h"
#include "model/jobs/name.h"
#include "model/registry.h"

bool gmd_model_is_placed_in(const struct gmd_model *model, uint32_t key, const char *job)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && gmd_proc_is_placed_in(proc, job);
}

bool gmd_job_is_lone_process(const struct gmd_job *job)
{
    return job->kind == GMD_JOB_PROCESS;
}

static bool has_unmerged_records(const struct gmd_job *job)
{
    bool has_queued = false;

    for (size_t i = 0; i < job->members.n; i++)
        has_queued |= job->members.items[i]->queue.n_changes > 0;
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
            if (job->members.items[j]->runs_in_job)
                r = visit(context, job->members.items[j]->key);
    }
    return r;
}

/* Users choose the names of runs, and PIDs come round again. */
static bool has_lasting_name(const struct gmd_job *job)
{
    return job->has_uid && (job->kind == GMD_JOB_SLURM || job->kind == GMD_JOB_POD ||
                            job->kind == GMD_JOB_CONTAINER);
}

/* The jobs are in order of id. Returns the index of the first one above it. */
static size_t index_after(const struct gmd_model *model, uint32_t id)
{
    size_t i = model->jobs.n;

    while (i > 0 && model->jobs.items[i - 1]->id > id)
        i--;
    return i;
}

bool gmd_model_next_resumable(const struct gmd_model *model, uint32_t *last_id,
                              struct gmd_resumable_job *out)
{
    for (size_t i = index_after(model, *last_id); i < model->jobs.n; i++) {
        const struct gmd_job *job = model->jobs.items[i];
        *last_id = job->id;
        if (!has_lasting_name(job) || job->is_looked_up)
            continue;
        *out = (struct gmd_resumable_job){.id = job->id,
                                          .name = job->name,
                                          .uid = job->uid,
                                          .boot_unix_ns = job->source->unix_offset_ns};
        return true;
    }
    return false;
}

void gmd_model_resume_job(struct gmd_model *model, uint32_t id, int64_t peak_bytes)
{
    size_t i = index_after(model, id);
    struct gmd_job *job = i > 0 ? model->jobs.items[i - 1] : NULL;

    if (!job || job->id != id)
        return;
    job->is_looked_up = true;
    if (peak_bytes < 0)
        return;
    gmd_job_take_earlier_peak(job, (uint64_t)peak_bytes);
    if (job->end_ns && model->options.on_job_ended)
        model->options.on_job_ended(model->options.context, job);
}
