/* Keeps the frames of a process's stacks, each once. */
#ifndef GMD_MODEL_INGEST_STACK_FRAMES_H
#define GMD_MODEL_INGEST_STACK_FRAMES_H

#include "model/state/proc.h"

/* Adds a checked stack to a table that has room. Returns 0, -EDQUOT or -ENOMEM. */
int gmd_proc_add_stack(struct gmd_proc *proc, const Gmd__Stack *stack);

#endif
