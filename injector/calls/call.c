#include "injector/calls/call.h"

#include <string.h>

#include "injector/allocators/allocators.h"
#include "injector/base/gpus.h"
#include "injector/calls/seen.h"
#include "injector/queries/caches.h"
#include "injector/queries/oom.h"
#include "injector/queries/queries.h"
#include "injector/stacks/stacks.h"

void *gmd_call_first_pointer(const struct gmd_call *call)
{
    void *pointer;
    memcpy(&pointer, call->params, sizeof(pointer));
    return pointer;
}

void gmd_call_measure_first_use(struct gmd_call *call, uint64_t key, CUcontext context,
                                bool is_code)
{
    if (gmd_seen_find(key))
        return;
    call->first_use = key;
    gmd_load_begin(&call->load, context, is_code);
}

void gmd_call_allocate(const struct gmd_call *call, enum gmd_ledger_table table, Gmd__Kind kind,
                       uint64_t key, uint64_t bytes)
{
    if (!gmd_call_asked_for_memory(call) || bytes == 0)
        return;

    bool is_on_gpu = call->handler->flags & GMD_LOCAL;
    struct gmd_owner owner = is_on_gpu ? call->owner : gmd_current_owner();
    uint32_t stack = gmd_stacks_capture();
    if (table == GMD_TABLE_DEVICE)
        gmd_allocators_on_request(call->result != CUDA_SUCCESS);
    if (call->result != CUDA_SUCCESS) {
        gmd_sample_refresh_caches(owner.gpu);
        gmd_oom_report(owner.gpu, kind, stack, bytes, call->cause);
        return;
    }

    gmd_ledger_lock();
    if (is_on_gpu && (gmd_caches_have_pools() || gmd_caches_have_graphs()) &&
        !(kind == GMD__KIND__KIND_ALLOCATION && gmd_allocations_have_block(key, bytes))) {
        gmd_ledger_unlock();
        gmd_sample_refresh_caches(owner.gpu);
        gmd_ledger_lock();
    }
    gmd_allocations_add(table, key,
                        &(struct gmd_allocation){.bytes = bytes,
                                                 .site = gmd_ledger_site(owner.gpu, kind, stack),
                                                 .context = owner.context});
    gmd_ledger_unlock();
}

struct gmd_site gmd_call_locate(const CUmemLocation *location, Gmd__Kind kind_on_device)
{
    int device = gmd_location_device(*location);
    if (device == GMD_NO_DEVICE)
        return (struct gmd_site){0, GMD__KIND__KIND_PINNED};
    return (struct gmd_site){gmd_gpus_id(device), kind_on_device};
}
