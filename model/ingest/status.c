/* What a process's Status, its connection and a refusal say of its figures. */
#include <stdio.h>
#include <stdlib.h>

#include "common/common.h"
#include "model/ingest/ingest.h"

static void lose_kernels(struct gmd_proc *proc)
{
    proc->status.n_kernel_losses++;
    proc->state.kernels_watched_since_ns = 0;
}

static void note_kernel_status(struct gmd_proc *proc, const Gmd__Status *status, uint64_t time_ns)
{
    Gmd__ProcessState *state = &proc->state;
    bool on = status->kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_ON;
    bool paused = status->kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_PAUSED;
    bool newly_unexplained =
        *status->kernels_incomplete_reason && !proc->status.kernels_incomplete_reason;

    if (paused || newly_unexplained ||
        status->activity_records_made > state->activity_records_made ||
        status->activity_records_dropped > state->activity_records_dropped)
        lose_kernels(proc);
    if (on && (!state->has_status || state->kernel_state != status->kernel_state))
        proc->status.n_kernel_starts++;
    if (!on)
        state->kernels_watched_since_ns = 0;
    else if (!state->kernels_watched_since_ns)
        state->kernels_watched_since_ns = time_ns;

    state->kernel_state = status->kernel_state;
    state->kernels_were_paused |= paused;
    state->kernels_were_off |= !on && !paused;
    state->lost_activity_records |=
        status->activity_records_made > state->activity_records_received;
    state->activity_records_made = status->activity_records_made;
    state->activity_records_dropped = status->activity_records_dropped;
}

static void note_suspension(struct gmd_proc *proc, bool is_suspended, uint64_t time_ns)
{
    /* Also when it stays suspended, as a Snapshot may have come in between. */
    if (!is_suspended && !proc->state.is_suspended)
        return;

    if (is_suspended != proc->state.is_suspended)
        proc->state.suspension_changed_ns = time_ns;
    proc->state.is_suspended = is_suspended;
    for (size_t i = 0; i < proc->gpus.n; i++) {
        struct gmd_process_gpu *proc_gpu = proc->gpus.items[i];
        gmd_recent_note(&proc_gpu->recent_allocated, time_ns,
                        gmd_process_gpu_allocated_bytes(proc, proc_gpu));
    }
}

static int note_hooks(struct gmd_proc *proc, const Gmd__Status *status, uint64_t time_ns)
{
    Gmd__ProcessState *state = &proc->state;

    state->hooks = status->hooks;
    state->has_cupti = status->has_cupti;
    state->counts_launches = status->counts_launches;
    if (!status->counts_launches)
        state->launches_watched_since_ns = 0;
    else if (!state->launches_watched_since_ns)
        state->launches_watched_since_ns = time_ns;

    int r = gmd_set_label(&proc->status.hooks_reason, status->hooks_reason);
    if (r == 0)
        r = gmd_set_label(&proc->status.cupti_problem, status->cupti_problem);
    if (r == 0 && *status->launches_incomplete_reason)
        r = gmd_set_label(&proc->status.launches_incomplete_reason,
                          status->launches_incomplete_reason);
    return r;
}

int gmd_apply_status(struct gmd_proc *proc, const Gmd__Status *status, uint64_t time_ns,
                     struct gmd_error *error)
{
    Gmd__ProcessState *state = &proc->state;

    if ((unsigned)status->kernel_state > GMD__KERNEL_STATE__KERNEL_STATE_PAUSED)
        return GMD_BAD_EVENT(error, "a Status has the unknown kernel state %u",
                             (unsigned)status->kernel_state);
    note_kernel_status(proc, status, time_ns);
    note_suspension(proc, status->is_suspended, time_ns);

    /* A drop may be counted just before or just after the Snapshot that mends it. */
    if (status->memory_records_dropped > state->memory_records_dropped &&
        !state->snapshot_since_status)
        state->has_dropped = true;
    state->snapshot_since_status = false;
    state->lost_memory_records |= status->memory_records_dropped > 0 ||
                                  status->memory_records_made > state->memory_records_received;
    if (status->memory_records_dropped > state->memory_records_dropped)
        proc->source->n_memory_records_dropped +=
            GMD_MIN(status->memory_records_dropped - state->memory_records_dropped, UINT32_MAX);
    state->memory_records_made = status->memory_records_made;
    state->memory_records_dropped = status->memory_records_dropped;
    state->n_ooms_unreported = GMD_MIN(status->ooms_unreported, UINT32_MAX);
    state->has_status = true;

    int r = note_hooks(proc, status, time_ns);
    if (r == 0 && *status->ledger_incomplete_reason)
        r = gmd_set_label(&proc->status.ledger_incomplete_reason, status->ledger_incomplete_reason);
    if (r == 0 && *status->kernels_incomplete_reason)
        r = gmd_set_label(&proc->status.kernels_incomplete_reason,
                          status->kernels_incomplete_reason);
    return r;
}

int gmd_apply_disconnect(struct gmd_proc *proc, const Gmd__Disconnect *disconnect)
{
    if (gmd_proc_has_ended(proc))
        return 0;

    proc->state.disconnected = true;
    if (!proc->state.goodbye_ns) {
        lose_kernels(proc);
        proc->state.launches_watched_since_ns = 0;
    }
    if (!*disconnect->reason)
        return 0;

    char reason[GMD_LABEL_BYTES];
    snprintf(reason, sizeof(reason), "the daemon closed the connection: %s", disconnect->reason);
    return gmd_set_label(&proc->status.disconnect_reason, reason);
}

void gmd_apply_connect(struct gmd_proc *proc)
{
    proc->state.disconnected = false;
    free(proc->status.disconnect_reason);
    proc->status.disconnect_reason = NULL;
}

void gmd_apply_refusal(struct gmd_proc *proc, const struct gmd_error *error)
{
    char reason[GMD_LABEL_BYTES];

    lose_kernels(proc);
    if (proc->status.refused_reason)
        return;

    snprintf(reason, sizeof(reason), "a record was refused: %.230s", error->message);
    if (gmd_set_label(&proc->status.refused_reason, reason) < 0)
        proc->state.awaits_snapshot = true;
}

void gmd_clear_refusal(struct gmd_proc *proc)
{
    free(proc->status.refused_reason);
    proc->status.refused_reason = NULL;
}

int gmd_restore_status(struct gmd_proc *proc, const Gmd__ProcessCheckpoint *saved)
{
    /* A refusal of part of the dump itself must stand. */
    int r = proc->status.refused_reason
                ? 0
                : gmd_set_label(&proc->status.refused_reason, saved->refused_reason);
    if (r == 0)
        r = gmd_set_label(&proc->status.disconnect_reason, saved->disconnect_reason);
    if (r == 0)
        r = gmd_set_label(&proc->status.ledger_incomplete_reason, saved->ledger_incomplete_reason);
    if (r == 0)
        r = gmd_set_label(&proc->status.kernels_incomplete_reason,
                          saved->kernels_incomplete_reason);
    if (r == 0)
        r = gmd_set_label(&proc->status.launches_incomplete_reason,
                          saved->launches_incomplete_reason);
    if (r == 0)
        r = gmd_set_label(&proc->status.hooks_reason, saved->hooks_reason);
    if (r == 0)
        r = gmd_set_label(&proc->status.cupti_problem, saved->cupti_problem);
    return r;
}

void gmd_model_set_late(struct gmd_model *model, uint32_t key, bool is_late)
{
    struct gmd_proc *proc = gmd_model_find(model, key);
    if (proc)
        proc->status.is_late = is_late;
}
