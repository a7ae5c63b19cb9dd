/* Keeps the frames of a process's stacks, each once. */
#ifndef GMD_MODEL_INGEST_STACK_FRAMES_H
#define GMD_MODEL_INGEST_STACK_FRAMES_H

#include "model/state/proc.h"

/* Adds a checked stack to a table that has room. At a quota it goes without frames. Returns 0 or
 * -ENOMEM. */
int gmd_proc_add_stack(struct gmd_proc *proc, const Gmd__Stack *stack);

/* Both give memory back. Every id keeps its meaning, and later stacks may have frames again. */
void gmd_proc_drop_frames(struct gmd_proc *proc);
void gmd_proc_drop_symbols(struct gmd_proc *proc);

#endif
