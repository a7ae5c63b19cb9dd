/* Makes an ended process small enough to keep for weeks. */
#ifndef GMD_MODEL_CAPTURE_TRIM_H
#define GMD_MODEL_CAPTURE_TRIM_H

#include "model/state/proc.h"

#define GMD_TRIMMED_STACKS 1024U /* That keep their frames. */

/*
 * Thins the changes up to until_ns to about n_changes, and keeps spans and measured launches in
 * proportion. Later events apply as before. Returns 0 or -ENOMEM.
 */
__attribute__((warn_unused_result)) int gmd_proc_thin(struct gmd_proc *proc, size_t n_changes,
                                                      uint64_t until_ns);

/* What gmd_saved_trim does to the loaded process. Returns 0 or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_proc_trim(struct gmd_proc *proc);

#endif
