/* The region and label of a site or a kernel, and how they are named. Ids are defined, or 0. */
#ifndef GMD_MODEL_REGIONS_H
#define GMD_MODEL_REGIONS_H

#include "common/json_writer.h"
#include "model/proc.h"
#include "proto/grouping.h"

/* Holds a whole path, a label and what stands between. */
#define GMD_PLACE_NAME_BYTES ((GMD_REGION_MAX_DEPTH + 1) * (GMD_NAME_MAX_BYTES + 2))

/* Where in the program something happened. */
struct gmd_place {
    uint32_t region;
    uint32_t label;
};

/* As `--by` spells it; NULL for one that this release does not know. */
const char *gmd_grouping_name(Gmd__Grouping by);
const char *gmd_kind_name(Gmd__Kind kind);

static inline const char *gmd_proc_label(const struct gmd_proc *proc, uint32_t label)
{
    return label ? proc->labels.items[label - 1] : NULL;
}

/* Keeps what the grouping tells apart. A region deeper than depth, if not 0, becomes its ancestor.
 */
struct gmd_place gmd_place_reduce(const struct gmd_proc *proc, struct gmd_place place,
                                  Gmd__Grouping by, uint32_t depth);

/* "solve/assemble", "matrix" or "solve/assemble: matrix", with "(no region)" and "(no label)". */
void gmd_place_name(char out[static GMD_PLACE_NAME_BYTES], const struct gmd_proc *proc,
                    struct gmd_place place, Gmd__Grouping by);

/* Writes the member "name", and "region" and "label" as far as the grouping has them. */
void gmd_place_write(struct gmd_writer *writer, const struct gmd_proc *proc, struct gmd_place place,
                     Gmd__Grouping by);

#endif
