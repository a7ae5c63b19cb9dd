/* Joins an allocator's own account of a failure to the driver's. */
#include <errno.h>
#include <stdlib.h>

#include "model/allocators/allocators.h"
#include "model/state/quota.h"

/* Between the driver's refusal and the allocator's giving up. */
#define SAME_FAILURE_NS (10 * GMD_SECOND)

struct gmd_oom *gmd_allocator_find_oom(const struct gmd_proc *proc, uint32_t gpu, uint64_t time_ns)
{
    struct gmd_oom *latest = NULL;

    for (size_t i = 0; i < proc->ooms.n; i++) {
        struct gmd_oom *oom = proc->ooms.reports[i];
        if (oom->proc_gpu == gmd_proc_gpu(proc, gpu) &&
            (!latest || oom->state.last_ns >= latest->state.last_ns))
            latest = oom;
    }
    return latest && gmd_elapsed_ns(latest->state.last_ns, time_ns) <= SAME_FAILURE_NS ? latest
                                                                                       : NULL;
}

void *gmd_allocator_keep_oom(struct gmd_proc *proc, struct gmd_oom *oom,
                             const struct gmd_allocator_ops *allocator, size_t size_bytes)
{
    if (oom->allocator == allocator)
        return oom->allocator_report;

    void *report = calloc(1, size_bytes);
    if (!report)
        return NULL;
    /* One charge does for all, or allocators that take turns would run it up. */
    if (!oom->allocator) {
        gmd_proc_force_charge(proc, size_bytes);
        oom->charged_bytes += size_bytes;
    }
    free(oom->allocator_report);
    oom->allocator = allocator;
    oom->allocator_report = report;
    return report;
}

static bool holds_tensors(const struct gmd_proc_site *site, const struct gmd_oom *oom)
{
    return site->space == &oom->proc_gpu->spaces[GMD__SPACE__SPACE_TENSOR] &&
           site->tally.live.count > 0;
}

static int add_tensors(struct gmd_proc *proc, struct gmd_oom *oom)
{
    const struct gmd_proc_site *sites = proc->defined.sites.items;
    size_t n_added = 0;

    for (size_t i = 0; i < proc->defined.sites.n; i++)
        n_added += holds_tensors(&sites[i], oom);
    int r = gmd_proc_charge(proc, n_added * sizeof(*oom->held));
    if (r < 0)
        return r;
    oom->charged_bytes += n_added * sizeof(*oom->held);
    struct gmd_site_amount *held = realloc(oom->held, (oom->n_held + n_added + 1) * sizeof(*held));
    if (!held)
        return -ENOMEM;

    oom->held = held;
    for (size_t i = 0; i < proc->defined.sites.n; i++)
        if (holds_tensors(&sites[i], oom))
            held[oom->n_held++] = (struct gmd_site_amount){(uint32_t)i + 1, sites[i].tally.live};
    return 0;
}

static void drop_tensors(struct gmd_proc *proc, struct gmd_oom *oom)
{
    while (
        oom->n_held > 0 &&
        gmd_kind_is_tensor(proc->defined.sites.items[oom->held[oom->n_held - 1].site - 1].kind)) {
        oom->n_held--;
        oom->charged_bytes -= sizeof(*oom->held);
        gmd_proc_refund(proc, sizeof(*oom->held));
    }
}

int gmd_allocator_note_tensors(struct gmd_proc *proc, struct gmd_oom *oom)
{
    drop_tensors(proc, oom);
    return oom->has_tensors ? add_tensors(proc, oom) : 0;
}
