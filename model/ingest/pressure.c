#include "model/ingest/pressure.h"

#include "common/common.h"
#include "model/ingest/ingest.h"
#include "model/ingest/log_size.h"
#include "model/ingest/stack_frames.h"
#include "model/jobs/jobs.h"

/* A process with less detail than this part of the quota may take room from large ones. */
#define ASSURED_SHARE 256U

struct holder {
    struct gmd_proc *proc;
    uint64_t bytes;
};

static uint64_t stack_bytes(const struct gmd_proc *proc)
{
    return proc->charge.frame_bytes + proc->charge.symbol_bytes;
}

static uint64_t detail_bytes(const struct gmd_proc *proc)
{
    return stack_bytes(proc) + gmd_proc_spare_log_bytes(proc);
}

static bool is_payable_by(const struct gmd_proc *proc, uint64_t user)
{
    return !user || proc->charge.user == user;
}

/* One whose job still runs is spared, as the job's summary will need it. */
static bool forget_finished(const struct gmd_proc *payer, uint64_t user)
{
    struct gmd_model *model = payer->model;
    const struct gmd_proc *oldest = NULL;

    for (size_t i = 0; model->n_ended > 0 && i < model->procs.n; i++) {
        const struct gmd_proc *proc = model->procs.items[i];
        if (gmd_proc_has_ended(proc) && proc != payer && is_payable_by(proc, user) &&
            (!proc->member.job || proc->member.job->n_running == 0) &&
            (!oldest || proc->state.end_ns < oldest->state.end_ns))
            oldest = proc;
    }
    if (oldest)
        gmd_model_forget(model, oldest);
    return oldest != NULL;
}

/* Equals take no detail from each other, or they would all end with scraps. */
static struct gmd_proc *largest_holder(const struct gmd_proc *payer, uint64_t user,
                                       bool is_for_detail)
{
    const struct gmd_model *model = payer->model;
    uint64_t assured_bytes =
        GMD_MIN(model->options.max_user_bytes, model->options.max_total_bytes) / ASSURED_SHARE;
    bool is_small = detail_bytes(payer) < assured_bytes;
    struct holder largest = {0};

    for (size_t i = 0; i < model->procs.n; i++) {
        struct gmd_proc *proc = model->procs.items[i];
        uint64_t bytes = is_payable_by(proc, user) ? detail_bytes(proc) : 0;
        bool gives_way =
            !is_for_detail || (is_small && bytes > 2 * assured_bytes) ||
            (gmd_proc_has_ended(proc) && proc != payer && proc->charge.user == payer->charge.user);
        if (gives_way && bytes > largest.bytes)
            largest = (struct holder){proc, bytes};
    }
    return largest.proc;
}

static bool drop_detail(struct gmd_proc *proc)
{
    if (gmd_proc_spare_log_bytes(proc) >= stack_bytes(proc))
        return gmd_proc_shrink_logs(proc) == 0;
    if (proc->charge.frame_bytes > 0)
        gmd_proc_drop_frames(proc);
    else
        gmd_proc_drop_symbols(proc);
    return true;
}

bool gmd_model_make_room(struct gmd_proc *payer, uint64_t user, bool is_for_detail)
{
    if (forget_finished(payer, user))
        return true;

    struct gmd_proc *holder = largest_holder(payer, user, is_for_detail);
    if (holder && drop_detail(holder))
        return true;
    return !is_for_detail && gmd_model_forget_oldest(payer->model, payer, user);
}
