#include "record.h"

#include "cupti_sim.h"

#define DURATION_NS 2000
#define DRIVER_LOCAL_BYTES 576U /* For each thread of every kernel, beside its stack. */

#define COMMON_FIELDS(work, end_ns)                                                                \
    .kind = (work)->kind, .start = (end_ns)-duration_ns(work), .end = (end_ns),                    \
    .deviceId = (work)->device, .contextId = (work)->context_id, .streamId = (work)->stream_id,    \
    .correlationId = (work)->correlation_id, .graphId = (work)->graph_id

static uint64_t duration_ns(const struct sim_work *work)
{
    return work->duration_ns ? work->duration_ns : DURATION_NS;
}

void sim_record_fill(union sim_record *record, const struct sim_work *work, uint64_t end_ns)
{
    if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
        record->copy =
            (CUpti_ActivityMemcpy5){COMMON_FIELDS(work, end_ns),
                                    .copyKind = (uint8_t)work->direction, .bytes = work->bytes};
    } else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
        record->set = (CUpti_ActivityMemset4){COMMON_FIELDS(work, end_ns), .bytes = work->bytes};
    } else {
        record->kernel = (CUpti_ActivityKernel9){
            COMMON_FIELDS(work, end_ns),
            .name = work->name,
            .gridX = (int32_t)work->grid[0],
            .gridY = (int32_t)work->grid[1],
            .gridZ = (int32_t)work->grid[2],
            .blockX = (int32_t)work->block[0],
            .blockY = (int32_t)work->block[1],
            .blockZ = (int32_t)work->block[2],
            .localMemoryTotal_v2 = (uint64_t)(work->local_bytes_per_thread + DRIVER_LOCAL_BYTES) *
                                   SIM_N_SMS * SIM_THREADS_PER_SM};
    }
}

size_t sim_records_finish(union sim_record *records, size_t n_records)
{
    for (size_t i = 0; i + 1 < n_records; i += 2) {
        union sim_record first = records[i];
        records[i] = records[i + 1];
        records[i + 1] = first;
    }
    if (sim_fault("cupti-zero-times")) {
        for (size_t i = 0; i < n_records; i++) {
            if (records[i].any.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
                records[i].kernel.start = records[i].kernel.end = 0;
        }
    }
    return sim_fault("cupti-drop") ? n_records / 2 : n_records;
}

CUptiResult sim_records_next(uint8_t *buffer, size_t valid_bytes, CUpti_Activity **record)
{
    if (!buffer || !record)
        return sim_cupti_fail(CUPTI_ERROR_INVALID_PARAMETER);
    size_t offset = *record ? (size_t)((uint8_t *)*record - buffer) + sizeof(union sim_record) : 0;
    if (offset + sizeof(union sim_record) > valid_bytes)
        return sim_cupti_fail(CUPTI_ERROR_MAX_LIMIT_REACHED);
    *record = (CUpti_Activity *)(buffer + offset);
    return CUPTI_SUCCESS;
}
