/* The region and label of a site or a kernel, and how they are named. Ids are defined, or 0. */
#ifndef GMD_MODEL_STACKS_REGIONS_H
#define GMD_MODEL_STACKS_REGIONS_H

#include "model/state/proc.h"

/* Holds a whole path, a label and what stands between. */
#define GMD_PLACE_NAME_BYTES ((GMD_REGION_MAX_DEPTH + 1) * (GMD_NAME_MAX_BYTES + 2))

/* Where in the program something happened. */
struct gmd_proc_place {
    uint32_t region;
    uint32_t label;
};

/* As `--by` spells it; NULL for one that this release does not know. */
const char *gmd_grouping_name(Gmd__Grouping by);
const char *gmd_kind_name(const struct gmd_proc *proc, Gmd__Kind kind);

static inline const char *gmd_proc_label(const struct gmd_proc *proc, uint32_t label)
{
    return label ? proc->defined.labels.items[label - 1] : NULL;
}

/* Keeps what the grouping tells apart. A region deeper than depth, if not 0, becomes its ancestor.
 */
struct gmd_proc_place gmd_place_reduce(const struct gmd_proc *proc, struct gmd_proc_place place,
                                       Gmd__Grouping by, uint32_t depth);

/* "solve/assemble", "matrix" or "solve/assemble: matrix", with "(no region)" and "(no label)". */
void gmd_place_name(char out[static GMD_PLACE_NAME_BYTES], const struct gmd_proc *proc,
                    struct gmd_proc_place place, Gmd__Grouping by);

/* The names of a place, as far as a grouping has them. Texts are borrowed. */
struct gmd_shown_place {
    bool has_region;
    bool has_label;
    size_t depth;
    const char *regions[GMD_REGION_MAX_DEPTH]; /* Outermost first. */
    const char *label;                         /* NULL for none. */
};

void gmd_place_show(struct gmd_shown_place *out, const struct gmd_proc *proc,
                    struct gmd_proc_place place, Gmd__Grouping by);

#endif
