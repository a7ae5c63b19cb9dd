#include "model/allocators/torch/verdict.h"

#include <string.h>

#include "common/common.h"
#include "model/allocators/torch/figures.h"

#define EXPANDABLE_SETTING "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"

/* Who held what the process could have had. The last two are GMD_NO_FIGURE together. */
struct shares {
    int64_t tensor_bytes;
    int64_t unused_bytes; /* In PyTorch's segments, after it has given back all that it could. */
    int64_t outside_bytes;
    int64_t neighbour_bytes;
};

static int64_t others_bytes(const struct gmd_proc *proc, const struct gmd_oom *oom)
{
    bool lists_process = false;
    int64_t bytes = 0;

    for (size_t i = 0; i < oom->n_holders; i++) {
        const Gmd__OomHolder *holder = &oom->holders[i];
        if (holder->pid != 0 && holder->pid == proc->identity.pid)
            lists_process = true;
        else if (holder->bytes < 0)
            return GMD_NO_FIGURE;
        else
            bytes = GMD_MIN(bytes + gmd_plausible_bytes(holder->bytes), GMD_BYTES_MAX);
    }
    return lists_process ? bytes : GMD_NO_FIGURE;
}

/* What the driver held for the process when it refused, by NVML or else by the parts known. */
static int64_t own_bytes(const struct gmd_oom *oom)
{
    int64_t bytes = 0;

    if (oom->state.driver_bytes >= 0 || !oom->has_parts)
        return oom->state.driver_bytes;
    for (size_t i = 0; i < GMD_N_PARTS; i++)
        bytes += GMD_MAX(oom->parts.bytes[i], 0);
    return bytes;
}

static struct shares find_shares(const struct gmd_proc *proc, const struct gmd_oom *oom)
{
    const Gmd__TorchOom *report = oom->allocator_report;
    struct shares shares = {
        .tensor_bytes = (int64_t)report->held->tensor_bytes,
        .unused_bytes = (int64_t)(report->held->cache_bytes + report->held->fragment_bytes),
    };
    if (report->by_fraction)
        return shares;

    int64_t reserved_bytes = shares.tensor_bytes + shares.unused_bytes;
    int64_t rest_bytes = (int64_t)report->total_bytes - (int64_t)report->free_bytes;
    rest_bytes = GMD_MAX(rest_bytes - reserved_bytes, 0);

    /* The process's own figure comes second: it has the pages of a half-grown segment in it. */
    int64_t others = oom->state.by_limit ? GMD_NO_FIGURE : others_bytes(proc, oom);
    int64_t own = own_bytes(oom);
    if (others < 0 && own < 0) {
        shares.outside_bytes = shares.neighbour_bytes = GMD_NO_FIGURE;
        return shares;
    }
    /* What NVML gives to nobody is held by a process that it cannot show. */
    int64_t outside_bytes = own >= 0 ? GMD_MAX(own - reserved_bytes, 0) : rest_bytes;
    outside_bytes = GMD_MIN(outside_bytes, rest_bytes - GMD_MIN(GMD_MAX(others, 0), rest_bytes));
    shares.outside_bytes = outside_bytes;
    shares.neighbour_bytes = rest_bytes - outside_bytes;
    return shares;
}

/* The part of the memory outside PyTorch that no job can do without. */
static int64_t unavoidable_bytes(const struct gmd_oom *oom, const struct shares *shares)
{
    int64_t bytes = oom->has_parts ? GMD_MAX(oom->parts.bytes[GMD_PART_CONTEXT], 0) : 0;
    return GMD_MIN(bytes, GMD_MAX(shares->outside_bytes, 0));
}

/*
 * A GPU that is full of tensors also has a few free blocks, a context and small neighbours, any of
 * which might have covered the last request. So a cause must also be large enough to matter.
 */
static const char *find_verdict(const struct gmd_oom *oom, const struct shares *shares)
{
    const Gmd__TorchOom *report = oom->allocator_report;
    int64_t total_bytes = (int64_t)report->total_bytes;
    int64_t wanted_bytes = (int64_t)GMD_MIN(report->requested_bytes, (uint64_t)GMD_BYTES_MAX);
    int64_t fixed_bytes = unavoidable_bytes(oom, shares);
    int64_t unused_bytes = shares->unused_bytes;

    if (shares->tensor_bytes + wanted_bytes + fixed_bytes > total_bytes)
        return "tensors";
    if (unused_bytes >= wanted_bytes - (int64_t)report->free_bytes &&
        unused_bytes >= (shares->tensor_bytes + unused_bytes) / 10 &&
        unused_bytes >= total_bytes / 100)
        return "fragmentation";
    if (shares->outside_bytes < 0)
        return NULL;

    int64_t outside_bytes = shares->outside_bytes - fixed_bytes;
    int64_t most_bytes = GMD_MAX(GMD_MAX(outside_bytes, shares->neighbour_bytes), unused_bytes);
    if (most_bytes < total_bytes / 20)
        return "tensors";
    if (most_bytes == shares->neighbour_bytes)
        return "neighbour";
    return most_bytes == outside_bytes ? "outside" : "fragmentation";
}

void gmd_write_torch_verdict(struct gmd_writer *writer, const struct gmd_proc *proc,
                             const struct gmd_oom *oom)
{
    const Gmd__TorchOom *report = oom->allocator_report;

    struct shares shares = find_shares(proc, oom);
    const char *verdict = find_verdict(oom, &shares);
    /* Expandable segments do not open one pool's free blocks to another. */
    bool setting_helps = verdict && strcmp(verdict, "fragmentation") == 0 &&
                         !report->held->expandable &&
                         report->private_free_bytes <= shares.unused_bytes / 2;

    gmd_writer_text(writer, "verdict", verdict);
    gmd_writer_text(writer, "setting", setting_helps ? EXPANDABLE_SETTING : NULL);
    gmd_writer_uint(writer, "requested_bytes", report->requested_bytes);
    gmd_writer_uint(writer, "total_bytes", report->total_bytes);
    gmd_writer_uint(writer, "free_bytes", report->free_bytes);
    gmd_write_torch_figures(writer, report->held);
    gmd_writer_figure(writer, "private_free_bytes", report->private_free_bytes);
    gmd_writer_figure(writer, "outside_bytes", shares.outside_bytes);
    gmd_writer_figure(writer, "neighbour_bytes", shares.neighbour_bytes);
    gmd_writer_bool(writer, "by_fraction", report->by_fraction);
}
