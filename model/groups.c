#include "model/groups.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/array.h"
#include "model/meters.h"

#define NO_LIBRARY "(unknown)"
#define NO_PYTHON_LINE "(no Python line, as in the backward pass)"

void gmd_site_groups_init(struct gmd_site_groups *groups, const struct gmd_proc *proc,
                          Gmd__Grouping by, bool all_frames)
{
    *groups = (struct gmd_site_groups){
        .proc = proc, .by = by, .all_frames = all_frames, .indexes = GMD_MAP_INIT(uint32_t)};
}

void gmd_site_groups_deinit(struct gmd_site_groups *groups)
{
    free(groups->groups.items);
    gmd_map_deinit(&groups->indexes);
    gmd_shown_stack_deinit(&groups->shown);
}

/* Where there is no stack, the region and the label are the best that can be said instead. */
static Gmd__Grouping grouping_of(const struct gmd_site_groups *groups,
                                 const struct gmd_site_group *group)
{
    if (groups->by != GMD__GROUPING__GROUPING_STACK || group->stack ||
        (!group->place.region && !group->place.label))
        return groups->by;
    if (!group->place.region)
        return GMD__GROUPING__GROUPING_LABEL;
    return group->place.label ? GMD__GROUPING__GROUPING_REGION_LABEL
                              : GMD__GROUPING__GROUPING_REGION;
}

static uint64_t group_hash(const struct gmd_site_groups *groups, const struct gmd_site_group *group)
{
    const char *library = groups->shown.library ? groups->shown.library : NO_LIBRARY;

    switch (grouping_of(groups, group)) {
    case GMD__GROUPING__GROUPING_STACK:
        return gmd_shown_stack_hash(&groups->shown);
    case GMD__GROUPING__GROUPING_LIBRARY:
        return gmd_hash(library, strlen(library), 0);
    case GMD__GROUPING__GROUPING_KIND:
        return group->kind;
    default:
        return UINT64_C(1) << 63 | (uint64_t)group->place.region << 32 | group->place.label;
    }
}

int gmd_site_groups_add(struct gmd_site_groups *groups, uint32_t id, struct gmd_amount amount)
{
    const struct gmd_proc_site *site = &groups->proc->sites.items[id - 1];
    struct gmd_site_group first = {
        .stack = site->stack, .place = {site->region, site->label}, .kind = site->kind};

    first.place =
        gmd_place_reduce(groups->proc, first.place, grouping_of(groups, &first), groups->depth);
    if (gmd_shown_stack_fill(&groups->shown, groups->proc, site->stack, groups->all_frames) < 0 ||
        gmd_array_reserve(&groups->groups.items, &groups->groups.capacity, groups->groups.n + 1,
                          sizeof(struct gmd_site_group)) < 0)
        return -ENOMEM;
    /* `leaks` lists a line's tensors beside what it took from the driver. */
    uint64_t tensor_mark = (uint64_t)(site->kind == GMD__KIND__KIND_TENSOR) << 62;
    uint32_t *number = gmd_map_put(&groups->indexes, group_hash(groups, &first) ^ tensor_mark);
    if (!number)
        return -ENOMEM;
    if (*number == 0) {
        groups->groups.items[groups->groups.n++] = first;
        *number = (uint32_t)groups->groups.n;
    }

    struct gmd_site_group *group = &groups->groups.items[*number - 1];
    group->amount.bytes = gmd_add_saturating(group->amount.bytes, amount.bytes);
    group->amount.count = gmd_add_saturating(group->amount.count, amount.count);
    if (site->kind != GMD__KIND__KIND_TENSOR && groups->shown.caches) {
        group->caches = true;
        group->is_torch_cache |= strcmp(groups->shown.library, GMD_TORCH_ALLOCATOR) == 0;
    }
    return (int)*number - 1;
}

uint64_t gmd_site_groups_max_bytes(const struct gmd_site_groups *groups,
                                   const struct gmd_site_group *group, uint32_t gpu,
                                   Gmd__Space space)
{
    const struct gmd_proc *proc = groups->proc;
    uint32_t region = group->place.region;
    struct gmd_meter_key key = {
        .gpu = (uint16_t)gpu,
        .space = (uint8_t)space,
        .nested = !gmd_grouping_has_region(groups->by) ||
                  (region && proc->regions.items[region - 1].depth == groups->depth),
        .region = (uint16_t)region,
        .label = (int16_t)(gmd_grouping_has_label(groups->by) ? (int)group->place.label
                                                              : GMD_ALL_LABELS),
    };
    const struct gmd_meter *meter = gmd_meters_find(proc, key);

    return meter ? (uint64_t)meter->max_bytes : 0;
}

static int larger_group_first(const void *left, const void *right)
{
    const struct gmd_site_group *a = left;
    const struct gmd_site_group *b = right;

    if ((a->kind == GMD__KIND__KIND_TENSOR) != (b->kind == GMD__KIND__KIND_TENSOR))
        return a->kind == GMD__KIND__KIND_TENSOR ? -1 : 1;
    if (a->amount.bytes != b->amount.bytes)
        return a->amount.bytes > b->amount.bytes ? -1 : 1;
    if (a->max_bytes != b->max_bytes)
        return a->max_bytes > b->max_bytes ? -1 : 1;
    if (a->stack != b->stack)
        return a->stack < b->stack ? -1 : 1;
    if (a->place.region != b->place.region)
        return a->place.region < b->place.region ? -1 : 1;
    return (a->place.label > b->place.label) - (a->place.label < b->place.label);
}

void gmd_site_groups_sort(struct gmd_site_groups *groups)
{
    struct gmd_site_group *items = groups->groups.items;
    size_t n_kept = 0;

    for (size_t i = 0; i < groups->groups.n; i++) {
        if (items[i].amount.bytes == 0 && items[i].max_bytes == 0)
            continue;
        groups->bytes = gmd_add_saturating(groups->bytes, items[i].amount.bytes);
        groups->caches |= items[i].caches;
        items[n_kept++] = items[i];
    }
    groups->groups.n = n_kept;
    if (n_kept > 1)
        qsort(items, n_kept, sizeof(*items), larger_group_first);
}

/* Leaves in groups->shown what all the group's sites have in common. */
/* Writes the member "name", and "region" and "label" where they tell the groups apart. */
static void write_group_name(struct gmd_site_groups *groups, const struct gmd_site_group *group,
                             struct gmd_writer *writer)
{
    struct gmd_shown_stack *shown = &groups->shown;
    Gmd__Grouping by = grouping_of(groups, group);
    bool has_stack = by == GMD__GROUPING__GROUPING_STACK || by == GMD__GROUPING__GROUPING_LIBRARY;

    if (gmd_shown_stack_fill(shown, groups->proc, has_stack ? group->stack : 0,
                             groups->all_frames) < 0)
        writer->error = -ENOMEM;

    if (has_stack && group->kind == GMD__KIND__KIND_TENSOR && !group->stack) {
        gmd_writer_text(writer, "name", NO_PYTHON_LINE);
    } else if (by == GMD__GROUPING__GROUPING_STACK) {
        gmd_shown_stack_write_name(shown, writer);
    } else if (by == GMD__GROUPING__GROUPING_LIBRARY) {
        gmd_writer_text(writer, "name", shown->library ? shown->library : NO_LIBRARY);
        shown->n_frames = 0;
        shown->truncated = false;
    } else if (by == GMD__GROUPING__GROUPING_KIND) {
        gmd_writer_text(writer, "name", gmd_kind_name(group->kind));
    } else {
        gmd_place_write(writer, groups->proc, group->place, by);
    }
}

static void write_group(struct gmd_site_groups *groups, const struct gmd_site_group *group,
                        struct gmd_writer *writer, enum gmd_group_extra extra)
{
    const struct gmd_shown_stack *shown = &groups->shown;

    gmd_writer_open(writer, NULL, '{');
    write_group_name(groups, group, writer);
    gmd_writer_uint(writer, "bytes", group->amount.bytes);
    gmd_writer_uint(writer, "count", group->amount.count);
    bool has_tensors = group->kind == GMD__KIND__KIND_TENSOR;
    gmd_writer_bool(writer, "tensors", has_tensors);
    if (extra == GMD_GROUP_RECLAIMED)
        gmd_writer_uint(writer, "reclaimed_bytes", group->reclaimed_bytes);
    if (extra == GMD_GROUP_RATE || (extra == GMD_GROUP_RECLAIMED && has_tensors))
        gmd_writer_uint(writer, "bytes_per_second", group->bytes_per_second);
    if (extra == GMD_GROUP_COURSE) {
        gmd_writer_uint(writer, "current_bytes", group->current_bytes);
        gmd_writer_uint(writer, "peak_bytes", group->peak_bytes);
        gmd_writer_uint(writer, "max_bytes", group->max_bytes);
        gmd_writer_bool(writer, "max_exact", group->max_exact);
    }
    gmd_writer_text(writer, "library", shown->library);
    gmd_writer_bool(writer, "caching_allocator", group->caches);
    gmd_writer_bool(writer, "truncated", shown->truncated);
    gmd_shown_stack_write_frames(shown, writer);
    gmd_writer_close(writer, '}');
}

void gmd_site_groups_write(struct gmd_site_groups *groups, struct gmd_writer *writer,
                           const char *key, size_t max_groups, enum gmd_group_extra extra)
{
    gmd_writer_open(writer, key, '[');
    for (size_t i = 0; !writer->error && i < GMD_MIN(groups->groups.n, max_groups); i++)
        write_group(groups, &groups->groups.items[i], writer, extra);
    gmd_writer_close(writer, ']');
}
