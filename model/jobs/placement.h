/* Where the kernel says that a process runs. */
#ifndef GMD_MODEL_PLACEMENT_H
#define GMD_MODEL_PLACEMENT_H

#include "common/json_writer.h"
#include "proto/capture.pb-c.h"

/* The fields of Placement. It owns them, and each is NULL when absent. */
struct gmd_placement {
    char *cgroup;
    char *unit;
    char *slurm_job;
    char *slurm_step;
    char *container;
    char *pod;
    char *scope;
};

/* Returns 0 or -ENOMEM. */
int gmd_placement_set(struct gmd_placement *place, const Gmd__Placement *message);
/* The message borrows from the place. */
Gmd__Placement gmd_placement_message(const struct gmd_placement *place);
void gmd_placement_deinit(struct gmd_placement *place);

/* Writes all but the scope. */
void gmd_write_placement(struct gmd_writer *writer, const struct gmd_placement *place);
/* Writes self_reported. Any may be NULL. */
void gmd_write_self_reported(struct gmd_writer *writer, const uint32_t *rank, const char *pod_name,
                             const char *pod_namespace);

#endif
