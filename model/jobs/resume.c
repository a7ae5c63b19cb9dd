/* Jobs that had steps before the model knew them. The contracts are in ask.h. */
#include "model/jobs/jobs.h"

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

/* The peak of those steps on each GPU stays unknown, so none is exact. */
static void take_saved_peak(struct gmd_job *job, uint64_t peak_bytes)
{
    struct gmd_job_level *level = &job->slots.items[0].levels[GMD_JOB_ALLOCATED];

    gmd_job_mark_inexact(job, "earlier steps of the job are known only from the history");
    job->slots.items[0].had_ledger |= peak_bytes > 0;
    if (peak_bytes > level->peak_bytes) {
        level->peak_bytes = peak_bytes;
        level->peak_ns = 0;
    }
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
    take_saved_peak(job, (uint64_t)peak_bytes);
    if (job->end_ns && model->options.on_job_ended)
        model->options.on_job_ended(model->options.context, job);
}
