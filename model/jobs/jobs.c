#include "model/jobs/jobs.h"

#include <stdio.h>

#include "model/state/completeness.h"
#include "model/state/footprint.h"

void gmd_job_mark_inexact(struct gmd_job *job, const char *reason)
{
    if (!job->inexact_reason[0])
        snprintf(job->inexact_reason, sizeof(job->inexact_reason), "%s", reason);
}

static bool has_open_gap(const struct gmd_proc *proc, enum gmd_job_sum sum)
{
    if (proc->gaps.n == 0)
        return proc->state.lost_memory_records;
    return proc->gaps.times_ns[proc->gaps.n - 1][1] > proc->member.job->past.covered_ns[sum];
}

bool gmd_member_is_inexact(const struct gmd_proc *proc, char out[static GMD_LABEL_BYTES])
{
    const char *reason = gmd_proc_incomplete_reason(proc);
    if (!reason && !has_open_gap(proc, GMD_JOB_ALLOCATED))
        return false;

    snprintf(out, GMD_LABEL_BYTES, "PID %u: %.230s", proc->identity.pid,
             reason ? reason : "the process's records have a gap");
    return true;
}

/* Thinning keeps each account's own peak, but not what the others held at that moment. */
static bool is_thinned(const struct gmd_proc *proc, const struct gmd_space_account *space)
{
    const struct gmd_job *job = proc->member.job;
    const struct gmd_change_log *log = &space->log;

    if (!job->model->options.is_replay || !log->shift || (job->members.n == 1 && job->slots.n <= 2))
        return false;
    for (size_t i = gmd_change_log_count_until(log, job->past.merged_ns); i < log->n_changes; i++)
        if (log->changes[i].flags & GMD_CHANGE_MERGED)
            return true;
    return false;
}

bool gmd_member_is_inexact_in_capture(const struct gmd_proc *proc, char out[static GMD_LABEL_BYTES])
{
    const struct gmd_job *job = proc->member.job;
    const char *reason = NULL;

    for (size_t i = 0; !reason && i < proc->gpus.n; i++)
        if (is_thinned(proc, &proc->gpus.items[i]->spaces[GMD__SPACE__SPACE_DEVICE]))
            reason = "the capture has only a thinned history of the process";
    if (!reason && job->model->options.is_replay && job->members.n > 1 &&
        (proc->state.suspension_changed_ns > job->past.merged_ns || proc->state.is_suspended))
        reason = "in a capture, its memory counts while it was suspended too";
    if (reason)
        snprintf(out, GMD_LABEL_BYTES, "PID %u: %s", proc->identity.pid, reason);
    return reason != NULL;
}

bool gmd_member_hides_footprint(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu)
{
    return has_open_gap(proc, GMD_JOB_FOOTPRINT) || is_thinned(proc, gmd_footprint_space(proc_gpu));
}

struct gmd_peak gmd_member_peak(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu,
                                enum gmd_job_sum sum)
{
    const struct gmd_account *device = &proc_gpu->spaces[GMD__SPACE__SPACE_DEVICE].account;

    if (sum == GMD_JOB_ALLOCATED)
        return (struct gmd_peak){(int64_t)device->peak_bytes, device->peak_ns};
    int64_t bytes = gmd_footprint_peak(proc, proc_gpu).bytes;
    return (struct gmd_peak){GMD_MAX(bytes, 0), gmd_footprint_space(proc_gpu)->account.peak_ns};
}

const char *gmd_job_kind_name(enum gmd_job_kind kind)
{
    static const char *const names[] = {
        [GMD_JOB_SLURM] = "slurm", [GMD_JOB_POD] = "pod",   [GMD_JOB_CONTAINER] = "container",
        [GMD_JOB_RUN] = "run",     [GMD_JOB_FILE] = "file", [GMD_JOB_PROCESS] = "process",
    };
    return names[kind];
}
