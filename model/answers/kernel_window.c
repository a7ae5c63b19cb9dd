/* kernels, for the time since a mark. The contracts are in ask.h. */
#include <errno.h>
#include <stdlib.h>

#include "common/text.h"
#include "model/answers/answers.h"
#include "model/answers/kernels.h"
#include "model/answers/select.h"
#include "model/state/completeness.h"

/* Longer than the injector takes to report a launch. */
#define QUIET_NS (200 * GMD_MS)

struct gmd_kernel_mark {
    uint32_t key;
    char gpu[GMD_UUID_BYTES];
    struct gmd_kernel_request request; /* Points into the mark. */
    bool was_on;
    bool was_silent;
    bool lacked_cupti;
    uint64_t n_losses;
    uint64_t n_starts;
    struct gmd_record_window window;

    /* With bounds. */
    bool had_older_work[GMD_PROCESS_GPUS_MAX];
    bool may_lack_end;
};

bool gmd_model_lacks_cupti(const struct gmd_model *model, uint32_t key)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && gmd_proc_lacks_cupti(proc);
}

bool gmd_model_awaits_cupti(const struct gmd_model *model, uint32_t key)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && gmd_proc_lacks_cupti(proc) && !proc->status.cupti_problem;
}

static bool cannot_start_cupti(const struct gmd_proc *proc)
{
    return proc->status.cupti_problem && !proc->state.has_cupti;
}

const char *gmd_model_cupti_problem(const struct gmd_model *model, uint32_t key)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && cannot_start_cupti(proc) ? proc->status.cupti_problem : NULL;
}

static int check_cupti(const struct gmd_proc *proc, struct gmd_error *error)
{
    if (cannot_start_cupti(proc) && !proc->state.counts_launches)
        return GMD_FAIL(error, -ENODATA,
                        "cannot watch the process's kernels: CUPTI cannot start: %s",
                        proc->status.cupti_problem);
    return 0;
}

int gmd_model_check_window(const struct gmd_model *model, uint32_t key, struct gmd_error *error)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc ? check_cupti(proc, error) : 0;
}

static bool may_be_busy(const struct gmd_process_gpu *proc_gpu, const char *gpu, uint64_t now_ns)
{
    bool is_idle = proc_gpu->device && proc_gpu->device->utilization_percent == 0 &&
                   now_ns >= proc_gpu->state.last_work_ns + QUIET_NS;
    return proc_gpu->state.used && gmd_process_gpu_matches(gpu, proc_gpu) && !is_idle;
}

static bool may_run_older_work(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu,
                               const char *gpu, uint64_t now_ns)
{
    return proc->state.kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_ON &&
           (proc->state.kernels_were_off || proc->state.kernels_were_paused) &&
           proc_gpu->recorded_start != proc->status.n_kernel_starts &&
           may_be_busy(proc_gpu, gpu, now_ns);
}

bool gmd_model_may_run_older_work(const struct gmd_model *model, uint32_t key, const char *gpu,
                                  uint64_t now_ns)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);

    for (size_t i = 0; proc && i < proc->gpus.n; i++)
        if (may_run_older_work(proc, proc->gpus.items[i], gpu, now_ns))
            return true;
    return false;
}

int gmd_model_mark_kernels(const struct gmd_model *model, uint32_t key,
                           struct gmd_kernel_mark **out)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    if (!proc)
        return -ESRCH;
    struct gmd_kernel_mark *mark = calloc(1, sizeof(*mark));
    if (!mark || gmd_record_window_init(&mark->window, proc) < 0) {
        free(mark);
        return -ENOMEM;
    }

    mark->key = key;
    mark->was_on = proc->state.kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_ON;
    mark->was_silent = proc->state.disconnected ||
                       proc->state.kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_PAUSED;
    mark->n_losses = proc->status.n_kernel_losses;
    mark->n_starts = proc->status.n_kernel_starts;
    mark->lacked_cupti = gmd_proc_lacks_cupti(proc);
    mark->request = (struct gmd_kernel_request){
        .gpu = mark->gpu, .counters = gmd_counters_mark(proc), .since = &mark->window};
    *out = mark;
    return 0;
}

void gmd_kernel_mark_select_gpu(struct gmd_kernel_mark *mark, const char *gpu)
{
    gmd_text_copy(mark->gpu, sizeof(mark->gpu), gpu);
}

void gmd_kernel_mark_group(struct gmd_kernel_mark *mark, Gmd__Grouping by, uint32_t depth)
{
    mark->request.by = by;
    mark->request.depth = depth;
}

void gmd_kernel_mark_list_launches(struct gmd_kernel_mark *mark, bool per_launch)
{
    mark->request.per_launch = per_launch;
}

void gmd_model_bound_window(struct gmd_model *model, struct gmd_kernel_mark *mark,
                            uint64_t start_ns, uint64_t end_ns)
{
    struct gmd_proc *proc = gmd_model_find(model, mark->key);
    if (!proc)
        return;

    gmd_record_window_attach(&mark->window, proc, start_ns, end_ns);
    for (size_t i = 0; i < proc->gpus.n && i < GMD_PROCESS_GPUS_MAX; i++)
        mark->had_older_work[i] =
            may_run_older_work(proc, proc->gpus.items[i], mark->gpu, start_ns);
}

bool gmd_kernel_mark_awaits_records(struct gmd_kernel_mark *mark, uint64_t now_ns)
{
    const struct gmd_proc *proc = mark->window.proc;

    mark->may_lack_end = false;
    if (!proc || !mark->was_on || gmd_proc_has_ended(proc) ||
        proc->state.kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_PAUSED)
        return false;
    for (size_t i = 0; i < proc->gpus.n; i++)
        mark->may_lack_end |= may_be_busy(proc->gpus.items[i], mark->gpu, now_ns) &&
                              proc->gpus.items[i]->recorded_to_ns <= mark->window.end_ns;
    return mark->may_lack_end;
}

void gmd_kernel_mark_free(struct gmd_kernel_mark *mark)
{
    if (!mark)
        return;
    gmd_record_window_deinit(&mark->window);
    free(mark);
}

static bool has_records(const struct gmd_proc *proc, const struct gmd_kernel_mark *mark)
{
    return mark->was_on || proc->status.n_kernel_starts != mark->n_starts;
}

/* The first record may come long after its work, and then clears the doubt. */
static bool may_lack_start(const struct gmd_proc *proc, const struct gmd_kernel_mark *mark)
{
    for (size_t i = 0; i < proc->gpus.n && i < GMD_PROCESS_GPUS_MAX; i++) {
        const struct gmd_process_gpu *proc_gpu = proc->gpus.items[i];
        if (mark->had_older_work[i] && (proc_gpu->recorded_start != mark->n_starts ||
                                        proc_gpu->recorded_from_ns > mark->window.start_ns))
            return true;
    }
    return false;
}

static const char *window_incomplete_reason(const struct gmd_proc *proc,
                                            const struct gmd_kernel_mark *mark)
{
    if (proc->state.kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_PAUSED)
        return "kernel records are paused for another profiler";
    if (gmd_proc_kernel_silence_reason(proc))
        return gmd_proc_kernel_silence_reason(proc);
    if (mark->was_silent || proc->status.n_kernel_losses != mark->n_losses)
        return "kernel records were paused or lost in the window";
    if (!has_records(proc, mark))
        return proc->status.kernels_incomplete_reason ? proc->status.kernels_incomplete_reason
                                                      : "kernel records did not come on";
    if (mark->lacked_cupti)
        return "CUPTI started only after the window had begun";
    if (mark->window.is_out_of_memory)
        return "the daemon ran out of memory in the window";
    if (may_lack_start(proc, mark))
        return "the GPU may still have been running work that was queued before records came on, "
               "which leaves no record; use --kernels on from the job's start";
    if (mark->may_lack_end)
        return "the GPU was busy, and no record has come from after the window, so its last ones "
               "may be missing; a longer --for makes them a smaller part";
    return NULL;
}

int gmd_model_answer_kernels_since(const struct gmd_model *model,
                                   const struct gmd_kernel_mark *mark, struct gmd_buffer *out,
                                   struct gmd_error *error)
{
    const struct gmd_proc *proc = gmd_model_find(model, mark->key);
    if (!proc)
        return GMD_FAIL(error, -ESRCH, "the process has ended and is forgotten");
    if (!proc->hello.traced)
        return GMD_FAIL(error, -ENODATA, "process %u is not traced", proc->identity.pid);

    struct gmd_kernel_request request = mark->request;
    request.is_sampled = cannot_start_cupti(proc) && !has_records(proc, mark);
    int r = request.is_sampled ? check_cupti(proc, error) : 0;
    if (r < 0)
        return r;

    size_t first_byte = out->size_bytes;
    struct gmd_writer writer = gmd_answer_begin(model, out);
    gmd_write_heading(&writer, proc,
                      request.is_sampled ? gmd_proc_kernels_incomplete_reason(proc)
                                         : window_incomplete_reason(proc, mark));
    return gmd_answer_end(&writer, first_byte, gmd_write_kernels(&writer, proc, &request), error);
}
