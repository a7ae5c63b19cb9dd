/* Splits NVML's figure for a process into the parts that its injector sampled. */
#ifndef GMD_MODEL_STATE_BREAKDOWN_H
#define GMD_MODEL_STATE_BREAKDOWN_H

#include "model/state/proc.h"

struct gmd_breakdown {
    struct gmd_parts parts;
    int64_t driver_bytes; /* The figure that matches the parts, or GMD_NO_FIGURE. */
    uint64_t age_ns;      /* 0 if it is current. */
};

/*
 * Only then does absence from NVML's list mean 0. Else the process is dying, has memory that
 * outlived its context, or is listed under a PID of another namespace.
 */
bool gmd_process_gpu_is_empty(const struct gmd_process_gpu *proc_gpu);

/* Call after each new sample or reading: keeps the two as a pair if they match. */
void gmd_process_gpu_pair(const struct gmd_proc *proc, struct gmd_process_gpu *proc_gpu);

/* The sum of those that are known. */
int64_t gmd_parts_known_bytes(const struct gmd_parts *parts);

/* What NVML's figure had beyond the parts in the last pair, or 0 if there is none. */
int64_t gmd_process_gpu_unexplained_bytes(const struct gmd_process_gpu *proc_gpu);

/* True if the last pair still has NVML's newest figure, and the newest parts. */
bool gmd_process_gpu_pair_is_current(const struct gmd_proc *proc,
                                     const struct gmd_process_gpu *proc_gpu);

/* NVML's newest figure; for a process that is ending or has ended, its last. */
int64_t gmd_process_gpu_driver_bytes(const struct gmd_proc *proc,
                                     const struct gmd_process_gpu *proc_gpu);

struct gmd_breakdown gmd_process_gpu_breakdown(const struct gmd_proc *proc,
                                               const struct gmd_process_gpu *proc_gpu,
                                               uint64_t now_ns);

/* As that, but never an earlier pair: driver_bytes is unknown if NVML's figure does not match. */
struct gmd_breakdown gmd_process_gpu_breakdown_now(const struct gmd_proc *proc,
                                                   const struct gmd_process_gpu *proc_gpu);

struct gmd_part_name {
    enum gmd_part part;
    const char *name;
};

/* In the order that answers give them. */
extern const struct gmd_part_name gmd_part_names[GMD_N_PARTS];

/* As in `breakdown_bytes`. */
const char *gmd_part_name(enum gmd_part part);

#endif
