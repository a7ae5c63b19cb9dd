/* What tensors are for. The injector tells each site's role, and this only sums them. */
#ifndef GMD_MODEL_ALLOCATORS_ROLES_H
#define GMD_MODEL_ALLOCATORS_ROLES_H

#include "model/allocators/allocators.h"
#include "proto/role.h"

static inline bool gmd_site_has_small_tensors(const struct gmd_proc_site *site)
{
    return site->kind == GMD__KIND__KIND_SMALL_TENSORS || site->is_sample;
}

/* The site is one of tensors. */
void gmd_roles_add(struct gmd_roles *roles, const struct gmd_proc_site *site, uint64_t bytes);

/* On one GPU, now or at the peak of its tensors. */
struct gmd_roles gmd_roles_of(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu,
                              bool at_peak);

/* Writes an object, or null for NULL. */
void gmd_write_roles(struct gmd_writer *writer, const char *key, const struct gmd_roles *roles);

#endif
