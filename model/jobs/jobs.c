#include "model/jobs/jobs.h"

#include <stdio.h>

#include "model/state/completeness.h"

void gmd_job_mark_inexact(struct gmd_job *job, const char *reason)
{
    if (!job->inexact_reason[0])
        snprintf(job->inexact_reason, sizeof(job->inexact_reason), "%s", reason);
}

bool gmd_member_is_inexact(const struct gmd_proc *proc, char out[static GMD_LABEL_BYTES])
{
    if (gmd_proc_timeline_is_complete(proc))
        return false;

    const char *reason = gmd_proc_incomplete_reason(proc);
    snprintf(out, GMD_LABEL_BYTES, "PID %u: %.230s", proc->identity.pid,
             reason ? reason : "the process's records have a gap");
    return true;
}

const char *gmd_job_kind_name(enum gmd_job_kind kind)
{
    static const char *const names[] = {
        [GMD_JOB_SLURM] = "slurm", [GMD_JOB_POD] = "pod",   [GMD_JOB_CONTAINER] = "container",
        [GMD_JOB_RUN] = "run",     [GMD_JOB_FILE] = "file", [GMD_JOB_PROCESS] = "process",
    };
    return names[kind];
}
