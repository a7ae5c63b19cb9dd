/* Sums the breakdowns of running processes, each byte under one kind. */
#ifndef GMD_MODEL_ANSWERS_KIND_SUMS_H
#define GMD_MODEL_ANSWERS_KIND_SUMS_H

#include "model/state/proc.h"

/* Zero means a sum of nothing. */
struct gmd_kind_sums {
    size_t n_traced;
    size_t n_untraced;
    int64_t part_bytes[GMD_N_PARTS];
    size_t n_unknown[GMD_N_PARTS]; /* The bytes of those are among the unexplained. */
    int64_t driver_bytes;          /* Of the traced, if it matches their parts; or GMD_NO_FIGURE. */
    int64_t untraced_bytes;        /* Or GMD_NO_FIGURE. */
};

/* False if the process has never used that GPU, or is untraced and has left it. */
bool gmd_process_gpu_is_counted(const struct gmd_proc *proc,
                                const struct gmd_process_gpu *proc_gpu);

void gmd_kind_sums_add(struct gmd_kind_sums *sums, const struct gmd_proc *proc,
                       const struct gmd_process_gpu *proc_gpu);
void gmd_kind_sums_add_untraced(struct gmd_kind_sums *sums, int64_t bytes);

/* Lists the known parts, `unexplained` and `untraced`; not those that nobody could add to. */
void gmd_kind_sums_list(const struct gmd_kind_sums *sums, struct gmd_byte_kinds *out);

#endif
