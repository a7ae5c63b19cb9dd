/* Forgets ended processes. Of one that ran out of memory, the reports stay. */
#include <string.h>

#include "model/allocators/allocators.h"
#include "model/ingest/ingest.h"
#include "model/jobs/members.h"
#include "model/ooms/ooms.h"
#include "model/state/registry.h"

/* The oldest of the user with the most, so that one user's failures cannot push out another's. */
static size_t least_needed_forgotten(const struct gmd_model *model)
{
    size_t chosen = 0;
    size_t most = 0;

    for (size_t i = 0; i < model->n_forgotten; i++) {
        size_t count = 0;
        for (size_t j = i; j < model->n_forgotten; j++)
            count += model->forgotten[j]->charge.user == model->forgotten[i]->charge.user;
        if (count > most) {
            most = count;
            chosen = i;
        }
    }
    return chosen;
}

static void keep_ooms(struct gmd_model *model, struct gmd_proc *proc)
{
    for (size_t i = 0; i < proc->ooms.n; i++)
        gmd_oom_keep(proc->ooms.reports[i], proc);
    gmd_allocators_keep_status(proc);
    gmd_proc_strip(proc);
    if (model->n_forgotten == GMD_FORGOTTEN_MAX) {
        size_t i = least_needed_forgotten(model);
        gmd_proc_free(model->forgotten[i]);
        memmove(&model->forgotten[i], &model->forgotten[i + 1],
                (--model->n_forgotten - i) * sizeof(struct gmd_proc *));
    }
    model->forgotten[model->n_forgotten++] = proc;
}

static void forget(struct gmd_model *model, size_t index)
{
    struct gmd_proc *proc = model->procs.items[index];

    if (model->options.on_forget)
        model->options.on_forget(model->options.context, proc);
    memmove(&model->procs.items[index], &model->procs.items[index + 1],
            (--model->procs.n - index) * sizeof(struct gmd_proc *));
    model->n_ended--;
    gmd_job_leave(proc);
    if (proc->ooms.n > 0)
        keep_ooms(model, proc);
    else
        gmd_proc_free(proc);
}

void gmd_model_forget(struct gmd_model *model, const struct gmd_proc *proc)
{
    forget(model, gmd_model_position(model, proc->key));
}

bool gmd_model_forget_oldest(struct gmd_model *model, const struct gmd_proc *spared, uint64_t user)
{
    const struct gmd_proc *oldest = NULL;

    for (size_t i = 0; model->n_ended > 0 && i < model->procs.n; i++) {
        const struct gmd_proc *proc = model->procs.items[i];
        if (gmd_proc_has_ended(proc) && proc != spared && (!user || proc->charge.user == user) &&
            (!oldest || proc->state.end_ns < oldest->state.end_ns))
            oldest = proc;
    }
    if (!oldest)
        return false;
    gmd_model_forget(model, oldest);
    return true;
}

void gmd_model_expire(struct gmd_model *model, uint64_t now_ns)
{
    for (size_t i = model->procs.n; model->n_ended > 0 && i-- > 0;) {
        const struct gmd_proc *proc = model->procs.items[i];
        if (gmd_proc_has_ended(proc) &&
            gmd_elapsed_ns(proc->state.end_ns, now_ns) >= model->options.keep_ended_ns)
            forget(model, i);
    }
    while (model->n_ended > model->options.max_ended)
        gmd_model_forget_oldest(model, NULL, 0);
    gmd_jobs_expire(model, now_ns);
}
