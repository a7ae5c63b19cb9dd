/* Which of a process's figures can be trusted, and why not. */
#ifndef GMD_MODEL_STATE_COMPLETENESS_H
#define GMD_MODEL_STATE_COMPLETENESS_H

#include "model/state/proc.h"

/* Why the figures are not exact, or NULL if they are. */
const char *gmd_proc_incomplete_reason(const struct gmd_proc *proc);

/* Of the counted launches if the process counts them, else of CUPTI's records. */
const char *gmd_proc_kernels_incomplete_reason(const struct gmd_proc *proc);

/* Why reports may not be reaching the model, or NULL. */
const char *gmd_proc_silence_reason(const struct gmd_proc *proc);

/* As that, or why the newest kernel records may be held up. */
const char *gmd_proc_kernel_silence_reason(const struct gmd_proc *proc);

/*
 * True if it has ended, and is known never to have used a GPU, however it ended: the injector waits
 * for the daemon after it has named its first GPU, so that cannot be among the records last lost.
 */
bool gmd_proc_never_used_gpu(const struct gmd_proc *proc);

bool gmd_proc_timeline_is_complete(const struct gmd_proc *proc);

/* What a quota has cost the process, whose totals are exact all the same; or NULL. */
const char *gmd_proc_lost_detail(const struct gmd_proc *proc);

#endif
