/* Which processes and GPUs a selector means, and who may see what. */
#ifndef GMD_MODEL_ANSWERS_SELECT_H
#define GMD_MODEL_ANSWERS_SELECT_H

#include "model/state/state.h"

bool gmd_viewer_may_see(const struct gmd_viewer *viewer, const struct gmd_proc *proc);

/* NULL if it has none, or none for this viewer. */
const char *gmd_proc_title(const struct gmd_viewer *viewer, const struct gmd_proc *proc);

/* pattern is a Selector's gpu; an empty one matches all. gpu may be NULL. */
bool gmd_gpu_matches(const char *pattern, const char *uuid, const struct gmd_node_gpu *gpu);
/* As above. A NULL proc_gpu, which is host memory, matches only the empty pattern. */
bool gmd_process_gpu_matches(const char *pattern, const struct gmd_process_gpu *proc_gpu);

bool gmd_proc_matches(const struct gmd_proc *proc, const Gmd__Selector *selector);

/* False for an untraced process that runs on without GPU memory. */
bool gmd_proc_is_listed(const struct gmd_proc *proc);

/* More than a context, at any time in its life. */
bool gmd_proc_used_gpu_memory(const struct gmd_proc *proc);

/* As gmd_model_resolve. */
int gmd_model_pick(const struct gmd_model *model, const Gmd__Selector *selector,
                   const struct gmd_viewer *viewer, bool prefer_traced, const struct gmd_proc **out,
                   struct gmd_error *error);

#endif
