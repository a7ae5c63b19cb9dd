/* Gives a job back as one event. The contracts are in walk.h. */
#include <errno.h>
#include <string.h>

#include "model/capture/capture.h"
#include "model/jobs/checkpoint.h"

uint64_t gmd_proc_job_hash(const struct gmd_proc *proc)
{
    struct gmd_job_identity job = {0};

    if (proc->member.job)
        gmd_job_identify(proc->member.job, &job);
    return gmd_hash(job.name, strlen(job.name), gmd_hash(job.scope, strlen(job.scope), 0));
}

uint32_t gmd_model_job_id(const struct gmd_model *model, uint32_t key)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && proc->member.job ? proc->member.job->id : 0;
}

int gmd_model_dump_job(const struct gmd_model *model, uint32_t key, uint64_t now_ns,
                       gmd_event_fn *emit, void *context)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    if (!proc || !proc->member.job)
        return proc ? 0 : -ESRCH;

    const struct gmd_dump dump = {.proc = proc,
                                  .now_ns = now_ns ? now_ns : proc->source->last_ns,
                                  .emit = emit,
                                  .context = context};
    Gmd__JobCheckpoint checkpoint;
    Gmd__Event event = GMD__EVENT__INIT;

    event.body_case = GMD__EVENT__BODY_JOB;
    event.job = &checkpoint;
    int r = gmd_job_checkpoint_init(&checkpoint, proc->member.job, dump.now_ns);
    if (r == 0)
        r = gmd_dump_emit(&dump, &event);
    gmd_job_checkpoint_deinit(&checkpoint);
    return r;
}
