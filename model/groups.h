/* Sums sites into the groups that stacks, leaks and ooms show. */
#ifndef GMD_MODEL_GROUPS_H
#define GMD_MODEL_GROUPS_H

#include "model/frames.h"
#include "model/regions.h"

struct gmd_site_group {
    struct gmd_amount amount;
    uint64_t reclaimed_bytes;
    uint64_t bytes_per_second;
    /* These four are written with GMD_GROUP_COURSE. */
    uint64_t current_bytes;
    uint64_t peak_bytes;
    uint64_t max_bytes;
    bool max_exact;
    uint32_t stack; /* Of its first site, as are the next two. */
    struct gmd_place place;
    Gmd__Kind kind;
    bool caches;
    bool is_torch_cache; /* Segments of PyTorch's allocator. */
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

enum gmd_group_extra {
    GMD_GROUP_PLAIN,
    GMD_GROUP_RECLAIMED,
    GMD_GROUP_RATE,
    GMD_GROUP_COURSE,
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

void gmd_site_groups_write(struct gmd_site_groups *groups, struct gmd_writer *writer,
                           const char *key, size_t max_groups, enum gmd_group_extra extra);

#endif
