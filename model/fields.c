/* The members that several answers share. */
#include <stdio.h>
#include <string.h>

#include "model/answer.h"

void gmd_write_time(struct gmd_writer *writer, const char *key, const struct gmd_source *source,
                    uint64_t time_ns)
{
    if (time_ns)
        gmd_writer_seconds(writer, key, gmd_source_unix_ns(source, time_ns));
    else
        gmd_writer_null(writer, key);
}

void gmd_write_clock(struct gmd_writer *writer, const struct gmd_source *source)
{
    gmd_writer_text(writer, "clock", source->is_foreign ? "elapsed" : "unix");
}

void gmd_write_heading(struct gmd_writer *writer, const struct gmd_proc *proc, const char *reason)
{
    gmd_writer_known(writer, "pid", proc->pid != 0, proc->pid);
    gmd_writer_uint(writer, "key", proc->key);
    gmd_write_clock(writer, proc->source);
    gmd_writer_bool(writer, "complete", !reason);
    gmd_writer_text(writer, "incomplete_reason", reason);
}

void gmd_write_identity(struct gmd_writer *writer, const struct gmd_proc *proc)
{
    char job[GMD_JOB_BYTES];

    gmd_proc_job(proc, job);
    gmd_writer_known(writer, "pid", proc->pid != 0, proc->pid);
    gmd_writer_uint(writer, "key", proc->key);
    gmd_writer_known(writer, "uid", proc->has_uid, proc->uid);
    gmd_writer_text(writer, "command", proc->command);
    gmd_writer_text(writer, "host", *proc->source->host ? proc->source->host : NULL);
    gmd_writer_text(writer, "job", job);
    gmd_writer_known(writer, "rank", proc->has_rank, proc->rank);
}

void gmd_write_mig(struct gmd_writer *writer, const struct gmd_node_gpu *gpu)
{
    char uuid[GMD_UUID_BYTES + 4];

    if (!gpu || !gpu->mig.parent_uuid[0]) {
        gmd_writer_null(writer, "mig");
        return;
    }
    snprintf(uuid, sizeof(uuid), "MIG%s", gpu->uuid + strcspn(gpu->uuid, "-"));
    gmd_writer_open(writer, "mig", '{');
    gmd_writer_text(writer, "uuid", uuid);
    gmd_writer_text(writer, "parent_uuid", gpu->mig.parent_uuid);
    gmd_writer_uint(writer, "index", gpu->mig.index);
    gmd_writer_uint(writer, "gpu_instance", gpu->mig.gpu_instance);
    gmd_writer_uint(writer, "compute_instance", gpu->mig.compute_instance);
    gmd_writer_close(writer, '}');
}

void gmd_write_gpu_names(struct gmd_writer *writer, const struct gmd_holding *holding)
{
    gmd_writer_text(writer, "uuid", holding && *holding->uuid ? holding->uuid : NULL);
    gmd_writer_figure(writer, "index", holding && holding->gpu ? holding->gpu->index : GMD_UNKNOWN);
    gmd_write_mig(writer, holding ? holding->gpu : NULL);
}

void gmd_write_kernel_state(struct gmd_writer *writer, const struct gmd_proc *proc)
{
    static const char *const names[] = {
        [GMD__KERNEL_STATE__KERNEL_STATE_OFF] = "off",
        [GMD__KERNEL_STATE__KERNEL_STATE_ON] = "on",
        [GMD__KERNEL_STATE__KERNEL_STATE_PAUSED] = "paused",
    };
    const Gmd__ProcessState *state = &proc->state;
    bool is_sampled =
        state->counts_launches && state->kernel_state != GMD__KERNEL_STATE__KERNEL_STATE_ON;
    const char *name = is_sampled ? "sampled" : names[state->kernel_state];

    gmd_writer_text(writer, "kernel_state", state->has_status ? name : NULL);
    gmd_writer_text(writer, "cupti_problem", proc->cupti_problem);
}

void gmd_write_graph(struct gmd_writer *writer, bool is_graph, int64_t graph_kernels)
{
    gmd_writer_bool(writer, "is_graph", is_graph);
    gmd_writer_figure(writer, "graph_kernels", graph_kernels);
}

void gmd_write_space(struct gmd_writer *writer, Gmd__Space space)
{
    static const char *const names[] = {
        [GMD__SPACE__SPACE_DEVICE] = "device",     [GMD__SPACE__SPACE_MANAGED] = "managed",
        [GMD__SPACE__SPACE_IMPORTED] = "imported", [GMD__SPACE__SPACE_PINNED] = "pinned",
        [GMD__SPACE__SPACE_HOST] = "host",         [GMD__SPACE__SPACE_TENSOR] = "tensor",
        [GMD__SPACE__SPACE_TORCH] = "torch",
    };
    gmd_writer_text(writer, "space", names[space]);
}

void gmd_write_shape(struct gmd_writer *writer, const char *key, uint32_t x, uint32_t y, uint32_t z)
{
    gmd_writer_open(writer, key, '[');
    gmd_writer_uint(writer, NULL, x);
    gmd_writer_uint(writer, NULL, y);
    gmd_writer_uint(writer, NULL, z);
    gmd_writer_close(writer, ']');
}

static uint64_t order_of(const struct gmd_holding *holding)
{
    return holding->gpu ? holding->gpu->index : (uint64_t)UINT32_MAX + 1 + holding->ordinal;
}

size_t gmd_proc_used_holdings(const struct gmd_proc *proc,
                              const struct gmd_holding *out[static GMD_HOLDINGS_MAX])
{
    size_t n = 0;

    for (size_t i = 0; i < proc->holdings.n; i++) {
        const struct gmd_holding *holding = proc->holdings.items[i];
        if (!gmd_holding_is_used(holding))
            continue;

        size_t at = n++;
        for (; at > 0 && order_of(out[at - 1]) > order_of(holding); at--)
            out[at] = out[at - 1];
        out[at] = holding;
    }
    return n;
}
