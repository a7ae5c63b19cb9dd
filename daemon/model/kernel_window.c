/* kernels, for the time since a mark. The contracts are in model.h. */
#include <stdlib.h>

#include "common/text.h"
#include "daemon/model/answer.h"
#include "daemon/model/answer_kernels.h"

struct gmd_kernel_mark {
    uint32_t key;
    char gpu[GMD_UUID_BYTES];
    struct gmd_kernel_request request; /* Points into the mark. */
    bool was_on;
    bool was_silent;
    bool lacked_cupti;
    uint64_t n_losses;
    uint64_t n_starts;
    struct gmd_work_mark works[];
};

bool gmd_model_lacks_cupti(const struct gmd_model *model, uint32_t key)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && gmd_proc_lacks_cupti(proc);
}

bool gmd_model_awaits_cupti(const struct gmd_model *model, uint32_t key)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc && gmd_proc_lacks_cupti(proc) && !proc->cupti_problem;
}

static bool cannot_start_cupti(const struct gmd_proc *proc)
{
    return proc->cupti_problem && !proc->state.has_cupti;
}

static int check_cupti(const struct gmd_proc *proc, struct gmd_error *error)
{
    if (cannot_start_cupti(proc) && !proc->state.counts_launches)
        return GMD_FAIL(error, -ENODATA,
                        "cannot watch the process's kernels: CUPTI cannot start: %s",
                        proc->cupti_problem);
    return 0;
}

int gmd_model_check_window(const struct gmd_model *model, uint32_t key, struct gmd_error *error)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    return proc ? check_cupti(proc, error) : 0;
}

int gmd_model_mark_kernels(const struct gmd_model *model, uint32_t key,
                           struct gmd_kernel_mark **out)
{
    const struct gmd_proc *proc = gmd_model_find(model, key);
    if (!proc)
        return -ESRCH;
    struct gmd_kernel_mark *mark =
        calloc(1, sizeof(*mark) + proc->works.n * sizeof(mark->works[0]));
    if (!mark)
        return -ENOMEM;

    mark->key = key;
    mark->was_on = proc->state.kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_ON;
    mark->was_silent = proc->state.disconnected ||
                       proc->state.kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_PAUSED;
    mark->n_losses = proc->n_kernel_losses;
    mark->n_starts = proc->n_kernel_starts;
    mark->lacked_cupti = gmd_proc_lacks_cupti(proc);
    mark->request = (struct gmd_kernel_request){.gpu = mark->gpu,
                                                .counters = gmd_counters_mark(proc),
                                                .marks = mark->works,
                                                .n_marks = proc->works.n};
    for (size_t i = 0; i < proc->works.n; i++) {
        const struct gmd_proc_work *work = &proc->works.items[i];
        mark->works[i] = (struct gmd_work_mark){work->totals, work->launches.count};
    }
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

void gmd_kernel_mark_free(struct gmd_kernel_mark *mark)
{
    free(mark);
}

static bool has_records(const struct gmd_proc *proc, const struct gmd_kernel_mark *mark)
{
    return mark->was_on || proc->n_kernel_starts != mark->n_starts;
}

static const char *window_incomplete_reason(const struct gmd_proc *proc,
                                            const struct gmd_kernel_mark *mark)
{
    if (proc->state.kernel_state == GMD__KERNEL_STATE__KERNEL_STATE_PAUSED)
        return "kernel records are paused for another profiler";
    if (gmd_proc_kernel_silence_reason(proc))
        return gmd_proc_kernel_silence_reason(proc);
    if (mark->was_silent || proc->n_kernel_losses != mark->n_losses)
        return "kernel records were paused or lost in the window";
    if (!has_records(proc, mark))
        return proc->kernels_incomplete_reason ? proc->kernels_incomplete_reason
                                               : "kernel records did not come on";
    return mark->lacked_cupti ? "CUPTI started only after the window had begun" : NULL;
}

int gmd_model_answer_kernels_since(const struct gmd_model *model,
                                   const struct gmd_kernel_mark *mark, struct gmd_buffer *out,
                                   struct gmd_error *error)
{
    const struct gmd_proc *proc = gmd_model_find(model, mark->key);
    if (!proc)
        return GMD_FAIL(error, -ESRCH, "the process has ended and is forgotten");
    if (!proc->traced)
        return GMD_FAIL(error, -ENODATA, "process %u is not traced", proc->pid);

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
