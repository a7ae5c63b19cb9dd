#include "model/torch/torch.h"

#include <string.h>

#include "model/libraries.h"

static bool is_on(const struct gmd_proc *proc)
{
    return proc->torch.state == GMD__TORCH_STATE__TORCH_STATE_ON;
}

int gmd_torch_check_gpu(const struct gmd_proc *proc, const Gmd__TorchGpu *gpu,
                        struct gmd_error *error)
{
    if (!gpu || !gmd_id_is_defined(gpu->gpu, proc->gpus.n))
        return GMD_BAD_EVENT(error, "PyTorch's figures name a GPU that is not defined");
    if (gpu->tensor_bytes > gpu->peak_tensor_bytes || gpu->peak_tensor_bytes > GMD_BYTES_MAX ||
        gpu->cache_bytes > GMD_BYTES_MAX || gpu->fragment_bytes > GMD_BYTES_MAX)
        return GMD_BAD_EVENT(error, "a figure of PyTorch's is above its peak or beyond any GPU");
    return 0;
}

int gmd_apply_torch(struct gmd_proc *proc, const Gmd__Torch *report, struct gmd_error *error)
{
    struct gmd_proc_torch *torch = &proc->torch;

    for (size_t i = 0; i < report->n_gpus; i++) {
        int r = gmd_torch_check_gpu(proc, report->gpus[i], error);
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < report->n_gpus; i++) {
        Gmd__TorchGpu *kept = &gmd_proc_gpu(proc, report->gpus[i]->gpu)->torch;
        *kept = *report->gpus[i];
        GMD_DETACH(*kept);
    }
    /* A state of a later release is no state in which the figures can be trusted. */
    torch->state = report->state == GMD__TORCH_STATE__TORCH_STATE_ON
                       ? report->state
                       : GMD__TORCH_STATE__TORCH_STATE_LEFT_ALONE;
    torch->time_ns = report->time_ns;
    torch->lines_ns = report->lines_ns;

    int r = gmd_proc_set_label(&torch->reason, report->reason);
    if (r == 0)
        r = gmd_proc_set_label(&torch->version, report->version);
    return r < 0 ? r : gmd_proc_set_label(&torch->lines_reason, report->lines_reason);
}

int gmd_dump_torch(const struct gmd_dump *dump)
{
    const struct gmd_proc *proc = dump->proc;
    Gmd__TorchGpu *gpus[GMD_GPUS_MAX];
    Gmd__Torch torch = GMD__TORCH__INIT;

    if (proc->torch.state == GMD__TORCH_STATE__TORCH_STATE_UNKNOWN)
        return 0;
    torch.state = proc->torch.state;
    torch.reason = gmd_dump_text(proc->torch.reason);
    torch.version = gmd_dump_text(proc->torch.version);
    torch.time_ns = proc->torch.time_ns;
    torch.lines_ns = proc->torch.lines_ns;
    torch.lines_reason = gmd_dump_text(proc->torch.lines_reason);
    torch.gpus = gpus;
    for (size_t i = 0; i < proc->gpus.n; i++)
        if (proc->gpus.items[i]->torch.gpu)
            gpus[torch.n_gpus++] = &proc->gpus.items[i]->torch;

    Gmd__Report report = GMD__REPORT__INIT;
    report.body_case = GMD__REPORT__BODY_TORCH;
    report.torch = &torch;
    Gmd__Event event = GMD__EVENT__INIT;
    event.body_case = GMD__EVENT__BODY_REPORT;
    event.report = &report;
    return gmd_dump_emit(dump, &event);
}

static bool has_module(const struct gmd_proc *proc, const char *name)
{
    for (size_t i = 0; i < proc->modules.n; i++)
        if (proc->modules.items[i].path &&
            strcmp(gmd_path_tail(proc->modules.items[i].path), name) == 0)
            return true;
    return false;
}

/* Judged by its stacks. On the cudaMallocAsync backend there is no cache to look into. */
static bool could_be_on(const struct gmd_proc *proc)
{
    for (size_t i = 0; i < proc->gpus.n; i++) {
        const int64_t *bytes = proc->gpus.items[i]->sampled.bytes;
        if (bytes[GMD_PART_POOL_USED] > 0 || bytes[GMD_PART_POOL_CACHED] > 0)
            return false;
    }
    return has_module(proc, "libc10_cuda.so") && has_module(proc, "libtorch_python.so");
}

static void write_age(struct gmd_writer *writer, const char *key, uint64_t time_ns, uint64_t now_ns)
{
    if (time_ns)
        gmd_writer_seconds(writer, key, gmd_elapsed_ns(time_ns, now_ns));
    else
        gmd_writer_null(writer, key);
}

const char *gmd_torch_state_name(const struct gmd_proc *proc)
{
    if (proc->torch.state == GMD__TORCH_STATE__TORCH_STATE_UNKNOWN)
        return could_be_on(proc) ? "off" : NULL;
    return is_on(proc) ? "on" : "left_alone";
}

void gmd_write_torch(const struct gmd_question *question, const struct gmd_proc *proc)
{
    const char *state = gmd_torch_state_name(proc);
    const struct gmd_proc_torch *torch = &proc->torch;
    struct gmd_writer *writer = question->writer;
    uint64_t now_ns = gmd_question_now_ns(question, proc);

    if (!state) {
        gmd_writer_null(writer, "torch");
        return;
    }
    /* The last figures of a job that exits are read as its interpreter begins to shut down. */
    if (proc->state.goodbye_ns)
        now_ns = torch->time_ns;
    gmd_writer_open(writer, "torch", '{');
    gmd_writer_text(writer, "state", state);
    gmd_writer_text(writer, "reason", torch->reason);
    gmd_writer_text(writer, "version", torch->version);
    write_age(writer, "age_seconds", is_on(proc) ? torch->time_ns : 0, now_ns);
    write_age(writer, "lines_age_seconds", is_on(proc) ? torch->lines_ns : 0, now_ns);
    gmd_writer_text(writer, "lines_reason", torch->lines_reason);
    gmd_writer_close(writer, '}');
}

void gmd_write_torch_figures(struct gmd_writer *writer, const Gmd__TorchGpu *figures)
{
    gmd_writer_uint(writer, "tensor_bytes", figures->tensor_bytes);
    gmd_writer_uint(writer, "cache_bytes", figures->cache_bytes);
    gmd_writer_uint(writer, "fragment_bytes", figures->fragment_bytes);
    gmd_writer_uint(writer, "reserved_bytes",
                    figures->tensor_bytes + figures->cache_bytes + figures->fragment_bytes);
    gmd_writer_uint(writer, "peak_tensor_bytes", figures->peak_tensor_bytes);
    gmd_writer_figure(writer, "largest_free_bytes", figures->largest_free_bytes);
    gmd_writer_bool(writer, "expandable_segments", figures->expandable);
}

void gmd_write_torch_gpu(struct gmd_writer *writer, const struct gmd_proc *proc,
                         const struct gmd_holding *holding)
{
    if (!is_on(proc) || !holding->torch.gpu) {
        gmd_writer_null(writer, "torch");
        return;
    }

    Gmd__TorchGpu figures = holding->torch;
    if (gmd_proc_is_suspended(proc)) {
        figures.tensor_bytes = figures.cache_bytes = figures.fragment_bytes = 0;
        figures.largest_free_bytes = 0;
    }
    gmd_writer_open(writer, "torch", '{');
    gmd_write_torch_figures(writer, &figures);
    gmd_writer_close(writer, '}');
}

int gmd_torch_check_question(const struct gmd_question *question)
{
    const struct gmd_proc *proc = question->proc;
    const struct gmd_proc_torch *torch = &proc->torch;
    bool wants_lines = question->query->space == GMD__SPACE__SPACE_TENSOR;

    if (!gmd_space_is_sampled(question->query->space) ||
        (wants_lines ? torch->lines_ns : torch->time_ns) != 0)
        return 0;
    if (torch->state == GMD__TORCH_STATE__TORCH_STATE_UNKNOWN)
        return GMD_FAIL(question->error, -ENODATA,
                        "nothing is known of process %u's tensors; start a PyTorch job with "
                        "`gpumemctl run --torch`, or with GPUMEM_TORCH=on",
                        proc->pid);
    const char *reason = is_on(proc) ? torch->lines_reason : torch->reason;
    return GMD_FAIL(question->error, -ENODATA, "nothing is known of process %u's tensors: %s",
                    proc->pid, reason ? reason : "they have not been read yet");
}

const char *gmd_proc_space_incomplete_reason(const struct gmd_proc *proc, Gmd__Space space)
{
    const char *reason = gmd_proc_incomplete_reason(proc);

    if (reason || !gmd_space_is_sampled(space))
        return reason;
    if (!is_on(proc))
        return proc->torch.reason ? proc->torch.reason : "PyTorch's allocator is not being read";
    return space == GMD__SPACE__SPACE_TENSOR ? proc->torch.lines_reason : NULL;
}
