/* Who a process is, and how its connections and its life begin and end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "model/apply.h"
#include "model/receipt.h"
#include "model/registry.h"
#include "proto/limits.h"

int gmd_apply_identity(struct gmd_proc *proc, const Gmd__Identity *identity)
{
    proc->pid = identity->pid;
    proc->has_uid = identity->has_uid;
    proc->uid = identity->uid;
    if (!proc->traced)
        proc->state.start_ns = identity->started_ns;

    int r = gmd_proc_set_payer(proc);
    if (r == 0)
        r = gmd_proc_set_label(&proc->command, identity->command);
    if (r == 0 && identity->place)
        r = gmd_placement_set(&proc->place, identity->place);
    /* An orphan's parent of interest is the one that it lost. */
    if (r == 0 && !proc->state.orphaned) {
        proc->parent_pid = identity->parent_pid;
        r = gmd_proc_set_label(&proc->parent_command, identity->parent_command);
    }
    return r;
}

static int keep_arguments(struct gmd_proc *proc, const Gmd__Hello *hello, struct gmd_error *error)
{
    if (hello->n_arguments > GMD_ARGUMENTS_MAX)
        return GMD_BAD_EVENT(error, "a Hello has over %u arguments", GMD_ARGUMENTS_MAX);

    for (size_t i = proc->arguments.n; i < hello->n_arguments; i++) {
        if (strlen(hello->arguments[i]) > GMD_TEXT_MAX_BYTES)
            return GMD_BAD_EVENT(error, "an argument is over %u bytes long", GMD_TEXT_MAX_BYTES);
        int r = GMD_TABLE_GROW(proc, proc->arguments);
        if (r == 0)
            r = gmd_proc_copy_text(proc, &proc->arguments.items[i], hello->arguments[i]);
        if (r < 0)
            return r;
        proc->arguments.n++;
    }
    return 0;
}

int gmd_apply_hello(struct gmd_proc *proc, const Gmd__Hello *hello, uint64_t time_ns,
                    struct gmd_error *error)
{
    Gmd__ProcessState *state = &proc->state;
    bool traced = !*hello->untraced_reason;

    if (proc->traced && (hello->instance != proc->instance || !traced))
        return GMD_BAD_EVENT(error, "a Hello came from another program image");

    if (!proc->traced && (traced || !state->start_ns))
        state->start_ns = hello->started_ns ? GMD_MIN(hello->started_ns, time_ns) : time_ns;
    /* Records that came before cannot be trusted to be all, whatever the Hello says. */
    state->awaits_snapshot |= traced && (hello->resumed || state->memory_records_received > 0);
    state->disconnected = false;
    proc->has_hello = true;
    proc->traced = traced;
    proc->instance = hello->instance;
    proc->namespace_pid = hello->namespace_pid;
    proc->has_rank = hello->has_rank;
    proc->rank = hello->rank;
    free(proc->disconnect_reason);
    proc->disconnect_reason = NULL;

    int r = gmd_proc_set_label(&proc->run, hello->run);
    if (r == 0)
        r = gmd_proc_set_label(&proc->pod_name, hello->pod_name);
    if (r == 0)
        r = gmd_proc_set_label(&proc->pod_namespace, hello->pod_namespace);
    if (r == 0)
        r = gmd_proc_set_label(&proc->untraced_reason, hello->untraced_reason);
    return r < 0 ? r : keep_arguments(proc, hello, error);
}

static void lose_kernels(struct gmd_proc *proc)
{
    proc->n_kernel_losses++;
    proc->state.kernels_watched_since_ns = 0;
}

static void note_kernel_status(struct gmd_proc *proc, const Gmd__Status *status, uint64_t time_ns)
{
    Gmd__ProcessState *state = &proc->state;
    bool on = status->kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_ON;
    bool paused = status->kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_PAUSED;
    bool newly_unexplained = *status->kernels_incomplete_reason && !proc->kernels_incomplete_reason;

    if (paused || newly_unexplained ||
        status->activity_records_made > state->activity_records_made ||
        status->activity_records_dropped > state->activity_records_dropped)
        lose_kernels(proc);
    if (on && (!state->has_status || state->kernel_state != status->kernel_state))
        proc->n_kernel_starts++;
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
    for (size_t i = 0; i < proc->holdings.n; i++) {
        struct gmd_holding *holding = proc->holdings.items[i];
        gmd_recent_note(&holding->recent_allocated, time_ns,
                        gmd_holding_allocated_bytes(proc, holding));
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

    int r = gmd_proc_set_label(&proc->hooks_reason, status->hooks_reason);
    if (r == 0)
        r = gmd_proc_set_label(&proc->cupti_problem, status->cupti_problem);
    if (r == 0 && *status->launches_incomplete_reason)
        r = gmd_proc_set_label(&proc->launches_incomplete_reason,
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
        r = gmd_proc_set_label(&proc->ledger_incomplete_reason, status->ledger_incomplete_reason);
    if (r == 0 && *status->kernels_incomplete_reason)
        r = gmd_proc_set_label(&proc->kernels_incomplete_reason, status->kernels_incomplete_reason);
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
    return gmd_proc_set_label(&proc->disconnect_reason, reason);
}

/* The payer who must make room, or 0 for any: a flood of short processes evicts only its own. */
static uint64_t crowding_payer(const struct gmd_proc *proc)
{
    const struct gmd_model *model = proc->model;
    size_t n_others = 0;

    for (size_t i = 0; i < model->procs.n; i++) {
        const struct gmd_proc *other = model->procs.items[i];
        n_others += other != proc && gmd_proc_has_ended(other) &&
                    other->receipt.payer == proc->receipt.payer;
    }
    return n_others > model->options.max_ended / 2 ? proc->receipt.payer : 0;
}

void gmd_apply_end(struct gmd_proc *proc, bool by_exec, uint64_t time_ns)
{
    struct gmd_model *model = proc->model;

    if (gmd_proc_has_ended(proc))
        return;

    proc->state.end_ns = time_ns;
    proc->state.by_exec = by_exec;
    model->n_ended++;
    if (model->n_ended > model->options.max_ended)
        gmd_model_forget_oldest(model, proc, crowding_payer(proc));
}

void gmd_apply_refusal(struct gmd_proc *proc, const struct gmd_error *error)
{
    char reason[GMD_LABEL_BYTES];

    lose_kernels(proc);
    if (proc->refused_reason)
        return;

    snprintf(reason, sizeof(reason), "a record was refused: %.230s", error->message);
    if (gmd_proc_set_label(&proc->refused_reason, reason) < 0)
        proc->state.awaits_snapshot = true;
}
