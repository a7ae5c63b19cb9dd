/* Takes NVML's readings, and their checkpoints, into the GPUs of a source. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/common.h"
#include "common/text.h"
#include "model/ingest/ingest.h"

static void forget_figures(struct gmd_node_gpu *gpu)
{
    gpu->total_bytes = gpu->used_bytes = gpu->free_bytes = GMD_NO_FIGURE;
    gpu->utilization_percent = GMD_NO_FIGURE;
    gpu->holders_known = false;
    gpu->n_holders = 0;
}

static int find_or_add_gpu(struct gmd_source *source, const char *uuid, struct gmd_node_gpu **out,
                           struct gmd_error *error)
{
    struct gmd_node_gpu *gpu = gmd_source_find_gpu(source, uuid);

    if (!gpu) {
        if (!gmd_uuid_is_valid(uuid))
            return GMD_BAD_EVENT(error, "NVML's reading has a GPU with no usable UUID");
        if (source->n_gpus == GMD_GPUS_MAX)
            return GMD_BAD_EVENT(error, "NVML's readings name over %u GPUs", GMD_GPUS_MAX);
        if (gmd_array_reserve(&source->gpus, &source->gpus_capacity, source->n_gpus + 1,
                              sizeof(struct gmd_node_gpu *)) < 0)
            return -ENOMEM;
        gpu = calloc(1, sizeof(*gpu));
        if (!gpu)
            return -ENOMEM;
        gmd_text_copy(gpu->uuid, sizeof(gpu->uuid), uuid);
        gpu->peak.bytes = GMD_NO_FIGURE;
        forget_figures(gpu);
        source->gpus[source->n_gpus++] = gpu;
    }
    *out = gpu;
    return 0;
}

static void raise_peak(struct gmd_peak *peak, int64_t bytes, uint64_t time_ns)
{
    if (bytes > peak->bytes || (bytes == peak->bytes && time_ns < peak->time_ns))
        *peak = (struct gmd_peak){.bytes = bytes, .time_ns = time_ns};
}

static int read_holders(struct gmd_node_gpu *gpu, const Gmd__GpuReading *reading)
{
    struct gmd_listing *holders =
        reallocarray(gpu->holders, reading->n_holders + 1, sizeof(*holders));
    if (!holders)
        return -ENOMEM;

    for (size_t i = 0; i < reading->n_holders; i++) {
        const Gmd__Holder *holder = reading->holders[i];
        holders[i] = (struct gmd_listing){.process = holder->process,
                                          .pid = holder->pid,
                                          .bytes = gmd_plausible_bytes(holder->bytes),
                                          .is_mps_client = holder->is_mps_client,
                                          .has_uid = holder->has_uid,
                                          .traced = holder->traced,
                                          .uid = holder->uid};
        gmd_text_copy(holders[i].command, sizeof(holders[i].command), holder->command);
    }
    gpu->holders = holders;
    gpu->n_holders = reading->n_holders;
    gpu->holders_known = true;
    return 0;
}

static void set_mig(struct gmd_node_gpu *gpu, const Gmd__Mig *mig)
{
    if (!mig)
        return;
    gmd_text_copy(gpu->mig.parent_uuid, sizeof(gpu->mig.parent_uuid), mig->parent_uuid);
    gpu->mig.index = mig->index;
    gpu->mig.gpu_instance = mig->gpu_instance;
    gpu->mig.compute_instance = mig->compute_instance;
}

/* A whole GPU that a reading leaves out is not gone: it may be lost, with its memory in use. */
static void follow_splits(struct gmd_source *source, const Gmd__Reading *reading)
{
    for (size_t i = 0; i < source->n_gpus; i++) {
        struct gmd_node_gpu *gpu = source->gpus[i];
        bool is_listed = false;
        bool is_split = false;
        for (size_t j = 0; j < reading->n_gpus; j++) {
            const Gmd__GpuReading *read = reading->gpus[j];
            is_listed |= strcmp(read->uuid, gpu->uuid) == 0;
            is_split |= read->mig && strcmp(read->mig->parent_uuid, gpu->uuid) == 0;
        }
        gpu->is_gone = !is_listed && (is_split || gpu->mig.parent_uuid[0]);

        gpu->mig.shares_memory = false;
        for (size_t j = 0; j < i; j++)
            gpu->mig.shares_memory |= gmd_gpus_share_memory(gpu, source->gpus[j]);
    }
}

static int read_gpu(struct gmd_source *source, const Gmd__GpuReading *reading,
                    struct gmd_error *error)
{
    struct gmd_node_gpu *gpu;
    int r = find_or_add_gpu(source, reading->uuid, &gpu, error);
    if (r < 0)
        return r;

    if (reading->n_holders > GMD_HOLDERS_MAX)
        return GMD_BAD_EVENT(error, "NVML lists over %u processes on one GPU", GMD_HOLDERS_MAX);

    gmd_text_copy(gpu->name, sizeof(gpu->name), reading->name);
    gpu->index = reading->index;
    set_mig(gpu, reading->mig);
    gpu->total_bytes = gmd_plausible_bytes(reading->total_bytes);
    gpu->used_bytes = gmd_plausible_bytes(reading->used_bytes);
    gpu->free_bytes = gmd_plausible_bytes(reading->free_bytes);
    if (reading->utilization_percent >= 0 && reading->utilization_percent <= 100)
        gpu->utilization_percent = reading->utilization_percent;
    raise_peak(&gpu->peak, gpu->used_bytes, source->reading_finished_ns);
    if (gpu->used_bytes >= 0)
        gmd_recent_note(&gpu->recent_used, source->reading_finished_ns, (uint64_t)gpu->used_bytes);
    return reading->holders_known ? read_holders(gpu, reading) : 0;
}

static int read_errors(struct gmd_source *source, const Gmd__Reading *reading)
{
    size_t n_errors = GMD_MIN(reading->n_gpu_errors, GMD_GPUS_MAX);

    free(source->gpu_errors);
    source->gpu_errors = n_errors ? calloc(n_errors, sizeof(*source->gpu_errors)) : NULL;
    source->n_gpu_errors = source->gpu_errors ? n_errors : 0;
    for (size_t i = 0; i < source->n_gpu_errors; i++) {
        const Gmd__GpuError *read = reading->gpu_errors[i];
        struct gmd_gpu_error *kept = &source->gpu_errors[i];
        kept->index = read->index;
        kept->is_failure = read->is_failure;
        gmd_text_copy(kept->uuid, sizeof(kept->uuid), read->uuid);
        gmd_text_copy(kept->message, sizeof(kept->message), read->message);
    }
    return source->n_gpu_errors == n_errors ? 0 : -ENOMEM;
}

int gmd_source_read(struct gmd_source *source, const Gmd__Reading *reading, struct gmd_error *error)
{
    int r = read_errors(source, reading);

    gmd_text_copy(source->nvml_error, sizeof(source->nvml_error), reading->error);
    source->reading_started_ns = reading->started_ns;
    source->reading_finished_ns = GMD_MAX(reading->started_ns, reading->finished_ns);
    for (size_t i = 0; i < source->n_gpus; i++)
        forget_figures(source->gpus[i]);
    for (size_t i = 0; r == 0 && !*reading->error && i < reading->n_gpus; i++)
        r = read_gpu(source, reading->gpus[i], error);
    if (r == 0 && !*reading->error)
        follow_splits(source, reading);

    int64_t used_bytes = source->n_gpus ? 0 : GMD_NO_FIGURE;
    for (size_t i = 0; i < source->n_gpus; i++) {
        struct gmd_node_gpu *gpu = source->gpus[i];
        if (!gpu->is_gone && !gpu->mig.shares_memory)
            used_bytes = gmd_add_figures(used_bytes, gpu->used_bytes);
        if (gpu->utilization_percent != 0)
            gpu->idle_since_ns = 0;
        else if (gpu->idle_since_ns == 0)
            gpu->idle_since_ns = source->reading_finished_ns;
    }
    raise_peak(&source->peak, used_bytes, source->reading_finished_ns);
    return r;
}

int gmd_source_restore(struct gmd_source *source, const Gmd__NodeCheckpoint *checkpoint,
                       struct gmd_error *error)
{
    raise_peak(&source->peak, checkpoint->peak_used_bytes, checkpoint->peak_ns);
    for (size_t i = 0; i < checkpoint->n_devices; i++) {
        const Gmd__DeviceCheckpoint *saved = checkpoint->devices[i];
        struct gmd_node_gpu *gpu;
        int r = find_or_add_gpu(source, saved->uuid, &gpu, error);
        if (r < 0)
            return r;

        gmd_text_copy(gpu->name, sizeof(gpu->name), saved->name);
        gpu->index = saved->index;
        gpu->is_gone = saved->is_gone;
        set_mig(gpu, saved->mig);
        gpu->idle_since_ns = saved->idle_since_ns;
        raise_peak(&gpu->peak, gmd_plausible_bytes(saved->peak_used_bytes), saved->peak_ns);
    }
    return 0;
}
