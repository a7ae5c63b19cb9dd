/* Adding processes and their GPUs to the model, and freeing them. */
#ifndef GMD_MODEL_STATE_REGISTRY_H
#define GMD_MODEL_STATE_REGISTRY_H

#include "model/state/proc.h"

/* Adds a process to the current source. Returns 0 or -ENOMEM. */
int gmd_model_add(struct gmd_model *model, uint32_t source_key, const Gmd__Identity *identity,
                  struct gmd_proc **out);

/* Finds or adds. Returns 0, -EBADMSG or -ENOMEM. */
int gmd_proc_add_gpu(struct gmd_proc *proc, const char *uuid, struct gmd_process_gpu **out,
                     struct gmd_error *error);

/* Frees the definitions and the change log. Identity, GPUs and out-of-memory reports stay. */
void gmd_proc_strip(struct gmd_proc *proc);

void gmd_proc_free(struct gmd_proc *proc);

void gmd_proc_free_symbols(struct gmd_proc *proc);

#endif
