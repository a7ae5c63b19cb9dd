/* The model's own side of saved processes. ask.h has the rest. */
#ifndef GMD_MODEL_PAST_H
#define GMD_MODEL_PAST_H

#include "model/ask.h"
#include "model/feed.h"
#include "model/walk.h"

/* What gmd_saved_trim does to the loaded process. Returns 0 or -ENOMEM. */
__attribute__((warn_unused_result)) int gmd_past_trim(struct gmd_proc *proc);

#endif
