/* Makes an ended process small enough to keep for weeks. */
#ifndef GMD_MODEL_CAPTURE_TRIM_H
#define GMD_MODEL_CAPTURE_TRIM_H

#include "model/state/proc.h"

/* What gmd_saved_trim does to the loaded process. Returns 0 or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_proc_trim(struct gmd_proc *proc);

#endif
