/* Whether a process could tell more than the model has. The contracts are in ask.h. */
#include "model/state/breakdown.h"
#include "model/state/state.h"

static bool is_unmatched(const struct gmd_model *model, uint32_t key, bool only_if_unsampled)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    if (!proc || !proc->hello.traced || gmd_proc_has_ended(proc) || proc->state.disconnected ||
        gmd_proc_is_suspended(proc))
        return false;

    for (size_t i = 0; i < proc->defined.gpus.n; i++) {
        const struct gmd_process_gpu *proc_gpu = proc->defined.gpus.items[i];
        if (gmd_process_gpu_is_used(proc_gpu) && proc_gpu->state.driver_bytes >= 0 &&
            (!only_if_unsampled ||
             proc_gpu->state.sample_ns < proc_gpu->state.reading_finished_ns) &&
            !gmd_process_gpu_pair_is_current(proc, proc_gpu))
            return true;
    }
    return false;
}

bool gmd_model_wants_sample(const struct gmd_model *model, uint32_t key)
{
    return is_unmatched(model, key, true);
}

bool gmd_model_is_unmatched(const struct gmd_model *model, uint32_t key)
{
    return is_unmatched(model, key, false);
}

bool gmd_model_is_suspended(const struct gmd_model *model, uint32_t key)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && gmd_proc_is_suspended(proc);
}
