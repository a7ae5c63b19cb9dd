/* What answers say of the frameworks' allocators. Each has a member of its own name. */
#ifndef GMD_MODEL_ANSWERS_ALLOCATORS_H
#define GMD_MODEL_ANSWERS_ALLOCATORS_H

#include "model/answers/answers.h"
#include "model/ooms/ooms.h"

void gmd_write_allocators(const struct gmd_question *question, const struct gmd_proc *proc);

/* With no proc_gpu, each is null. */
void gmd_write_allocators_on_gpu(struct gmd_writer *writer, const struct gmd_proc *proc,
                                 const struct gmd_process_gpu *proc_gpu);

/* Writes NAME_state too. */
void gmd_write_allocators_of_oom(struct gmd_writer *writer, const struct gmd_proc *proc,
                                 const struct gmd_oom *oom,
                                 const struct gmd_oom_diagnosis *diagnosis);

/* Refuses a question about a sampled space of which the process has nothing, and says why. */
int gmd_check_sampled_space(const struct gmd_question *question);

#endif
