#include "model/state/meters.h"

#include <errno.h>

#include "common/common.h"
#include "model/state/quota.h"

#define MAP_ENTRY_BYTES 48U /* With the slots that a map keeps empty. */

#define EACH_METER(meter, proc, site)                                                              \
    for (size_t chain = 0; chain < GMD_COUNT((site)->meters); chain++)                             \
        for ((meter) = by_id(proc, (site)->meters[chain]); (meter);                                \
             (meter) = by_id(proc, (meter)->next))

static struct gmd_meter *by_id(const struct gmd_proc *proc, uint32_t id)
{
    return id ? &proc->meters.table.items[id - 1] : NULL;
}

static uint64_t pack(struct gmd_meter_key key)
{
    return UINT64_C(1) << 63 | (uint64_t)key.nested << 56 | (uint64_t)key.space << 48 |
           (uint64_t)key.gpu << 32 | (uint64_t)key.region << 16 | (uint16_t)key.label;
}

struct gmd_meter *gmd_meters_find(const struct gmd_proc *proc, struct gmd_meter_key key)
{
    const uint32_t *id = gmd_map_find(&proc->meters.ids, pack(key));
    return id ? by_id(proc, *id) : NULL;
}

/* Puts the key's meter in front of the chain that starts at *first. */
static int prepend(struct gmd_proc *proc, struct gmd_meter_key key, uint32_t *first)
{
    uint32_t *id = gmd_map_find(&proc->meters.ids, pack(key));

    if (!id) {
        int r = GMD_TABLE_GROW(proc, proc->meters.table);
        if (r == 0)
            r = gmd_proc_charge(proc, MAP_ENTRY_BYTES);
        if (r < 0)
            return r;
        id = gmd_map_put(&proc->meters.ids, pack(key));
        if (!id)
            return -ENOMEM;
        proc->meters.table.items[proc->meters.table.n++] =
            (struct gmd_meter){.key = key, .next = *first};
        *id = (uint32_t)proc->meters.table.n;
    }
    *first = *id;
    return 0;
}

static int make_chain(struct gmd_proc *proc, const struct gmd_proc_site *site, int16_t label,
                      uint32_t *first)
{
    struct gmd_meter_key key = {.gpu = site->gpu,
                                .space = (uint8_t)gmd_kind_space(site->kind),
                                .nested = true,
                                .label = label};
    uint16_t path[GMD_REGION_MAX_DEPTH];
    size_t depth = 0;

    for (uint32_t id = site->region; id; id = proc->defined.regions.items[id - 1].parent)
        path[depth++] = (uint16_t)id;

    /* Everything under all labels is the account itself. */
    int r = label == GMD_ALL_LABELS ? 0 : prepend(proc, key, first);
    while (r == 0 && depth > 0) {
        key.region = path[--depth];
        r = prepend(proc, key, first);
    }
    key.nested = false;
    return r < 0 ? r : prepend(proc, key, first);
}

int gmd_meters_connect(struct gmd_proc *proc, struct gmd_proc_site *site)
{
    if (site->kind == GMD__KIND__KIND_FOOTPRINT)
        return 0;

    int r = make_chain(proc, site, GMD_ALL_LABELS, &site->meters[0]);
    return r < 0 ? r : make_chain(proc, site, (int16_t)site->label, &site->meters[1]);
}

void gmd_meters_change(struct gmd_proc *proc, const struct gmd_proc_site *site, int64_t bytes)
{
    struct gmd_meter *meter;

    EACH_METER(meter, proc, site)
    {
        meter->last_change_bytes = bytes;
        meter->previous_max_bytes = meter->max_bytes;
        meter->bytes += bytes;
        meter->max_bytes = GMD_MAX(meter->max_bytes, meter->bytes);
    }
}

void gmd_meters_move(struct gmd_proc *proc, const struct gmd_proc_site *from,
                     const struct gmd_proc_site *to, uint64_t bytes)
{
    struct gmd_meter *meter;

    /* Else every View would also count towards the maximum of what has no label. */
    EACH_METER(meter, proc, from)
    {
        if (meter->last_change_bytes == (int64_t)bytes)
            meter->max_bytes = meter->previous_max_bytes;
    }
    gmd_meters_change(proc, from, -(int64_t)bytes);
    gmd_meters_change(proc, to, (int64_t)bytes);
}

static void count(struct gmd_proc *proc, bool at_peak)
{
    for (size_t i = 0; i < proc->meters.table.n; i++)
        proc->meters.table.items[i].bytes = 0;

    for (size_t i = 0; i < proc->defined.sites.n; i++) {
        const struct gmd_proc_site *site = &proc->defined.sites.items[i];
        struct gmd_amount peak = gmd_tally_at_peak(&site->tally, &site->space->account);
        gmd_meters_change(proc, site, (int64_t)(at_peak ? peak : site->tally.live).bytes);
    }
    for (size_t i = 0; i < proc->meters.table.n; i++)
        proc->meters.table.items[i].last_change_bytes = -1;
}

void gmd_meters_recount(struct gmd_proc *proc)
{
    count(proc, true);
    count(proc, false);
}
