/* The injector's samples of what the driver holds for its process. */
#include "model/ingest/ingest.h"
#include "model/state/breakdown.h"
#include "model/state/footprint.h"
#include "model/state/quota.h"

int gmd_parts_from_sample(struct gmd_parts *out, const Gmd__GpuSample *sample,
                          struct gmd_error *error)
{
    struct gmd_parts parts = {{
        [GMD_PART_ALLOCATIONS] = (int64_t)sample->allocations_bytes,
        [GMD_PART_ARRAYS] = (int64_t)sample->arrays_bytes,
        [GMD_PART_VMM] = (int64_t)sample->vmm_bytes,
        [GMD_PART_POOL_USED] = (int64_t)sample->pool_used_bytes,
        [GMD_PART_ROUNDING] = (int64_t)sample->rounding_bytes,
        [GMD_PART_POOL_CACHED] = sample->pool_cached_bytes,
        [GMD_PART_GRAPH] = sample->graph_bytes,
        [GMD_PART_LOCAL_MEMORY] = sample->local_memory_bytes,
        [GMD_PART_MODULES] = sample->modules_bytes,
        [GMD_PART_CONTEXT] = sample->context_bytes,
    }};

    for (size_t i = 0; i < GMD_N_PARTS; i++)
        if (parts.bytes[i] > GMD_BYTES_MAX ||
            parts.bytes[i] < (i < GMD_PART_POOL_CACHED ? 0 : GMD_NO_FIGURE))
            return GMD_BAD_EVENT(error, "a sample has a figure that is negative or beyond any GPU");
    *out = parts;
    return 0;
}

int gmd_apply_contexts(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu,
                       Gmd__Context *const *contexts, size_t n_contexts, struct gmd_error *error)
{
    if (n_contexts > GMD_CONTEXTS_MAX)
        return GMD_BAD_EVENT(error, "a sample has over %u contexts on one GPU", GMD_CONTEXTS_MAX);
    for (size_t i = 0; i < n_contexts; i++)
        if (contexts[i]->stack > proc->defined.stacks.n)
            return GMD_BAD_EVENT(error, "a context names stack %u, which is not defined",
                                 contexts[i]->stack);
    int r = gmd_proc_reserve(proc, &proc_gpu->contexts, &proc_gpu->contexts_capacity, n_contexts,
                             sizeof(*proc_gpu->contexts));
    if (r < 0)
        return r;

    for (size_t i = 0; i < n_contexts; i++) {
        proc_gpu->contexts[i] = *contexts[i];
        GMD_DETACH(proc_gpu->contexts[i]);
    }
    proc_gpu->n_contexts = n_contexts;
    proc_gpu->state.used |= n_contexts > 0;
    return 0;
}

static int sample_gpu(struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu,
                      const Gmd__Sample *sample, const Gmd__GpuSample *gpu, struct gmd_error *error)
{
    if (gpu->gpu)
        proc_gpu->state.footprint_lacks_part = gpu->footprint_lacks_part;
    /* The teardown at exit would wipe out the last breakdown that says anything. */
    if (proc->state.goodbye_ns && gpu->n_contexts == 0)
        return 0;

    struct gmd_parts parts;
    int r = gmd_parts_from_sample(&parts, gpu, error);
    if (r == 0)
        r = gmd_apply_contexts(proc, proc_gpu, gpu->contexts, gpu->n_contexts, error);
    if (r < 0)
        return r;

    proc_gpu->sampled = parts;
    gmd_footprint_note_sample(proc_gpu, proc_gpu->state.sample_ns);
    proc_gpu->state.room_bytes = gpu->room_bytes;
    proc_gpu->state.sample_ns = sample->time_ns;
    proc_gpu->state.steady_since_ns = sample->steady_since_ns;
    gmd_process_gpu_pair(proc, proc_gpu);
    return 0;
}

int gmd_apply_sample(struct gmd_proc *proc, const Gmd__Sample *sample, struct gmd_error *error)
{
    static const Gmd__GpuSample nothing = GMD__GPU_SAMPLE__INIT;
    const Gmd__GpuSample *by_id[GMD_GPUS_MAX + 1] = {0};

    for (size_t i = 0; i < sample->n_gpus; i++) {
        uint32_t id = sample->gpus[i]->gpu;
        if (!gmd_id_is_defined(id, proc->defined.gpus.n) || by_id[id])
            return GMD_BAD_EVENT(error, "a sample names GPU %u twice, or before it is defined", id);
        by_id[id] = sample->gpus[i];
    }

    /* It only answers a Sync. The last sample stands for what will come back. */
    if (gmd_proc_is_suspended(proc))
        return 0;

    int r = 0;
    for (uint32_t id = 1; r == 0 && id <= proc->defined.gpus.n; id++)
        r = sample_gpu(proc, gmd_proc_gpu(proc, id), sample, by_id[id] ? by_id[id] : &nothing,
                       error);
    return r;
}
