/* Writes stacks, places and groups of sites. */
#ifndef GMD_MODEL_ANSWERS_GROUP_FIELDS_H
#define GMD_MODEL_ANSWERS_GROUP_FIELDS_H

#include "model/stacks/groups.h"

enum gmd_group_extra {
    GMD_GROUP_PLAIN,
    GMD_GROUP_RECLAIMED,
    GMD_GROUP_MAXIMA,
};

/* Writes one FRAME of a list. */
void gmd_write_frame(struct gmd_writer *writer, const struct gmd_shown_frame *frame);

/* Both write the member "frames". */
void gmd_write_shown_frames(struct gmd_writer *writer, const struct gmd_shown_stack *shown);
void gmd_write_frames(struct gmd_writer *writer, const struct gmd_proc *proc, uint32_t stack,
                      bool all_frames);

/* Writes the member "name", and "region" and "label" as far as the grouping has them. */
void gmd_write_place(struct gmd_writer *writer, const struct gmd_proc *proc,
                     struct gmd_proc_place place, Gmd__Grouping by);

/* Writes one object of a list. */
void gmd_write_group(struct gmd_writer *writer, const struct gmd_shown_group *shown,
                     enum gmd_group_extra extra);
void gmd_write_groups(struct gmd_writer *writer, const char *key, struct gmd_site_groups *groups,
                      size_t max_groups, enum gmd_group_extra extra);

#endif
