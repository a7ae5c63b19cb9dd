/*
 * A process's footprint on one GPU: all that the driver holds there for it. The injector keeps it
 * as an account. For one that does not, it is estimated from the ledger and the samples, and an
 * untraced process has only NVML's figure.
 */
#ifndef GMD_MODEL_STATE_FOOTPRINT_H
#define GMD_MODEL_STATE_FOOTPRINT_H

#include "model/state/proc.h"

struct gmd_footprint_peak {
    int64_t bytes;              /* Or GMD_NO_FIGURE. */
    const char *inexact_reason; /* NULL if it is exact. Good until the next event. */
};

struct gmd_footprint_peak gmd_footprint_peak(const struct gmd_proc *proc,
                                             const struct gmd_process_gpu *proc_gpu);

/* As far as it is known now, whether or not the process is suspended. */
uint64_t gmd_footprint_bytes(const struct gmd_proc *proc, const struct gmd_process_gpu *proc_gpu);

static inline bool gmd_footprint_is_kept(const struct gmd_process_gpu *proc_gpu)
{
    return proc_gpu->spaces[GMD__SPACE__SPACE_FOOTPRINT].n_sites > 0;
}

/* The footprint's own account if it is kept, else the one that it is estimated from. */
static inline const struct gmd_space_account *
gmd_footprint_space(const struct gmd_process_gpu *proc_gpu)
{
    return &proc_gpu->spaces[gmd_footprint_is_kept(proc_gpu) ? GMD__SPACE__SPACE_FOOTPRINT
                                                             : GMD__SPACE__SPACE_DEVICE];
}

/* Call after each record of device memory, unless the footprint is kept. */
void gmd_footprint_note_record(struct gmd_process_gpu *proc_gpu);

/* Call after each sample, with the time of the one before. */
void gmd_footprint_note_sample(struct gmd_process_gpu *proc_gpu, uint64_t previous_ns);

#endif
