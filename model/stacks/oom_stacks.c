#include "model/stacks/oom_stacks.h"

#include <stdlib.h>
#include <string.h>

#include "common/common.h"

/* A forgotten process counts against no quota. */
#define KEPT_MAX_BYTES (128U << 10)

/* With no base, it only counts the bytes that it would need. */
struct arena {
    char *base;
    size_t used_bytes;
};

int gmd_oom_groups_init(struct gmd_site_groups *groups, const struct gmd_proc *proc,
                        const struct gmd_oom *oom, bool all_frames, bool of_tensors)
{
    int r = 0;

    gmd_site_groups_init(groups, proc, GMD__GROUPING__GROUPING_STACK, all_frames);
    for (size_t i = 0; r >= 0 && i < oom->n_held; i++) {
        const struct gmd_site_amount *held = &oom->held[i];
        if (gmd_kind_is_tensor(proc->defined.sites.items[held->site - 1].kind) == of_tensors)
            r = gmd_site_groups_add(groups, held->site, held->amount);
    }
    gmd_site_groups_sort(groups);
    return GMD_MIN(r, 0);
}

/* An allocator's request is for a tensor, so it folds as that tensor would have. */
int gmd_oom_fill_request(struct gmd_shown_stack *shown, const struct gmd_proc *proc,
                         const struct gmd_oom *oom, bool all_frames)
{
    const struct gmd_proc_site *site = &proc->defined.sites.items[oom->state.site - 1];

    return gmd_shown_stack_fill_for(
        shown, proc, site->stack, oom->allocator ? GMD__KIND__KIND_TENSOR : site->kind, all_frames);
}

static void *copy(struct arena *arena, const void *data, size_t size_bytes)
{
    void *to = arena->base && size_bytes > 0
                   ? memcpy(arena->base + arena->used_bytes, data, size_bytes)
                   : NULL;

    arena->used_bytes += (size_bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    return to;
}

static void copy_text(struct arena *arena, const char **text)
{
    if (*text)
        *text = copy(arena, *text, strlen(*text) + 1);
}

/* The frames that the stack borrowed are of no use afterwards. */
static void copy_stack(struct arena *arena, struct gmd_shown_stack *stack)
{
    for (size_t i = 0; i < stack->n_frames; i++) {
        copy_text(arena, &stack->frames[i].function);
        copy_text(arena, &stack->frames[i].file);
        copy_text(arena, &stack->frames[i].library);
    }
    stack->frames = copy(arena, stack->frames, stack->n_frames * sizeof(*stack->frames));
    stack->title = (struct gmd_shown_frame){0};
    copy_text(arena, &stack->library);
}

static void copy_group(struct arena *arena, struct gmd_shown_group *group)
{
    copy_text(arena, &group->name);
    for (size_t i = 0; i < group->place.depth; i++)
        copy_text(arena, &group->place.regions[i]);
    copy_text(arena, &group->place.label);
    copy_stack(arena, &group->stack);
}

/* The arena begins with the struct gmd_oom_stacks. Returns 0 or -ENOMEM. */
static int copy_all(struct arena *arena, struct gmd_site_groups groups[static GMD_N_OOM_LISTS],
                    const struct gmd_oom *oom)
{
    struct gmd_oom_stacks kept = {0};
    char name[GMD_PLACE_NAME_BYTES];

    int r = gmd_oom_fill_request(&groups->shown, groups->proc, oom, false);
    if (r < 0)
        return r;
    arena->used_bytes = sizeof(kept);
    kept.failed = groups->shown;
    copy_stack(arena, &kept.failed);

    for (size_t list = 0; list < GMD_COUNT(kept.largest); list++) {
        kept.n_largest[list] = GMD_MIN(groups[list].groups.n, GMD_OOM_LARGEST_GROUPS);
        for (size_t i = 0; i < kept.n_largest[list]; i++) {
            r = gmd_site_groups_show(&groups[list], i, name, &kept.largest[list][i]);
            if (r < 0)
                return r;
            copy_group(arena, &kept.largest[list][i]);
        }
    }
    if (arena->base)
        memcpy(arena->base, &kept, sizeof(kept));
    return 0;
}

struct gmd_oom_stacks *gmd_oom_stacks_pack(struct gmd_site_groups groups[static GMD_N_OOM_LISTS],
                                           const struct gmd_oom *oom)
{
    struct arena arena = {0};

    if (copy_all(&arena, groups, oom) < 0 || arena.used_bytes > KEPT_MAX_BYTES)
        return NULL;
    arena.base = malloc(arena.used_bytes);
    if (arena.base && copy_all(&arena, groups, oom) == 0)
        return (void *)arena.base;
    free(arena.base);
    return NULL;
}
