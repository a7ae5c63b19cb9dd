/* Sums sites into the groups that stacks, leaks and ooms show. */
#ifndef GMD_MODEL_STACKS_GROUPS_H
#define GMD_MODEL_STACKS_GROUPS_H

#include "model/stacks/regions.h"
#include "model/stacks/stacks.h"

struct gmd_site_group {
    struct gmd_amount amount;
    uint64_t small_bytes; /* Of the group of small tensors, and its sample. */
    uint64_t reclaimed_bytes;
    uint64_t bytes_per_second;
    /* These four are for a region or a label. */
    uint64_t current_bytes;
    uint64_t peak_bytes;
    uint64_t max_bytes;
    bool max_exact;
    const struct gmd_proc *proc; /* Borrowed. Of its first site, as are the next four. */
    uint32_t stack;
    struct gmd_proc_place place;
    Gmd__Kind kind;
    Gmd__Role role;
    bool caches;
    bool is_uncounted;
    bool is_share; /* Of its small tensors, it has only a sample. */
};

struct gmd_site_groups {
    const struct gmd_proc *proc; /* Borrowed. */
    Gmd__Grouping by;
    bool all_frames;
    uint32_t depth; /* As in Query. Set it before the first site is added. */
    GMD_TABLE(struct gmd_site_group) groups;
    struct gmd_map indexes; /* Into groups, plus 1, by hash. */
    struct gmd_shown_stack shown;
    uint64_t bytes; /* This and the next are set by gmd_site_groups_sort. */
    bool caches;
};

void gmd_site_groups_init(struct gmd_site_groups *groups, const struct gmd_proc *proc,
                          Gmd__Grouping by, bool all_frames);
void gmd_site_groups_deinit(struct gmd_site_groups *groups);

/* Adds the amount to the group of the site with that id. Returns the group's index, or -ENOMEM. */
int gmd_site_groups_add(struct gmd_site_groups *groups, uint32_t id, struct gmd_amount amount);

/*
 * The most that a group by region or label has held on the GPU with that id, which is 0 in a space
 * that is on none. It is too low if records were lost.
 */
uint64_t gmd_site_groups_max_bytes(const struct gmd_site_groups *groups,
                                   const struct gmd_site_group *group, uint32_t gpu,
                                   Gmd__Space space);

/* Drops the groups with no bytes and no max_bytes, and puts the largest first. Nothing may be added
 * after. */
void gmd_site_groups_sort(struct gmd_site_groups *groups);

/* A group with its name, and what all its sites have in common. It borrows all of that. */
struct gmd_shown_group {
    struct gmd_site_group sums;
    const char *name;
    struct gmd_shown_place place;
    struct gmd_shown_stack stack;
};

/* out is good until the next call about the groups. Returns 0 or -ENOMEM. */
int gmd_site_groups_show(struct gmd_site_groups *groups, size_t index,
                         char name[static GMD_PLACE_NAME_BYTES], struct gmd_shown_group *out);

#endif
